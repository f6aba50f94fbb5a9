"""A replayed bag gives targets, in a mission of its own."""

import json

import pytest

from support.commands import run
from support.recorded import miss_m, write_flight_bag

pytest.importorskip("launch_ros")


def test_a_replay_places_its_people_and_no_earlier_ones(rig, spotter, tmp_path):
    for person in ((6.0, -3.0), (2.0, 6.0)):
        bag = write_flight_bag(tmp_path / f"bag{person[0]}", has_tf=True, people=(person,))
        given = {"bag": bag, "model": spotter.folder, "namespace": rig.namespace}
        words = (f"{name}:={value}" for name, value in given.items())
        launcher = rig.start(["ros2", "launch", "edge_perception", "replay.launch.py", *words])
        assert rig.exit_status(launcher) == 0
        run("targets", "export", tmp_path / "replay.geojson")
        [feature] = json.loads((tmp_path / "replay.geojson").read_text())["features"]
        assert miss_m(*feature["geometry"]["coordinates"][::-1], person) < 1
