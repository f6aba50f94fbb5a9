"""The core of the `onboard` process: takes frames and ticks, and gives answers. It needs no ROS."""

import dataclasses
import os
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, Protocol

from edge_perception.errors import BadFrameError, UserError, joined
from edge_perception.imaging.camera import rotation_from_angles
from edge_perception.imaging.detections import Detections
from edge_perception.imaging.frame import Header, ReceivedFrame
from edge_perception.imaging.labels import aliased, class_of
from edge_perception.inference.bundle import Bundle
from edge_perception.ipc import (
    FORWARD_COSINE,
    DetectorMetrics,
    DetectorStatus,
    ModelLooks,
    RemoteResult,
    RolloutAssignment,
)
from edge_perception.parameters.declaration import updated
from edge_perception.parameters.mapping import AdvisorySettings, MountSettings
from edge_perception.parameters.onboard import DetectorSettings, GovernorSettings
from edge_perception.perception.advisory import Advice, Advisor
from edge_perception.perception.camera_monitor import CameraMonitor
from edge_perception.perception.governor import Governor
from edge_perception.perception.loading import with_model_labels
from edge_perception.perception.looks import LookCollector
from edge_perception.perception.mesh_client import MeshChannel, MeshClient
from edge_perception.perception.model_manager import ModelManager
from edge_perception.perception.scheduler import Answer, Rung
from edge_perception.perception.statistics import FrameStatistics
from edge_perception.system.health import Health, Logger
from edge_perception.system.memory import freeze_startup_objects
from edge_perception.system.vitals import Thermometer, resident_bytes

TICK_S = 0.1
_CONDITIONS_PERIOD_S = 1.0
_DEFERRED_WORK_SLICE_S = 0.001  # the longest that a new frame should wait behind it


class PipelineSettings(NamedTuple):
    detector: DetectorSettings = DetectorSettings()
    governor: GovernorSettings = GovernorSettings()
    advisory: AdvisorySettings = AdvisorySettings()
    mount: MountSettings = MountSettings()


class PipelineOutputs(Protocol):
    def publish_labels(
        self, bundle: Bundle, labels: Sequence[str], threshold: float | None
    ) -> None:
        """Called when the pipeline starts to answer, and when its model or settings change."""

    def publish_detections(self, header: Header, detections: Detections) -> None: ...

    def publish_report(
        self, received: ReceivedFrame, answer: Answer, stages_ms: Mapping[str, float], missed: bool
    ) -> None:
        """Called for every frame, answered or not."""


