"""A drone with a colour and a thermal camera, set up by one file, between processes."""

import time

import cv2
import numpy as np
import pytest
from edge_perception.msg import TargetArray
from geometry_msgs.msg import PoseStamped
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import CameraInfo, NavSatFix
from vision_msgs.msg import Detection2DArray

from edge_perception.imaging.frame import Header
from edge_perception.ros.adapters.headers import header_message
from support.rig import NO_GOVERNOR, image_of, renewed
from support.scenes import RED, scene
from support.swarm import HOME

SETTINGS = """
/**:
  ros__parameters:
    cameras: [colour, thermal, late]
    camera_pitch_deg: 90
    colour:
      score_threshold: 0.4
      model: other
    thermal:
      image_topic: flir/image
      camera_yaw_deg: 180
    late:
      source: {late}
    zoom:
      tiles: true
"""
# One person, 4 m ahead of a drone at 20 m, as a camera and one that is turned about see them.
BOXES = {"colour/image_raw": (140, 50, 180, 90), "flir/image": (140, 150, 180, 190)}


class Drone:
    def __init__(self, rig):
        pose, fix = PoseStamped(), NavSatFix(latitude=HOME[0], longitude=HOME[1])
        pose.pose.position.z, fix.status.status = 20.0, 0
        k = [250.0, 0.0, 159.5, 0.0, 250.0, 119.5, 0.0, 0.0, 1.0]
        info = CameraInfo(width=320, height=240, k=k)
        self.messages = {
            "pose": pose,
            "fix": fix,
            "colour/camera_info": info,
            "flir/camera_info": info,
        }
        self.messages |= {topic: image_of(scene((box, RED))) for topic, box in BOXES.items()}
        self._publishers = {
            t: rig.node.create_publisher(type(m), t, 1) for t, m in self.messages.items()
        }
        rig.node.create_timer(0.1, self._publish)

    def _publish(self):
        for topic, message in self.messages.items():
            message.header = header_message(Header(time.time_ns(), topic.partition("/")[0]))
            self._publishers[topic].publish(renewed(message) if topic in BOXES else message)


def test_two_cameras_have_their_own_topics_and_make_one_target(rig, spotter, tmp_path):
    late = tmp_path / "late.png"
    (file := tmp_path / "drone.yaml").write_text(SETTINGS.format(late=late))
    drone = Drone(rig)
    for camera in ("colour", "thermal"):
        rig.listen(Detection2DArray, f"{camera}/detections")
    rig.listen(
        TargetArray, "targets", QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    )
    onboard = rig.onboard(spotter, "--params-file", file, **NO_GOVERNOR)
    mesh = rig.member("mesh", "--params-file", file)

    def newest(topic):
        return rig.until(lambda: rig.received[topic] and rig.received[topic][-1])

    def is_reported(name, text):
        statuses = (each for each in rig.statuses() if each.name == f"{rig.namespace}/{name}")
        return any(text in each.message + str(each.values) for each in statuses)

    colour, thermal = newest("colour/detections"), newest("thermal/detections")
    assert (colour.header.frame_id, thermal.header.frame_id) == ("colour", "flir")
    rows = [each.detections[0].bbox.center.position.y for each in (colour, thermal)]
    assert rows == pytest.approx([70, 170], abs=4)
    assert colour.detections[0].id != thermal.detections[0].id
    assert not rig.received["detections"]

    for camera in ("colour", "thermal"):
        rig.until(lambda: is_reported(f"peer_exchange: {camera}", "key='positions', value='ok'"))  # noqa: B023
    rig.received["targets"].clear()
    rig.until(lambda: sum(bool(each.targets) for each in rig.received["targets"]) >= 3)
    [target] = newest("targets").targets
    assert len(target.seen_by) == 1
    assert np.radians(target.longitude - HOME[1]) * 6.38e6 * np.cos(
        np.radians(HOME[0])
    ) == pytest.approx(4, abs=0.5)

    assert not rig.set_parameter("colour.score_threshold", 7.0).successful
    assert rig.set_parameter("colour.score_threshold", 1.0).successful
    rig.until(lambda: not newest("colour/detections").detections)
    assert newest("thermal/detections").detections

    rig.until(lambda: is_reported("camera_preprocessor: late", "does not exist"))
    cv2.imwrite(str(late), scene())
    del drone.messages["flir/image"]
    rig.until(lambda: is_reported("camera_preprocessor: late", "key='size', value='320x240'"))
    rig.until(lambda: is_reported("camera_preprocessor: thermal", "no frames from"))
    rig.until(lambda: is_reported("camera_preprocessor", "thermal: no frames from"))
    rig.received["colour/detections"].clear()
    assert newest("colour/detections")

    for log in (onboard.log, mesh.log):
        assert "colour.model is ignored; model can only be set for all cameras at once" in log
        assert "zoom.tiles is ignored; zoom is not among the names in cameras" in log
        assert log.count("is ignored") == 2
