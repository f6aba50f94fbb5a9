"""Real Ray, with two nodes. It runs in a network namespace that has only loopback."""

import os
import subprocess
import sys
from importlib.util import find_spec

import pytest

from support.commands import ROOT

ISOLATED = ["unshare", "-rn", sys.executable, "-m", "support.ray_cluster"]


def test_two_stations_share_two_ray_nodes_through_kills_until_closed(spotter):
    if not (find_spec("ray") and find_spec("grpc")):
        pytest.skip("ray[client] isn't installed")
    if subprocess.run("unshare -rn true", shell=True).returncode:
        pytest.skip("there are no network namespaces, and Ray would probe cloud addresses")
    paths = os.pathsep.join([str(ROOT / "test"), *sys.path])
    environment = os.environ | {"PYTHONPATH": paths}
    done = subprocess.run(
        [*ISOLATED, spotter.folder], env=environment, capture_output=True, text=True, timeout=600
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.endswith("all requests were answered\n")
