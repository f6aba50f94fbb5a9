"""A drone that runs the released code, beside a drone and a station that run today's.

One swarm serves all the tests, since starting it is most of their cost.
"""

import json
import os
import re
import shutil
import sys
import time
import urllib.request
from contextlib import suppress

import pytest
from edge_perception.msg import FrameReport, OffloadStatus, TargetArray
from geometry_msgs.msg import PoseStamped
from rcl_interfaces.srv import DescribeParameters, GetParameters, ListParameters
from rclpy.parameter import parameter_value_to_python
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import BatteryState, CameraInfo, NavSatFix
from vision_msgs.msg import Detection2DArray

from release.pins import DATA, departures, recorded, shape_of, unpack_release
from support.commands import COMMAND
from support.distributions import ON_HUMBLE
from support.rig import Rig, image_of, rules
from support.scenes import RED, scene

pytestmark = pytest.mark.skipif(ON_HUMBLE, reason="the release's detector can't start on Humble")
OLD, NEW, STATION = "veteran", "scout", "base"  # as their keys name them
LATITUDES = {"old": 51.0, "new": 51.01}
NAMES = {"old": OLD, "new": NEW, "base": STATION}
[ROLLOUT] = DATA.glob("data/rollouts/*/scout")
TO_ALL = "/edge_perception/to_all"
LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
NO_PROXY = urllib.request.build_opener(urllib.request.ProxyHandler({}))
SAYING_WHERE_FROM = (
    "import runpy, edge_perception as package; print('running', package.__file__, flush=True); "
    "runpy.run_module('edge_perception', run_name='__main__')"
)


class Swarm:
    """Its members are in the namespaces /old, /new and /base."""

    def __init__(self, rig, folder, release):
        self.rig, self.processes, self.given = rig, {}, {}
        self._charge = 1.0  # of the new drone
        self._served_by_both = False
        self._folder, self._release = folder, release
        of_a_drone = shutil.ignore_patterns("models", "record.json")
        shutil.copytree(ROLLOUT, self.store("base"), ignore=of_a_drone)
        (sensor := folder / "temperature").write_text("40000\n")
        model = DATA / "bundle"
        common = {"backend": "onnxruntime", "inference_threads": 1, "temperature_files": sensor}
        serving = {"full_model": model, "metrics_address": 0, **common}
        patient = {"deadline_ms": 5000, "max_result_age_ms": 60_000}
        for drone in LATITUDES:
            self._start(drone, "onboard", model=model, **patient, **common)
            # Of a higher quality than the station, so that each drone prefers the other.
            peer = {"serve": "peers", "full_model_quality": 100, "offload_mode": "always"}
            slow = {"offload_deadline_ms": 5000, "offload_rate_hz": 3, "max_pose_age_ms": 5000}
            self._start(drone, "mesh", camera_pitch_deg=90, **peer, **slow, **serving)
            self._fly(drone)
            rig.listen(FrameReport, f"/{drone}/frame_report")
            rig.listen(OffloadStatus, f"/{drone}/offload_status")
            rig.listen(Detection2DArray, f"/{drone}/peer_detections")
        station = {"page_address": 0, "full_model_quality": 1, "second_opinion": "none"}
        self._start("base", "ground-station", **station, **serving)
        for member in NAMES:
            rig.listen(TargetArray, f"/{member}/targets", LATCHED)

    def until(self, condition):
        def checked():
            for process in self.processes.values():
                if process.popen.poll() is not None:
                    pytest.fail(f"a process has ended:\n{process.log}")
            return condition()

        return self.rig.until(checked)

    def next(self, topic, accept):
        (messages := self.rig.received[topic]).clear()
        return self.until(lambda: next(filter(accept, messages), None))

    def be_served_by_both(self):
        """The old drone is served by the new one, and then by the station."""
        if self._served_by_both:
            return
        self.next("/old/frame_report", lambda report: report.remote_server == NEW)
        self._charge = 0.1
        try:
            self.next("/old/frame_report", lambda report: report.remote_server == STATION)
        finally:
            self._charge = 1.0
        self._served_by_both = True

    def store(self, member):
        rollouts = self._folder / member / "edge_perception/rollouts"
        return rollouts / ROLLOUT.parent.name / NAMES[member]

    def assert_keeps(self, released, observe):
        """Discovery takes a while, and some keys come only with their first value."""
        with suppress(AssertionError):  # the one below says more
            self.until(lambda: not departures(released, observe()))
        assert departures(released, observe()) == []

    def fetch(self, member, command, announcement, path=""):
        process = self.processes[member, command]
        pattern = rf"{announcement} (http://127\.0\.0\.1:\d+/\w*)"
        url = self.until(lambda: re.search(pattern, process.log))[1]
        with NO_PROXY.open(url + path, timeout=60) as response:
            return response.read().decode()

    def call(self, kind, service, **request):
        client, futures = self.rig.node.create_client(kind, service), []
        self.until(client.service_is_ready)
        # Asked again and again, since a reply can overtake the discovery of its reader.
        self.rig.until(
            lambda: any(future.done() for future in futures),
            lambda: futures.append(client.call_async(kind.Request(**request))),
        )
        return next(future.result() for future in futures if future.done())

    def _start(self, member, command, **parameters):
        parameters["key_file"] = DATA / f"fleet/members/{NAMES[member]}.key"
        words = [command, "--ros-args", "-r", f"__ns:=/{member}", *rules(parameters)]
        program, folder = COMMAND, self._folder
        environment = os.environ | {"XDG_DATA_HOME": str(self._folder / member)}
        if member == "old":
            program, folder = [sys.executable, "-c", SAYING_WHERE_FROM], self._release
            paths = filter(None, [str(folder), os.getenv("PYTHONPATH")])
            environment["PYTHONPATH"] = os.pathsep.join(paths)
        self.given[member, command] = set(parameters)
        process = self.rig.start([*program, *words], env=environment, cwd=folder)
        self.processes[member, command] = process

    def _fly(self, drone):
        """It hovers 20 m over a person."""
        pose, fix = PoseStamped(), NavSatFix(latitude=LATITUDES[drone], longitude=-1.0)
        pose.pose.position.z, fix.status.status = 20.0, 0
        lens = [250.0, 0.0, 159.5, 0.0, 250.0, 119.5, 0.0, 0.0, 1.0]
        messages = {
            "pose": pose,
            "fix": fix,
            "battery": BatteryState(percentage=1.0),
            "camera_info": CameraInfo(width=320, height=240, k=lens),
            "image_raw": image_of(scene(((140, 100, 180, 140), RED))),
        }
        node = self.rig.node
        topics = [
            (node.create_publisher(type(m), f"/{drone}/{t}", 1), m) for t, m in messages.items()
        ]

        def publish():
            messages["battery"].percentage = self._charge if drone == "new" else 1.0
            now = divmod(time.time_ns(), 10**9)
            for publisher, message in topics:
                message.header.stamp.sec, message.header.stamp.nanosec = now
                publisher.publish(message)

        node.create_timer(0.1, publish)


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    return unpack_release(tmp_path_factory.mktemp("release"))


