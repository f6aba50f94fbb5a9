"""Runs the model on one picture after another, on as many threads as there are cores."""

import math
import queue
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from edge_perception.errors import BadFrameError
from edge_perception.flights.footage import Footage, Shot
from edge_perception.flights.journal import Scan
from edge_perception.flights.matching import FRAME_PIXELS, PHOTO_PIXELS, Features, find_features
from edge_perception.flights.poses import CameraPose, Lack
from edge_perception.imaging.camera import OPTICAL_TO_BODY
from edge_perception.imaging.frame import Frame, Header
from edge_perception.imaging.region import Region
from edge_perception.inference.backends import CPU_BACKENDS
from edge_perception.inference.crop_classifier import CropClassifier
from edge_perception.inference.runner import Runner
from edge_perception.inference.selection import Say
from edge_perception.mapping.coverage.chance import PERSON_M
from edge_perception.mapping.wide_pictures import MAX_WIDE_SIDE
from edge_perception.parameters.onboard import DetectorSettings
from edge_perception.perception.loading import load_model
from edge_perception.perception.looks import describe_model
from edge_perception.perception.offline import OfflineDetector
from edge_perception.perception.thumbnails import cut_picture

_PERSON_PIXELS = 64  # in the model's input; more finds no more people
_MAX_TILE_SCALE = 3.0  # in case the ground lies much lower than the take-off point
_WIDE_SIDE, _WIDE_LENGTHS, _MAX_WIDE_PICTURES = 640, 5, 50


@dataclass(frozen=True)
class ModelOptions:
    settings: DetectorSettings
    tile_scale: float | None = None  # None chooses it for each picture
    second_opinion: bool = False


class Examined(NamedTuple):
    scan: Scan
    frame: Frame | None = None  # only a video's, since a photo's would keep its memory
    features: Features | None = None
    surroundings: tuple[tuple[np.ndarray, np.ndarray], ...] = ()  # the best boxes' cuts and boxes


class DetectorPool:
    """Has a model with one thread for each core, or one model on a GPU. Thread-safe."""

    def __init__(self, options: ModelOptions, count: int, say: Say) -> None:
        self._options = options
        self._idle = queue.Queue[tuple[Runner, CropClassifier | None]]()
        for number in range(count):
            tell = say if number == 0 else lambda _: None
            runner = load_model(options.settings, [0], tell)
            classifier = CropClassifier.load(say=tell) if options.second_opinion else None
            self._idle.put((runner, classifier))
            if runner.engine.backend not in CPU_BACKENDS:
                break
        settings = options.settings
        wanted = settings.score_threshold, sorted(settings.classes), settings.precision
        tiling = settings.tiles and (options.tile_scale, settings.tile_overlap)
        self.method = ascii((runner.bundle.hash, *wanted, tiling, options.second_opinion))

    def tile_scale(self, pose: CameraPose) -> float:
        """Chooses the largest tiles in which even the furthest person is large enough."""
        if self._options.tile_scale or not self._options.settings.tiles:
            return self._options.tile_scale or 1.0
        if pose.view is None or pose.lacks - {Lack.HEADING}:
            return 1.0
        corners = np.array([(0, 0), (1, 0), (0, 1), (1, 1)]) * pose.camera.size
        drops = -(pose.camera.rays(corners) @ (pose.view.rotation @ OPTICAL_TO_BODY).T)[:, 2]
        pixels = PERSON_M * pose.camera.matrix[0, 0] * np.nan_to_num(drops.min()) / pose.view.height
        return min(max(math.floor(4 * pixels / _PERSON_PIXELS) / 4, 1.0), _MAX_TILE_SCALE)

    def examine(self, footage: Footage, shot: Shot, tile_scale: float | None) -> Examined:
        """Searches a picture, or without a `tile_scale` only finds its features."""
        scan = Scan(shot.time_s, shot.size, shot.stamp, tile_scale or 0.0, problem=shot.problem)
        try:
            frame = Frame.of(shot.picture(), Header(), footage.rotation_deg)
            features = find_features(frame.picture, FRAME_PIXELS if footage.fps else PHOTO_PIXELS)
            if tile_scale:
                self._detect(frame, replace(self._options.settings, tile_scale=tile_scale), scan)
        except BadFrameError as error:
            return Examined(Scan(shot.time_s, shot.size, shot.stamp, problem=str(error)))
        boxes = scan.detections.boxes
        scan.pictures = [
            cut_picture(frame, box, row[1]) for box, row in zip(boxes, scan.rows, strict=True)
        ]
        surroundings = tuple(_surroundings(frame, box) for box in boxes[:_MAX_WIDE_PICTURES])
        return Examined(scan, frame if footage.fps else None, features, surroundings)

    def _detect(self, frame: Frame, settings: DetectorSettings, scan: Scan) -> None:
        runner, classifier = model = self._idle.get()
        try:
            found = OfflineDetector(runner, settings, False, classifier).detect(frame)
        finally:
            self._idle.put(model)
        scan.size, scan.rows = frame.size, list(found.rows())
        if found.blank:
            scan.problem = found.blank
        else:
            scan.looks = describe_model(runner.bundle, frame, 1.0, settings)


def _surroundings(frame: Frame, box: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Cuts an upright square around a box, for the reviewer. Returns it, and the box in it."""
    size = np.array(frame.size)
    sides = np.minimum(max(_WIDE_SIDE, _WIDE_LENGTHS * (box[2:] - box[:2]).max()), size)
    start = np.clip((box[:2] + box[2:] - sides) / 2, 0, size - sides)
    corners = (np.r_[start, start + sides] // 2 * 2).astype(int).tolist()
    region = Region.of(frame, tuple(corners), MAX_WIDE_SIDE / sides.max())
    bgr = np.ascontiguousarray(region.picture(frame))
    return bgr, region.to_fractions(box[None])[0] * (bgr.shape[1::-1] * 2)
