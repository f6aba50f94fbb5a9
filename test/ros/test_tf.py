"""A camera's mount from TF, over DDS, for the map and for the advisory."""

import math

import pytest
from edge_perception.msg import Advisory, LocalPositionArray
from geometry_msgs.msg import PoseStamped, Quaternion, TransformStamped
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import NavSatFix

from support.rig import NO_GOVERNOR, image_of, renewed
from support.scenes import RED, scene
from support.swarm import HOME

TFMessage = pytest.importorskip("tf2_msgs.msg").TFMessage


def link(parent, child, **rotation):
    message = TransformStamped(child_frame_id=child)
    message.header.frame_id, message.transform.rotation = parent, Quaternion(**rotation)
    return message


def test_a_camera_that_tilts_down_in_tf(rig, spotter):
    node = rig.node
    latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    optical = link("tilt", "eye", x=-0.5, y=0.5, z=-0.5, w=0.5)
    node.create_publisher(TFMessage, "/tf_static", latched).publish(TFMessage(transforms=[optical]))
    tilt, moving = link("base_link", "tilt", w=1.0), node.create_publisher(TFMessage, "/tf", 10)
    pose, fix = PoseStamped(), NavSatFix(latitude=float(HOME[0]), longitude=float(HOME[1]))
    pose.pose.position.z, fix.status.status = 20.0, 0
    image = image_of(scene(((140, 50, 180, 90), RED)))  # 50 pixels above the centre
    image.header.frame_id = "eye"
    topics = {"pose": pose, "fix": fix, "image_raw": image}
    publishers = [(node.create_publisher(type(m), t, 1), m) for t, m in topics.items()]
    links = []

    def publish():
        renewed(image)
        tilt.header.stamp = node.get_clock().now().to_msg()
        moving.publish(TFMessage(transforms=links))
        for publisher, message in publishers:
            message.header.stamp = tilt.header.stamp
            publisher.publish(message)

    def wait_for(topic, accept):
        rig.received[topic].clear()
        return rig.until(lambda: next(filter(accept, rig.received[topic]), None))

    node.create_timer(0.1, publish)
    rig.listen(Advisory, "advisory")
    rig.listen(LocalPositionArray, "local_targets")
    rig.member("mesh", camera_fov_deg=90, offload_mode="never")
    rig.onboard(spotter, **NO_GOVERNOR)
    rig.diagnostic("TF has no frame 'base_link'")
    links.append(tilt)
    rig.diagnostic("eye looks 0 degrees down")
    wait_for("advisory", lambda advisory: advisory.action == Advisory.PROCEED)

    tilt.transform.rotation = Quaternion(y=math.sqrt(0.5), w=math.sqrt(0.5))
    wait_for("advisory", lambda advisory: "doesn't face forward" in advisory.reason)
    ahead = pytest.approx(20 * 50 / 160, abs=0.5)
    wait_for("local_targets", lambda m: any(each.position.x == ahead for each in m.positions))
    links.clear()
    rig.diagnostic("no positions: TF from base_link to tilt is")