@pytest.fixture(scope="module")
def swarm(ros, release, tmp_path_factory):
    rig = Rig(folder := tmp_path_factory.mktemp("swarm"))
    try:
        yield Swarm(rig, folder, release)
    finally:
        rig.close()


def is_todays(name):
    return name.startswith(("/new/", "/base/"))


def topics(swarm):
    """By node. Those of rclpy itself and the hidden ones are left out."""
    node, found = swarm.rig.node, {}
    sides = {
        "publishes": node.get_publishers_info_by_topic,
        "subscribes": node.get_subscriptions_info_by_topic,
    }
    for topic, _ in node.get_topic_names_and_types():
        if "/_" in topic or topic in ("/rosout", "/parameter_events"):
            continue
        for side, ends in sides.items():
            for end in ends(topic):
                # The radios have random names, so all members' ends are taken together.
                owner = "radios" if topic == TO_ALL else f"{end.node_namespace}/{end.node_name}"
                if owner == "radios" or (is_todays(owner) and "/_" not in owner):
                    qos = end.qos_profile
                    kind = f"{end.topic_type} {qos.reliability.name} {qos.durability.name}"
                    kinds = found.setdefault(owner, {}).setdefault(f"{side} {topic}", [])
                    kinds[:] = sorted({*kinds, kind})
    return found


def diagnostics(swarm):
    found = {}
    for status in (s for array in swarm.rig.received["/diagnostics"] for s in array.status):
        if is_todays(status.name):
            found.setdefault(status.name, {}).update({each.key: True for each in status.values})
    return found


def metrics(swarm):
    found = {}
    for member, command in (("new", "mesh"), ("base", "ground-station")):
        text = swarm.fetch(member, command, "metrics are at")
        found[command] = {
            "types": dict(re.findall(r"^# TYPE (\w+) (\w+)", text, re.MULTILINE)),
            "labels": {
                name: sorted(re.findall(r'(\w+)="[^"]*"', labels))
                for name, labels in re.findall(r"^(\w+)\{(.*?)\} ", text, re.MULTILINE)
            },
        }
    return found


