"""A station on Ray for a study: its process, its clients, and what its metrics say."""

import urllib.request
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager

from edge_perception.metrics.readings import PREFIX
from edge_perception.ros.runtime.context import rmw_name
from edge_perception.system.dds import plan_mesh_dds, use_dds_plan
from edge_perception.system.dds_discovery import DiscoveryScope
from edge_perception.tools.bench.load_clients import Clients
from edge_perception.tools.bench.setup import Setup
from edge_perception.tools.processes import node_command, running

DEADLINE_S = 0.8  # a drone's default
_CLIENTS = 8
_WARM_UP_RATE, _WARM_UP_S = 5, 7
_METRICS_ADDRESS = "127.0.0.1:9100"  # in the study's own network namespace
_NO_PROXY = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@contextmanager
def station_with_clients(setup: Setup, parameters: Mapping[str, object]) -> Iterator[Clients]:
    """Runs a station whose workers have one thread each. The user's parameters go first."""
    defaults = {"inference_threads": 1, "second_opinion": "none", "page_address": "none"}
    served = {**defaults, **parameters, **setup.parameters, "metrics_address": _METRICS_ADDRESS}
    served["full_model"] = served.pop("model", setup.settings.model)
    with (
        running(*node_command("ground-station", served)) as node,
        use_dds_plan(plan_mesh_dds(rmw_name(), DiscoveryScope())),
        closing(Clients(node, _CLIENTS, setup.clip.pictures[:50], DEADLINE_S)) as clients,
    ):
        clients.capacity()
        clients.load(_WARM_UP_RATE, _WARM_UP_S)  # so that the station learns its real speed
        yield clients


def station_metric(name: str) -> float:
    """Returns the sum of a metric's samples."""
    with _NO_PROXY.open(f"http://{_METRICS_ADDRESS}/metrics") as page:
        lines = page.read().decode().splitlines()
    return sum(float(line.split()[-1]) for line in lines if line.startswith(f"{PREFIX}{name}{{"))
