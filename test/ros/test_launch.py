"""The launch files under `ros2 launch`, wherever that is installed."""

import os
import re
import signal

import pytest
from sensor_msgs.msg import CameraInfo, Image

from edge_perception.ros.adapters.detections import detections_from
from support.bags import write_bag
from support.commands import run
from support.distributions import needs_fast_dds
from support.rig import image_of
from support.scenes import GREEN, RED, scene

pytest.importorskip("launch_ros")
PICTURE = scene(((40, 80, 100, 200), RED), ((200, 80, 280, 130), GREEN))


def launch(rig, file, **arguments):
    arguments["namespace"] = rig.namespace
    given = [f"{name}:={value}" for name, value in arguments.items()]
    return rig.start(["ros2", "launch", "edge_perception", file, *given])


def test_only_arguments_that_were_given_override_the_file(rig, spotter, tmp_path):
    (file := tmp_path / "drone.yaml").write_text(
        "/**: {ros__parameters: {deadline_ms: 45}}\n"
        "/**/detector: {ros__parameters: {model: overridden, classes: dog, cpu_affinity: 0}}\n"
    )
    arguments = {"model": spotter.folder, "params_file": file, "image_topic": "/front/image"}
    launcher = launch(rig, "drone.launch.py", use_sim_time="True", **arguments)
    answer = rig.answer(rig.node.create_publisher(Image, "/front/image", 1), image_of(PICTURE))
    assert detections_from(answer).labels.tolist() == ["dog"]
    names = ("deadline_ms", "cpu_affinity", "use_sim_time")
    assert [rig.get_parameter(name) for name in names] == [45, 0, True]
    rig.until(rig.node.create_publisher(CameraInfo, "/front/camera_info", 1).get_subscription_count)
    launcher.signal_group(signal.SIGINT)  # as Ctrl-C does; launch then sends a second one
    assert rig.exit_status(launcher) == 0
    assert "process has finished cleanly" in launcher.log


@needs_fast_dds
def test_a_launched_drone_finds_a_launched_station(rig, spotter):
    mesh = {"mesh_peers": "127.0.0.1,localhost", "mesh_interface": "lo"}
    launch(rig, "ground_station.launch.py", full_model=spotter.folder, drone_id=7, **mesh)
    launch(rig, "drone.launch.py", model=spotter.folder, offload_mode="always", **mesh)
    camera, reports = rig.node.create_publisher(Image, "image_raw", 1), rig.received["frame_report"]
    rig.until(
        lambda: any(report.remote_server == "7" for report in reports),
        lambda: camera.publish(image_of(PICTURE)),
    )


def test_the_mavros_preset_and_a_topic_argument(rig, spotter):
    launch(rig, "mavros.launch.py", model=spotter.folder, range_topic="lidar", camera_pitch_deg=90)
    for topic in ("mavros/local_position/pose", "mavros/global_position/global", "lidar"):
        rig.until(lambda topic=topic: rig.node.count_subscribers(topic))
    for node in ("detector", "peer_exchange"):
        assert rig.get_parameter("camera_pitch_deg", node) == "90"


@pytest.mark.parametrize("autopilot", ["ardupilot", "mavlink", "px4"])
def test_each_autopilots_file_reaches_the_mesh_process(rig, tmp_path, autopilot):
    launcher = launch(rig, f"{autopilot}.launch.py", model="nothing", mavlink_url=tmp_path / "tty")
    expected = {
        "ardupilot": f"no pose comes from {rig.namespace}/ap/pose/filtered",
        "mavlink": r"can't use \S+/tty \(No such file",
        "px4": "needs px4_msgs|no pose comes from .*/fmu/out/vehicle_odometry",
    }
    rig.until(lambda: re.search(expected[autopilot], launcher.log))


def test_a_swarm_with_keys(rig, spotter, tmp_path):
    run("keys", "init", tmp_path / "fleet", "drone1", "drone2", "station")
    run(
        "model", "sign", spotter.folder, "--fleet", tmp_path / "fleet", "--out", tmp_path / "signed"
    )
    models = dict.fromkeys(("model", "full_model"), tmp_path / "signed")
    launch(rig, "swarm.launch.py", drones=2, fleet=tmp_path / "fleet", **models)

    def members():
        statuses = (s for array in rig.received["/diagnostics"] for s in array.status)
        values = ({each.key: each.value for each in status.values} for status in statuses)
        return {v["drone_id"] for v in values if v.get("members") == "3" and "fleet" in v["access"]}

    rig.until(lambda: members() == {"drone1", "drone2", "station"})


def test_respawn_with_a_source(rig, spotter, clip):
    launcher = launch(rig, "drone.launch.py", model=spotter.folder, source=clip, use_respawn="true")
    rig.until(lambda: rig.received["detections"])
    os.kill(
        int(re.search(r"onboard-\d\]: process started with pid \[(\d+)\]", launcher.log)[1]),
        signal.SIGKILL,
    )
    rig.until(lambda: launcher.log.count("so it runs") >= 2)
    rig.received["detections"].clear()
    assert rig.until(lambda: rig.received["detections"])[0].header.frame_id == "camera"


def test_a_replay_ends_with_its_bag(rig, spotter, tmp_path):
    bag = write_bag(tmp_path / "a bag", {"/left": [scene()], "/right": [PICTURE] * 20})
    launcher = launch(rig, "replay.launch.py", bag=bag, topic="/right", model=spotter.folder)
    assert rig.exit_status(launcher) == 0
    assert sorted(detections_from(rig.received["detections"][-1]).labels) == ["dog", "person"]
    assert launcher.log.count("process has finished cleanly") == 3


def test_a_replay_ends_when_the_detector_cannot_start(rig, footage_bag):
    launcher = launch(rig, "replay.launch.py", bag=footage_bag, model="nothing")
    rig.exit_status(launcher)
    assert "model 'nothing' is not a bundle" in launcher.log


@pytest.mark.parametrize("file", ["drone", "mavros", "swarm"])
def test_a_misspelt_argument_is_named_once_with_the_likely_one(rig, spotter, file):
    given = {"camera_pitch": 90, "deadline_ms": 50, "model": "nothing", "full_model": "nothing"}
    launcher = launch(rig, f"{file}.launch.py", **given)
    rig.until(
        lambda: "'nothing' is not a bundle" in launcher.log and "camera_pitch " in launcher.log
    )
    assert re.findall(r"the argument (\w+) is ignored; (.*)", launcher.log) == [
        ("camera_pitch", "did you mean camera_pitch_deg?"),
        ("deadline_ms", "it is a parameter of detector, which params_file can set"),
    ]
