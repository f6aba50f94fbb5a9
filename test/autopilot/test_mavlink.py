"""MAVLink's messages, and links over real sockets and terminals."""

import math
import socket
import sys
import time
from contextlib import closing

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

pytest.importorskip("pymavlink")

from edge_perception.autopilot.frames import enu_orientation, quaternion_from_euler
from edge_perception.autopilot.inputs import VehicleInputs
from edge_perception.autopilot.mavlink_link import MavlinkLink
from edge_perception.autopilot.mavlink_messages import MavlinkReader
from edge_perception.autopilot.mavlink_ports import port_opener
from edge_perception.autopilot.mavlink_source import MavlinkSource
from edge_perception.errors import UserError
from edge_perception.imaging.camera import rotation_from_quaternion
from edge_perception.mapping.time_series import NoPositionError
from edge_perception.mapping.vehicle import Vehicle
from edge_perception.parameters.autopilot import AutopilotSettings
from support import mavlink as mav

LOCKED, IN_VEHICLE_FRAME, IN_EARTH_FRAME = 16, 32, 64


class Log:
    """Hands messages to a reader. The autopilot booted at 1000 s on our clock."""

    def __init__(self, **options):
        self.vehicle = Vehicle(history_s=math.inf)
        self._reader = MavlinkReader(VehicleInputs(self.vehicle), **options)

    def add(self, *messages, at=1010.0, **sender):
        for message in messages:
            self._reader.handle(mav.received(message, **sender), at)

    def hover(self, at=1010.0, height=60, system=1, **angles):
        ms = round((at - 1000) * 1e3)
        reports = mav.heartbeat(), mav.position(ms, height), mav.attitude(ms, **angles)
        self.add(*reports, at=at, system=system)


def axis(quaternion):
    return rotation_from_quaternion(quaternion)[:, 0]


def test_orientations_agree_with_scipy():
    ned_to_enu, flu_to_frd = np.array([[0, 1, 0], [1, 0, 0], [0, 0, -1]]), np.diag([1, -1, -1])
    for angles in np.random.default_rng(0).uniform(-3, 3, (50, 3)):
        expected = ned_to_enu @ Rotation.from_euler("xyz", angles).as_matrix() @ flu_to_frd
        ours = rotation_from_quaternion(enu_orientation(quaternion_from_euler(*angles)))
        assert ours == pytest.approx(expected, abs=1e-9)


def test_a_late_attitude_gets_its_own_time_and_the_position_of_that_time():
    log = Log()
    log.add(mav.heartbeat(), mav.position(10_000, north_speed=10))
    log.add(mav.attitude(10_200, pitch=-math.pi / 6), at=1010.6)
    stamp, pose = log.vehicle.poses.newest()
    assert (stamp, *pose[:3]) == pytest.approx((1010.2, 0, 2, 60))
    assert axis(pose[3:]) == pytest.approx((0, math.sqrt(0.75), -0.5))


def test_a_message_out_of_order_is_no_reboot_and_costs_a_log_nothing():
    log = Log()
    for at in (1010, 1011, 1012, 1013):
        log.hover(at)
    log.add(mav.position(11_500), mav.attitude(11_500), at=1013.1)
    assert [log.vehicle.poses.gap(at) for at in (1010, 1011.5, 1013)] == [0, 0, 0]


@pytest.mark.parametrize(
    ("flags", "east", "north"),
    [(0, 0, -1), (LOCKED, 1, 0), (LOCKED | IN_VEHICLE_FRAME, 0, -1), (IN_EARTH_FRAME, 1, 0)],
)
def test_a_gimbal_is_relative_to_north_or_to_a_level_frame(flags, east, north):
    log = Log()
    log.hover(roll=0.4, pitch=-0.3, yaw=math.pi / 2)
    log.add(mav.gimbal(77, -45, 90, flags), component=154)  # by its own clock
    expected = np.array([east, north, -1]) / math.sqrt(2)
    assert axis(log.vehicle.gimbal().at(1010, 0.5)[0]) == pytest.approx(expected, abs=1e-6)


def test_a_following_gimbal_turns_with_the_drone_between_its_reports():
    log = Log()
    log.hover()
    log.add(mav.gimbal(10_000, 0, 0, 0))
    log.hover(1010.4, yaw=0.5)
    looks = axis(log.vehicle.gimbal().at(1010.4, 0.5)[0])
    assert looks == pytest.approx((math.sin(0.5), math.cos(0.5), 0), abs=1e-6)


def test_several_gimbals_and_cameras_are_told_apart():
    log = Log()
    log.hover()
    log.add(mav.gimbal(10_000, 0, 0, 0, 1), mav.gimbal(10_000, -90, 0, 0, 2, failures=32))
    log.add(mav.field_of_view(10_000, 60), mav.field_of_view(10_000, 24))
    log.add(mav.field_of_view(5, 8), mav.field_of_view(6, math.nan), component=100)
    assert axis(log.vehicle.gimbal(2).at(1010, 1)[0])[2] == pytest.approx(-1)
    assert [log.vehicle.horizontal_fov_deg(1010, n) for n in (1, 2, 100)] == [60, 24, 8]
    assert "gimbal 2 reports a fault" in log.vehicle.warning
    with pytest.raises(NoPositionError, match=r"set mavlink_gimbal_id to one of .*: 1, 2"):
        log.vehicle.gimbal()


