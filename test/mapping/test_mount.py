"""Where a camera looks, by TF and on gimbals. Places are metres east and north of HOME."""

import math

import numpy as np
import pymap3d
import pytest
from scipy.spatial.transform import Rotation

from edge_perception.mapping.mount_health import mount_health
from edge_perception.mapping.navigation import Navigation
from edge_perception.mapping.time_series import NoPositionError
from edge_perception.mapping.transforms import TransformTree
from edge_perception.mapping.vehicle import Gimbal
from edge_perception.parameters.declaration import updated
from edge_perception.parameters.mapping import LocationSettings, MountSettings
from support.swarm import HOME

OPTICAL = 0, 0, 0, -0.5, 0.5, -0.5, 0.5  # as every camera's URDF has it


def turn(roll=0, pitch=0, yaw=0):
    return tuple(Rotation.from_euler("xyz", [roll, pitch, yaw], degrees=True).as_quat())


@pytest.fixture(params=["own", "tf2_ros"])
def tree(request):
    if request.param == "own":
        return TransformTree()
    pytest.importorskip("tf2_ros")
    from edge_perception.ros.adapters.tf2_tree import Tf2Tree

    return Tf2Tree()


def drone(tree=None, attitude=(0, 0, 90), **parameters):
    """Hovers 20 m above HOME at time 10, by default heading north."""
    settings = updated(LocationSettings(), parameters), updated(MountSettings(), parameters)
    navigation = Navigation(*settings)
    navigation.mount.transforms, navigation.frame_id = tree or TransformTree(), "/eye"
    if attitude:
        navigation.vehicle.poses.add(10, 100, -50, 20, *turn(*attitude))
    navigation.vehicle.fixes.add(10, *HOME, 0)
    return navigation


def mount_in(tree, pitch=45, body="base_link"):
    tree.add(body, "camera_link", None, 2, 0, -1, *turn(pitch=pitch))
    tree.add("/camera_link", "eye", None, *OPTICAL)


def looks_at(navigation, stamp=10):
    view = navigation.viewpoint(stamp)
    place = pymap3d.geodetic2enu(view.latitude, view.longitude, 0, *HOME, 0)[:2]
    axis = view.rotation[:, 0]
    return pytest.approx(tuple(place + axis[:2] * view.height / -axis[2]), abs=0.01)


@pytest.mark.parametrize("body", ["base_link", "scout/base_link"])
def test_without_angles_the_mount_comes_from_tf(tree, body):
    mount_in(tree, body=body)
    navigation = drone(tree)
    assert looks_at(navigation) == (0, 21)
    by_angles = drone(camera_pitch_deg=45)
    assert navigation.viewpoint(10).rotation == pytest.approx(by_angles.viewpoint(10).rotation)
    assert navigation.level_mount(10) == pytest.approx(by_angles.level_mount(10))
    assert "eye looks 45 degrees down" in mount_health(navigation, 10).values["input.mount"]


def test_a_pose_that_only_tf_has_is_pointed_out(tree):
    mount_in(tree)
    tree.add("map", "base_link", 10, 0, 0, 20, *turn())
    assert mount_health(drone(tree), 10).warning == ""
    assert "set camera_tf to pose" in mount_health(drone(tree, attitude=None), 10).warning


def test_parameters_that_are_set_come_before_tf(tree):
    mount_in(tree)
    assert looks_at(drone(tree, camera_pitch_deg=90)) == (0, 0)
    assert looks_at(drone(tree, camera_x=5)) == (0, 25)
    assert looks_at(drone(tree, camera_pitch_deg=90, camera_tf="mount")) == (0, 21)
    assert drone(tree, camera_tf="none").camera_axis(10) == pytest.approx((1, 0, 0))


@pytest.mark.parametrize("pitch", [0, 30, 60, 90])
def test_a_frame_with_x_forward_is_not_taken_for_an_optical_one(tree, pitch):
    tree.add("base_link", "eye", None, 0, 0, 0, *turn(pitch=pitch))
    navigation = drone(tree)
    assert navigation.camera_axis(10) == pytest.approx((1, 0, 0))
    assert "doesn't look like an optical frame" in mount_health(navigation, 10).warning


def test_a_moving_link_is_interpolated_held_briefly_and_then_missed(tree):
    tree.add("base_link", "pan", None, 0, 0, 0, *turn(yaw=-90))
    tree.add("tilt", "eye", None, *OPTICAL)
    for stamp, pitch in ((100, 0), (9.9, 30), (10.1, 60)):  # a bag that has looped
        tree.add("pan", "tilt", stamp, 0, 0, 0, *turn(pitch=pitch))
    navigation = drone(tree)
    assert looks_at(navigation) == (20, 0)
    assert looks_at(navigation, 10.4) == (20 / math.sqrt(3), 0)
    assert navigation.viewpoint(10.4).angle_error > navigation.viewpoint(10).angle_error
    navigation.vehicle.poses.add(11, 100, -50, 20, *turn())
    with pytest.raises(NoPositionError, match=r"TF from pan to tilt is 0.9 s older than the frame"):
        navigation.viewpoint(11)


def test_what_tf_lacks_is_named(tree):
    navigation = drone(tree, camera_tf="mount")
    for link, problem in [
        (("", ""), "/tf and /tf_static have had no message"),
        (("map", "base_link"), "TF has no frame 'eye', but has base_link"),
        (("arm", "eye"), "TF has no link from base_link to arm, which eye needs"),
        (("eye", "arm"), "TF has no link"),  # a loop
    ]:
        tree.add(*link, None, *OPTICAL)
        with pytest.raises(NoPositionError, match=problem):
            navigation.viewpoint(10)
    tree.add("base_link", "arm", None, 0, 0, math.nan, 0, 0, 0, 0)
    with pytest.raises(NoPositionError, match="TF from base_link to arm has values that can't"):
        navigation.viewpoint(10)


@pytest.mark.parametrize("body", ["base_link", "odometry_rig"])
def test_the_whole_pose_from_tf(tree, body):
    mount_in(tree, body=body)
    tree.add("map", "odom", None, 100, -50, 0, *turn(yaw=90))
    for stamp in (9.8, 10.0, 10.2, 10.4):
        tree.add("odom", body, stamp, 10 * (stamp - 10), 0, 20, *turn())
    navigation = drone(tree, attitude=None, camera_tf="pose")
    # Without a body in TF, the fix is taken to be the camera's.
    assert looks_at(navigation, 10.3) == (0, 24 if body == "base_link" else 22)
    assert navigation.camera_axis(10.3) == pytest.approx(np.array([1, 0, -1]) / math.sqrt(2))
    assert (navigation.newest_stamp(), navigation.local_frame(10.3).name) == (10.4, "map")


@pytest.mark.parametrize("attitude", [(0, 0, 90), (25, -20, 90)])
def test_gimbals_that_follow_the_heading_or_north_ignore_the_bodys_tilt(attitude):
    plain = drone(attitude=attitude, gimbal="heading")
    plain.gimbal.add(10, *turn(pitch=45, yaw=90))
    assert looks_at(plain) == (-20, 0)
    for follows_heading, place in ((True, (-20, 0)), (False, (0, 20))):
        navigation = drone(attitude=attitude, gimbal="mavlink", mavlink_gimbal_id=154)
        assert "no MAVLink gimbal" in mount_health(navigation, 10).values["input.gimbal"]
        gimbal = navigation.vehicle.gimbals[154] = Gimbal(navigation.vehicle.poses)
        gimbal.add(10, turn(pitch=45, yaw=90), follows_heading)
        assert looks_at(navigation) == place
