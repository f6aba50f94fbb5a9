"""Rollouts and metrics, with real drones and a real Prometheus, over DDS."""

import json
import re
import shutil
import subprocess
import urllib.parse
import urllib.request
from contextlib import suppress

import cv2
import pytest
from sensor_msgs.msg import BatteryState

from edge_perception.mesh.keys import Fleet
from edge_perception.metrics.readings import MEANINGS, PREFIX
from support.commands import COMMAND, ROOT
from support.rig import image_of
from support.rollouts import BLIND, BOXES, signed_spotter, write_reference
from support.scenes import FAINT_RED, RED, scene
from support.spotter import write_spotter

NO_PROXY = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def test_a_blind_model_stops_at_the_canary_and_a_good_one_reaches_all(rig, camera, tmp_path):
    fleet = Fleet.create(tmp_path / "fleet")
    _, *keys = fleet.add(["operator", "a", "b"])
    old, blind, new = (signed_spotter(tmp_path / str(m), fleet, m) for m in (0.35, BLIND, 0.3))
    unhurried = {"deadline_ms": 5000, "max_result_age_ms": 60_000, "backend": "onnxruntime"}
    rig.onboard(old, key_file=keys[0], **unhurried)
    rig.member("mesh", key_file=keys[0])
    elsewhere = "-r", f"__ns:={rig.namespace}b", "-r", f"image_raw:={rig.namespace}/image_raw"
    rig.member("onboard", *elsewhere, model=old.folder, key_file=keys[1], **unhurried)
    rig.member("mesh", *elsewhere, key_file=keys[1])
    picture = image_of(scene((BOXES[0], RED)))
    rig.answer(camera, picture)
    options = "--canary", "a", "--max-latency-ms", 5000, *write_reference(tmp_path)

    def rollout(*words, status=0):
        command = rig.start([*COMMAND, "rollout", *words, "--fleet", fleet.folder])
        rig.until(lambda: command.popen.poll() is not None, lambda: camera.publish(picture))
        assert command.popen.returncode == status, command.log
        return " ".join(command.log.split())

    while not re.search(r"a yes spotter.* b yes spotter", rollout("--status")):
        pass
    rig.received["frame_report"].clear()
    log = rollout(blind.folder, *options, status=1)
    assert f"a (canary) yes spotter {old.hash[:8]} refused fail found 0 of 12" in log
    assert f"b yes spotter {old.hash[:8]} stopped" in log
    assert rollout(new.folder, *options).count(f"spotter {new.hash[:8]} flying pass") == 2
    assert rollout("--back").count(f"spotter {old.hash[:8]} taken back") == 2
    reports = rig.received["frame_report"]
    assert {report.model_hash for report in reports} == {old.hash, new.hash}
    assert "none" not in {report.rung for report in reports}
    assert {len(answer.detections) for answer in rig.received["detections"]} == {1}


@pytest.mark.skipif(not shutil.which("promtool"), reason="needs Prometheus")
def test_the_alerts_fire_when_they_should():
    subprocess.run(["promtool", "check", "config", ROOT / "monitoring/prometheus.yaml"], check=True)
    subprocess.run(["promtool", "test", "rules", ROOT / "test/alerts.yaml"], check=True)


@pytest.mark.skipif(not shutil.which("prometheus"), reason="needs Prometheus")
def test_a_hot_drone_and_a_weak_model_in_prometheus_and_at_the_station(
    rig, camera, spotter, tmp_path
):
    (sensor := tmp_path / "temp").write_text("91500\n")
    (tmp_path / "weak").mkdir()
    watched = {"metrics_address": 0, "temperature_files": sensor}
    rig.onboard(write_spotter(tmp_path / "weak", 0.7), temperature_files=sensor)
    mesh = rig.member("mesh", offload_deadline_ms=5000, **watched)
    harvest = tmp_path / "harvest"
    station = rig.member(
        "ground-station",
        full_model=spotter.folder,
        drone_id="base",
        harvest_folder=harvest,
        **watched,
    )
    battery = rig.node.create_publisher(BatteryState, "battery", 1)
    picture = image_of(scene((BOXES[0], FAINT_RED)))

    def until(condition):
        return rig.until(
            condition,
            lambda: (camera.publish(picture), battery.publish(BatteryState(percentage=0.1))),
        )

    def address(process, pattern):
        return until(lambda: re.search(pattern + r"(127\.0\.0\.1:\d+)", process.log))[1]

    targets = [address(each, "metrics are at http://") for each in (mesh, station)]
    scrapes = [
        {"job_name": "test", "scrape_interval": "500ms", "static_configs": [{"targets": targets}]}
    ]
    (tmp_path / "prometheus.yml").write_text(json.dumps({"scrape_configs": scrapes}))
    flags = "--web.listen-address=127.0.0.1:0", "--enable-feature=exemplar-storage"
    prometheus = rig.start(["prometheus", "--config.file=prometheus.yml", *flags], cwd=tmp_path)
    api = address(prometheus, r'"Listening on" address=')

    def ask(query, endpoint="query"):
        url = f"http://{api}/api/v1/{endpoint}?{urllib.parse.urlencode({'query': query})}"
        with suppress(OSError), NO_PROXY.open(url) as response:
            data = json.load(response)["data"]
            return data["result"] if endpoint == "query" else data
        return []

    for name in (n for n in MEANINGS if not n.startswith(("place_", "ray_"))):  # no pose, no Ray
        until(lambda name=name: ask(f'{{__name__=~"{PREFIX}{name}(_count)?"}}'))
    for panel in json.loads((ROOT / "monitoring/dashboard.json").read_text())["panels"]:
        for target in panel["targets"]:
            query = target["expr"].replace("$member", ".*").replace("$__rate_interval", "1m")
            until(lambda query=query: [r for r in ask(query) if r["value"][1] != "NaN"])
    assert ask(f"{PREFIX}temperature_celsius == 91.5")
    until(lambda: ask(f"{PREFIX}tracked_share == 0.75"))
    reports = rig.received["frame_report"]
    until(lambda: "CPU too hot and battery low: accuracy reduced" in reports[-1].degraded)

    at_the_station = {
        exemplar["labels"]["trace_id"]
        for series in ask(f"{PREFIX}request_seconds_bucket", "query_exemplars")
        for exemplar in series["exemplars"]
    }
    until(
        lambda: (
            at_the_station & {r.trace_id for r in reports} & {r.remote_trace_id for r in reports}
        )
    )
    kept = min(harvest.glob("*.jpg"))
    assert kept.stem.partition("-")[2] in {report.trace_id for report in reports}
    assert cv2.imread(str(kept)).shape == (120, 160, 3)