def test_other_systems_and_components_are_not_the_drone():
    log = Log()
    log.add(mav.heartbeat(6, mav.NOT_AN_AUTOPILOT), system=255)
    log.add(mav.heartbeat(), system=2)  # another drone's, passed on by the station
    for at in (1010, 1010.1):
        log.hover(at, system=7)
    log.add(mav.heartbeat(mav.GIMBAL), mav.attitude(5, pitch=1), system=7, component=154)
    log.add(mav.position(10_100, 5), mav.battery(5), system=2)
    assert log.vehicle.poses.newest()[1] == pytest.approx((0, 0, 60, 0, 0, 0.5**0.5, 0.5**0.5))
    assert (log.vehicle.charge, log.vehicle.warning) == (None, "")


@pytest.mark.parametrize(
    ("wanted", "height", "warning"), [(0, None, "none is used"), (2, 20, ""), (3, None, "not 3")]
)
def test_two_drones_on_one_link_need_a_system_id(wanted, height, warning):
    log = Log(system_id=wanted)
    for at in (1010, 1011, 1012):
        log.hover(at, 10, system=1)
        log.hover(at, 20, system=2)
    poses = log.vehicle.poses
    assert (poses.newest()[1][2] if poses.gap(1012) < 0.5 else None) == height
    assert warning in log.vehicle.warning if warning else not log.vehicle.warning


def test_a_position_that_the_estimator_disowns_is_refused():
    log = Log()
    for at, flags, is_used in (1010, 0, True), (1011, 831, True), (1012, 167, False):
        log.add(mav.heartbeat(), mav.mavlink.MAVLink_ekf_status_report_message(flags, *[0] * 5))
        log.hover(at)
        assert (log.vehicle.fixes.gap(at) < 0.1, log.vehicle.poses.gap(at) < 0.1) == (is_used,) * 2


def test_only_a_downward_sensor_with_a_signal_gives_a_range():
    log = Log()
    log.hover()
    for cm, orientation, quality in (5800, 25, 0), (5700, 0, 90), (5600, 25, 1), (9100, 25, 0):
        fields = 10_000, 10, 9000, cm, 0, 0, orientation, 0
        log.add(mav.mavlink.MAVLink_distance_sensor_message(*fields, signal_quality=quality))
    log.add(mav.mavlink.MAVLink_rangefinder_message(55, 0))
    assert log.vehicle.ranges.newest()[1] == [58]


class Live(closing):
    def __init__(self, url):
        self.vehicle, settings = Vehicle(), AutopilotSettings("mavlink", mavlink_url=url)
        super().__init__(MavlinkSource(VehicleInputs(self.vehicle, settings), settings))

    def __enter__(self):
        return self

    def until(self, condition):
        give_up = time.monotonic() + 30
        while not condition():
            assert time.monotonic() < give_up, self.vehicle.warning
            time.sleep(0.05)
            self.thing.read(time.time())

    def until_pose(self):
        """Waits for one that is later than any that was on its way."""
        poses, soon = self.vehicle.poses, time.time() + 0.3
        self.until(lambda: poses.gap(soon) < math.inf and poses.nearest(soon + 60, 90)[0] > soon)

    def until_warning(self, text):
        self.until(lambda: text in self.vehicle.warning)


def test_over_udp_the_streams_are_asked_for_and_again_after_a_reboot():
    port = mav.free_port()
    with Live(f"udpin:127.0.0.1:{port}") as live:
        live.until_warning("nothing comes from udpin")
        with mav.FlightController(mav.udp_to(port)) as controller:
            live.until_pose()
            controller.boot()
            live.until_pose()
            live.until(lambda: live.vehicle.charge)
    assert (live.vehicle.charge, live.vehicle.warning) == (0.8, "")
    assert set(controller.commands) == {511}


def test_a_serial_port_that_comes_late_has_the_wrong_rate_and_is_unplugged(tmp_path):
    device = tmp_path / "usb-Holybro 0:1"
    with Live(f"{device}:921600") as live:
        live.until_warning("No such file or directory): check the cable")
        with closing(mav.serial_port(device)) as wire:
            noise = np.random.default_rng(0)
            live.until(lambda: wire.send(noise.bytes(300)) and "baud" in live.vehicle.warning)
        live.until_warning("can't use")
        with mav.FlightController(mav.serial_port(device)):
            live.until_pose()
            with Live(str(device)) as second:
                second.until_warning("stop the other program")


def test_a_serial_port_that_cant_send_still_delivers(tmp_path):
    device = tmp_path / "tty"
    with closing(mav.serial_port(device)) as wire, closing(port_opener(str(device))()) as port:
        port.write(bytes(1_000_000))
        wire.send(b"!")
        assert any(port.read() == b"!" for _ in range(100))


def test_over_tcp_a_closed_connection_is_opened_again():
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(30)
        with Live(f"tcp:127.0.0.1:{server.getsockname()[1]}") as live:
            server.accept()[0].close()
            (wire := server.accept()[0]).setblocking(False)
            with mav.FlightController(wire):
                live.until_pose()


def test_a_heartbeat_tells_a_listening_autopilot_where_we_are():
    with socket.socket(type=socket.SOCK_DGRAM) as wire:
        wire.bind(("127.0.0.1", 0))
        wire.settimeout(30)
        with Live(f"UDPOUT://localhost:{wire.getsockname()[1]}") as live:
            live.thing.read(0)
            heartbeat = mav.mavlink.MAVLink(None).decode(bytearray(wire.recv(100)))
    assert (heartbeat.get_type(), heartbeat.get_srcSystem()) == ("HEARTBEAT", 254)


@pytest.mark.parametrize("url", ["ttyUSB0", "udp:host", "udp::70000", "flight.tlog", "http://a:1"])
def test_a_malformed_url_is_refused(url):
    with pytest.raises(UserError, match="mavlink_url must be DEVICE:BAUD"):
        port_opener(url)


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "serial", None)
    with pytest.raises(UserError, match="pip install pymavlink"):
        MavlinkLink("/dev/null", ())
