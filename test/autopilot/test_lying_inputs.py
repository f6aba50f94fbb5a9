"""Inputs that look valid and aren't, and honest ones that look like them."""

import math

import numpy as np
import pytest

from edge_perception.autopilot.batteries import Batteries
from edge_perception.autopilot.clock import RemoteClock
from edge_perception.autopilot.inputs import VehicleInputs
from edge_perception.autopilot.status import InputStatus, Origin
from edge_perception.imaging.camera import rotation_from_quaternion
from edge_perception.mapping.navigation import Navigation
from edge_perception.mapping.plane import Plane
from edge_perception.mapping.time_series import NoPositionError
from edge_perception.mapping.vehicle import Vehicle
from edge_perception.parameters.autopilot import AutopilotSettings
from edge_perception.parameters.mapping import LocationSettings, MountSettings

HOME, MAVROS_LIMITS = Plane((47.0, 8.0)), (0, 1000)


class Flight:
    """Reports at 10 Hz, with an estimator's noise."""

    def __init__(self, at=(0, 0, 60), **settings):
        self.vehicle, self.now, self.true = Vehicle(), 100.0, np.array(at, float)
        self.inputs = VehicleInputs(self.vehicle, AutopilotSettings(**settings))
        self._navigation = Navigation(LocationSettings(), MountSettings(0, 90, 0), self.vehicle)
        self.rng, self.origin, self.resets = np.random.default_rng(1), np.zeros(3), 0
        self.warnings, self.believed = set(), []

    def fly(self, seconds, velocity=(0, 0, 0), pose=lambda true: true, lidar=None, yaw=0.0):
        for _ in range(round(seconds * 10)):
            self.now, self.true = self.now + 0.1, self.true + np.divide(velocity, 10)
            east, north, up = self.true + self.rng.normal(0, 0.02, 3)
            turn = *self.rng.normal(0, 0.003, 2), math.sin(yaw / 2), math.cos(yaw / 2)
            position = np.subtract((east, north, up), self.origin)
            self.inputs.add_pose(self.now, pose((*position, *turn)), self.resets)
            self.inputs.add_fix(self.now, (*HOME.to_degrees(east, north), 400 + up), 1.0)
            if lidar:
                self.inputs.add_range(self.now, *lidar(*self.true))
                if not self.vehicle.ranges.gap(self.now):
                    self.believed.append(self.vehicle.ranges.newest()[1][0])
            self.warnings.add(self.vehicle.warning)

    def view(self, ago=0.0):
        return self._navigation.viewpoint(self.now - ago)


@pytest.mark.parametrize("limits", [MAVROS_LIMITS, (0.1, 40)], ids=["unstated", "overstated"])
@pytest.mark.parametrize("noise", [0, 0.4])
def test_a_lidar_beyond_its_range_is_ignored_until_it_sees_the_ground_again(limits, noise):
    flight = Flight((0, 0, 0))

    def lidar(x, y, z):
        return z + 0.5 if z < 12 else 13 + flight.rng.normal(0, noise), limits

    flight.fly(20, (0, 0, 3), lidar=lidar)
    flight.fly(30, (8, 0, 0), lidar=lidar)
    assert flight.view().height == pytest.approx(60, abs=0.2)
    assert "where the pose says 60 m" in flight.vehicle.warning
    assert "set range_max_m" in flight.vehicle.warning
    flight.fly(18, (0, 0, -3), lidar=lidar)
    assert (flight.view().height, flight.vehicle.warning) == (pytest.approx(6.5, abs=0.1), "")


@pytest.mark.parametrize(
    ("limits", "noise"),
    [(MAVROS_LIMITS, 0), (MAVROS_LIMITS, 1), ((0.1, 14), 0), ((0.1, 40), 0), ((0.1, 100), 0)],
)
@pytest.mark.parametrize("speed", [0, 8])
def test_a_lidar_that_is_beyond_its_range_from_the_start_never_counts(limits, noise, speed):
    flight = Flight()
    flight.fly(20, (speed, 0, 0), lidar=lambda *_: (13 + flight.rng.normal(0, noise), limits))
    assert flight.believed == []
    assert flight.view().height == pytest.approx(60, abs=0.2)
    assert "m where the pose says 60 m" in flight.vehicle.warning


