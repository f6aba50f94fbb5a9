"""The lifecycle node around PerceptionPipeline."""

from collections.abc import Callable, Sequence

from rclpy.lifecycle import LifecycleNodeMixin, LifecycleState, TransitionCallbackReturn

from edge_perception import ipc
from edge_perception.errors import UserError
from edge_perception.parameters.cameras import CameraListSettings
from edge_perception.parameters.onboard import LifecycleSettings
from edge_perception.perception.camera_pipeline import CameraSetup
from edge_perception.perception.pipeline import TICK_S, PerceptionPipeline, PipelineSettings
from edge_perception.ros.adapters.battery import BatteryTopic
from edge_perception.ros.adapters.detector_topics import DetectorTopics
from edge_perception.ros.adapters.ipc_topics import IpcTopics
from edge_perception.ros.runtime.base_node import BaseNode
from edge_perception.ros.runtime.rclpy_internals import refuse_invalid_transitions


class DetectorNode(LifecycleNodeMixin, BaseNode):
    """Configuring it starts loading the model, and it answers frames only while it is active."""

    def __init__(self, arguments: Sequence[str], on_answering: Callable[[], None]) -> None:
        BaseNode.__init__(self, "detector", arguments)
        LifecycleNodeMixin.__init__(self)
        refuse_invalid_transitions(self)
        self.settings = self.declare_groups(PipelineSettings())
        self._autostart = self.declare_settings(LifecycleSettings()).autostart
        names = self.declare_settings(CameraListSettings()).names
        self._topics = {name: DetectorTopics(self, name, on_answering) for name in names}
        self._battery = BatteryTopic(self)
        channel = IpcTopics(self, (ipc.DetectorMetrics, ipc.RolloutStatus), [ipc.RolloutAssignment])
        sends = ipc.Keyframe, ipc.DetectorStatus, ipc.TrackThumbnail, ipc.ModelLooks
        cameras = {
            name: CameraSetup(
                topics,
                IpcTopics(self, sends, (ipc.KeyframeRequest, ipc.CameraState), name),
                self.declare_own_values(name, self.settings),
            )
            for name, topics in self._topics.items()
        }
        wake = self.create_guard_condition(
            lambda: pipeline.do_deferred_work(), self.urgent_group
        ).trigger
        self.pipeline = pipeline = PerceptionPipeline(self.settings, cameras, channel, self, wake)
        if (max_age := self.overrides.get("max_result_age_ms")) is not None:
            pipeline.set_parameters({"max_result_age_ms": max_age})  # so it counts as the user's
        self._pause("unconfigured", "configure")
        channel.subscribe(ipc.RemoteResult, pipeline.add_remote_result, self.urgent_group)
        self.on_parameters(pipeline.set_parameters)
        self.every(TICK_S, self._tick)

    def autostart(self) -> None:
        if self._autostart:
            self.trigger_configure()
            self.trigger_activate()

    def on_configure(self, state: LifecycleState) -> TransitionCallbackReturn:
        self.pipeline.load_model()
        return self._pause("inactive", "activate")

    def on_activate(self, state: LifecycleState) -> TransitionCallbackReturn:
        self.pipeline.resume()
        return TransitionCallbackReturn.SUCCESS

    def on_deactivate(self, state: LifecycleState) -> TransitionCallbackReturn:
        self.say("paused: no detections are published until it is activated")
        return self._pause("inactive", "activate")

    def on_cleanup(self, state: LifecycleState) -> TransitionCallbackReturn:
        try:
            self.pipeline.unload_model()
        except UserError as error:
            self.warn(f"can't clean up: {error}")
            return TransitionCallbackReturn.FAILURE
        return self._pause("unconfigured", "configure")

    def on_shutdown(self, state: LifecycleState) -> TransitionCallbackReturn:
        self.pipeline.pause("paused for good: the detector has been shut down; restart its process")
        return TransitionCallbackReturn.SUCCESS

    def _pause(self, state: str, transition: str) -> TransitionCallbackReturn:
        fix = f"ros2 lifecycle set {self.get_fully_qualified_name()} {transition}"
        self.pipeline.pause(f"paused: the detector is {state}; run `{fix}`")
        return TransitionCallbackReturn.SUCCESS

    def _tick(self) -> None:
        self.pipeline.battery_charge = self._battery.charge()
        self.pipeline.tick()
        for name, camera in self.pipeline.cameras.items():
            self._topics[name].publish_advisory(camera.advice, camera.degraded)
