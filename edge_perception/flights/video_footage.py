"""A video's frames, placed by its subtitles or by an autopilot's log."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

from edge_perception.errors import UserError
from edge_perception.flights import footage
from edge_perception.flights.footage import Footage, Locate, Shot
from edge_perception.flights.options import FlightOptions
from edge_perception.flights.photo_tags import is_thermal
from edge_perception.flights.poses import CameraPose, TaggedCamera
from edge_perception.flights.remarks import Remarks
from edge_perception.flights.subtitle_files import read_cues
from edge_perception.flights.subtitles import Subtitles
from edge_perception.flights.telemetry import Size, Telemetry
from edge_perception.flights.vehicle_camera import VehicleCamera, VehicleLog
from edge_perception.flights.video_container import creation_time
from edge_perception.mapping.plane import Place
from edge_perception.recordings.videos import Video


def video_footage(
    name: str,
    video: Video,
    log: VehicleLog | None,
    near: Sequence[Place],
    options: FlightOptions,
    remarks: Remarks,
) -> Footage:
    """`near` are places of the same search, which may tell latitudes from longitudes."""
    path, first = video.files[0], next(iter(video)).decoded
    if log:
        pose, started_at = _by_log(log, options)
    else:
        pose, started_at = _by_subtitles(name, path, near, options, remarks)
    if started_at is None and (created := creation_time(path)):
        started_at = created.timestamp()
        remarks.add(name, "its time is that in its header, where some cameras write local time")
    if started_at is None:
        started_at = path.stat().st_mtime - (video.count or 0) / video.fps
        remarks.add(name, footage.NO_TIME)

    def shots(from_s: float) -> Iterator[Shot]:
        for frame in video.sampled_frames(footage.min_gap_s(options.fps), from_s):
            yield footage.decoded_shot(frame.time_s, frame.picture())

    fps = footage.sampled_fps(video.fps, options.fps)
    return Footage(
        name,
        footage.identity_of(path),
        started_at,
        shots,
        pose,
        pixels=math.prod(first.size),
        count=math.ceil((video.count or 1000) * fps / video.fps),
        fps=fps,
        rotation_deg=options.rotation,
        is_thermal=is_thermal(path.name, first.size),
    )


def _by_log(log: VehicleLog, options: FlightOptions) -> tuple[Locate, float | None]:
    camera, offset = VehicleCamera(log, options), options.time_offset or 0

    def pose(time_s: float, size: Size, _: float | None) -> CameraPose:
        return camera.pose(offset + time_s, offset + time_s, size, Telemetry())

    return pose, log.started_at and log.started_at + offset


def _by_subtitles(
    name: str, video: Path, near: Sequence[Place], options: FlightOptions, remarks: Remarks
) -> tuple[Locate, float | None]:
    try:
        cues = read_cues(video)
    except UserError as error:  # its people are still worth finding, and the card's other files
        cues = []
        remarks.add(name, f"{error}. An autopilot's log can place it: give --log and --time-offset")
    try:
        subtitles = Subtitles(cues, options.gps_order, near)
    except UserError as error:
        raise UserError(f"{name}: {error}") from None
    camera, started_at = TaggedCamera(subtitles.samples, options), None
    remarks.add(name, *camera.remarks)
    if subtitles.start:
        started_at, time_remark = footage.unix_time(subtitles.start, options)
        remarks.add(name, time_remark)

    def pose(time_s: float, size: Size, _: float | None) -> CameraPose:
        return camera.pose(subtitles.at(time_s), size)

    return pose, started_at
