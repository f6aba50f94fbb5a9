"""Runs the first stage on a frame's regions of interest, so that the whole frame can wait."""

from typing import NamedTuple

from edge_perception.imaging.detections import Detections
from edge_perception.imaging.frame import Frame
from edge_perception.inference.preprocessing import layout_of
from edge_perception.perception.exit_policy import (
    ExitPolicy,
    ExitReason,
    InferenceJob,
    InferenceResult,
)
from edge_perception.perception.roi_planner import RoiPlan, RoiPlanner

_MIN_SHARE_OF_TRACKS = 0.5  # that must have room in the mosaic. In a crowd, they haven't
_MAX_WINDOWS = 2  # for a frame; they run on the thread that the next frame needs


class RoiResult(NamedTuple):
    policy: ExitPolicy
    inference: InferenceResult  # what is sure, or on a track
    uncertain: Detections  # new ones, which that leaves out
    track_ids: list[int]  # of the tracks that had a region


class RoiPolicy:
    """Serves one camera, on the thread that answers its frames. Not thread-safe.

    A run that fails gives None, so that the frame goes to the model's thread, which reports errors.
    """

    def __init__(self) -> None:
        self._planner = RoiPlanner()
        self._plan: RoiPlan | None = None
        self._planned_for: tuple[object, ...] = ()

    def prepare(self, policy: ExitPolicy, frame: Frame, tracks: Detections) -> RoiPlan | None:
        """Plans for a frame like this one, unless that is done. None means too many tracks."""
        assert policy.mosaic
        if (key := (policy.mosaic, frame.size, tracks)) != self._planned_for:
            layout = layout_of(policy.mosaic.bundle.input, frame)
            plan = self._planner.plan(frame, layout, tracks, policy.mosaic.size)
            has_room = len(plan.track_ids) >= _MIN_SHARE_OF_TRACKS * len(tracks)
            self._planned_for, self._plan = key, plan if has_room else None
        return self._plan

    def run(
        self, policy: ExitPolicy, job: InferenceJob, tracks: Detections, seconds: float
    ) -> RoiResult | None:
        """Returns None if there are too many tracks, or the network takes more than `seconds`."""
        assert policy.mosaic
        if policy.mosaic.fastest > seconds or not (plan := self.prepare(policy, job.frame, tracks)):
            return None
        try:
            early = policy.mosaic.run(job.frame, plan.mosaic, job.threshold, job.classes)
        except Exception:  # each runtime has errors of its own
            return None
        early = early.with_narrower_doubt(job.effort.doubt_share)
        resolved, uncertain = policy.gate.resolve(early, job.tracked)
        reason = ExitReason.DEADLINE if len(uncertain) else ExitReason.of_early_exit(early)
        return RoiResult(policy, InferenceResult(job, resolved, reason), uncertain, plan.track_ids)

    def verify(self, rois: RoiResult) -> Detections | None:
        """Gives the best new uncertain detections a window, and returns those that it confirms.

        Returns None if they need the final stage instead.
        """
        policy, job, uncertain = rois.policy, rois.inference.job, rois.uncertain[:_MAX_WINDOWS]
        assert policy.mosaic
        try:
            refined = policy.mosaic.refine(job.frame, uncertain) if len(uncertain) else uncertain
        except Exception:
            return None
        if refined is None or not len(uncertain):
            return refined
        confirmed = refined.filtered(rois.inference.result.threshold, job.classes)
        policy.gate.add_rejected(uncertain, confirmed)
        return confirmed
