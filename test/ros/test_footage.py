"""Real footage through the real nodes, with real models."""

import re
import sys

import cv2
from sensor_msgs.msg import CameraInfo, CompressedImage

from edge_perception.ros.adapters.detections import detections_from
from edge_perception.ros.adapters.headers import stamp_ns
from support.bags import PERIOD_NS, START_NS
from support.commands import ROOT, run
from support.rig import NO_GOVERNOR
from support.scenes import FIRST_WALKERS, overlaps


def test_a_drone_without_any_parameter_finds_people_for_the_example_subscriber(
    rig, aerial, footage_bag
):
    processes = rig.command("onboard"), rig.command("mesh")
    rig.command("play", footage_bag, "--wait", "--loop")
    example = ROOT / "examples/subscriber.py"
    subscriber = rig.start([sys.executable, example, "--ros-args", "-r", f"__ns:={rig.namespace}"])
    rig.until(lambda: any(len(answer.detections) >= 3 for answer in rig.received["detections"]))
    assert rig.until(lambda: rig.received["frame_report"])[-1].model_hash == aerial.hash
    rig.until(lambda: " person " in subscriber.log)
    assert example.read_text() in (ROOT / "docs/examples.md").read_text()
    rig.diagnostic("no positions: pose has had no message")  # so detections reach the mesh process
    for process in processes:
        process.popen.terminate()
        assert rig.exit_status(process) == 0
        assert "Traceback" not in process.log


def test_a_looping_bag_is_answered_with_its_people(rig, detr, footage_bag):
    rig.onboard(detr, classes="person", max_result_age_ms=60_000, **NO_GOVERNOR)
    rig.command("play", footage_bag, "--wait", "--loop")
    answers = rig.received["detections"]
    stamps = lambda: [stamp_ns(answer.header) for answer in answers]  # noqa: E731
    rig.until(lambda: stamps() != sorted(stamps()))
    assert set(stamps()) <= {START_NS + number * PERIOD_NS for number in range(40)}
    assert {answer.header.frame_id for answer in answers} == {"recorded"}
    assert all(len(answer.detections) >= 2 for answer in answers)
    assert "track" in {report.rung for report in rig.received["frame_report"]}


def test_a_photo_played_as_jpeg(rig, footage, tmp_path):
    cv2.imwrite(str(tmp_path / "a.png"), footage[0])
    rig.listen(CompressedImage, "image_raw/compressed")
    rig.listen(CameraInfo, "camera_info")
    rig.member("onboard", image_transport="compressed")
    rig.command("play", tmp_path / "a.png", "--loop", "--image-transport", "compressed")
    answer = rig.until(lambda: rig.received["detections"])[0]
    assert overlaps(FIRST_WALKERS, detections_from(answer).boxes).min() > 0.6
    assert rig.until(lambda: rig.received["camera_info"])[0].width == 640


def test_the_demo_ends_by_itself_with_figures_and_a_video(clip, tmp_path):
    done = run("demo", "--clip", "--no-station", "--frames", 50, "--drones", 2, cwd=tmp_path)
    assert "2 drones, each with 50 frames of 640x480 at 10 Hz" in done.stdout
    assert int(re.search(r"(\d+) targets on the map", done.stdout)[1]) >= 3
    assert cv2.imread(str(tmp_path / "demo-map.png")).std() > 0
    assert "p99" in done.stdout
    assert cv2.VideoCapture(str(tmp_path / "demo.mp4")).get(cv2.CAP_PROP_FRAME_COUNT) == 50


def test_the_demo_searches_and_stores_its_mission(tmp_path):
    said = run("demo", "--frames", 60, "--drones", 1, cwd=tmp_path).stdout
    assert "watch the swarm at http://127.0.0.1:" in said
    assert int(re.search(r"searched (\d+)% of the area", said)[1]) > 10
    assert re.search(r"found \d of the 3 synthetic people", said)
    assert cv2.VideoCapture(str(tmp_path / "demo.mp4")).get(cv2.CAP_PROP_FRAME_COUNT) == 60
    [folder] = (tmp_path / "demo-missions").iterdir()
    assert list(folder.glob("station/*.search.jsonl"))
    run("targets", "export", tmp_path / "people.csv", "--folder", folder)


def test_the_doctor_is_not_ready_without_its_model(empty_cache):
    report = run("doctor", "--model", "detr-resnet-50", status=1).stdout
    assert "isn't downloaded yet" in report
    assert all(subject in report for subject in ("ROS 2", "DDS", "onnxruntime", "real time"))
    assert report.endswith("not ready to fly\n")
