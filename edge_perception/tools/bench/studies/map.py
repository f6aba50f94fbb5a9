"""The map's accuracy, from three views of the sample clip, fused over a simulated radio."""

import dataclasses
import math
from collections.abc import Sequence
from functools import partial

import numpy as np
import pymap3d

from edge_perception.errors import UserError
from edge_perception.imaging.boxes import greedy_matches, iou
from edge_perception.imaging.camera import CameraCalibration
from edge_perception.imaging.detections import Detections
from edge_perception.mapping.distances import SIGMAS_95, distances, east_north_offsets
from edge_perception.mapping.fusion import Target
from edge_perception.mapping.geolocation import Sighting, geolocate
from edge_perception.mapping.navigation import Navigation, Viewpoint
from edge_perception.parameters.declaration import updated
from edge_perception.parameters.mapping import LocationSettings, MountSettings
from edge_perception.perception.loading import load_model
from edge_perception.perception.offline import OfflineDetector
from edge_perception.recordings.base import frame_of
from edge_perception.system.terminal import say, with_progress
from edge_perception.system.threads import usable_cpus
from edge_perception.tools.bench.clips import read_clip
from edge_perception.tools.bench.report import Report, Row
from edge_perception.tools.bench.setup import Setup
from edge_perception.tools.demo import sample_views
from edge_perception.tools.demo.sample_views import CLIP_SIZE, ORIGIN, POSITION, VIEW_SIZE, View
from edge_perception.tools.evaluation.scoring import Answers, GroundTruth
from edge_perception.tools.sample_clip import sample_clip
from edge_perception.tools.simulation.map_swarm import SimulatedSwarm

Matches = list[tuple[Detections, np.ndarray]]
FPS = 10
_HELD_WITHIN_M = 2.0
VIEWS = sample_views.views(3)
CAMERAS = [CameraCalibration.of(VIEW_SIZE, view.matrix.ravel().tolist()) for view in VIEWS]
NOISY = LocationSettings(position_error_m=2, attitude_error_deg=1, height_error_m=0)
EXACT = updated(NOISY, sample_views.EXACT_POSES)


def run(setup: Setup, report: Report) -> None:
    if [file.resolve() for file in setup.source.files] != [sample_clip(say).resolve()]:
        raise UserError("the map study knows only the calibration of the sample clip")
    clip = read_clip(setup.source, setup.labels, CLIP_SIZE, setup.frames)
    people = [[person for person in frame if not person.crowd] for frame in clip.people or ()]
    *by_view, whole = _detect(setup, clip.pictures)
    matches = [_match(view, found, people) for view, found in zip(VIEWS, by_view, strict=True)]
    trials = [_position_errors(matches, np.random.default_rng(seed)) for seed in range(40)]
    exact, noisy = _position_errors(matches, None), np.hstack(trials)
    report.table("Positions", [_position_row("exact", *exact), _position_row("noisy", *noisy)])
    rows = [_count_row(by_view, whole, people, seed) for seed in range(3)]
    report.table("How often the count of people in view is within 1, with 20% loss", rows)


def _position_row(poses: str, errors: np.ndarray, radii: np.ndarray) -> Row:
    row = {"poses": poses, "median error, m": np.median(errors), "p90": np.quantile(errors, 0.9)}
    covered = 100 * np.mean(errors <= radii)
    return row | {"median uncertainty": np.median(radii), "which covers, %": covered}


def _detect(setup: Setup, pictures: Sequence[np.ndarray]) -> list[Answers]:
    """The tracked people in each view, and then in the whole frame."""
    settings = dataclasses.replace(setup.settings, classes=("person",))
    runner = load_model(settings, usable_cpus(), say)
    detectors, rows = [OfflineDetector(runner, settings, True) for _ in range(len(VIEWS) + 1)], []
    for number, bgr in enumerate(with_progress(pictures, "frames", len(pictures))):
        frames = [*(frame_of(view.picture(bgr)) for view in VIEWS), frame_of(bgr)]
        rows.append([d.detect(f, number / FPS) for d, f in zip(detectors, frames, strict=True)])
    return list(zip(*rows, strict=True))


