"""One person is one target, through two cameras and broken tracks, and two are still two."""

import pytest

from edge_perception.tools.simulation.map_swarm import SimulatedSwarm
from support.swarm import agrees, by_gps, east_of, picture


@pytest.fixture
def swarm():
    return SimulatedSwarm(["a", "station"], loss=0.1)


def film(swarm, seconds, *cameras):
    """Each camera is a function from the seconds since the start to its sightings."""
    for step in range(round(seconds * 10)):
        for index, camera in enumerate(cameras):
            swarm.members["a"].recorder.add_sightings(camera(step / 10), swarm.clocks["a"](), index)
        swarm.run(0.1)


def review(swarm):
    swarm.run(4)
    assert agrees(swarm)
    return swarm.members["station"].candidates()


@pytest.mark.parametrize(("seconds", "speed"), [(0.2, 0), (5, 0), (15, 1.4)])
def test_one_person_in_two_cameras_is_one_target_from_one_drone(swarm, seconds, speed):
    for track, score in (1, 0.9), (2, 0.5):
        swarm.members["a"].recorder.add_thumbnail(track, picture(score))
    film(
        swarm,
        seconds,
        lambda s: [by_gps(1, speed * s, 0.9)],
        lambda s: [by_gps(2, speed * s + 3, 0.5)],
    )
    [target] = review(swarm)
    assert (target.seen_by, target.pictures) == (("a",), (picture(0.9), picture(0.5)))
    assert east_of(target) == pytest.approx(speed * (seconds - 0.1), abs=0.05)


def test_two_people_whom_only_the_second_camera_tells_apart_stay_two(swarm):
    film(
        swarm, 3, lambda _: [by_gps(1, 0, 0.9)], lambda _: [by_gps(2, 1, 0.8), by_gps(3, 1.6, 0.8)]
    )
    assert sorted(target.looks for target in review(swarm)) == [1, 2]


def test_two_cameras_finds_stay_one_in_a_new_mission(swarm):
    swarm.run(2)
    swarm.split("a", ["station"])
    swarm.members["station"].start_mission("next")
    film(swarm, 2, lambda _: [by_gps(1, 0, 0.9)], lambda _: [by_gps(2, 2, 0.8)])
    swarm.split()
    assert [target.looks for target in review(swarm)] == [2]


@pytest.mark.parametrize(("apart_m", "scores"), [(0.2, [0.9]), (0.45, [0.9, 0.4])])
def test_a_second_box_on_one_body_is_no_second_person(swarm, apart_m, scores):
    film(swarm, 2, lambda s: [by_gps(2, apart_m, 0.4)] * (s > 1) + [by_gps(1, 0, 0.9)])
    assert [target.score for target in review(swarm)] == scores


def test_someone_who_steps_away_from_another_gets_a_target(swarm):
    film(swarm, 3, lambda s: [by_gps(1, 0, 0.9), by_gps(2, s, 0.4)])
    assert [round(east_of(target)) for target in review(swarm)] == [0, 3]


def test_a_double_box_doesnt_carry_off_a_third_one_beside_it(swarm):
    film(swarm, 2, lambda _: [by_gps(n, 0.3 * n, 0.9 - n / 10) for n in range(3)])
    assert [target.score for target in review(swarm)] == [0.9, 0.7]


@pytest.mark.parametrize(("wait_s", "count"), [(0.5, 2), (7, 1)])
def test_the_next_lane_finds_the_same_person_though_the_gps_has_drifted(swarm, wait_s, count):
    film(swarm, 2, lambda _: [by_gps(1, 0, 0.8)])
    swarm.run(wait_s)
    film(swarm, 2, lambda _: [by_gps(2, 4.5, 0.8)])
    assert len(review(swarm)) == count
