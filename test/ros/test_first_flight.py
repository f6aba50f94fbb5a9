"""What a new user looks at: `doctor --live`, and the RViz layout."""

import yaml
from geometry_msgs.msg import PoseStamped
from rclpy.qos import DurabilityPolicy, ReliabilityPolicy
from sensor_msgs.msg import Image, NavSatFix
from visualization_msgs.msg import MarkerArray

from support.commands import COMMAND, ROOT
from support.rig import NO_GOVERNOR, image_of, renewed
from support.scenes import RED, scene

DISPLAY_TYPES = {
    "Image": "sensor_msgs/msg/Image",
    "Map": "nav_msgs/msg/OccupancyGrid",
    "MarkerArray": "visualization_msgs/msg/MarkerArray",
    "Pose": "geometry_msgs/msg/PoseStamped",
}


def test_the_doctor_names_what_is_missing_and_rviz_finds_its_topics(rig, spotter):
    pose, fix = PoseStamped(), NavSatFix(latitude=46.5, longitude=8.0)
    pose.pose.position.z, fix.status.status = 20.0, 0
    image = image_of(scene(((140, 50, 180, 90), RED)))
    inputs = [(rig.node.create_publisher(Image, "image_raw", 1), image)]
    inputs += [(rig.node.create_publisher(PoseStamped, "pose", 1), pose)]

    def fly():
        renewed(image)
        for publisher, message in inputs:
            message.header.stamp = rig.node.get_clock().now().to_msg()
            message.header.frame_id = "map"
            publisher.publish(message)

    rig.member("mesh", camera_pitch_deg=90, camera_fov_deg=65, offload_mode="never")
    rig.onboard(spotter, **NO_GOVERNOR)
    rig.until(lambda: rig.received["detections"], fly)
    doctor = rig.start([*COMMAND, "doctor", "--namespace", rig.namespace, "--timeout", 60])
    rig.until(lambda: doctor.popen.poll() is not None, fly)
    levels = {line.split()[1]: line.split()[0] for line in doctor.log.splitlines()}
    assert (levels["fix"], levels["calibration"], levels["terrain"]) == ("FAIL", "ok", "note")
    assert f"no fix comes from {rig.namespace}/fix" in doctor.log
    assert doctor.popen.returncode == 1

    layout = yaml.safe_load((ROOT / "resource/drone.rviz").read_text())["Visualization Manager"]
    for display in (display for display in layout["Displays"] if "Topic" in display):
        topic = display["Topic"]
        [publisher] = rig.node.get_publishers_info_by_topic(f"{rig.namespace}/{topic['Value']}")
        assert publisher.topic_type == DISPLAY_TYPES[display["Class"].split("/")[1]]
        is_latched = publisher.qos_profile.durability == DurabilityPolicy.TRANSIENT_LOCAL
        assert is_latched == (topic["Durability Policy"] == "Transient Local")
        assert publisher.qos_profile.reliability == ReliabilityPolicy.RELIABLE

    inputs.append((rig.node.create_publisher(NavSatFix, "fix", 1), fix))
    rig.listen(MarkerArray, "local_markers")
    drawn = rig.until(
        lambda: [m for a in rig.received["local_markers"] for m in a.markers[1:]], fly
    )
    assert drawn[0].header.frame_id == layout["Global Options"]["Fixed Frame"]
    assert 3 < drawn[0].pose.position.x < 5
