"""Subscribes to each kind of autopilot's topics."""

from contextlib import suppress
from typing import Any

from geometry_msgs.msg import PoseStamped
from sensor_msgs.msg import BatteryState, NavSatFix, Range

from edge_perception.autopilot.inputs import VehicleInputs
from edge_perception.autopilot.px4 import Px4Reader, topic_name
from edge_perception.autopilot.standard_messages import StandardReader
from edge_perception.errors import UserError
from edge_perception.ros.adapters.polled_topics import PolledTopics


def subscribe_standard(topics: PolledTopics, inputs: VehicleInputs) -> dict[str, str]:
    """Like the other functions here, it returns each input's topic."""
    reader = StandardReader(inputs)
    return {
        "pose": topics.add(PoseStamped, "pose", reader.on_pose, raw=True),
        "fix": topics.add(NavSatFix, "fix", reader.on_fix, raw=True),
        "battery": topics.add(BatteryState, "battery", reader.on_battery, "battery"),
    }


def subscribe_payload(topics: PolledTopics, inputs: VehicleInputs) -> dict[str, str]:
    """Subscribes to what can go with any autopilot: a rangefinder, and a gimbal behind MAVROS."""
    reader = StandardReader(inputs)
    with suppress(ImportError):
        from mavros_msgs.msg import GimbalDeviceAttitudeStatus

        topics.add(GimbalDeviceAttitudeStatus, "gimbal_attitude", reader.on_mavros_gimbal)
    return {"range": topics.add(Range, "range", reader.on_range)}


def subscribe_ardupilot(topics: PolledTopics, inputs: VehicleInputs, prefix: str) -> dict[str, str]:
    reader = StandardReader(inputs, is_ardupilot=True)
    names = {
        "pose": topics.add(PoseStamped, f"{prefix}/pose/filtered", reader.on_pose, raw=True),
        "fix": topics.add(NavSatFix, f"{prefix}/navsat", reader.on_fix, raw=True),
        "battery": topics.add(BatteryState, f"{prefix}/battery", reader.on_battery, "battery"),
    }
    # As older releases name them.
    topics.add(NavSatFix, f"{prefix}/navsat/navsat0", reader.on_fix, raw=True)
    topics.add(BatteryState, f"{prefix}/battery/battery0", reader.on_battery, "battery")
    return names


def subscribe_px4(topics: PolledTopics, inputs: VehicleInputs, prefix: str) -> dict[str, str]:
    try:
        from px4_msgs import msg
    except ImportError:
        raise UserError(
            "autopilot px4 needs px4_msgs: build the branch that matches the firmware, such as "
            "release/1.16, and source that workspace; or use mavlink.launch.py, which needs none"
        ) from None
    reader = Px4Reader(inputs)

    def add(kind: Any, name: str, handle: Any, profile: str = "navigation") -> str:
        return topics.add(kind, f"{prefix}/{topic_name(name, kind)}", handle, profile)

    names = {
        "pose": add(msg.VehicleOdometry, "vehicle_odometry", reader.on_odometry),
        "fix": add(
            msg.VehicleGlobalPosition,
            "vehicle_global_position",
            reader.on_global_position,
            "latest",
        ),
        "range": add(
            msg.VehicleLocalPosition, "vehicle_local_position", reader.on_local_position, "latest"
        ),
        "battery": add(msg.BatteryStatus, "battery_status", reader.on_battery, "battery"),
    }
    add(msg.GimbalDeviceAttitudeStatus, "gimbal_device_attitude_status", reader.on_gimbal)
    return names