@pytest.mark.parametrize("earlier", [60, 655.35], ids=["it worked", "its code for no echo"])
def test_a_longer_reading_doesnt_vouch_for_a_constant_one(earlier):
    flight = Flight()
    flight.fly(2, lidar=lambda *_: (earlier, MAVROS_LIMITS))
    flight.fly(2, lidar=lambda *_: (13.0, MAVROS_LIMITS))
    assert set(flight.believed) <= {60}
    assert "reads 13 m" in flight.vehicle.warning


def test_a_lidar_that_runs_out_over_a_valley_is_ignored():
    flight = Flight((0, 0, 20))
    flight.fly(16, (10, 0, 0), lidar=lambda x, y, z: (min(z + x / 5, 39.9), (0.1, 40)))
    assert "reads 40 m where the pose says 20 m" in flight.vehicle.warning


def test_a_drone_may_follow_the_ground_at_a_height_where_its_lidar_has_worked():
    flight = Flight((0, 0, 30))

    def lidar(*_):
        return flight.rng.normal(30, 0.3), MAVROS_LIMITS

    flight.fly(4, lidar=lidar)
    flight.fly(20, (10, 0, 3), lidar=lidar)
    assert (flight.view().height, flight.warnings) == (pytest.approx(30, abs=1), {""})


@pytest.mark.parametrize(
    ("z", "limits", "settings"),
    [(50, (0.1, 100), {}), (0, MAVROS_LIMITS, {}), (60, MAVROS_LIMITS, {"range_max_m": 40})],
    ids=["over a plateau", "no height in the pose", "vouched for"],
)
def test_a_simulators_exact_lidar_is_believed(z, limits, settings):
    flight = Flight(**settings)
    flight.fly(1, pose=lambda _: (0, 0, z, 0, 0, 0, 1), lidar=lambda *_: (20.0, limits))
    assert (flight.view().height, flight.warnings) == (20, {""})


def test_a_reset_of_the_height_doesnt_make_a_lidar_look_stuck():
    flight = Flight()

    def lidar(*_):
        return flight.rng.normal(30, 0.05), (0.1, 100)

    flight.fly(1, lidar=lidar)
    flight.origin += 0, 0, 20
    flight.fly(2, lidar=lidar)
    assert flight.view().height == pytest.approx(30, abs=0.2)


@pytest.mark.parametrize(
    ("reading", "settings"), [(13.0, {"range_max_m": 12}), (math.inf, {}), (math.nan, {}), (0, {})]
)
def test_a_reading_outside_known_limits_is_normal(reading, settings):
    flight = Flight(**settings)
    flight.fly(1, lidar=lambda *_: (reading, MAVROS_LIMITS))
    assert (round(flight.view().height), flight.warnings) == (60, {""})


@pytest.mark.parametrize(
    ("limits", "climb", "slope", "height"),
    [(MAVROS_LIMITS, 0, 0.2, 20), (MAVROS_LIMITS, 0, -0.2, 100), ((0.1, 100), 2, 0.2, 60)],
    ids=["uphill", "downhill", "following the ground"],
)
def test_a_lidar_that_finds_a_hill_is_believed(limits, climb, slope, height):
    flight = Flight()

    def lidar(x, y, z):
        return z - slope * x + flight.rng.normal(0, 0.05), limits

    flight.fly(20, (10, 0, climb), lidar=lidar)
    assert (flight.view().height, flight.warnings) == (pytest.approx(height, abs=0.3), {""})


def test_a_spike_is_dropped():
    flight = Flight()
    flight.fly(1, lidar=lambda x, y, z: (z + flight.rng.normal(0, 0.05), (0, 700)))
    flight.fly(0.1, lidar=lambda *_: (655.35, (0, 700)))
    assert flight.view().height == pytest.approx(60, abs=0.3)


@pytest.mark.parametrize("worked_for_s", [0, 3])
def test_an_attitude_that_never_changes_gives_no_positions(worked_for_s):
    flight = Flight()
    flight.fly(worked_for_s, (5, 0, 0))
    flight.fly(4, (5, 0, 0), pose=lambda true: (*true[:3], 0, 0, 0, 1))
    assert "the attitude never changes" in flight.vehicle.warning
    with pytest.raises(NoPositionError, match="pose is frozen"):
        flight.view()
    flight.fly(1, (5, 0, 0))
    assert (round(flight.view().height), flight.vehicle.warning) == (60, "")


