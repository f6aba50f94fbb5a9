"""The planner, in simulated searches whose detections are drawn."""

from functools import partial

import numpy as np
import pytest
from msgspec.structs import replace

from edge_perception.imaging.camera import rotation_from_angles
from edge_perception.inference.bundle import Recall
from edge_perception.mapping.planning.area import SearchArea
from edge_perception.mapping.planning.goals import CLOSER_LOOK, LOW_BATTERY, WAITING
from edge_perception.mapping.planning.sweep import plan_sweep
from edge_perception.parameters.search import PlannerSettings
from edge_perception.tools.missions.detectors import DrawnDetector, MeasuredRates, Report
from edge_perception.tools.missions.mission import SimulatedMission
from edge_perception.tools.missions.scenario import Settings, rectangle
from edge_perception.tools.missions.scene import Scene
from support.searches import CAMERA, MODEL

AREA = rectangle(160, 120)


@pytest.fixture
def search(spotter):
    def start(*changes, area=AREA, people=0):
        settings, scene = Settings().changed(["fps=4", *changes]), Scene(area, people, None, 0)
        bundle = replace(spotter, recall=Recall((4, 6), (0.3, 0.9), {}, 0))
        rates = MeasuredRates(scene, settings.world.camera, bundle, settings.detector, 0)
        return SimulatedMission(scene, settings, partial(DrawnDetector, rates), 0)

    return start


def flown(mission):
    list(mission.percents())
    return mission.outcome()


def test_the_height_puts_enough_pixels_on_a_person():
    def sweep(pitch_deg=90, **changes):
        mount = rotation_from_angles(0, pitch_deg, 0)
        return plan_sweep(CAMERA, mount, MODEL, PlannerSettings(**changes))

    assert sweep().height == pytest.approx(500 * 1.7 / 27.2, rel=0.02)  # 90% of its best recall
    assert sweep(person_pixels=17)[:2] == pytest.approx((50, 64))
    assert sweep(person_pixels=4).height == 120
    assert "a person has 57 pixels, and should have 100" in sweep(person_pixels=100).warning
    assert sweep(45).centre[0] > 0.4
    assert sweep(45).chance >= 0.72
    assert sweep(-30) is None


def test_the_others_take_over_from_lost_drones_and_nobody_is_missing(search):
    mission = search("drones=4", "lost_share=0.25", people=8)
    outcome = flown(mission)
    assert sum(drone.is_lost for drone in mission.drones) == 1
    assert min(outcome.covered_percent, outcome.stated_covered_percent) > 98
    assert (outcome.missing_from_review, outcome.found_percent > 70) == (0, True)
    assert outcome.peak_kbit_s < 20


def test_drones_share_the_ground_out(search):
    area = rectangle(300, 240)
    alone, together = (flown(search(f"drones={n}", area=area)).minutes_to_95 for n in (1, 3))
    assert together < alone / 2


def test_a_slanting_area_with_a_hole_is_covered(search):
    plane = AREA.plane
    diamond = np.array([(-130, -90), (-50, -130), (130, 90), (50, 130)])
    rings = [np.column_stack(plane.to_degrees(*ring.T)[::-1]) for ring in (diamond, diamond / 3)]
    assert flown(search("drones=2", area=SearchArea.of([rings]))).covered_percent > 98


@pytest.mark.parametrize("fault", ["battery", "camera", "autopilot"])
def test_a_drone_that_cannot_search_leaves_its_ground_to_the_other(search, fault):
    mission = search("drones=2", "minutes=3")
    mission.world.run(20)
    faulty, sound = mission.drones
    if fault == "battery":
        faulty.own.charge = 0.2
    elif fault == "camera":
        faulty.detector.look = lambda pose, now: Report(None, [])
    else:
        faulty.flight.advance = lambda seconds, goal: None
    mission.world.run(45)
    assert not sound.search.roster.peers["drone1"][1].searches
    assert (faulty.own.planner.plan.state == LOW_BATTERY) == (fault == "battery")
    assert bool(faulty.own.planner.problem) == (fault != "battery")
    assert any(percent == 97 for percent in mission.percents())


def test_one_drone_takes_one_closer_look_and_another_when_asked(search):
    mission, lookers = search("closer_look_rank=0.1", "packet_loss=0", people=1), []

    def note_lookers():
        for drone in mission.drones:
            is_low = drone.own.planner.plan.state == CLOSER_LOOK and drone.flight.pose.height < 23
            if is_low and np.allclose(drone.position, mission._scene.people[0], atol=10):
                lookers.append(drone)

    mission.world.every(1, note_lookers)
    list(mission.percents())
    assert len(set(lookers)) == 1
    lookers.clear()
    mission.world.run(10)
    assert not lookers
    mission.station.search.look_again(mission.station.map.candidates()[0])
    assert len(mission.station.search.looks.requested()) == 1
    mission.world.run(30)
    assert (len(set(lookers)), mission.station.search.looks.requested()) == (1, [])


def test_an_area_with_swapped_coordinates_sends_nobody_away(search):
    mission = search("drones=1")
    [[ring]] = AREA.outlines
    mission.station.search.give_area(SearchArea.of([[ring[:, ::-1] / 2]]))
    mission.world.run(10)
    plan = mission.drones[0].own.planner.plan
    assert (plan.state, plan.goal, "km away" in plan.reason) == (WAITING, None, True)
