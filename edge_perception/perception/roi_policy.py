"""Runs the first stage on a frame's regions of interest, so that the whole frame can wait."""

from typing import NamedTuple

from edge_perception.imaging.detections import Detections
from edge_perception.imaging.frame import Frame
from edge_perception.inference.mosaic_runner import MosaicRunner
from edge_perception.inference.preprocessing import layout_of
from edge_perception.perception.exit_policy import (
    ExitPolicy,
    ExitReason,
    InferenceJob,
    InferenceResult,
)
from edge_perception.perception.roi_planner import RoiPlan, RoiPlanner

_MIN_SHARE_OF_TRACKS = 0.5  # that must have room in the mosaic. In a crowd, they haven't


class RoiResult(NamedTuple):
    inference: InferenceResult
    track_ids: list[int]  # of the tracks that the model looked for
    needs_whole_frame: bool  # there is a new uncertain detection


class RoiPolicy:
    """Serves one camera, on the thread that answers its frames. Not thread-safe."""

    def __init__(self) -> None:
        self._planner = RoiPlanner()
        self._plan: RoiPlan | None = None
        self._planned_for: tuple[object, ...] = ()

    def prepare(self, runner: MosaicRunner, frame: Frame, tracks: Detections) -> RoiPlan | None:
        """Plans for a frame like this one, unless that is done. None means too many tracks."""
        if (key := (runner, frame.size, tracks)) != self._planned_for:
            layout = layout_of(runner.bundle.input, frame)
            plan = self._planner.plan(frame, layout, tracks, runner.size)
            has_room = len(plan.track_ids) >= _MIN_SHARE_OF_TRACKS * len(tracks)
            self._planned_for, self._plan = key, plan if has_room else None
        return self._plan

    def run(self, policy: ExitPolicy, plan: RoiPlan, job: InferenceJob) -> RoiResult:
        assert policy.mosaic
        early = policy.mosaic.run(job.frame, plan.mosaic, job.threshold, job.classes)
        early = early.with_narrower_doubt(job.effort.doubt_share)
        resolved, is_complete = policy.gate.resolve_known(early, job.tracked)
        reason = ExitReason.of_early_exit(early) if is_complete else ExitReason.DEADLINE
        return RoiResult(InferenceResult(job, resolved, reason), plan.track_ids, not is_complete)