@pytest.mark.parametrize(("worked_for_s", "hills_m"), [(0, 0), (2, 0), (0, 3)])
def test_a_steady_attitude_beside_an_exact_height_is_named_but_used(worked_for_s, hills_m):
    flight = Flight()

    def height():
        return 60 + hills_m * math.sin(flight.true[0] / 2)

    flight.fly(worked_for_s, (5, 0, 0))
    flight.fly(10, (5, 0, 0), pose=lambda true: (*true[:2], height(), 0, 0, 0, 1))
    assert flight.view().height == pytest.approx(height())
    assert "the attitude never changes" in flight.vehicle.warning


@pytest.mark.parametrize("velocity", [(5, 0, 0), (0, 0, -3)])
def test_a_repeated_position_gives_no_positions(velocity):
    flight = Flight(autopilot="ardupilot")
    flight.fly(4, velocity, pose=lambda true: (1, 2, 60, *true[3:]))
    assert "the pose repeats one position" in flight.vehicle.warning
    with pytest.raises(NoPositionError, match="pose is frozen"):
        flight.view()
    flight.fly(1, velocity)
    assert flight.view().height == pytest.approx(flight.true[2], abs=0.2)


def test_a_pose_with_only_a_height_and_an_attitude_is_named_but_used():
    flight = Flight((0, 0, 50))

    def pose(true):
        return 0, 0, flight.true[2], *true[3:]

    flight.fly(2, (0, 0, 5), pose)
    flight.fly(4, (5, 0, 0), pose)
    assert HOME.to_metres(*flight.view()[:2]) == pytest.approx((20, 0), abs=0.2)
    assert "the pose repeats one position" in flight.vehicle.warning


@pytest.mark.parametrize("stated_error", [0, 2.5])
def test_an_exact_hover_beside_a_noisy_fix_is_not_frozen(stated_error):
    inputs, rng = VehicleInputs(vehicle := Vehicle()), np.random.default_rng(0)
    for tick in range(300):
        inputs.add_pose(tick / 10, (min(tick, 10), 0, 60, 0, 0, tick % 2 / 100, 1))
        east, north, up = rng.normal(0, 2.5, 3)
        altitude = 460 + up if tick < 200 else math.nan
        inputs.add_fix(tick / 10, (*HOME.to_degrees(east, north), altitude), stated_error)
        assert vehicle.warning == vehicle.poses.problem == ""


def test_a_jump_of_the_origin_moves_neither_the_drone_nor_the_ground():
    flight = Flight()
    flight.fly(3, (10, 0, 0))
    flight.origin += 200, -50, 25
    for seconds in (0.1, 2):
        flight.fly(seconds, (10, 0, 0))
        view = flight.view(ago=0.05)
        assert HOME.to_metres(*view[:2]) == pytest.approx((flight.true[0] - 0.5, 0), abs=0.3)
        assert (view.height, view.position_error) == pytest.approx((60, 1.1), abs=0.3)
    assert flight.vehicle.origin_shift == pytest.approx((-200, 50, -25), abs=0.3)
    assert "estimator was reset by 208 m" in flight.vehicle.warning
    flight.fly(10, (10, 0, 0))
    assert flight.vehicle.warning == ""


def test_a_correction_that_the_fix_shares_is_taken():
    flight = Flight()
    flight.fly(3, (10, 0, 0))
    flight.true += 30, 0, -20
    flight.fly(1, (10, 0, 0))
    assert flight.view().height == pytest.approx(40, abs=0.2)
    assert not flight.vehicle.origin_shift.any()


def test_a_new_home_on_a_hill_is_the_new_ground():
    flight = Flight((0, 0, 50))
    flight.fly(1, pose=lambda true: (0, 0, 50, *true[3:]))
    flight.origin += flight.true
    flight.fly(1)
    assert "reset its height by -50 m" in flight.vehicle.warning
    flight.fly(10, (0, 0, 3))
    assert (round(flight.view().height), flight.vehicle.warning) == (30, "")


def test_a_reboot_on_the_ground_forgets_an_earlier_jump():
    flight = Flight()
    flight.fly(1)
    flight.origin += 0, 0, 20
    flight.fly(20, (0, 0, -3))
    flight.now, flight.origin = flight.now + 15, np.zeros(3)
    flight.fly(10, (0, 0, 3))
    assert flight.view().height == pytest.approx(30, abs=0.2)


