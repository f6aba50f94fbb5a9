"""Sorts photos into flights and cameras."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import NamedTuple

from edge_perception.errors import BadFrameError
from edge_perception.flights.footage import (
    NO_TIME,
    Footage,
    Locate,
    Series,
    Shot,
    identity_of,
    unix_time,
)
from edge_perception.flights.options import FlightOptions
from edge_perception.flights.photo_tags import PhotoTags, read_photo_tags
from edge_perception.flights.poses import TaggedCamera
from edge_perception.flights.remarks import Remarks
from edge_perception.flights.telemetry import Telemetry
from edge_perception.flights.vehicle_camera import VehicleCamera, VehicleLog
from edge_perception.imaging.encodings import RawDecoder
from edge_perception.recordings.photos import read_photo

_NEW_FLIGHT_AFTER_S, _NEW_TAKE_OFF_M = 600.0, 5.0


class Photo(NamedTuple):
    name: str
    path: Path
    identity: str
    taken_at: float
    tags: PhotoTags


def read_photos(
    files: Iterable[tuple[str, Path]], options: FlightOptions, remarks: Remarks
) -> list[Photo]:
    """Takes names and paths. Returns the photos in the order of time, and each only once."""
    photos: dict[str, Photo] = {}
    for name, path in files:
        try:
            tags, identity = read_photo_tags(path), identity_of(path)
        except (BadFrameError, OSError) as error:
            remarks.add_unsearched(name, str(error))
            continue
        time = tags.telemetry.time
        taken_at, remark = unix_time(time, options) if time else (path.stat().st_mtime, NO_TIME)
        remarks.add(name, remark, tags.remark)
        if identity in photos:
            remarks.add(name, "a copy of another photo, which is searched once")
        photos.setdefault(identity, Photo(name, path, identity, taken_at, tags))
    return sorted(photos.values(), key=lambda p: p.taken_at if p.tags.telemetry.time else 0)


def photo_series(
    photos: list[Photo], log: VehicleLog | None, options: FlightOptions, remarks: Remarks
) -> Iterator[Series]:
    """With a log, the time offset is that of the first photo."""
    cameras: Mapping[str, list[Photo]] = defaultdict(list)
    for photo in photos:
        cameras[photo.tags.camera].append(photo)
    for its_photos in cameras.values():
        if log:
            log_start = photos[0].taken_at - (options.time_offset or 0)
            yield _logged(its_photos, log, log_start, options)
        else:
            yield from (_tagged(flight, options, remarks) for flight in _flights(its_photos))


def _flights(photos: list[Photo]) -> Iterator[list[Photo]]:
    """Splits them at a pause, and where their heights begin to count from another take-off."""
    start = 0
    for end, (before, after) in enumerate(itertools.pairwise(photos), 1):
        moved = abs(
            _take_off_altitude(before.tags.telemetry) - _take_off_altitude(after.tags.telemetry)
        )
        if after.taken_at - before.taken_at > _NEW_FLIGHT_AFTER_S or moved > _NEW_TAKE_OFF_M:
            yield photos[start:end]
            start = end
    yield photos[start:]


def _take_off_altitude(telemetry: Telemetry) -> float:
    if telemetry.altitude is None or telemetry.height is None:
        return math.nan
    return telemetry.altitude - telemetry.height


def _tagged(photos: list[Photo], options: FlightOptions, remarks: Remarks) -> Series:
    camera = TaggedCamera([photo.tags.telemetry for photo in photos], options)
    remarks.add(f"the flight from {photos[0].name}", *camera.remarks)

    def footage(photo: Photo) -> Footage:
        return _footage(photo, lambda _, size, __: camera.pose(photo.tags.telemetry, size), options)

    return [footage(photo) for photo in photos]


def _logged(
    photos: list[Photo], log: VehicleLog, log_start: float, options: FlightOptions
) -> Series:
    camera = VehicleCamera(log, options)

    def footage(photo: Photo) -> Footage:
        time_s, tags = photo.taken_at - log_start, photo.tags.telemetry
        if log.started_at:
            photo = photo._replace(taken_at=log.started_at + time_s)
        return _footage(photo, lambda _, size, __: camera.pose(time_s, time_s, size, tags), options)

    return [footage(photo) for photo in photos]


def _footage(photo: Photo, pose: Locate, options: FlightOptions) -> Footage:
    tags = photo.tags
    shot = Shot(
        0.0, tags.size, partial(read_photo, photo.path, RawDecoder(), not tags.rotation_deg)
    )
    return Footage(
        photo.name,
        photo.identity,
        photo.taken_at,
        lambda _: [shot],
        pose,
        pixels=math.prod(tags.size),
        rotation_deg=((tags.rotation_deg or 0) + options.rotation) % 360,
        is_thermal=tags.is_thermal,
    )
