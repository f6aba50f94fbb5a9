"""The core of the `onboard` process: takes frames and ticks, and gives answers. It needs no ROS."""

import dataclasses
import time
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from edge_perception.errors import UserError, joined
from edge_perception.imaging.frame import ReceivedFrame
from edge_perception.inference.bundle import Bundle
from edge_perception.ipc import DetectorMetrics, RemoteResult, RolloutAssignment
from edge_perception.parameters.cameras import for_camera, own_values
from edge_perception.parameters.declaration import updated
from edge_perception.parameters.mapping import AdvisorySettings, MountSettings
from edge_perception.parameters.onboard import DetectorSettings, GovernorSettings
from edge_perception.perception.camera_pipeline import CameraPipeline, CameraSetup, SharedParts
from edge_perception.perception.governor import Governor
from edge_perception.perception.keyframe_requests import KeyframeRequests
from edge_perception.perception.loading import with_model_labels
from edge_perception.perception.mesh_client import MeshChannel
from edge_perception.perception.model_manager import ModelManager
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


class PerceptionPipeline:
    """Answers each frame before its deadline, and adapts to the drone's load, heat and battery.

    All cameras share one model. It starts paused, with none loaded. Use it from one thread, which
    calls `tick` every TICK_S, and `do_deferred_work` soon after any thread has called `wake`.
    """

    def __init__(
        self,
        settings: PipelineSettings,
        cameras: Mapping[str, CameraSetup],
        channel: MeshChannel,
        log: Logger,
        wake: Callable[[], None],
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.battery_charge: float | None = None
        self._channel, self._log, self._wake, self._clock = channel, log, wake, clock
        self._settings, governor, advisory, mount = settings
        self._own_values = {name: dict(setup.own_values) for name, setup in cameras.items()}
        own_settings = [self.settings_of(name) for name in cameras]
        self._model = ModelManager(
            self._settings, own_settings, governor, log, clock, wake, self._on_new_model
        )
        self._governor, self._requests = Governor(governor, clock), KeyframeRequests(len(cameras))
        self._thermometer = Thermometer(governor.temperature_files)
        shared = SharedParts(self._model, self._governor, self._requests, log, clock)
        self.cameras = {
            name: CameraPipeline(
                name,
                number,
                setup,
                for_camera(advisory, name, setup.own_values),
                for_camera(mount, name, setup.own_values),
                shared,
            )
            for number, (name, setup) in enumerate(cameras.items())
        }
        self._bundle: Bundle | None = None  # None until the model has loaded
        self._pause_reason, self._conditions_due = "not started", 0.0

    @property
    def is_answering(self) -> bool:
        return self._bundle is not None and not self._pause_reason

    def load_model(self) -> None:
        """Starts loading in the background. If that fails, `do_deferred_work` raises the error."""
        self._model.start_loading()

    def unload_model(self) -> None:
        self._model.unload()
        self._bundle = None
        self._apply_settings(self._settings)

    def pause(self, reason: str) -> None:
        """Stops running the model and publishing detections."""
        self._set_pause_reason(reason)

    def resume(self) -> None:
        self._set_pause_reason("")
        self._apply_settings(self._settings)

    def close(self) -> None:
        self._model.close()

    def settings_of(self, camera: str) -> DetectorSettings:
        return for_camera(self._settings, camera, self._own_values[camera])

    def process(self, received: ReceivedFrame, camera: str = "") -> None:
        self.cameras[camera].process(received)
        self.do_deferred_work()

    def add_remote_result(self, result: RemoteResult) -> None:
        for camera in self.cameras.values():  # only the one that sent the keyframe knows its ticket
            camera.mesh.add_remote_result(result)
        self.do_deferred_work()

    def do_deferred_work(self) -> None:
        """Does what belongs between frames for a millisecond, and calls `wake` if more is left."""
        if self._bundle is None:
            if error := self._model.thread.load_error:
                raise error
            if self._model.thread.policy:
                freeze_startup_objects()
                self._on_new_model()
        until = self._clock() + _DEFERRED_WORK_SLICE_S
        # Every camera gets a piece of each round, so that a crowded one starves no other.
        while sum(each.do_deferred_work() for each in self._model.fallbacks):
            if self._clock() > until:
                self._wake()
                return

    def tick(self) -> None:
        for camera in self.cameras.values():
            camera.mesh.read_camera_state()
        if self._bundle and (updater := self._model.updater):
            for assignment in self._channel.receive(RolloutAssignment):
                updater.on_assignment(assignment)
            self._model.advance_rollout()
        if self._clock() >= self._conditions_due:
            self._conditions_due = self._clock() + _CONDITIONS_PERIOD_S
            self._adapt_to_conditions()
            self._report_to_mesh()

    def set_parameters(self, values: Mapping[str, Any]) -> None:
        """Applies those that can change while running, or raises UserError."""
        if self._bundle is None and "classes" in values:
            raise UserError("classes can't be checked until the model has loaded; try again then")
        settings = updated(self._settings, values)
        changed = {name: own | own_values(values, name) for name, own in self._own_values.items()}
        for name, own in changed.items():
            for_camera(settings, name, own)  # raises before anything has changed
        self._governor.settings = updated(self._governor.settings, values)
        self._own_values = changed
        self._apply_settings(settings)
        self._model.has_max_age |= "max_result_age_ms" in values

    def health(self) -> tuple[Health, dict[str, Health]]:
        """Describes the model, and each camera's frames since the last call."""
        cameras = {name: camera.health() for name, camera in self.cameras.items()}
        if self._bundle is None:
            loading = f"no detections yet; the model is loading: {self._model.progress}"
            return Health({}, warning=self._pause_reason or loading), cameras
        model, runner = self._model, self._model.policy.runner
        values = {
            "model": runner.bundle.name,
            "model_hash": runner.bundle.hash,
            "backend": runner.engine.backend,
            "precision": runner.engine.precision,
            "model_ms": f"{model.policy.timer.expected(0) * 1e3:.1f}",
            "model_runs": "in the background" if model.in_background else "on each frame",
            "governor": self._governor.summary(),
        }
        warning = joined(self._pause_reason, *model.placer.refusals.values())
        return Health(values, warning=warning), cameras

    def _set_pause_reason(self, reason: str) -> None:
        self._pause_reason = reason
        for camera in self.cameras.values():
            camera.set_pause_reason(reason)
        if self._model.updater:
            self._model.updater.set_paused(bool(reason))

    def _adapt_to_conditions(self) -> None:
        if self._bundle:
            self._model.set_thread_scheduling()
            celsius, server_lost = self._thermometer.celsius, self._requests.server_lost
            self._governor.note_conditions(celsius, self.battery_charge, server_lost)

    def _report_to_mesh(self) -> None:
        bundle, effort = self._bundle, self._governor.effort
        if bundle and self._model.updater:
            self._channel.send(self._model.updater.status())
        if (bundle or self._pause_reason) and self._channel.has_subscriber(DetectorMetrics):
            values = {
                "paused": bool(self._pause_reason),
                "dropped_frames_total": sum(each.dropped for each in self.cameras.values()),
                "deadline_seconds": max(
                    each.settings.deadline_ms for each in self._model.schedulers
                )
                / 1e3,
                "tracked_share": effort.tracked_share,
                "doubt_share": effort.doubt_share,
                "input_scale": effort.input_scale,
                "cpu_seconds_total": time.process_time(),
                "memory_bytes": resident_bytes(),
            }
            model = (bundle.name, bundle.hash) if bundle else ("", "")
            statistics = [each.statistics for each in self.cameras.values()]
            self._channel.send(FrameStatistics.metrics(statistics, *model, values))

    def _on_new_model(self) -> None:
        self._bundle, settings = self._model.policy.runner.bundle, self._settings
        try:
            self._apply_settings(settings)
        except UserError as error:  # they were set for the model that has been replaced
            self._log.warn(f"{error}; keeping all classes")
            self._apply_settings(dataclasses.replace(settings, classes=()))
        self._model.set_thread_scheduling()

    def _apply_settings(self, settings: DetectorSettings) -> None:
        if bundle := self._bundle:
            settings = with_model_labels(settings, bundle)
            input_scales = list(self._model.policy.smaller)
            self._governor.plan(settings.tracked_share, len(bundle.stages) > 1, input_scales)
        self._settings = settings
        for name, camera in self.cameras.items():
            camera.configure(bundle, self.settings_of(name))