@pytest.mark.parametrize(("degrees", "resets"), [(120, 0), (10, 1)])
def test_no_heading_is_interpolated_across_a_reset(degrees, resets):
    flight = Flight()
    flight.fly(1)
    flight.resets = resets
    flight.fly(0.1, yaw=math.radians(degrees))
    nose = rotation_from_quaternion(flight.vehicle.poses.at(flight.now - 0.05, 1)[0][3:])[:, 0]
    assert math.degrees(math.atan2(nose[1], nose[0])) == pytest.approx(degrees, abs=0.5)
    assert f"and {degrees} degrees" in flight.vehicle.warning


def test_hard_flying_is_no_reset():
    flight = Flight()
    for tick in range(100):  # 1.5 g, at up to 30 m/s and 200 degrees a second
        flight.fly(0.1, (30 * math.sin(tick / 20), 0, 0), yaw=tick * 0.35)
    assert flight.warnings == {""}


def test_an_input_that_stops_is_a_warning_and_one_that_never_came_is_not():
    flight = Flight()
    origins = {name: Origin(f"/{name}", "mend it") for name in ("pose", "fix", "range", "battery")}
    status = InputStatus(flight.inputs, origins, now=0)
    assert status.health(10, is_expected=False).warning == ""
    assert "no pose comes from /pose: mend it" in status.health(10, is_expected=True).warning
    flight.fly(3, lidar=lambda *_: (13.0, MAVROS_LIMITS))
    health = status.health(13, is_expected=False)
    assert health.values["input.pose"] == "ok: 10 Hz from /pose"
    assert health.warning == health.values["input.range"]
    assert status.health(17, False).warning == "no pose comes from /pose: mend it"


def test_two_receivers_dont_take_turns():
    inputs = VehicleInputs(vehicle := Vehicle())
    for tick in range(30):
        if tick < 10:
            inputs.add_fix(tick / 5, (47, 8, 0), 0, receiver="0")
        inputs.add_fix(tick / 5, (47.001, 8, 0), 0, receiver="1")
    assert [vehicle.fixes.nearest(at, 1)[1][0] for at in (1, 1.8, 5)] == [47, 47, 47.001]


@pytest.mark.parametrize(
    ("wanted", "reports", "charge", "problem"),
    [
        ("", [("id1", 0.1), ("id0", 0.8)], 0.8, "'id0' counts: set battery_id"),
        ("", [("2", 0.15), ("10", 1.0)], 0.15, "'2' counts"),
        ("1", [("id1", 0.1), ("id0", 0.8)], 0.1, ""),
        ("main", [("main", 0.8), ("aux", 0.1)], 0.8, ""),
        ("", [("main", 0.2), ("aux", 0.9)], 0.2, "'main' counts"),
        ("", [("", 0.2), ("", 0.9)], 0.2, "two batteries report under one name"),
        ("", [("0", 0.3, False), ("1", 0.7)], 0.7, ""),
        ("", [("id0", 0.6), ("id1", -0.01), ("id2", math.nan)], 0.6, ""),
        ("3", [("id0", 0.6)], None, "set battery_id to one of 'id0'"),
    ],
)
def test_the_flight_battery_among_several(wanted, reports, charge, problem):
    batteries = Batteries(wanted)
    for second in range(3):
        for report in reports:
            batteries.add(second, *report)
    assert batteries.charge == charge
    assert problem in batteries.problem if problem else not batteries.problem


@pytest.mark.parametrize(
    ("their_step", "our_step"), [(0, 0), (-500, 0), (1.7e9, 0), (0, 3600), (0, -3600)]
)
def test_the_clock_survives_jitter_drift_a_reboot_and_being_set(their_step, our_step):
    clock, rng = RemoteClock(), np.random.default_rng(0)
    for tick in range(1000):
        ours = 1e6 + tick / 25 + (our_step if tick >= 500 else 0)
        theirs = 480 + tick / 25 * (1 + 1e-4) + (their_step if tick >= 500 else 0)
        stamp = clock.observe(theirs, ours + 0.002 + rng.exponential(0.03))
        assert tick % 500 < 25 or stamp == pytest.approx(ours, abs=0.01)
    assert clock.restarts == (their_step < 0)


def test_a_message_without_a_time_goes_by_its_arrival():
    clock = RemoteClock()
    assert [clock.observe(0, arrival) for arrival in (100, 101, 102)] == [100, 101, 102]
