"""Reads pymavlink's messages, from a live link or from a log."""

import math
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

from edge_perception.autopilot.clock import RemoteClock
from edge_perception.autopilot.frames import enu_from_ned, enu_orientation, quaternion_from_euler
from edge_perception.autopilot.inputs import VehicleInputs
from edge_perception.autopilot.mavlink_systems import MavlinkSystems
from edge_perception.mapping.plane import Plane

_POSITION_AGE_S = 1.5
_HAS_ABSOLUTE_POSITION = 16  # among the estimator's flags, in ArduPilot's message and in PX4's
_FIX_2D, _FACES_DOWN, _NO_SIGNAL = 2, 25, 1
_SAME_BATCH_MS = 2


class _Position(NamedTuple):
    sent_s: float
    metres: tuple[float, float, float]
    velocity: tuple[float, float, float]


class MavlinkReader:
    """Gives poses whose x and y count from the first fix, and whose z counts from home.

    With `payload_only` it reads just gimbals and cameras.
    """

    def __init__(
        self, inputs: VehicleInputs, system_id: int = 0, payload_only: bool = False
    ) -> None:
        self._inputs, self.systems, self.clock = inputs, MavlinkSystems(system_id), RemoteClock()
        self.counts = Counter[str]()  # of the messages that were used, by their type
        self._plane: Plane | None = None
        self._position: _Position | None = None
        self._gps_error, self._has_gps, self._has_estimate = 0.0, True, True
        self._has_flags = False  # an external or simulated estimator never sets any
        self._last_camera = 0, -math.inf  # its id, and its message's time
        self._from_any_component: dict[str, Callable[[Any, float], None]] = {
            "GIMBAL_DEVICE_ATTITUDE_STATUS": self._on_gimbal,
            "CAMERA_FOV_STATUS": self._on_field_of_view,
        }
        self._from_autopilot: dict[str, Callable[[Any, float], None]] = {}
        if not payload_only:
            inputs.vehicle.frame_name = "map"
            self._from_any_component["DISTANCE_SENSOR"] = self._on_distance
            self._from_autopilot = {
                "ATTITUDE": self._on_attitude,
                "GLOBAL_POSITION_INT": self._on_position,
                "GPS_RAW_INT": self._on_gps,
                "EKF_STATUS_REPORT": self._on_estimator,
                "ESTIMATOR_STATUS": self._on_estimator,
                "RANGEFINDER": self._on_rangefinder,
                "BATTERY_STATUS": self._on_battery,
                "SYS_STATUS": self._on_system_status,
            }

    @property
    def kinds(self) -> set[str]:
        """The types of message that it uses."""
        return {"HEARTBEAT", "ATTITUDE", *self._from_any_component, *self._from_autopilot}

    def handle(self, message: Any, arrival: float) -> None:
        """`arrival` is when it was received, on the frames' clock."""
        self.systems.note(message, arrival)
        self._inputs.report("mavlink systems", self.systems.problem)
        if not self.systems.system or message.get_srcSystem() != self.systems.system:
            return
        kind = message.get_type()
        handler = self._from_any_component.get(kind)
        if message.get_srcComponent() == self.systems.component:
            handler = handler or self._from_autopilot.get(kind)
        if handler:
            handler(message, arrival)
            if kind != "DISTANCE_SENSOR" or message.orientation == _FACES_DOWN:
                self.counts[kind] += 1

    def _on_attitude(self, message: Any, arrival: float) -> None:
        position, sent_s = self._position, message.time_boot_ms / 1e3
        stamp, angles = (
            self.clock.observe(sent_s, arrival),
            (message.roll, message.pitch, message.yaw),
        )
        if position is None or abs(elapsed := sent_s - position.sent_s) > _POSITION_AGE_S:
            self._inputs.refuse_pose("has no position; the autopilot must have a GPS fix")
        elif all(map(math.isfinite, angles)):
            metres = (p + v * elapsed for p, v in zip(*position[1:], strict=True))
            orientation = enu_orientation(quaternion_from_euler(*angles))
            self._inputs.add_pose(stamp, (*metres, *orientation), sent_s=sent_s)

    def _on_position(self, message: Any, arrival: float) -> None:
        sent_s = message.time_boot_ms / 1e3
        stamp, place = self.clock.observe(sent_s, arrival), (message.lat / 1e7, message.lon / 1e7)
        # ArduPilot goes on sending its last position, so only the estimator's flags tell.
        is_known = self._has_estimate if self._has_flags else self._has_gps
        if not is_known or place == (0, 0) or abs(place[0]) > 90:
            self._position = None
            self._inputs.refuse_fix("is unknown to the autopilot; wait for GPS")
            return
        self._plane = self._plane or Plane(place)
        east, north = map(float, self._plane.to_metres(*place))
        velocity = enu_from_ned(message.vx / 100, message.vy / 100, message.vz / 100)
        metres = east, north, message.relative_alt / 1e3
        self._position = _Position(sent_s, metres, velocity)
        self._inputs.add_fix(stamp, (*place, message.alt / 1e3), self._gps_error)

    def _on_gps(self, message: Any, arrival: float) -> None:
        self._has_gps = message.fix_type >= _FIX_2D
        self._gps_error = getattr(message, "h_acc", 0) / 1e3 if self._has_gps else 0.0

    def _on_estimator(self, message: Any, arrival: float) -> None:
        self._has_flags |= bool(message.flags)
        self._has_estimate = bool(message.flags & _HAS_ABSOLUTE_POSITION)

    def _on_distance(self, message: Any, arrival: float) -> None:
        if (
            message.orientation == _FACES_DOWN
            and getattr(message, "signal_quality", 0) != _NO_SIGNAL
        ):
            limits = message.min_distance / 100, message.max_distance / 100
            stamp = self._stamp(message, arrival)
            self._inputs.add_range(stamp, message.current_distance / 100, limits)

    def _on_rangefinder(self, message: Any, arrival: float) -> None:
        # DISTANCE_SENSOR is better, since it states the limits.
        if not self.counts["DISTANCE_SENSOR"]:
            self._inputs.add_range(arrival, message.distance)

    def _on_battery(self, message: Any, arrival: float) -> None:
        self._inputs.add_battery(arrival, str(message.id), message.battery_remaining / 100)

    def _on_system_status(self, message: Any, arrival: float) -> None:
        if not self.counts["BATTERY_STATUS"]:
            self._inputs.add_battery(arrival, "0", message.battery_remaining / 100)

    def _on_gimbal(self, message: Any, arrival: float) -> None:
        device = message.gimbal_device_id or message.get_srcComponent()
        stamp = self._stamp(message, arrival)
        self._inputs.add_gimbal(stamp, device, message.q, message.flags, message.failure_flags)

    def _on_field_of_view(self, message: Any, arrival: float) -> None:
        camera = getattr(message, "camera_device_id", 0)
        if not camera and (camera := message.get_srcComponent()) == self.systems.component:
            # ArduPilot sends those of its cameras one after the other, without their numbers.
            previous, sent_at = self._last_camera
            camera = previous + 1 if 0 <= message.time_boot_ms - sent_at <= _SAME_BATCH_MS else 1
            self._last_camera = camera, message.time_boot_ms
        stamp = self._stamp(message, arrival)
        self._inputs.add_field_of_view(stamp, camera, message.hfov)

    def _stamp(self, message: Any, arrival: float) -> float:
        """Other components count from their own boot, so their messages go by their arrival."""
        if message.get_srcComponent() != self.systems.component or not self.counts["ATTITUDE"]:
            return arrival
        return self.clock.convert(message.time_boot_ms / 1e3, arrival)
