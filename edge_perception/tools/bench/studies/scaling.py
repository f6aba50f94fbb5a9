"""A station's Ray workers under a load that rises fourfold, and falls again."""

import itertools

from edge_perception.offload.autoscaler import HOLD_S
from edge_perception.parameters.declaration import updated
from edge_perception.parameters.mesh import StationSettings
from edge_perception.system.threads import usable_cpus
from edge_perception.tools.bench.load_clients import Clients
from edge_perception.tools.bench.networks import enter_own_network
from edge_perception.tools.bench.ray_cluster import loopback_cluster
from edge_perception.tools.bench.ray_station import DEADLINE_S, station_metric, station_with_clients
from edge_perception.tools.bench.report import Report, Row
from edge_perception.tools.bench.setup import Setup

_LOW_LOAD, _STEP = 0.25, 4  # the first is a share of one worker's capacity
_BEFORE_S, _SECONDS, _AFTER_S = 10, 45, round(2 * HOLD_S)


def run(setup: Setup, report: Report) -> None:
    _ = setup.clip, setup.bundle  # while they can still be downloaded
    target_s = updated(StationSettings(), setup.parameters).target_wait_ms / 1e3
    cpus = len(usable_cpus())
    enter_own_network()
    with (
        loopback_cluster(cpus) as cluster,
        station_with_clients(
            setup, {"ray_address": cluster.address, "ray_max_workers": cpus}
        ) as clients,
    ):
        rate = _LOW_LOAD * clients.capacity()
        phases = (rate, _BEFORE_S), (_STEP * rate, setup.seconds or _SECONDS), (rate, _AFTER_S)
        rows = [_measure(clients, load, round(seconds), target_s) for load, seconds in phases]
    note = f"The target is a 95th percentile of {target_s * 1e3:.0f} ms, over the last 5 s."
    report.table(f"A fourfold step in load, with 1 to {cpus} workers on Ray", rows, note)


def _measure(clients: Clients, rate: float, seconds: int, target_s: float) -> Row:
    clients.schedule(rate, seconds)
    waits, workers = [], [station_metric("ray_workers")]
    for _ in range(seconds):
        clients.run(1)
        waits.append(station_metric("ray_wait_p95_seconds"))
        workers.append(station_metric("ray_workers"))
    clients.run(DEADLINE_S)
    changes = [(n, round(b)) for n, (a, b) in enumerate(itertools.pairwise(workers), 1) if a != b]
    over_target = [second for second, wait_s in enumerate(waits, 1) if wait_s > target_s]
    return {
        "requests a second": rate,
        "seconds": seconds,
        "workers": ", ".join([f"{workers[0]:.0f}", *(f"{n} at {at} s" for at, n in changes)]),
        "seconds over the target": len(over_target),
        "last over it, s": max(over_target, default=0),
        "p95 at the end, ms": waits[-1] * 1e3,
        **{key: clients.outcomes[key] for key in ("on time", "refused", "late")},
        "unanswered": clients.unanswered(),
    }
