"""Reads a live MAVLink link, and asks the autopilot for the messages that don't come by themselves.

It sends only heartbeats and those requests, and nothing that changes how the drone flies.
"""

import math
import time
from collections import Counter

from edge_perception.autopilot.inputs import VehicleInputs
from edge_perception.autopilot.mavlink_link import MavlinkLink
from edge_perception.autopilot.mavlink_messages import MavlinkReader
from edge_perception.parameters.autopilot import AutopilotSettings

# In Hz. Together they take about half of a link of 57,600 baud.
_NEEDED = {"ATTITUDE": 25, "GLOBAL_POSITION_INT": 10}
_USEFUL = {"GPS_RAW_INT": 1, "BATTERY_STATUS": 1, "DISTANCE_SENSOR": 5, "EKF_STATUS_REPORT": 2}
_PAYLOAD = {"GIMBAL_DEVICE_ATTITUDE_STATUS": 10, "CAMERA_FOV_STATUS": 4}
_HEARTBEAT_S, _COUNT_FOR_S, _POLL_CAMERAS_S = 1.0, 2.0, 0.25
_FIRST_HEARTBEAT_S = 3.0
_MAX_REQUESTS = 3  # for what this aircraft may not have; a refusal may show on the pilot's screen
_SET_MESSAGE_INTERVAL, _REQUEST_MESSAGE = 511, 512
_ONBOARD_CONTROLLER, _NOT_AN_AUTOPILOT, _ACTIVE = 18, 8, 4
_COMPONENT = 192  # the second onboard computer, since MAVROS is the first
_SYSTEM_UNTIL_KNOWN = 254  # not 255, whose heartbeat would hold off ArduPilot's failsafe


class MavlinkSource:
    def __init__(self, inputs: VehicleInputs, settings: AutopilotSettings) -> None:
        payload_only = settings.autopilot != "mavlink"
        self._reader = MavlinkReader(inputs, settings.mavlink_system_id, payload_only)
        self._inputs, self._link = inputs, MavlinkLink(settings.mavlink_url, self._reader.kinds)
        self._sender = self._link.dialect.MAVLink(self._link, _SYSTEM_UNTIL_KNOWN, _COMPONENT)
        self._rates = _PAYLOAD if payload_only else _NEEDED | _USEFUL | _PAYLOAD
        self._requests, self._counted = Counter[str](), Counter[str]()
        self._counted_at = self._beat_at = self._polled_at = -math.inf
        self._restarts, self._started_at = 0, time.monotonic()
        self.close = self._link.close

    def read(self, now: float) -> None:
        """Call it several times a second, with the time on the frames' clock."""
        steady, systems = time.monotonic(), self._reader.systems
        for message, arrival in self._link.receive():
            self._reader.handle(message, now - (steady - arrival))
        problem = self._link.problem
        is_overdue = steady - self._started_at > _FIRST_HEARTBEAT_S
        if is_overdue and not (problem or systems.system or systems.problem):
            problem = f"no autopilot's heartbeat comes from {self._link.url}: check its routing"
        self._inputs.report("mavlink link", problem)
        if problem or self._restarts != self._reader.clock.restarts:
            self._restarts = self._reader.clock.restarts
            self._requests.clear()  # a reboot forgets them
        self._sender.srcSystem = systems.system or _SYSTEM_UNTIL_KNOWN
        if steady - self._beat_at >= _HEARTBEAT_S:
            self._beat_at = steady
            self._sender.heartbeat_send(_ONBOARD_CONTROLLER, _NOT_AN_AUTOPILOT, 0, 0, _ACTIVE)
        if systems.component and not problem:
            self._request_streams(steady)
            self._poll_cameras(steady)

    def _request_streams(self, steady: float) -> None:
        """Asks for those that are too slow, so that another program's faster rate stays."""
        if (elapsed := steady - self._counted_at) < _COUNT_FOR_S:
            return
        counts = self._reader.counts - self._counted
        self._counted, self._counted_at = self._reader.counts.copy(), steady
        if math.isinf(elapsed):
            return
        for kind, rate in self._rates.items():
            is_slow = counts[kind] / elapsed < rate / 2
            if is_slow and (kind in _NEEDED or self._requests[kind] < _MAX_REQUESTS):
                self._requests[kind] += 1
                self._command(
                    self._reader.systems.component, _SET_MESSAGE_INTERVAL, kind, 1e6 / rate
                )

    def _poll_cameras(self, steady: float) -> None:
        """A camera of its own must answer a request, and needn't stream."""
        if steady - self._polled_at >= _POLL_CAMERAS_S:
            self._polled_at = steady
            for camera in self._reader.systems.cameras:
                has_answered = camera in self._inputs.vehicle.fields_of_view
                if has_answered or self._requests[str(camera)] < _MAX_REQUESTS / _POLL_CAMERAS_S:
                    self._requests[str(camera)] += 1
                    self._command(camera, _REQUEST_MESSAGE, "CAMERA_FOV_STATUS")

    def _command(self, component: int, command: int, kind: str, interval_us: float = 0) -> None:
        values = self._link.message_id(kind), interval_us, 0, 0, 0, 0, 0
        self._sender.command_long_send(self._reader.systems.system, component, command, 0, *values)
