"""PX4's messages, with the fields of px4_msgs, which can't be installed from a registry."""

import math
from types import SimpleNamespace as Message

import pytest

from edge_perception.autopilot.frames import quaternion_from_euler
from edge_perception.autopilot.inputs import VehicleInputs
from edge_perception.autopilot.px4 import Px4Reader, topic_name
from edge_perception.mapping.time_series import NoPositionError
from edge_perception.mapping.vehicle import Vehicle

NOW = 1.8e9


def stamped(seconds, **fields):
    return Message(timestamp=seconds * 1e6, timestamp_sample=seconds * 1e6 - 8000, **fields)


def odometry(seconds=NOW, position=(1, 2, -30), pitch=0.0, pose_frame=1):
    q = quaternion_from_euler(0, pitch, math.pi / 2)
    return stamped(seconds, position=position, q=q, pose_frame=pose_frame, reset_counter=3)


@pytest.fixture
def vehicle():
    return Vehicle()


@pytest.fixture
def reader(vehicle):
    return Px4Reader(VehicleInputs(vehicle))


def test_topics_carry_the_version_of_their_message():
    types = Message(), Message(MESSAGE_VERSION=0), Message(MESSAGE_VERSION=1)
    assert [topic_name("a", each) for each in types] == ["a", "a", "a_v1"]


@pytest.mark.parametrize(("sent", "stamp"), [(NOW, NOW - 0.008), (55.0, NOW + 0.012)])
def test_a_pose_with_and_without_time_synchronisation(reader, vehicle, sent, stamp):
    reader.on_odometry(odometry(sent), NOW + 0.02)
    at, pose = vehicle.poses.newest()
    assert (at, *pose) == pytest.approx((stamp, 2, 1, 30, 0, 0, 0, 1), abs=1e-5)


@pytest.mark.parametrize(
    ("fields", "why"), [({"pose_frame": 2}, "north"), ({"position": [math.nan] * 3}, "unknown")]
)
def test_a_pose_that_px4_doesnt_know_is_refused(reader, vehicle, fields, why):
    reader.on_odometry(odometry(**fields), NOW)
    with pytest.raises(NoPositionError, match=why):
        vehicle.poses.at(NOW, 1)


def test_a_fix_before_and_after_the_validity_flags(reader, vehicle):
    place = {"lat": 47.0, "lon": 8.0, "alt": 500.0, "eph": 0.7}
    reader.on_global_position(stamped(NOW, **place), NOW)
    assert tuple(vehicle.fixes.newest()[1]) == (47, 8, 0.7)
    reader.on_global_position(stamped(NOW, **place, lat_lon_valid=False), NOW)
    assert "unknown to PX4" in vehicle.fixes.problem


def test_the_height_above_ground_is_vertical_already(reader, vehicle):
    reader.on_odometry(odometry(pitch=0.5), NOW)
    for _ in range(2):  # one alone could be a spike
        reader.on_local_position(stamped(NOW, dist_bottom=20.0, dist_bottom_valid=True), NOW)
    reader.on_local_position(stamped(NOW, dist_bottom=21.0, dist_bottom_valid=False), NOW)
    assert vehicle.ranges.newest()[1] * math.cos(0.5) == pytest.approx([20])
