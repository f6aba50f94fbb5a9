"""Compares what a search reported with what was really there."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from edge_perception.imaging.boxes import greedy_matches
from edge_perception.imaging.camera import CameraCalibration
from edge_perception.imaging.detections import Detections
from edge_perception.mapping.fusion import Target
from edge_perception.mapping.link_quality import cells
from edge_perception.mapping.link_quality.link_map import LinkMap
from edge_perception.tools.missions.flight import TruePose
from edge_perception.tools.missions.radio import Radio
from edge_perception.tools.missions.scene import MIN_APART_M, Scene, points_in

_PROBES = 4000  # points of the area, at which the true coverage is measured
_ON_PERSON_M = 1.0  # from a box's centre
_MATCH_M = MIN_APART_M / 2


class Findings(NamedTuple):
    detected: int  # people on whom a box has lain
    found: int  # of those, the ones with a candidate of their own in review
    on_targets: int  # of those, the ones whose candidate is on the `targets` topic too
    false_candidates: int  # near no detected person
    false_targets: int
    position_error_m: float  # the median


class Truth:
    """Is shown each frame's true pose, and notes the ground in view and the people in boxes."""

    def __init__(self, scene: Scene, camera: CameraCalibration) -> None:
        self._scene, self._camera = scene, camera
        self._unseen = points_in(scene.area, _PROBES, np.random.default_rng(0))
        self._detected = np.zeros(len(scene.people), bool)

    @property
    def covered_share(self) -> float:
        return 1 - len(self._unseen) / _PROBES

    def note_frame(self, pose: TruePose, found: Detections) -> None:
        if len(seen := pose.in_view(self._camera, self._unseen)[0]):
            self._unseen = np.delete(self._unseen, seen, axis=0)
        if len(found):
            rows, pixels = pose.in_view(self._camera, self._scene.people, _ON_PERSON_M)
            centres = (found.boxes[:, :2] + found.boxes[:, 2:]) / 2
            apart = np.linalg.norm(pixels[:, None] - centres, axis=2).min(axis=1)
            reach = _ON_PERSON_M * self._camera.matrix[0, 0] / pose.height
            self._detected[rows[apart <= reach]] = True

    def score(self, candidates: Sequence[Target]) -> Findings:
        placed = [target for target in candidates if target.has_position]
        places = np.reshape([(target.latitude, target.longitude) for target in placed], (-1, 2))
        metres = np.column_stack(self._scene.area.plane.to_metres(*places.T))
        apart = np.linalg.norm(self._scene.people[self._detected, None] - metres, axis=2)
        lasting = np.array([not target.brief for target in placed], bool)
        matches = list(greedy_matches((1 - apart / _MATCH_M).clip(0), 0)) if apart.size else []
        is_near = apart <= _MATCH_M
        errors = [apart[pair] for pair in matches]
        return Findings(
            len(apart),
            len(matches),
            int((is_near & lasting).any(axis=1).sum()),
            int((~is_near.any(axis=0)).sum()),
            int((~is_near.any(axis=0) & lasting).sum()),
            float(np.median(errors)) if errors else math.nan,
        )


def score_shadows(link_map: LinkMap, scene: Scene, radio: Radio) -> tuple[float, float]:
    """Returns, in percent, the true shadow that is mapped as poor, and the rest as shadow."""
    points = points_in(scene.area, _PROBES, np.random.default_rng(0))
    places = zip(*scene.area.plane.to_degrees(*points.T), strict=True)
    by_point = [[cells.cell_at(place, m) for m in cells.BAND_FLOORS_M] for place in places]
    shadows = {cell for cell, reception in link_map.poor.items() if reception.is_shadow}
    is_poor = np.array([not link_map.poor.keys().isdisjoint(keys) for keys in by_point])
    is_shadow = np.array([not shadows.isdisjoint(keys) for keys in by_point])
    is_reached = radio.reaches(scene.launch_corner, points)
    return _percent(is_poor[~is_reached]), _percent(is_shadow[is_reached])


def _percent(flags: np.ndarray) -> float:
    return 100 * float(flags.mean()) if len(flags) else math.nan
