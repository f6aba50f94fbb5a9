import pytest

from edge_perception.checks.drone import DroneReports
from edge_perception.checks.inputs import check_inputs, check_positions
from edge_perception.mapping.mount_health import mount_health
from edge_perception.mapping.navigation import Navigation
from edge_perception.mapping.time_series import NoPositionError
from edge_perception.parameters.mapping import LocationSettings, MountSettings
from edge_perception.system.health import Health

NO_GIMBAL = "no gimbal orientation: check that the gimbal reports; or set gimbal"
HEALTHY = {
    "camera_preprocessor": Health({"size": "640x480", "input": "/image_raw"}),
    "detector": Health({}),
    "peer_exchange": Health({"input.pose": "ok: 30 Hz", "input.range": "unused: none has come"}),
    "offload_selector": Health({}),
}


def findings(*rounds, namespace=None):
    reports = DroneReports(namespace)
    for statuses in rounds:
        for name, health in statuses.items():
            reports.add(f"/scout/{name}", health)
    return [tuple(finding) for finding in reports.findings()]


def problems(*rounds, **options):
    return [each for each in findings(*rounds, **options) if each[0] in ("FAIL", "warn")]


def test_a_healthy_drone_lists_its_inputs():
    assert findings(HEALTHY | {"someone_else": Health({}, "broken")}, namespace="scout/") == [
        ("ok", "drone", "in the namespace /scout"),
        ("ok", "camera", "640x480 from /image_raw"),
        ("ok", "pose", "30 Hz"),
        ("note", "range", "unused: none has come"),
    ]


def test_a_cameras_problem_is_named_once_though_its_node_repeats_it():
    statuses = {
        "peer_exchange": Health({}, warning=f"colour: {NO_GIMBAL}; the map is full"),
        "peer_exchange: colour": Health({"input.gimbal": NO_GIMBAL}, warning=NO_GIMBAL),
        "peer_exchange: thermal": Health({"input.gimbal": "ok"}),
    }
    assert problems(HEALTHY | statuses) == [
        ("FAIL", "gimbal", f"colour: {NO_GIMBAL}"),
        ("warn", "map", "the map is full"),
    ]


@pytest.mark.parametrize("warning", ["paused: it is inactive", "no detections yet; it is loading"])
def test_a_detector_that_answers_nothing_is_not_ready(warning):
    assert problems(HEALTHY | {"detector": Health({}, warning=warning)}) == [
        ("FAIL", "detector", warning)
    ]


def test_a_problem_that_comes_and_goes_is_shown():
    late = HEALTHY | {"detector": Health({}, warning="frames were late")}
    assert problems(HEALTHY, late, HEALTHY) == [
        ("warn", "detector", "a moment ago: frames were late")
    ]


def test_a_missing_process_or_drone():
    onboard = {name: HEALTHY[name] for name in ("camera_preprocessor", "detector")}
    assert [subject for _, subject, _ in problems(onboard)] == ["mesh"]
    assert problems(HEALTHY, namespace="/")[0][2] == "none is in /; there are: /scout"
    assert "ROS_DOMAIN_ID" in problems()[0][2]


def test_what_follows_from_a_missing_input_is_left_out():
    knock_on = {"detector": Health({}, warning="no detections: no frames")}
    camera = {"camera_preprocessor": Health({}, "no frames from /image_raw: start the camera")}
    assert [subject for _, subject, _ in problems(HEALTHY | knock_on)] == ["detector"]
    assert [subject for _, subject, _ in problems(HEALTHY | knock_on | camera)] == ["camera"]


@pytest.mark.parametrize(
    ("height", "frame_stamp", "level", "words"),
    [
        (0.1, 100, "ok", "after take-off"),
        (-40, 100, "FAIL", "ground_z"),
        (30, 137, "FAIL", "one clock"),
    ],
)
def test_a_drone_on_the_ground_is_ready_unless_its_height_or_clock_is_wrong(
    height, frame_stamp, level, words
):
    navigation = Navigation(LocationSettings(), MountSettings())
    navigation.vehicle.poses.add(100, 0, 0, height, 0, 0, 0, 1)
    navigation.vehicle.fixes.add(100, 46.5, 8, 1)
    with pytest.raises(NoPositionError) as error:
        navigation.viewpoint(frame_stamp)
    finding = check_positions(f"no positions: {error.value}")
    assert (finding.level, words in finding.text) == (level, True)
    mount, _ = check_inputs(mount_health(navigation, 100).values)
    assert (mount.level, "camera_pitch_deg" in mount.text) == ("warn", True)
