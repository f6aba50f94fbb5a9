"""Fills a Vehicle from the autopilot that the parameters name."""

import re
import time

from edge_perception.autopilot.inputs import VehicleInputs
from edge_perception.autopilot.mavlink_source import MavlinkSource
from edge_perception.autopilot.status import InputStatus, Origin
from edge_perception.errors import UserError
from edge_perception.mapping.vehicle import Vehicle
from edge_perception.parameters.autopilot import AutopilotSettings, BatterySettings
from edge_perception.ros.adapters import autopilot_topics
from edge_perception.ros.adapters.polled_topics import PolledTopics
from edge_perception.ros.adapters.standard_topics import StandardTopics
from edge_perception.ros.runtime.base_node import BaseNode
from edge_perception.system.health import Health

_FIXES = {
    "topics": "publish it there, or name its topic with the launch argument {}_topic",
    "px4": "check that the uXRCE-DDS agent runs, and that px4_msgs matches the firmware",
    "ardupilot": "check that the micro-ROS agent runs, and DDS_ENABLE and DDS_DOMAIN_ID",
    "mavlink": "check that the link carries our requests to the autopilot",
}
_POSE = re.compile(r"(.*)/(?:pose/filtered|vehicle_odometry(?:_v\d+)?)")
_VERSION = re.compile(r"_v\d+$")


class VehicleTopics:
    def __init__(self, node: BaseNode, vehicle: Vehicle) -> None:
        self._node, self._topics = node, PolledTopics(node)
        self._settings = settings = node.declare_settings(AutopilotSettings())
        battery_id = node.declare_settings(BatterySettings()).battery_id
        self._inputs = inputs = VehicleInputs(vehicle, settings, battery_id)
        self._origins = self._subscribe()
        self._status = InputStatus(inputs, self._origins, time.monotonic())
        self._standard = StandardTopics(node, inputs) if settings.autopilot != "topics" else None
        self._mavlink = MavlinkSource(inputs, settings) if settings.mavlink_url else None

    def read(self) -> None:
        now = self._node.ros_time_ns() / 1e9
        if self._mavlink:
            self._mavlink.read(now)
        self._topics.read(now)
        if self._standard:
            self._standard.publish()

    def health(self) -> Health:
        is_expected = self._settings.autopilot != "topics"
        if self._settings.autopilot in ("px4", "ardupilot"):
            self._look_for_missing_topics()
        health = self._status.health(time.monotonic(), is_expected)
        if health.warning:
            self._node.warn(health.warning, about="autopilot")
        return health

    def close(self) -> None:
        if self._mavlink:
            self._mavlink.close()

    def _subscribe(self) -> dict[str, Origin]:
        settings, topics, inputs = self._settings, self._topics, self._inputs
        kind, prefix = settings.autopilot, settings.autopilot_prefix.rstrip("/")
        if prefix and not re.fullmatch(r"/?[A-Za-z_]\w*(/[A-Za-z_]\w*)*", prefix, re.ASCII):
            raise UserError(f"autopilot_prefix must be a name such as /fmu/out, not {prefix!r:.80}")
        if kind == "topics":
            names = autopilot_topics.subscribe_standard(topics, inputs)
        elif kind == "px4":
            names = autopilot_topics.subscribe_px4(topics, inputs, prefix or "fmu/out")
        elif kind == "ardupilot":
            names = autopilot_topics.subscribe_ardupilot(topics, inputs, prefix or "ap")
        elif settings.mavlink_url:
            names = dict.fromkeys(("pose", "fix", "range", "battery"), settings.mavlink_url)
        else:
            raise UserError("autopilot mavlink needs mavlink_url, such as /dev/ttyTHS1:921600")
        for name, topic in autopilot_topics.subscribe_payload(topics, inputs).items():
            names[name] = f"{names[name]} or {topic}" if name in names else topic
        fix = _FIXES[kind]
        if kind == "topics" and settings.mavlink_url:
            fix += ", or set autopilot to mavlink"
        return {name: Origin(at, fix.format(name), kind == "mavlink") for name, at in names.items()}

    def _look_for_missing_topics(self) -> None:
        """Finds the autopilot's topics under another prefix or version, for a better fix."""
        node, counts = self._node, self._inputs.counts
        for name in ("pose", "fix", "battery"):
            wanted, problem = self._origins[name].name, ""
            if not counts[name] and not node.count_publishers(wanted):
                wanted = _VERSION.sub("", wanted)
                for topic, _ in node.get_topic_names_and_types():
                    if _VERSION.sub("", topic) == wanted and node.count_publishers(topic):
                        problem = f"{topic} can't be read: build px4_msgs to match PX4's firmware"
                    elif (found := _POSE.fullmatch(topic)) and name == "pose" and topic != wanted:
                        fix = f"if {topic} is this drone's, set autopilot_prefix to {found[1]}"
                        self._origins[name] = self._origins[name]._replace(fix=fix)
            self._inputs.report(f"version of {name}", problem)