class PerceptionPipeline:
    """Answers each frame before its deadline, and adapts to the drone's load, heat and battery.

    It starts paused, with no model. Use it from one thread, which calls `tick` every TICK_S, and
    `do_deferred_work` soon after any thread has called `wake`.
    """

    def __init__(
        self,
        settings: PipelineSettings,
        outputs: PipelineOutputs,
        channel: MeshChannel,
        log: Logger,
        wake: Callable[[], None],
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.battery_charge: float | None = None
        self.degraded = ""  # why the last answer was of lower quality; empty if it wasn't
        self._outputs, self._channel, self._log = outputs, channel, log
        self._wake, self._clock = wake, clock
        detector, governor, advisory, self._mount = settings
        self._model = ModelManager(detector, governor, log, clock, wake, self._on_new_model)
        self._scheduler = self._model.scheduler
        self._mesh = MeshClient(channel, self._scheduler.remote, log, clock)
        self._governor, self._advisor = Governor(governor, clock), Advisor(advisory)
        self._thermometer = Thermometer(governor.temperature_files)
        self._statistics = FrameStatistics()
        self._camera, self._looks = CameraMonitor(), LookCollector()
        self._bundle: Bundle | None = None  # None until the model has loaded
        self._labels: tuple[str, ...] = ()  # those that are wanted, as the model spells them
        self._classes: tuple[str, ...] = ()  # the same, by their common names
        self._pause_reason, self._dropped, self._conditions_due = "not started", 0, 0.0

    @property
    def is_answering(self) -> bool:
        return self._bundle is not None and not self._pause_reason

    def load_model(self) -> None:
        """Starts loading in the background. If that fails, `do_deferred_work` raises the error."""
        self._model.start_loading()

    def unload_model(self) -> None:
        self._model.unload()
        self._bundle = None

    def pause(self, reason: str) -> None:
        """Stops running the model and publishing detections. Tracks don't outlast a pause."""
        self._set_pause_reason(reason)
        self._model.fallback.reset()

    def resume(self) -> None:
        self._set_pause_reason("")
        self._apply_settings(self._scheduler.settings)

    def close(self) -> None:
        self._model.close()

    def process(self, received: ReceivedFrame) -> None:
        """Answers a frame. All that can wait comes after the detections have been published."""
        decoded = self._clock()
        answer = self._answer(received)
        answered = self._clock()
        if answer.detections is not None:
            self._outputs.publish_detections(received.frame.header, self._named(answer.detections))
        published = self._clock()
        os.sched_yield()  # lets the subscriber run before our bookkeeping
        stages_ms = {
            "receive": (decoded - received.at) * 1e3,
            "track": answer.tracking * 1e3,
            "model": (answered - decoded - answer.tracking) * 1e3,
            "publish": (published - answered) * 1e3,
        }
        self._after_publishing(received, answer, stages_ms)
        self.do_deferred_work()

    def add_remote_result(self, result: RemoteResult) -> None:
        self._mesh.add_remote_result(result)
        self.do_deferred_work()

    def do_deferred_work(self) -> None:
        """Does what belongs between frames for a millisecond, and calls `wake` if more is left."""
        if self._bundle is None:
            if error := self._model.worker.load_error:
                raise error
            if self._model.worker.policy:
                freeze_startup_objects()
                self._on_new_model()
        until = self._clock() + _DEFERRED_WORK_SLICE_S
        while self._model.fallback.do_deferred_work():
            if self._clock() > until:
                self._wake()
                return

    def tick(self) -> None:
        self._mesh.read_camera_state()
        if self._bundle and (updater := self._model.updater):
            for assignment in self._channel.receive(RolloutAssignment):
                updater.on_assignment(assignment)
            self._model.advance_rollout()
        if self._clock() >= self._conditions_due:
            self._conditions_due = self._clock() + _CONDITIONS_PERIOD_S
            self._adapt_to_conditions()
            self._report_to_mesh()

    def advice(self) -> Advice:
        axis = rotation_from_angles(0, self._mount.camera_pitch_deg, self._mount.camera_yaw_deg)
        faces_forward = axis[0, 0] >= FORWARD_COSINE and self._mesh.camera.faces_forward
        unchanged = "" if self._camera.repeats.is_live else "the picture hasn't changed yet"
        distrust = self._camera.degraded or unchanged
        return self._advisor.advice(self._clock(), faces_forward, distrust)

    def set_parameters(self, values: Mapping[str, Any]) -> None:
        """Applies those that can change while running, or raises UserError."""
        if self._bundle is None and "classes" in values:
            raise UserError("classes can't be checked until the model has loaded; try again then")
        settings = updated(self._scheduler.settings, values)
        self._governor.settings = updated(self._governor.settings, values)
        self._apply_settings(settings)
        self._model.has_max_age |= "max_result_age_ms" in values

    def health(self) -> Health:
        """Describes the model, and the frames since the last call."""
        if self._bundle is None:
            loading = f"no detections yet; the model is loading: {self._model.progress}"
            health = Health({}, warning=self._pause_reason or loading)
        else:
            health = self._health_with_model()
        self._statistics.clear_recent()
        return health

    def _set_pause_reason(self, reason: str) -> None:
        self._pause_reason = self.degraded = reason
        self._advisor.note(self._clock(), (0, 0), None, reason or "there have been no frames")
        if self._model.updater:
            self._model.updater.set_paused(bool(reason))

    def _answer(self, received: ReceivedFrame) -> Answer:
        newly_dropped, self._dropped = received.dropped - self._dropped, received.dropped
        if not self.is_answering:
            return Answer.silent(self._pause_reason or "the model is loading")
        try:
            blank = self._camera.why_blank(received.frame, received.at)
        except BadFrameError as error:
            blank = str(error)
        if blank:
            self._log.warn(f"no detections: {blank}", about="blank")
            return Answer.silent(blank)
        if self._camera.tracks_are_stale or not received.is_continuous:
            self._model.fallback.reset()
        self._scheduler.effort = self._governor.effort
        return self._model.answer(received.frame, received.at, newly_dropped)

    def _named(self, found: Detections) -> Detections:
        if not self._scheduler.settings.publish_aliases:
            return found
        labels = self._published_labels(found.labels.tolist())
        return Detections.of(found.boxes, found.scores, labels, found.track_ids)

    def _published_labels(self, labels: Sequence[str]) -> list[str]:
        settings = self._scheduler.settings
        aliases = settings.class_aliases if settings.publish_aliases else ()
        return [aliased(label, aliases) for label in labels]

    def _after_publishing(
        self, received: ReceivedFrame, answer: Answer, stages_ms: Mapping[str, float]
    ) -> None:
        mesh, found = self._mesh, answer.detections
        mesh.read_keyframe_requests()
        if found is not None and self._bundle:
            mesh.send_keyframe_if_due(received, found, self._labels, self._bundle.quality)
        distrust = ""
        if self.is_answering:
            self._camera.check_for_repeats(received.frame, received.at, received.problem)
            distrust = self._camera.degraded
        own_causes = joined(distrust, answer.degraded, self._governor.degraded)
        self.degraded = joined(own_causes, mesh.degraded(self._clock()))
        if self.degraded != answer.degraded:
            answer = dataclasses.replace(answer, degraded=self.degraded)
        share_of_deadline = sum(stages_ms.values()) / self._scheduler.settings.deadline_ms
        missed = answer.rung is Rung.NONE or share_of_deadline > 1
        if not self._pause_reason:
            self._statistics.add(answer, stages_ms, missed)
        if self.is_answering:
            self._governor.note_frame(share_of_deadline)
        self._outputs.publish_report(received, answer, stages_ms, missed)
        self._advisor.note(received.at, received.frame.size, found, answer.degraded)
        if mesh.is_status_due(received, self._camera.repeats.span_s):
            mesh.send_status(self._status(received, answer.rung, own_causes))
        if found is not None:
            mesh.send_thumbnail_if_due(received, found)
        self._report_looks(received, found is not None)

    def _report_looks(self, received: ReceivedFrame, is_answered: bool) -> None:
        results = list(self._model.fallback.take_merged_results())
        if self._bundle and self._channel.has_subscriber(ModelLooks):
            self._looks.note_frame(received, self._camera.repeats)
            published, settings = results if is_answered else (), self._scheduler.settings
            with suppress(UserError):  # too many tiles, which the model's failure reports
                for looks in self._looks.collect(received, self._bundle, published, settings):
                    self._channel.send(looks)

    def _status(self, received: ReceivedFrame, rung: Rung, degraded: str) -> DetectorStatus:
        return DetectorStatus(
            *received.frame.size,
            mount="" if self._mount == MountSettings() else str(self._mount),
            model=self._bundle.name if self._bundle else "",
            model_hash=self._bundle.hash[:16] if self._bundle else "",
            rung=rung.value,
            latency_ms=round(self._statistics.median_ms(), 1),
            degraded=degraded,
            classes=self._classes,
            repeats_from_s=self._camera.repeats.span_s[0],
            repeats_until_s=self._camera.repeats.span_s[1],
        )

    def _adapt_to_conditions(self) -> None:
        if self._bundle:
            self._model.set_thread_scheduling()
            celsius, server_lost = self._thermometer.celsius, self._mesh.server_lost
            self._governor.note_conditions(celsius, self.battery_charge, server_lost)

    def _report_to_mesh(self) -> None:
        bundle, effort = self._bundle, self._governor.effort
        if bundle and self._model.updater:
            self._channel.send(self._model.updater.status())
        if (bundle or self._pause_reason) and self._channel.has_subscriber(DetectorMetrics):
            values = {
                "paused": bool(self._pause_reason),
                "dropped_frames_total": self._dropped,
                "deadline_seconds": self._scheduler.settings.deadline_ms / 1e3,
                "tracked_share": effort.tracked_share,
                "doubt_share": effort.doubt_share,
                "input_scale": effort.input_scale,
                "cpu_seconds_total": time.process_time(),
                "memory_bytes": resident_bytes(),
            }
            model = (bundle.name, bundle.hash) if bundle else ("", "")
            self._channel.send(self._statistics.metrics(*model, values))

    def _health_with_model(self) -> Health:
        model, settings = self._model, self._scheduler.settings
        runner, model_ms = model.policy.runner, model.policy.expected(0) * 1e3
        values = {
            "model": runner.bundle.name,
            "model_hash": runner.bundle.hash,
            "backend": runner.engine.backend,
            "precision": runner.engine.precision,
            "model_ms": f"{model_ms:.1f}",
            "model_runs": "in the background" if model.in_background else "on each frame",
            "governor": self._governor.summary(),
        }
        frames = self._statistics.health(settings, model_ms, runner.degraded, self._clock())
        if self._pause_reason:
            frames = Health(frames.values, warning=self._pause_reason)
        elif self._statistics.has_stale_frames(settings):
            self._log.warn(frames.error or frames.warning, about="stale")
        refusals = joined(*model.placer.refusals.values())
        return Health.merged(frames, Health(values, warning=refusals))

    def _on_new_model(self) -> None:
        self._bundle, settings = self._model.policy.runner.bundle, self._scheduler.settings
        try:
            self._apply_settings(settings)
        except UserError as error:  # they were set for the model that has been replaced
            self._log.warn(f"{error}; keeping all classes")
            self._apply_settings(dataclasses.replace(settings, classes=()))
        self._model.set_thread_scheduling()

    def _apply_settings(self, settings: DetectorSettings) -> None:
        if bundle := self._bundle:
            settings = with_model_labels(settings, bundle)
            self._labels = settings.classes or tuple(filter(None, bundle.labels))
            classes = (class_of(label, settings.class_aliases) for label in self._labels)
            self._classes = tuple(dict.fromkeys(classes))
            input_scales = list(self._model.policy.smaller)
            self._governor.plan(settings.tracked_share, len(bundle.stages) > 1, input_scales)
            if not self._pause_reason:
                labels = self._published_labels(bundle.labels)
                self._outputs.publish_labels(bundle, labels, settings.score_threshold)
        self._scheduler.settings = settings
