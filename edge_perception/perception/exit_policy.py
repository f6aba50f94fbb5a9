"""Decides at which exit a model stops for a frame."""

import math
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from enum import Enum

from edge_perception.imaging.detections import Detections
from edge_perception.imaging.frame import Frame
from edge_perception.imaging.tiling import ObservedTiles
from edge_perception.inference.mosaic_runner import MosaicRunner
from edge_perception.inference.runner import ExitResult, Runner
from edge_perception.perception.early_exit_gate import EarlyExitGate
from edge_perception.perception.effort import FULL_EFFORT, Effort
from edge_perception.perception.revisits import GroundStatus
from edge_perception.perception.stage_timer import StageTimer
from edge_perception.tracking.camera_motion import FrameMotion


class ExitReason(Enum):
    """Why an exit answered. FrameReport.msg explains each."""

    NONE = ""
    SURE = "sure"
    KNOWN = "known"
    DEADLINE = "deadline"
    DOUBT = "doubt"
    SCHEDULED = "scheduled"
    ONLY_EXIT = "only_exit"

    @classmethod
    def of_early_exit(cls, result: ExitResult) -> "ExitReason":
        return cls.KNOWN if result.has_uncertain_detections else cls.SURE

    @classmethod
    def of_final_exit(cls, result: ExitResult, was_scheduled: bool) -> "ExitReason":
        if not result.depth:
            return cls.ONLY_EXIT
        return cls.SCHEDULED if was_scheduled else cls.DOUBT


@dataclass(frozen=True, eq=False)
class InferenceJob:
    """A frame for the model, with the settings and time limits that apply to it."""

    frame: Frame
    number: int
    arrival: float
    due: float | None  # until when the frame waits for a result; None if it doesn't
    threshold: float | None
    classes: Collection[str]
    final_exit_interval: float
    next_arrival: float = math.inf  # when the model should be free again
    epoch: int = 0  # goes up when the tracks are reset
    tracked: Detections = field(default_factory=Detections.empty)  # predicted positions
    effort: Effort = FULL_EFFORT
    motions: tuple[FrameMotion, ...] = ()  # the camera's, up to this frame; only with tiles


@dataclass(frozen=True)
class InferenceResult:
    """What one exit found for a job."""

    job: InferenceJob
    result: ExitResult
    reason: ExitReason
    tiles: ObservedTiles | None = None  # None without tiles
    thread_span: tuple[float, float] | None = None  # when a model's thread began and ended it
    ground: GroundStatus | None = None  # only if the tiles are spread over frames


class ExitPolicy:
    """Runs a model on one camera's frames, exit by exit, until it is sure or out of time."""

    def __init__(self, runner: Runner, clock: Callable[[], float]) -> None:
        self.runner, self.clock = runner, clock
        self.timer = StageTimer(runner, clock)
        self.smaller: dict[float, Runner] = {}  # the same model, by the scale of its input
        self.mosaic: MosaicRunner | None = None  # only for the thread that answers frames
        self._last_final = -math.inf
        self.gate = EarlyExitGate()
        self._epoch = -1

    def warm_up(self) -> None:
        """Learns the stages' times before the first frame."""
        for _ in self.timer.timed(self.runner.batch_exits([self.runner.blank_frame()], None, ())):
            pass

    def is_final_exit_due(self, job: InferenceJob) -> bool:
        is_recent = 0 <= job.arrival - self._last_final < job.final_exit_interval
        return job.effort.always_final or not is_recent

    def run(self, job: InferenceJob) -> Iterator[InferenceResult]:
        """Yields one result, or two if the final exit is due but too late for this frame."""
        run_to_final = self.is_final_exit_due(job)
        if job.epoch != self._epoch:
            self._epoch = job.epoch
            self.gate.reset()
        due, early = job.due, None
        runner = self.smaller.get(job.effort.input_scale, self.runner)
        exits = runner.batch_exits([job.frame], job.threshold, job.classes)
        for (result,) in self.timer.timed(exits):
            if result.final:
                self._last_final = job.arrival
                yield InferenceResult(job, result, ExitReason.of_final_exit(result, run_to_final))
                if early:
                    self.gate.remember_rejected(early, result)
                return
            early = result = result.with_narrower_doubt(job.effort.doubt_share)
            if not run_to_final:
                resolved, uncertain = self.gate.resolve(result, job.tracked)
                if not len(uncertain):
                    yield InferenceResult(job, resolved, ExitReason.of_early_exit(result))
                    return
            if due is not None and self.clock() + self.timer.expected_after(result) > due:
                # A proposer's uncertain boxes are mostly false, and the gate would keep each track.
                if runner.bundle.windows:
                    result = self.gate.resolve(result, job.tracked)[0]
                yield InferenceResult(job, result, ExitReason.DEADLINE)
                if not run_to_final:
                    return
                due = None
