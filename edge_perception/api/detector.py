"""Detection and tracking on the caller's own images."""

import copy
import itertools
import os
import threading
from collections.abc import Collection, Iterable
from dataclasses import replace
from functools import partial

import numpy as np

from edge_perception.api import PathName, log
from edge_perception.errors import joined
from edge_perception.imaging.detections import Detections
from edge_perception.imaging.frame import Frame
from edge_perception.parameters.declaration import updated
from edge_perception.parameters.onboard import CameraSettings, DetectorSettings
from edge_perception.recordings.base import SourceFrame, frame_of
from edge_perception.system.threads import usable_cpus

_ARRAY_FPS = 10  # arrays have no time, so they count as a folder's images do
_WANTED_IMAGE = (
    "the image must be a frame from open_source, or a uint8 NumPy array of shape "
    "(height, width, 3) in BGR order, (height, width, 4) or (height, width)"
)


class Detector:
    """Finds objects in images, and tracks them through a video. Threads share it in turn.

    Args:
        model: A bundle's folder, an ONNX file, or a known name.
        threshold: The lowest score that is returned; by default, the model's own.
        classes: The labels to keep; by default, all.
        rotation: The clockwise rotation that makes images upright. Boxes stay in the given pixels.
        tiles, tile_scale, tile_overlap, backend, precision: As the detector node's parameters.
        second_opinion: Whether the crop classifier rescores people. It drops no box.

    Raises:
        UserError: An option is invalid, or the model can't be loaded.

    Example:
        found = Detector("best.onnx", tiles=True).detect(cv2.imread("field.jpg"))
    """

    def __init__(
        self,
        model: PathName = DetectorSettings.model,
        *,
        threshold: float | None = None,
        classes: str | Collection[str] = (),
        rotation: int = 0,
        tiles: bool = False,
        tile_scale: float = DetectorSettings.tile_scale,
        tile_overlap: float = DetectorSettings.tile_overlap,
        backend: str = "auto",
        precision: str = "auto",
        second_opinion: bool = False,
    ) -> None:
        # Not at the top, since ONNX is slow to import.
        from edge_perception.inference.crop_classifier import CropClassifier
        from edge_perception.perception.loading import load_model, thumbnail_pixels
        from edge_perception.perception.offline import OfflineDetector

        if isinstance(model, os.PathLike):  # a folder may have the name of a known model
            model = os.path.abspath(model) if os.path.exists(model) else os.fspath(model)
        classes = class_names(classes)
        options = {"model": model, "backend": backend, "precision": precision, "classes": classes}
        tiling = {"tiles": tiles, "tile_scale": tile_scale, "tile_overlap": tile_overlap}
        settings = updated(DetectorSettings(), {**options, **tiling, "score_threshold": threshold})
        rotation = updated(CameraSettings(), {"camera_rotation_deg": rotation}).camera_rotation_deg
        self._settings, self._frame_options = settings, (rotation, thumbnail_pixels(settings))
        runner = load_model(settings, usable_cpus(), log.info)
        self._labels, self._has_threshold = runner.bundle.labels, threshold is not None
        threads = len(usable_cpus())
        classifier = CropClassifier.load(threads=threads, say=log.info) if second_opinion else None
        # Each stream has its own state.
        self._new_stream = partial(OfflineDetector, runner, classifier=classifier)
        self._untracked = self._new_stream(settings, track=False)
        self._lock = threading.RLock()
        self._last_id, self._problem = 0, ""
        self._sequence: object = None  # of the frame that was tracked last
        self.reset()

    def detect(self, image: np.ndarray | SourceFrame) -> Detections:
        """Finds the objects in one image, whatever came before it.

        Args:
            image: A frame from `open_source`, or a uint8 array in BGR, BGRA or grey.

        Returns:
            Boxes in the image's pixels, with scores and labels. Every track id is -1. For an image
            with nothing to see, such as a black one, there are none, and `blank` says why.
        """
        with self._lock:
            return self._reported(self._untracked.detect(self._frame(image)), image)

    def track(self, image: np.ndarray | SourceFrame) -> Detections:
        """As `detect`, for the next frame of a video, with an id that stays with each object.

        Tracks end when the source or the image size changes. An id is never used again.
        """
        with self._lock:
            frame = self._frame(image)
            sequence = image.sequence if isinstance(image, SourceFrame) else None
            if sequence != self._sequence:
                self.reset()
            time_s = image.time_s if isinstance(image, SourceFrame) else next(self._array_times)
            self._sequence = sequence
            found = self._tracker.detect(frame, time_s)
            found.track_ids += self._id_offset
            self._last_id = int(found.track_ids.max(initial=self._last_id))
            return self._reported(found, image)

    def reset(self) -> None:
        """Ends all tracks. Call it between two videos that are given as arrays."""
        with self._lock:
            self._tracker = self._new_stream(self._settings, track=True)
            self._id_offset = self._last_id
            self._array_times = (number / _ARRAY_FPS for number in itertools.count())

    def _with_default_threshold(self, threshold: float) -> "Detector":
        """Gives a detector that shares this one's model and lock."""
        other = copy.copy(self)
        if not self._has_threshold:
            settings = replace(self._settings, score_threshold=threshold)
            other._untracked = self._new_stream(settings, track=False)
        return other

    def _reported(self, found: Detections, image: np.ndarray | SourceFrame) -> Detections:
        """Adds what the source knows of the image, and warns as a problem begins."""
        if isinstance(image, SourceFrame):
            found.degraded = joined(image.problem, found.degraded)
        if (problem := found.blank or found.degraded) and problem != self._problem:
            log.warning(problem)
        self._problem = problem
        return found

    def _frame(self, image: np.ndarray | SourceFrame) -> Frame:
        frame = image.decoded if isinstance(image, SourceFrame) else _array_frame(image)
        if (frame.rotation_deg, frame.thumbnail_pixels) == self._frame_options:
            return frame  # which may have its thumbnail already
        return Frame.of(frame.picture, frame.header, *self._frame_options)


def class_names(classes: str | Collection[str]) -> tuple[str, ...]:
    """Parses a name, names with commas between, or any collection of names."""
    if isinstance(classes, Iterable) and not isinstance(classes, str):
        classes = list(classes)
    return updated(DetectorSettings(), {"classes": classes}).classes


def _array_frame(image: object) -> Frame:
    if image is None:
        raise TypeError(f"{_WANTED_IMAGE}, not None, which OpenCV returns when it can't read one")
    if not isinstance(image, np.ndarray):
        kind = f"{type(image).__module__}.{type(image).__name__}".removeprefix("builtins.")
        raise TypeError(f"{_WANTED_IMAGE}, not {kind}")
    has_channels = image.ndim == 2 or (image.ndim == 3 and image.shape[2] in (1, 3, 4))
    if image.dtype != np.uint8 or not has_channels or min(image.shape[:2]) < 2:
        raise ValueError(f"{_WANTED_IMAGE}, not a {image.dtype} array of shape {image.shape}")
    # A copy, since the tracker reads a frame again after the caller may have refilled its buffer.
    return frame_of(np.array(image.squeeze(), order="C"))
