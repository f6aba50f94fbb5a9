"""Each kind of autopilot, from its topics or its link."""

import math
import sys
import time
from functools import partial

import pytest
from edge_perception.msg import TargetArray
from geometry_msgs.msg import PoseStamped
from rclpy.qos import DurabilityPolicy, QoSProfile, qos_profile_sensor_data
from sensor_msgs.msg import BatteryState, NavSatFix, Range

from edge_perception.errors import UserError
from edge_perception.imaging.frame import Header
from edge_perception.mapping.plane import Plane
from edge_perception.mapping.vehicle import Vehicle
from edge_perception.ros.adapters.headers import header_message, stamp_s
from edge_perception.ros.adapters.vehicle_topics import VehicleTopics
from edge_perception.ros.runtime.base_node import BaseNode
from support.rig import image_of, renewed, rules
from support.scenes import RED, scene


class Reader:
    """VehicleTopics in the test's own process and the root namespace, and publishers for it."""

    def __init__(self, rig, node):
        self.vehicle, self._rig, self._publishers = Vehicle(), rig, {}
        self.topics = VehicleTopics(node, self.vehicle)

    def publish(self, topic, message):
        if topic not in self._publishers:
            make = self._rig.node.create_publisher
            self._publishers[topic] = make(type(message), f"/{topic}", qos_profile_sensor_data)
        self._publishers[topic].publish(message)

    def until(self, condition, publish):
        return self._rig.until(condition, lambda: (publish(), self.topics.read()))

    def input(self, name):
        return self.topics.health().values[f"input.{name}"]


@pytest.fixture
def reader_with(rig, request):
    def make(**parameters):
        node = BaseNode("reader", ["--ros-args", *rules(parameters)])
        request.addfinalizer(node.destroy_node)
        return Reader(rig, node)

    return make


def header(seconds, frame=""):
    return header_message(Header(round(seconds * 1e9), frame))


def hover(reader, seconds, pose_topic="pose", fix_topic="fix"):
    pose = PoseStamped(header=header(seconds, "base_link"))
    fix = NavSatFix(header=header(seconds, "0"), latitude=47.0, longitude=8.0, altitude=560.0)
    pose.pose.position.z, fix.status.status = 60.0, 0
    reader.publish(pose_topic, pose)
    reader.publish(fix_topic, fix)


def test_the_plain_topics_are_checked(reader_with):
    reader = reader_with()
    assert "launch argument pose_topic" in reader.input("pose")
    assert reader.input("range").startswith("unused")

    def publish():
        hover(reader, now := time.time())
        reader.publish("range", Range(header=header(now), max_range=1000.0, range=13.0))
        for location, charge in ("id0", 0.8), ("id1", 0.05):
            reader.publish("battery", BatteryState(location=location, percentage=charge))

    reader.until(lambda: {"range", "battery"} <= reader.vehicle.problems.keys(), publish)
    assert "reads 13 m where the pose says 60 m" in reader.input("range")
    assert (reader.vehicle.ranges.gap(0), reader.vehicle.charge) == (math.inf, pytest.approx(0.8))


def test_ardupilots_time_since_boot_becomes_ours(rig, reader_with):
    reader, booted_at = reader_with(autopilot="ardupilot"), time.time() - 42
    kinds = {"/pose": PoseStamped, "/fix": NavSatFix, "/battery": BatteryState}
    for topic, kind in kinds.items():
        rig.listen(kind, topic)

    def publish():
        hover(reader, uptime := time.time() - booted_at, "ap/pose/filtered", "ap/navsat")
        reader.publish("ap/battery", BatteryState(header=header(uptime, "0"), percentage=0.5))

    reader.until(lambda: all(rig.received[topic] for topic in kinds), publish)
    pose, fix, battery = (rig.received[topic][-1] for topic in kinds)
    assert [stamp_s(pose.header), stamp_s(fix.header)] == pytest.approx([time.time()] * 2, abs=60)
    assert (pose.header.frame_id, fix.latitude, battery.percentage) == ("map", 47, 0.5)


def test_an_autopilot_under_another_prefix_is_pointed_out(reader_with):
    reader = reader_with(autopilot="ardupilot")
    publish = partial(reader.publish, "other/ap/pose/filtered", PoseStamped())
    reader.until(lambda: "set autopilot_prefix to /other/ap" in reader.input("pose"), publish)


