"""Puts what has been seen in a flight's pictures on the map, and records its coverage and track."""

import dataclasses
import itertools
import math
from collections.abc import Sequence

import numpy as np

from edge_perception.errors import joined
from edge_perception.flights.corrections import corrected_poses
from edge_perception.flights.odometry import link_between
from edge_perception.flights.options import FlightOptions
from edge_perception.flights.photo_tracks import PhotoTracks
from edge_perception.flights.poses import CameraPose
from edge_perception.flights.remarks import Remarks
from edge_perception.flights.scanning import Searched
from edge_perception.imaging.detections import Detections
from edge_perception.mapping.coverage.recorder import CoverageRecorder
from edge_perception.mapping.flight_recorder import FlightRecorder
from edge_perception.mapping.geolocation import Sighting, geolocate
from edge_perception.mapping.plane import Plane

_MAX_COVERAGE_ERROR_M = 15.0
_LOOK_PERIOD_S, _TRACK_PERIOD_S = 0.3, 1.0


def record_series(
    pictures: Sequence[Searched], recorder: FlightRecorder, options: FlightOptions, remarks: Remarks
) -> None:
    """Records one camera's pictures of one flight."""
    matches = _matches(pictures)
    poses = corrected_poses([each.pose for each in pictures], matches, options)
    coverage, looked_at, tracked_at = CoverageRecorder(recorder.grid), -math.inf, -math.inf
    photo_tracks, earlier = PhotoTracks(), pictures[0].pose
    for picture, its_matches, (pose, notes) in zip(pictures, matches, poses, strict=True):
        _, footage, _, scan = picture
        name, at = footage.name_at(scan.time_s), footage.started_at + scan.time_s
        if pose.place and (not footage.fps or abs(at - tracked_at) >= _TRACK_PERIOD_S):
            recorder.add_position(tracked_at := at, *pose.place)
        if not footage.is_tracked:
            photo_tracks.move(link_between(earlier, pose, its_matches))
            earlier = pose
        if scan.looks is None:
            remarks.add_unsearched(name, scan.problem)
            continue
        sightings = locate(found := scan.detections, pose)
        if footage.is_tracked:
            new = {row[3]: jpeg for row, jpeg in zip(scan.rows, scan.pictures, strict=True) if jpeg}
            recorder.add_frame(name, at, sightings, new)
        else:
            others = photo_tracks.match(pose, found.boxes)
            keys = recorder.add_photo(name, at, sightings, scan.pictures, others)
            photo_tracks.add(pose, found.boxes, keys)
        notes.append(_position_problem(pose, sightings))
        if why_not := _why_not_covered(picture, pose):
            notes.append(f"no coverage, since {why_not}")
        elif pose.view and not pose.lacks and not (footage.fps and at - looked_at < _LOOK_PERIOD_S):
            looked_at = at
            notes.append(scan.looks.assumption and f"for the coverage, {scan.looks.assumption}")
            with np.errstate(all="ignore"):
                coverage.record(pose.view, pose.camera, (0, 0, *scan.size), scan.looks)
        remarks.add(name, *notes)
    recorder.end_clip()


def _matches(pictures: Sequence[Searched]) -> list[np.ndarray]:
    """Returns each picture's matched spots with the one before it."""
    matches = [np.empty((0, 4))]
    for before, (*_, scan) in itertools.pairwise(pictures):
        data = scan.matches if scan.matched_with == before.footage.identity else b""
        matches.append(np.frombuffer(data, "<f4").reshape(-1, 4))
    return matches


def locate(found: Detections, pose: CameraPose) -> list[Sighting]:
    """Gives a sighting for every detection. One that can't be placed has NaN for its position."""
    sightings = [Sighting(t, label, score, *(math.nan,) * 4) for _, score, label, t in found.rows()]
    if pose.view is None or not sightings:
        return sightings
    numbered = dataclasses.replace(found, track_ids=np.arange(len(found)))
    plane = Plane((pose.view.latitude, pose.view.longitude))
    with np.errstate(all="ignore"):
        for each in geolocate(numbered, pose.camera, pose.view):
            distance = math.hypot(*plane.to_metres(each.latitude, each.longitude))
            error = math.hypot(each.error, distance * pose.heading_error)
            sightings[each.track] = each._replace(track=sightings[each.track].track, error=error)
    return sightings


def _position_problem(pose: CameraPose, sightings: Sequence[Sighting]) -> str:
    if pose.view is None:
        return f"candidates get no position, since {pose.problem}"
    is_lost = any(math.isnan(each.latitude) for each in sightings)
    too_far = "a candidate lies too near the horizon to get a position"
    return joined(pose.problem, too_far if is_lost else "")


def _why_not_covered(picture: Searched, pose: CameraPose) -> str:
    """Ground counts as searched only where a model is known to find people in such a picture."""
    if picture.scan.problem:
        return picture.scan.problem
    if picture.footage.is_thermal:
        return "it is a thermal picture, in which the model's recall isn't known"
    if picture.scan.looks and not picture.scan.looks.recall:
        return "the model doesn't look for people"
    if pose.view and not pose.lacks and pose.view.position_error > _MAX_COVERAGE_ERROR_M:
        return f"the position may be {pose.view.position_error:.0f} m out"
    return ""
