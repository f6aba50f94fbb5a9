"""What a simulated drone's detector reports: by running its model, or from its measured rates."""

import math
from collections.abc import Sequence
from statistics import NormalDist
from typing import NamedTuple, Protocol

import numpy as np
from msgspec.structs import replace

from edge_perception.errors import UserError
from edge_perception.imaging.camera import CameraCalibration
from edge_perception.imaging.detections import Detections
from edge_perception.imaging.frame import Frame, Header
from edge_perception.imaging.labels import PERSON
from edge_perception.imaging.pictures import Interleaved
from edge_perception.inference.bundle import Bundle
from edge_perception.inference.runner import Runner
from edge_perception.ipc import ModelLooks, TrackThumbnail
from edge_perception.mapping.coverage.chance import PERSON_M, recall_at
from edge_perception.parameters.onboard import DetectorSettings
from edge_perception.perception.loading import thumbnail_pixels
from edge_perception.perception.looks import describe_model
from edge_perception.perception.offline import OfflineDetector
from edge_perception.perception.thumbnails import ThumbnailCutter
from edge_perception.tools.missions.flight import TruePose
from edge_perception.tools.missions.scene import Scene, points_in

_LOOK_PERIOD_S = 0.39
_LASTING_SHARE = 0.9  # of the variance in how hard a person is to see: the part that never changes
_FALSE_PIXELS, _FALSE_FLICKER = 640 * 480, 0.5
_NOMINAL_PIXELS_PER_M = 20  # at which the false boxes of a frame are spread over the ground


class Report(NamedTuple):
    found: Detections | None  # None for a picture with nothing to see
    looks: list[ModelLooks]
    thumbnails: Sequence[TrackThumbnail] = ()


class SimulatedDetector(Protocol):
    def look(self, pose: TruePose, now: float) -> Report: ...


class ModelDetector:
    """Runs the real scheduler, model and tracker on rendered frames, with no deadline."""

    def __init__(
        self, scene: Scene, camera: CameraCalibration, runner: Runner, settings: DetectorSettings
    ) -> None:
        self._scene, self._camera, self._thumbnail_pixels = (
            scene,
            camera,
            thumbnail_pixels(settings),
        )
        self._detector, self._cutter = OfflineDetector(runner, settings, True), ThumbnailCutter()

    def look(self, pose: TruePose, now: float) -> Report:
        picture = Interleaved(self._scene.picture(pose, self._camera))
        frame = Frame.of(picture, Header(round(now * 1e9)), 0, self._thumbnail_pixels)
        found, looks = self._detector.detect(frame, now), self._detector.take_looks(frame)
        if found.blank:
            return Report(None, looks)
        return Report(found, looks, list(self._cutter.cut_due(frame, found, now)))


class MeasuredRates:
    """Draws boxes at a model's measured rates, for all drones. False ones belong to fixed spots."""

    def __init__(
        self,
        scene: Scene,
        camera: CameraCalibration,
        bundle: Bundle,
        settings: DetectorSettings,
        seed: int,
    ) -> None:
        if bundle.recall is None:
            raise UserError(
                f"{bundle.name} has no measured recall to draw from; see `model recall`"
            )
        blank = Frame.of(Interleaved(np.zeros((*camera.size[::-1], 3), np.uint8)), Header())
        self.model = describe_model(bundle, blank, 1.0, settings)
        if not self.model.recall:
            raise UserError(f"{bundle.name} doesn't look for people, with these classes")
        self.camera, self._threshold = camera, bundle.threshold
        self._random = random = np.random.default_rng([seed, 2])
        per_m2 = bundle.recall.false_boxes_per_frame * _NOMINAL_PIXELS_PER_M**2 / _FALSE_PIXELS
        count = random.poisson(per_m2 / _FALSE_FLICKER * scene.area.shape.area)
        self._points = np.vstack([scene.people, points_in(scene.area, count, random)])
        self._people, self._difficulty = len(scene.people), random.normal(size=len(self._points))

    def draw(self, pose: TruePose) -> Detections:
        rows, pixels = pose.in_view(self.camera, self._points)
        if not len(rows):
            return Detections.empty()
        length = PERSON_M * self.camera.matrix[0, 0] / pose.height
        recall = recall_at(length * min(self.model.scale, 1), self.model)
        hardness = math.sqrt(_LASTING_SHARE) * self._difficulty[rows]
        hardness += math.sqrt(1 - _LASTING_SHARE) * self._random.normal(size=len(rows))
        ranks = np.array([NormalDist().cdf(each) for each in hardness.tolist()])
        is_person, luck = rows < self._people, self._random.random(len(rows))
        margins = np.where(is_person, 1 - ranks / max(recall, 1e-9), 0.3 * (1 - ranks))
        seen = np.where(is_person, margins > 0, luck < _FALSE_FLICKER)
        boxes = np.hstack([pixels - length / 3, pixels + length / 3])[seen]
        scores = self._threshold + (1 - self._threshold) * margins[seen]
        return Detections.of(boxes, scores, [PERSON] * len(boxes), rows[seen] + 1)


class DrawnDetector:
    def __init__(self, rates: MeasuredRates) -> None:
        self._rates, self._looked_at = rates, -math.inf

    def look(self, pose: TruePose, now: float) -> Report:
        rates, looks = self._rates, []
        if now - self._looked_at >= _LOOK_PERIOD_S:
            self._looked_at = now
            looks = [replace(rates.model, stamps_s=(now,), regions=(0, 0, *rates.camera.size))]
        return Report(rates.draw(pose), looks)