def _match(view: View, answers: Answers, people: GroundTruth) -> Matches:
    """For each frame, the boxes that overlap a label, and where those people truly stand."""
    matches = []
    for found, persons in zip(answers, people, strict=True):
        x, y, width, height = np.array([person.box for person in persons]).reshape(-1, 4).T
        halves = (found.boxes[:, 2:] - found.boxes[:, :2]) / 2
        columns, rows = (found.boxes[:, :2] + halves).astype(int).T
        middles, halves = view.lookup[rows, columns], halves * CLIP_SIZE[1] / VIEW_SIZE[1]
        boxes = np.hstack([middles - halves, middles + halves])
        overlap = iou(boxes, np.column_stack([x, y, x + width, y + height]))
        found_rows, label_rows = np.array([*greedy_matches(overlap, 0.3)], int).reshape(-1, 2).T
        feet = _feet([person.box for person in persons])
        matches.append((found[found_rows], sample_views.on_the_ground(feet[label_rows])))
    return matches


def _viewpoint(view: View, noise: np.random.Generator | None) -> Viewpoint:
    """The view's exact pose or, with `noise`, that of a drone at 10 m/s and yawing at 20 deg/s."""
    bias, tilt = (noise.normal(0, 2, 2), noise.normal(0, 1, 3)) if noise else (0, 0)
    mount = MountSettings(*np.add((0, view.pitch_deg, view.yaw_deg), tilt))
    navigation = Navigation(NOISY if noise else EXACT, mount)
    for at in np.linspace(-0.2, 0.2, 5) if noise else [0]:
        half_yaw = math.radians(20 * at) / 2
        quaternion = 0, 0, math.sin(half_yaw), math.cos(half_yaw)
        navigation.vehicle.poses.add(at, 10 * at, 0, POSITION[2], *quaternion)
    navigation.vehicle.fixes.add(
        0, *pymap3d.enu2geodetic(*POSITION[:2] + bias, 0, *ORIGIN, 0)[:2], 0
    )
    return navigation.viewpoint(noise.choice([-0.05, 0.05]) if noise else 0)


def _position_errors(matches: Sequence[Matches], noise: np.random.Generator | None) -> np.ndarray:
    """Two rows: each sighting's error, and the radius of its 95% circle, in metres."""
    errors, radii = [], []
    for view, camera, frames in zip(VIEWS, CAMERAS, matches, strict=True):
        point = _viewpoint(view, noise)
        for found, truth in frames[:: 20 if noise else 1]:
            numbered = dataclasses.replace(found, track_ids=np.arange(len(found)))
            for sighting in geolocate(numbered, camera, point):
                enu = pymap3d.geodetic2enu(sighting.latitude, sighting.longitude, 0, *ORIGIN, 0)
                errors.append(math.dist(enu[:2], truth[sighting.track]))
                radii.append(SIGMAS_95 * sighting.error)
    return np.array([errors, radii])


def _count_row(views: list[Answers], whole: Answers, people: GroundTruth, seed: int) -> Row:
    swarm, counts = SimulatedSwarm(["1", "2", "3", "station"], seed, loss=0.2), []

    def sightings_at(by_frame: list[list[Sighting]], now: float) -> list[Sighting]:
        return by_frame[int(now * FPS)] if now * FPS < len(by_frame) else []

    for name, view, camera, answers in zip("123", VIEWS, CAMERAS, views, strict=True):
        point = _viewpoint(view, None)
        sightings = [geolocate(found, camera, point) for found in answers]
        swarm.cameras[name] = partial(sightings_at, sightings)
    for _ in whole:
        swarm.run(1 / FPS)
        now = swarm.clocks["station"]()
        counts.append(sum(target.in_view(now) for target in swarm.map_of("station")))
    swarm.run(3)
    row: Row = {"seed": seed}
    for name, reference in (("of the whole frame's, %", whole), ("of the labels', %", people)):
        row[name] = 100 * np.mean(abs(np.subtract(counts, list(map(len, reference)))) <= 1)
    targets = swarm.map_of("station")
    return row | {"targets in the end": len(targets)} | _last_places_row(targets, people)


def _last_places_row(targets: Sequence[Target], people: GroundTruth) -> Row:
    """Shows the price of a low count: a merge of two people leaves one's last place empty."""
    last_boxes = {person.track: person.box for frame in people for person in frame}
    places = sample_views.on_the_ground(_feet(list(last_boxes.values())))
    mapped = east_north_offsets([(target.latitude, target.longitude) for target in targets], ORIGIN)
    is_held = (distances(places[:, :2], mapped) < _HELD_WITHIN_M).any(axis=1)
    return {"labelled tracks": len(places), "with a target at their end": int(is_held.sum())}


def _feet(boxes: Sequence[Sequence[float]]) -> np.ndarray:
    x, y, width, height = np.reshape(boxes, (-1, 4)).T
    return np.column_stack([x + width / 2, y + height]) - 0.5
