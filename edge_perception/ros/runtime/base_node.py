"""The base of our nodes: declared parameters, configurable QoS, polled topics and a log."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import is_dataclass
from typing import Any, TypeVar

from rcl_interfaces.msg import (
    FloatingPointRange,
    IntegerRange,
    ParameterDescriptor,
    SetParametersResult,
)
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.clock import Clock, ClockType
from rclpy.exceptions import ParameterException
from rclpy.node import Node
from rclpy.parameter import Parameter
from rclpy.publisher import Publisher
from rclpy.qos import QoSProfile
from rclpy.qos_overriding_options import QoSOverridingOptions
from rclpy.subscription import Subscription
from rosgraph_msgs.msg import Clock as ClockMessage

from edge_perception.errors import UserError
from edge_perception.parameters.cameras import for_camera, own_values
from edge_perception.parameters.declaration import Declaration, declarations, updated
from edge_perception.parameters.kinds import Number
from edge_perception.parameters.owners import PER_CAMERA
from edge_perception.ros.runtime.arguments import parameter_rules
from edge_perception.ros.runtime.qos import OVERRIDABLE, qos_profile
from edge_perception.ros.runtime.rclpy_internals import parameter_overrides, take_all

Settings = TypeVar("Settings")
_REPEAT_WARNING_AFTER_S = 10.0


class _HiddenFromExecutor(ReentrantCallbackGroup):
    def can_execute(self, entity: Any) -> bool:
        return False


def no_callback(message: Any) -> None:
    """Stands for the callback of a subscription that is polled."""


class BaseNode(Node):
    def __init__(self, name: str, arguments: Sequence[str] = ()) -> None:
        self.polled_group = _HiddenFromExecutor()  # for what is read with `take_all`
        self.urgent_group = _HiddenFromExecutor()  # for what the frame loop waits on
        self._sim_time: Subscription | None = None
        self._warned_at: dict[str, float] = {}
        try:
            super().__init__(name, cli_args=parameter_rules(arguments))
        except ParameterException as error:  # rclpy's own: use_sim_time
            raise UserError(str(error)) from error
        self.overrides = parameter_overrides(self)

    def create_subscription(self, msg_type: Any, *args: Any, **options: Any) -> Subscription:
        if msg_type is not ClockMessage:
            return super().create_subscription(msg_type, *args, **options)
        # A simulator sends /clock a thousand times a second, and we need it once a frame.
        options["callback_group"] = self.polled_group
        self._sim_time = super().create_subscription(msg_type, *args, **options)
        return self._sim_time

    def ros_time_ns(self) -> int:
        if self._sim_time is not None and self.get_parameter("use_sim_time").value:
            for message in take_all(self._sim_time, 1):
                self._sim_time.callback(message)
        return int(self.get_clock().now().nanoseconds)

    def every(self, seconds: float, callback: Callable[[], None]) -> None:
        """Starts a timer that goes on while simulated time stands still."""
        self.create_timer(seconds, callback, clock=Clock(clock_type=ClockType.STEADY_TIME))

    def warn(self, message: str, about: str = "") -> None:
        """Logs a warning, throttled by `about`, or else by its text."""
        now, key = time.monotonic(), about or message
        if key not in self._warned_at or now - self._warned_at[key] > _REPEAT_WARNING_AFTER_S:
            self._warned_at[key] = now
            self.get_logger().warning(message)

    def say(self, message: str) -> None:
        self.get_logger().info(message)

    def debug(self, message: str) -> None:
        self.get_logger().debug(message)

    def declare_settings(self, defaults: Settings) -> Settings:
        """Declares a settings class's fields as parameters, and returns it with their values."""
        settings = updated(defaults, self.overrides)
        for name, declared in declarations(defaults).items():
            given = self.overrides.get(name)
            value = declared.default if given is None else given
            self.declare_parameter(name, value, _descriptor(declared), ignore_override=True)
        return settings

    def declare_groups(self, defaults: Any) -> Any:
        """Does the same for each settings class in a named tuple."""
        declared = (self.declare_settings(x) if is_dataclass(x) else x for x in defaults)
        return defaults._make(declared)

    def declare_own_values(self, camera: str, groups: Iterable[Any]) -> dict[str, Any]:
        """Declares the `camera.name` that were given for these settings. Returns them by `name`."""
        own, given = {}, own_values(self.overrides, camera)
        for settings in groups:
            for name, declared in declarations(settings).items():
                if name in given.keys() & PER_CAMERA:
                    own[name], key = given[name], f"{camera}.{name}"
                    for_camera(settings, camera, own)  # explains a wrong value better than rclpy
                    if not self.has_parameter(key):
                        descriptor = _descriptor(declared)
                        self.declare_parameter(key, own[name], descriptor, ignore_override=True)
        return own

    def camera_settings(self, camera: str, common: Settings) -> Settings:
        """Returns `common` with that camera's own values, which it declares."""
        return for_camera(common, camera, self.declare_own_values(camera, [common]))

    def on_parameters(self, apply: Callable[[dict[str, Any]], None]) -> None:
        """Has `apply` called with the values that are being set. Its UserError refuses them."""

        def callback(parameters: Sequence[Parameter]) -> SetParametersResult:
            try:
                apply({parameter.name: parameter.value for parameter in parameters})
            except UserError as error:
                return SetParametersResult(successful=False, reason=str(error))
            return SetParametersResult(successful=True)

        self.add_on_set_parameters_callback(callback)

    def publisher_for(self, msg_type: Any, topic: str, profile: str = "") -> Publisher:
        with self._explaining_overrides(topic):
            return self.create_publisher(
                msg_type,
                topic,
                qos_profile(profile or topic),
                qos_overriding_options=QoSOverridingOptions(OVERRIDABLE.values()),
            )

    def subscription_for(
        self, msg_type: Any, topic: str, callback: Callable[..., Any], qos: QoSProfile, **more: Any
    ) -> Subscription:
        # Only those that were given, since a declared one would pin the policy for good.
        given = [
            k for name, k in OVERRIDABLE.items() if self.qos_override(topic, name) in self.overrides
        ]
        more["qos_overriding_options"] = QoSOverridingOptions(given)
        with self._explaining_overrides(topic):
            return self.create_subscription(msg_type, topic, callback, qos, **more)

    def polled_subscription(self, msg_type: Any, topic: str, profile: str) -> Subscription:
        qos = qos_profile(profile)
        return self.subscription_for(
            msg_type, topic, no_callback, qos, callback_group=self.polled_group
        )

    def qos_override(self, topic: str, policy: str) -> str:
        """Returns the name of the parameter that overrides a subscription's policy."""
        return f"qos_overrides.{self.resolve_topic_name(topic)}.subscription.{policy}"

    @contextmanager
    def _explaining_overrides(self, topic: str) -> Iterator[None]:
        try:
            yield
        except (ParameterException, RuntimeError, ValueError) as error:
            raise UserError(f"can't set up the topic {topic}: {error}") from error


def _descriptor(declared: Declaration) -> ParameterDescriptor:
    kind = declared.kind
    descriptor = ParameterDescriptor(
        description=declared.description,
        additional_constraints=kind.describe(),
        read_only=not declared.live,
        dynamic_typing=True,
    )
    if isinstance(kind, Number) and kind.whole:
        descriptor.integer_range = [IntegerRange(from_value=int(kind.low), to_value=int(kind.high))]
    elif isinstance(kind, Number):
        limits = FloatingPointRange(from_value=float(kind.low), to_value=float(kind.high))
        descriptor.floating_point_range = [limits]
    return descriptor