@pytest.mark.parametrize(
    ("parameters", "error"),
    [
        ({"autopilot": "px4"}, "needs px4_msgs"),
        ({"autopilot": "mavlink"}, "needs mavlink_url"),
        ({"autopilot": "ardupilot", "autopilot_prefix": "my-drone"}, "must be a name"),
    ],
)
def test_what_is_missing_is_named_at_the_start(reader_with, monkeypatch, parameters, error):
    monkeypatch.setitem(sys.modules, "px4_msgs", None)
    with pytest.raises(UserError, match=error):
        reader_with(**parameters)


def test_px4s_topics_where_px4_msgs_is_built(reader_with):
    msg = pytest.importorskip("px4_msgs.msg")
    reader = reader_with(autopilot="px4")
    version = "_v1" if getattr(msg.BatteryStatus, "MESSAGE_VERSION", 0) else ""
    vehicle, level, down = reader.vehicle, [1.0, 0.0, 0.0, 0.0], [0.7071, 0.0, -0.7071, 0.0]
    fix = msg.VehicleGlobalPosition(lat=47.0, lon=8.0, alt=560.0, eph=0.5)
    if hasattr(fix, "lat_lon_valid"):
        fix.lat_lon_valid = fix.alt_valid = True
    messages = {
        "vehicle_odometry": msg.VehicleOdometry(pose_frame=1, position=[1.0, 2.0, -60.0], q=level),
        "vehicle_global_position": fix,
        f"vehicle_local_position{version}": msg.VehicleLocalPosition(
            dist_bottom=50.0, dist_bottom_valid=True
        ),
        f"battery_status{version}": msg.BatteryStatus(connected=True, remaining=0.5, id=1),
        "gimbal_device_attitude_status": msg.GimbalDeviceAttitudeStatus(q=down),
    }

    def publish():
        for topic, message in messages.items():
            reader.publish(f"fmu/out/{topic}", message)

    series = vehicle.fixes, vehicle.ranges
    reader.until(
        lambda: vehicle.gimbals and vehicle.charge and max(s.gap(0) for s in series) < math.inf,
        publish,
    )
    stamp, pose = vehicle.poses.newest()
    assert (*pose[:3], *vehicle.ranges.newest()[1]) == pytest.approx((2, 1, 60, 50))
    assert vehicle.gimbal().at(stamp, 60)[0] == pytest.approx((-0.5, 0.5, 0.5, 0.5), abs=1e-3)


def test_a_gimbal_behind_mavros_where_mavros_msgs_is_built(reader_with):
    status = pytest.importorskip("mavros_msgs.msg").GimbalDeviceAttitudeStatus(flags=16)
    reader = reader_with()
    status.header, status.q.y, status.q.w = header(12.0), -0.7071, 0.7071  # the gimbal's own time
    reader.until(lambda: reader.vehicle.gimbals, partial(reader.publish, "gimbal_attitude", status))
    quaternion, _ = reader.vehicle.gimbal().at(time.time(), 60)
    assert quaternion == pytest.approx((-0.5, 0.5, 0.5, 0.5), abs=1e-3)


def test_from_a_mavlink_port_to_a_target_and_to_the_detectors_governor(rig, camera, spotter):
    mav = pytest.importorskip("support.mavlink")
    port = mav.free_port()
    rig.listen(
        TargetArray, "targets", QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    )
    rig.onboard(spotter)
    rig.member("mesh", autopilot="mavlink", mavlink_url=f"udpin:127.0.0.1:{port}", gimbal="mavlink")
    image = image_of(scene(((200, 80, 240, 120), RED)))  # its feet are 60 pixels to the right

    def publish():
        image.header = header(time.time())
        camera.publish(renewed(image))

    with mav.FlightController(mav.udp_to(port)) as controller:
        arrays = rig.received["targets"]
        [target] = rig.until(lambda: arrays and arrays[-1].targets, publish)
        east = math.hypot(60, 60) * 60 / 160 * math.tan(math.radians(controller.zoom_deg / 2))
        place = Plane(mav.PLACE).to_metres(target.latitude, target.longitude)
        assert place == pytest.approx((east, 60), abs=2)
        controller.percent = 10
        rig.diagnostic("battery low", publish)
