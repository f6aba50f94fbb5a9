"""camera_preprocessor, with cameras of every kind."""

import array
import itertools
import os

import cv2
import pytest
from diagnostic_msgs.msg import DiagnosticStatus
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import CameraInfo, CompressedImage, Image

from edge_perception.imaging.frame import Header
from edge_perception.ros.adapters.detections import detections_from
from edge_perception.system.dds import plan_dds
from support.distributions import MESSAGES_ARE_NUMBERED, needs_fast_dds
from support.rig import NO_GOVERNOR, image_of
from support.scenes import RED, overlaps, scene

BOX = (100, 80, 160, 200)
PICTURE = scene((BOX, RED))


def shows(box):
    return lambda answer: overlaps([box], detections_from(answer).boxes)[0] > 0.8


def test_encodings_sizes_and_headers_that_change_in_flight(rig, camera, spotter):
    rig.onboard(spotter)
    for number, (encoding, size, layout) in enumerate(
        [
            ("rgb8", (320, 240), {"padding": 5}),
            ("yuv422_yuy2", (1280, 720), {}),
            ("nv12", (640, 480), {}),
            ("bayer_rggb16", (320, 240), {"big_endian": True}),
        ]
    ):
        box = (10 + 40 * number, 60, 130 + 40 * number, 200)
        image = image_of(scene((box, RED), size=size), encoding, **layout)
        assert rig.answer(camera, image, shows(box)).header.frame_id == "eye"
    unstamped = rig.answer(camera, image_of(PICTURE), shows(BOX), Header(0, ""))
    assert (unstamped.header.stamp.sec, unstamped.header.frame_id) == (0, "")


def test_reliability_follows_the_publisher(rig, spotter):
    if problem := plan_dds("rmw_fastrtps_cpp").problem:
        pytest.skip(problem)
    rig.onboard(spotter)
    # A stock best-effort camera's frames of this size don't reach a stock subscriber.
    image = image_of(scene((BOX, RED), size=(640, 480)))
    for qos, expected in ((1, "'reliable'"), (qos_profile_sensor_data, "'best_effort'")):
        camera = rig.node.create_publisher(Image, "image_raw", qos)
        rig.diagnostic(expected)
        assert shows(BOX)(rig.answer(camera, image, shows(BOX)))
        rig.node.destroy_publisher(camera)


def test_compressed_frames_and_camera_info_follow_a_remapped_topic(rig, spotter):
    rig.onboard(spotter, "-r", "image_raw:=front/image", image_transport="compressed")
    camera = rig.node.create_publisher(CompressedImage, "front/image/compressed", 1)
    for suffix, stated in ((".jpg", "rgb8; jpeg compressed bgr8"), (".png", "jpeg"), (".jpg", "")):
        data = array.array("B", cv2.imencode(suffix, PICTURE)[1].tobytes())
        rig.answer(camera, CompressedImage(format=stated, data=data), shows(BOX))
    infos = rig.node.create_publisher(CameraInfo, "front/camera_info", 1)
    info = CameraInfo(width=321, height=241, k=[1.0] * 9)
    assert rig.diagnostic("321x241", lambda: infos.publish(info)).name.endswith("preprocessor")


def test_bad_frames_are_counted_with_one_message(rig, camera, spotter):
    node = rig.onboard(spotter)
    short = Image(height=480, width=640, encoding="bgr8", step=1920)
    status = rig.diagnostic("too short", lambda: camera.publish(short))
    assert status.level == DiagnosticStatus.ERROR
    assert f"{rig.namespace}/image_raw" in status.message
    rig.answer(camera, image_of(PICTURE), shows(BOX))
    dropped = rig.until(lambda: rig.received["frame_report"])[-1].dropped_frames
    assert 0 < node.log.count("too short") <= max(1, dropped // 3)


def test_silence_names_the_topic_and_the_fix(rig, spotter):
    override = f"qos_overrides.{rig.namespace}/image_raw.subscription.reliability"
    rig.onboard(spotter, **{override: "reliable"})
    status = rig.diagnostic("nobody publishes it")
    assert status.level == DiagnosticStatus.ERROR
    assert f"{rig.namespace}/image_raw" in status.message
    for kind, topic, qos, fix in (
        (Image, "eye/image", 1, f"set image_topic to one of {rig.namespace}/eye/image"),
        (CompressedImage, "image_raw/compressed", 1, "set image_transport:=compressed"),
        (Image, "image_raw", qos_profile_sensor_data, f"set {override} to best_effort"),
    ):
        rig.node.create_publisher(kind, topic, qos)
        rig.diagnostic(fix)


@needs_fast_dds
def test_a_users_own_dds_profile_is_kept(rig, spotter, tmp_path):
    profile = tmp_path / "mine.xml"
    profile.write_text('<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles"/>')
    rig.onboard(spotter, env={**os.environ, "FASTRTPS_DEFAULT_PROFILES_FILE": str(profile)})
    assert rig.diagnostic("with your settings").name.endswith("camera_preprocessor")


def test_a_source_needs_no_publisher_and_loops(rig, spotter, tmp_path):
    cv2.imwrite(str(tmp_path / "a.png"), PICTURE)
    rig.onboard(spotter, source=tmp_path / "a.png", source_loop=True, frame_id="lens")
    rig.until(lambda: len(rig.received["detections"]) > 3)
    answer = rig.received["detections"][-1]
    assert shows(BOX)(answer)
    assert answer.header.frame_id == "lens"


def test_two_cameras_on_one_topic_share_no_track_and_are_an_error(rig, camera, spotter):
    rig.onboard(spotter, **NO_GOVERNOR)
    other = rig.node.create_publisher(Image, "image_raw", 1)
    images = {camera: image_of(PICTURE), other: image_of(scene(((110, 80, 170, 200), RED)))}
    idle = rig.diagnostic("2 publishers on", lambda: camera.publish(images[camera]))
    assert idle.level == DiagnosticStatus.WARN or not MESSAGES_ARE_NUMBERED
    turns = itertools.cycle(images)

    def publish():
        publisher = next(turns)
        publisher.publish(images[publisher])

    mixed = rig.diagnostic("tracking is off", publish)
    assert mixed.level == DiagnosticStatus.ERROR
    assert f"{rig.namespace}/rig" in mixed.message
    (answers := rig.received["detections"]).clear()
    rig.until(lambda: len(answers) >= 6, publish)
    ids = [detection.id for answer in answers for detection in answer.detections]
    assert len(set(ids)) == len(ids) >= 6
    assert "2 publishers" in rig.received["frame_report"][-1].degraded
    rig.node.destroy_publisher(other)
    rig.until(
        lambda: len(answers) > 7 and answers[-1].detections[0].id == answers[-2].detections[0].id,
        lambda: camera.publish(images[camera]),
    )


def test_a_lens_cap_is_silence_and_an_error(rig, camera, spotter):
    rig.onboard(spotter)
    status = rig.diagnostic("the picture is black", lambda: camera.publish(image_of(PICTURE // 99)))
    assert status.level == DiagnosticStatus.ERROR
    assert rig.received["detections"] == []