def state(swarm):
    return json.loads(swarm.fetch("base", "ground-station", "the map is at", "state.json"))


def parameters(swarm, node):
    names = swarm.call(ListParameters, f"{node}/list_parameters").result.names
    values = swarm.call(GetParameters, f"{node}/get_parameters", names=names).values
    described = swarm.call(DescribeParameters, f"{node}/describe_parameters", names=names)
    return {
        name: {"default": parameter_value_to_python(value), "live": not descriptor.read_only}
        for name, value, descriptor in zip(names, values, described.descriptors, strict=True)
    }


def test_the_old_drone_runs_the_released_code(swarm, release):
    for process in (swarm.processes["old", command] for command in ("onboard", "mesh")):
        running = swarm.until(lambda process=process: re.search("running (.*)\n", process.log))
        assert os.path.samefile(running[1], release / "edge_perception/__init__.py")


@pytest.mark.parametrize(("drone", "server"), [("old", NEW), ("new", OLD)])
def test_each_drone_offloads_to_the_other(swarm, drone, server):
    swarm.next(f"/{drone}/offload_status", lambda s: s.server == server and s.answered)
    swarm.next(f"/{drone}/frame_report", lambda report: report.remote_server == server)


@pytest.mark.parametrize("member", NAMES)
def test_each_member_has_both_drones_targets(swarm, member):
    def pictured():
        newest = swarm.rig.received[f"/{member}/targets"][-1:]
        return {tuple(t.seen_by): t for each in newest for t in each.targets if t.thumbnail}

    swarm.until(lambda: len(pictured()) >= 2)
    assert {by: (t.label, t.latitude, t.longitude) for by, t in pictured().items()} == {
        (NAMES[drone],): ("person", pytest.approx(latitude, abs=2e-5), pytest.approx(-1, abs=2e-5))
        for drone, latitude in LATITUDES.items()
    }


@pytest.mark.parametrize(("drone", "peer"), [("old", NEW), ("new", OLD)])
def test_each_drone_has_the_others_boxes(swarm, drone, peer):
    shared = swarm.next(f"/{drone}/peer_detections", lambda each: each.detections)
    centre = shared.detections[0].bbox.center.position
    assert shared.header.frame_id == peer
    assert (centre.x, centre.y) == pytest.approx((160, 120), abs=3)


def test_the_old_drone_goes_to_the_station_when_the_new_ones_battery_is_low(swarm):
    swarm.be_served_by_both()


def test_a_rollout_that_the_release_stored_goes_from_the_station_to_the_old_drone(swarm):
    def files(store):
        names = "decree", f"package-{recorded('stored')['decree']['serial']}"
        return [(store / name).read_bytes() for name in names if (store / name).exists()]

    # The reports aren't compared, since the canary in this swarm signs a newer one.
    old = swarm.store("old")
    swarm.until(lambda: files(old) == files(ROLLOUT) and (old / "verdicts").exists())


def test_nodes_keep_their_names_and_topics(swarm):
    swarm.assert_keeps(recorded("topics"), lambda: topics(swarm))


@pytest.mark.parametrize(
    ("member", "command", "node"),
    [
        ("new", "onboard", "camera_preprocessor"),
        ("new", "onboard", "detector"),
        ("new", "mesh", "offload_selector"),
        ("new", "mesh", "peer_exchange"),
        ("base", "ground-station", "ground_station"),
    ],
)
def test_nodes_keep_their_parameters(swarm, member, command, node):
    released = recorded("parameters")[node]
    for name in released.keys() & swarm.given[member, command]:
        del released[name]["default"]  # test/release checks these
    swarm.assert_keeps(released, lambda: parameters(swarm, f"/{member}/{node}"))


def test_diagnostics_keep_their_keys(swarm):
    swarm.be_served_by_both()  # a server has no counts before it has served
    swarm.assert_keeps(recorded("diagnostics"), lambda: diagnostics(swarm))


def test_metrics_keep_their_names_types_and_labels(swarm):
    swarm.assert_keeps(recorded("metrics"), lambda: metrics(swarm))


def test_the_stations_state_keeps_its_keys_and_shows_both_drones(swarm):
    swarm.assert_keeps(recorded("state"), lambda: shape_of(state(swarm)))
    both = {OLD: "spotter", NEW: "spotter"}
    swarm.assert_keeps(both, lambda: {d["name"]: d["model"] for d in state(swarm)["drones"]})
