"""A multi-object tracker that also accepts a model's results for past frames."""

import itertools
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from edge_perception.imaging.boxes import areas, clipped
from edge_perception.imaging.detections import Detections
from edge_perception.imaging.frame import Frame
from edge_perception.imaging.labels import class_numbers
from edge_perception.imaging.region import Region
from edge_perception.imaging.tiling import ObservedTiles
from edge_perception.tracking import tracks as steps
from edge_perception.tracking.association import (
    associate,
    confirms_most,
    confirms_prediction,
    iou_matrix,
)
from edge_perception.tracking.camera_motion import FrameMotion, moved, over_frames
from edge_perception.tracking.flow import downscale, estimate_ego_motion

_HISTORY_FRAMES = 512
_MAX_PROPAGATION_STEPS = 16  # a result that is more frames behind than this skips some
_NO_PICTURE = np.zeros((0, 0), np.uint8)
_Observed = ObservedTiles | Region | None


@dataclass(eq=False)
class _FrameState:
    number: int
    tracks: np.ndarray
    thumbnail: np.ndarray
    downscaled: np.ndarray
    total_ego_motion: complex = 0j  # since the first frame
    motions: Sequence[FrameMotion] = ()  # if there are any, they stand in for the ego-motion


@dataclass
class _PendingFrame:
    """The newest frame, while its pixels haven't been read."""

    frame: Frame
    previous: _FrameState
    confirmed: bool = False  # a result has agreed with the predicted tracks, so flow isn't needed


