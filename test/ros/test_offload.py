"""Drones and stations in processes of their own, over DDS."""

import signal

import pytest
from edge_perception.msg import OffloadStatus
from sensor_msgs.msg import BatteryState, Image

from edge_perception.ros.adapters.detections import detections_from
from support.distributions import needs_fast_dds
from support.rig import NO_GOVERNOR, image_of, renewed
from support.scenes import FAINT_RED, FIRST_WALKERS, overlaps, scene
from support.spotter import write_spotter

PERSON = (40, 80, 100, 200)
PICTURE = image_of(scene((PERSON, FAINT_RED)))
LONG_DEADLINE = {"offload_deadline_ms": 5000}


@pytest.fixture(scope="module")
def weak(tmp_path_factory):
    """It misses the faint person."""
    return write_spotter(tmp_path_factory.mktemp("weak"), midpoint=0.7)


class Drone:
    def __init__(self, rig, model, **parameters):
        self.rig, self.camera = rig, rig.node.create_publisher(Image, "image_raw", 1)
        rig.listen(OffloadStatus, "offload_status")
        self.onboard = rig.onboard(model, **NO_GOVERNOR)
        self.mesh = rig.member("mesh", **LONG_DEADLINE | parameters)

    def sees(self, count, picture=PICTURE):
        answer = self.rig.answer(self.camera, picture, lambda a: len(a.detections) == count)
        return detections_from(answer)

    def newest(self, topic, accept, picture=PICTURE):
        (messages := self.rig.received[topic]).clear()
        found = lambda: next(filter(accept, messages), None)  # noqa: E731
        return self.rig.until(found, lambda: self.camera.publish(renewed(picture)))


def test_a_station_is_found_used_lost_and_found_again(rig, weak, spotter):
    drone = Drone(rig, weak)
    drone.sees(0)
    drone.newest("frame_report", lambda report: report.degraded == "")
    for _ in range(2):
        station = rig.member("ground-station", full_model=spotter.folder, drone_id="base")
        assert overlaps([PERSON], drone.sees(1).boxes) > 0.8
        assert drone.newest("frame_report", lambda r: r.remote_server == "base").remote_age_ms > 0
        status = drone.newest("offload_status", lambda s: s.server == "base" and s.answered)
        [server] = status.servers
        assert (server.model, server.objection, status.reason) == ("spotter", "", "the only one")
        assert 0 < server.round_trip_ms <= server.round_trip_p90_ms < server.predicted_ms
        station.popen.kill()
        drone.newest("frame_report", lambda r: "lost the server base" in r.degraded)
        drone.sees(0)
    drone.mesh.popen.kill()
    drone.newest("frame_report", lambda report: report.degraded == "" and report.rung != "none")


def test_the_mode_can_change_and_a_frozen_mesh_holds_up_no_frame(rig, weak, spotter, dds_domain):
    domain = dds_domain - 1
    station = rig.member("ground-station", full_model=spotter.folder, mesh_domain_id=domain)
    drone = Drone(rig, weak, offload_mode="never", mesh_domain_id=domain)
    assert drone.newest("offload_status", lambda s: "offload_mode is never" in s.reason).sent == 0
    assert not rig.set_parameter("offload_mode", "often", "offload_selector").successful
    assert rig.set_parameter("offload_mode", "always", "offload_selector").successful
    drone.sees(1)
    # Those of an earlier test may take a while to go.
    rig.until(lambda: rig.node.count_publishers("/edge_perception/to_all") == 0)
    drone.mesh.popen.send_signal(signal.SIGSTOP)
    drone.sees(0)
    drone.mesh.popen.send_signal(signal.SIGCONT)
    drone.sees(1)
    for process in (station, drone.mesh):
        process.popen.terminate()
        assert rig.exit_status(process) == 0
        assert "Traceback" not in process.log


def test_a_peer_serves_until_its_battery_is_low_and_then_the_drones_own_server(rig, weak, spotter):
    serving = {"full_model": spotter.folder, "inference_threads": 1}
    rig.member("mesh", "-r", "__ns:=/peer", serve="peers", **serving)
    drone = Drone(rig, weak, serve="self", offload_mode="always", **serving)
    drone.newest("frame_report", lambda report: report.remote_server == "peer")
    battery = rig.node.create_publisher(BatteryState, "/peer/battery", 1)
    rig.node.create_timer(0.1, lambda: battery.publish(BatteryState(percentage=12.0)))
    drone.newest("offload_status", lambda s: "its battery is low" in str(s.servers))
    drone.newest("frame_report", lambda report: report.remote_server == rig.namespace[1:])
    drone.sees(1)


def test_only_features_leave_the_drone_and_only_for_the_same_bundle(rig, weak, spotter, footage):
    rig.member("ground-station", full_model=spotter.folder, drone_id="other")
    rig.member("ground-station", full_model="person-small", drone_id="same", backend="onnxruntime")
    drone = Drone(rig, weak, offload_payload="features", full_model="person-small")
    found = drone.rig.answer(drone.camera, image_of(footage[0]), lambda a: len(a.detections) >= 3)
    assert overlaps(FIRST_WALKERS, detections_from(found).boxes).min() > 0.5
    drone.newest("offload_status", lambda s: "serves another bundle, spotter" in str(s.servers))


@needs_fast_dds
def test_two_members_of_one_name_raise_an_error(rig):
    rig.member("mesh", drone_id="twin", mesh_peers="localhost", mesh_interface="lo")
    rig.member("mesh", "-r", "__ns:=/elsewhere", drone_id="twin")
    status = rig.diagnostic("two live members are called twin")
    assert status.level == status.ERROR


@pytest.mark.parametrize(
    ("command", "parameters", "cause"),
    [
        ("mesh", {"mesh_interface": "wlan9"}, "'wlan9' has no IPv4 address; there are: lo"),
        ("mesh", {"offload_payload": "features"}, "detr-resnet-50 can't be split"),
        ("ground-station", {"full_model": "nothing"}, "'nothing' is not a bundle"),
    ],
)
def test_a_bad_setting_ends_the_process_with_its_cause(rig, command, parameters, cause):
    process = rig.member(command, **parameters)
    assert rig.exit_status(process) == 1
    assert cause in process.log
    assert "Traceback" not in process.log


def test_one_file_serves_both_processes(rig, spotter, tmp_path):
    (file := tmp_path / "drone.yaml").write_text(
        "/**: {ros__parameters: {deadline_ms: 40, offload_mode: never, ofload_rate_hz: 2}}\n"
        "/**/detector: {ros__parameters: {serve: self}}\n"
    )
    processes = (
        rig.onboard(spotter, "--params-file", file),
        rig.member("mesh", "--params-file", file),
    )
    rig.until(lambda: all("did you mean offload_rate_hz?" in process.log for process in processes))
    assert rig.get_parameter("offload_mode", "offload_selector") == "never"
    rig.until(lambda: "serve is ignored here; it belongs to offload_selector" in processes[0].log)
    assert [process.log.count("is ignored") for process in processes] == [2, 1]