class Tracker:
    """Gives every frame boxes with stable ids, however late the model is. Not thread-safe.

    Tracks are predicted at constant velocity. A result that is in time and agrees updates them
    directly; otherwise optical flow moves them. Template matching, and propagating a late result
    to the newest frame, wait for `do_deferred_work`.
    """

    def __init__(self, ids: Iterator[int] | None = None) -> None:
        self._ids = ids or itertools.count(1)
        self._label_codes: dict[str, int] = {}
        self._labels, self._classes = np.zeros(0, object), np.zeros(0, int)  # by code
        self._size = (0, 0)
        self._to_frame = np.ones(4, np.float32)
        self._history: deque[_FrameState] = deque(maxlen=_HISTORY_FRAMES)
        self.reset()

    def reset(self) -> None:
        """Forgets all tracks and frames. Ids are never used again."""
        self._history.clear()
        self._ego_motion = 0j  # of the last frame that has been read
        self._propagated_to: _FrameState | None = None  # how far a late result has come
        self._steps_left = 0  # for it to reach the newest frame
        self._pending: _PendingFrame | None = None
        self._prediction: tuple[np.ndarray, Detections] | None = None
        self._needs_matching = self._needs_templates = False

    @property
    def is_propagating(self) -> bool:
        """Whether a late result has yet to reach the newest frame."""
        return self._propagated_to is not None

    def advance(self, frame: Frame, number: int) -> None:
        """Moves the tracks to the next frame. Numbers go up by one, and the size stays the same."""
        self.advance_by_velocity(frame, number)
        self.apply_flow()

    def advance_by_velocity(
        self, frame: Frame, number: int, motions: Sequence[FrameMotion] = ()
    ) -> None:
        """Moves the tracks to the next frame by velocity alone. Call `apply_flow` or `update`.

        With the camera's `motions` up to this frame, the tracks also follow its turns and jerks.
        """
        if self._history:
            state = _FrameState(number, self._predict()[0], _NO_PICTURE, _NO_PICTURE)
            if motions and motions[-1].is_known:
                state.motions, previous = motions, self._history[-1]
                state.tracks = steps.predict(previous.tracks, self._ego_motion_of(previous, state))
            self._pending = _PendingFrame(frame, self._history[-1])
        else:
            thumbnail = frame.thumbnail
            state = _FrameState(number, steps.NO_TRACKS, thumbnail, downscale(thumbnail))
            self._size = frame.size
            ratios = np.divide(frame.size, thumbnail.shape[::-1], dtype=np.float32)
            self._to_frame = np.tile(ratios, 2)
        self._history.append(state)
        self._prediction = None

    def apply_flow(self) -> None:
        """Replaces the prediction with optical flow, unless a result has confirmed it."""
        if self._pending and not self._pending.confirmed:
            previous, newest = self._read_pixels(self._pending)
            newest.tracks, self._needs_matching = self._propagate(previous, newest), True

    def update(
        self, number: int, found: Detections, depth: int = 0, observed: _Observed = None
    ) -> bool:
        """Updates the tracks with what exit `depth` of a model found in frame `number`.

        Returns False if that frame is too old. A past frame's result shows once `do_deferred_work`
        has propagated it. With `observed`, tracks outside that part of the frame are left alone.
        """
        if not self._history or number < self._history[0].number:
            return False
        while self._history[0].number < number:
            self._history.popleft()
        state = self._history[0]
        is_past = state is not self._history[-1]
        if is_past or observed or (self._pending and self._pending.confirmed):
            self._finish_frame()
        covered: np.ndarray | bool = True
        if observed and (isinstance(observed, Region) or len(observed.views) < len(observed.grid)):
            known = self._as_detections(state.tracks)
            found, covered = observed.fix_cut_boxes(found, known), observed.covers(known.boxes)
        found = self._in_track_units(found)
        overlap = iou_matrix(found, state.tracks, self._classes)
        if self._pending and confirms_prediction(overlap, state.tracks):
            self._pending.confirmed = True
        elif self._finish_frame():
            overlap = iou_matrix(found, state.tracks, self._classes)
        state.tracks = associate(state.tracks, found, overlap, covered, depth, self._ids)
        if is_past:
            state.tracks = steps.refresh_templates(state.tracks, state.thumbnail)
        self._steps_left, self._needs_templates = _MAX_PROPAGATION_STEPS, not is_past
        self._mark_propagated_to(state)
        return True

    def update_some(self, found: Detections, looked_for: Sequence[int]) -> bool:
        """Updates the newest frame's tracks from regions around those with these ids.

        It counts no miss, and results for past frames can still follow. Returns False if most of
        those tracks weren't where they had been predicted.
        """
        while self.is_propagating:
            self.do_deferred_work()
        state, found = self._history[-1], self._in_track_units(found)
        overlap = iou_matrix(found, state.tracks, self._classes)
        had_region = (state.tracks["id"][:, None] == looked_for).any(axis=1)
        is_confirmed = confirms_most(overlap[:, had_region])
        if self._pending and is_confirmed:
            self._pending.confirmed = True
        elif self._finish_frame():
            overlap = iou_matrix(found, state.tracks, self._classes)
        state.tracks = associate(state.tracks, found, overlap, False, 0, self._ids)
        self._needs_templates = True
        self._mark_propagated_to(state)
        return is_confirmed

    def do_deferred_work(self) -> bool:
        """Does one short piece of the work that can wait. Returns False once there is none."""
        if not self._propagated_to:
            return self._finish_frame()
        self.apply_flow()
        self._propagate_one_step(self._propagated_to)
        return True

    def detections(self) -> Detections:
        """The tracks in the newest frame, in its pixels."""
        return self._reported(self._history[-1].tracks)

    def predicted(self) -> Detections:
        """The tracks in the next frame."""
        return self._predict()[1] if self._history else Detections.empty()

    def drop_unseen(self, frames: float) -> None:
        """Drops the tracks that no model has detected for more than `frames`."""
        newest = self._history[-1]
        newest.tracks = newest.tracks.compress(newest.tracks["unseen"] <= frames)
        self._prediction = None

    def _predict(self) -> tuple[np.ndarray, Detections]:
        if self._finish_frame() or self._prediction is None:
            tracks = steps.predict(self._history[-1].tracks, self._ego_motion)
            self._prediction = tracks, self._reported(tracks)
        return self._prediction

    def _reported(self, tracks: np.ndarray) -> Detections:
        found = self._as_detections(tracks)
        return found[steps.is_reported(tracks) & (areas(found.boxes) > 0)]

    def _as_detections(self, tracks: np.ndarray) -> Detections:
        boxes = clipped(tracks["box"] * self._to_frame, *self._size)
        return Detections(boxes, tracks["confidence"], self._labels[tracks["label"]], tracks["id"])

    def _in_track_units(self, found: Detections) -> Detections:
        known = self._label_codes
        codes = [known.setdefault(label, len(known)) for label in found.labels.tolist()]
        if len(known) > len(self._labels):
            self._labels = np.array(list(known), object)
            self._classes = np.array(class_numbers(known))
        boxes = found.boxes / self._to_frame
        return Detections(boxes, found.scores, np.array(codes, int), found.track_ids)

    def _propagate_one_step(self, start: _FrameState) -> None:
        behind = self._history[-1].number - start.number
        stride = -(-behind // self._steps_left)  # rounded up
        index = max(0, start.number + stride - self._history[0].number)
        end = self._history[index]
        end.tracks = steps.match_templates(self._propagate(start, end), end.thumbnail, stride)
        for skipped in range(max(0, index - stride + 1), index):
            self._history[skipped].tracks = end.tracks
        self._steps_left -= 1
        self._mark_propagated_to(end)

    def _mark_propagated_to(self, state: _FrameState) -> None:
        if state is self._history[-1]:
            self._propagated_to, self._needs_matching, self._prediction = None, False, None
        else:
            self._propagated_to = state

    def _read_pixels(self, pending: _PendingFrame) -> tuple[_FrameState, _FrameState]:
        """Measures the newest frame's ego-motion. Returns the previous state and the newest."""
        previous, newest, self._pending = pending.previous, self._history[-1], None
        newest.thumbnail = pending.frame.thumbnail
        newest.downscaled = downscale(newest.thumbnail)
        self._ego_motion = estimate_ego_motion(previous.downscaled, newest.downscaled)
        newest.total_ego_motion = previous.total_ego_motion + self._ego_motion
        return previous, newest

    def _finish_frame(self) -> bool:
        """Does the newest frame's remaining work on its pixels. Returns False if there was none."""
        self.apply_flow()
        if not (self._needs_matching or self._needs_templates):
            return False
        newest = self._history[-1]
        if self._pending:
            assumed = self._ego_motion
            previous, _ = self._read_pixels(self._pending)
            newest.tracks = steps.compensate_ego_motion(
                newest.tracks, previous.thumbnail, newest.thumbnail, assumed, self._ego_motion
            )
        if self._needs_matching:
            newest.tracks = steps.match_templates(newest.tracks, newest.thumbnail, 1)
        else:
            newest.tracks = steps.refresh_templates(newest.tracks, newest.thumbnail)
        self._needs_matching = self._needs_templates = False
        self._prediction = None
        return True

    def _propagate(self, start: _FrameState, end: _FrameState) -> np.ndarray:
        ego_motion, frames = self._ego_motion_of(start, end), end.number - start.number
        return steps.propagate(start.tracks, start.thumbnail, end.thumbnail, ego_motion, frames)

    def _ego_motion_of(self, start: _FrameState, end: _FrameState) -> complex | np.ndarray:
        """The ground's shift between two frames: one for all of `start`'s tracks, or each's own."""
        if not end.motions:
            return end.total_ego_motion - start.total_ego_motion
        boxes, scale = start.tracks["box"], self._to_frame[:2]
        centres = (boxes[:, :2] + boxes[:, 2:]) / 2 * scale
        shifts = moved(centres, over_frames(end.motions, end.number - start.number)) - centres
        return (shifts / scale).view(np.complex64)[:, 0]
