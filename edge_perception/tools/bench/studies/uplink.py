"""A station and a regional Ray cluster, in two network namespaces, with an uplink that fails."""

import time
from functools import partial

from edge_perception.errors import UserError
from edge_perception.tools.bench.load_clients import Clients
from edge_perception.tools.bench.networks import enter_own_network
from edge_perception.tools.bench.ray_cluster import Uplink, loopback_cluster
from edge_perception.tools.bench.ray_station import DEADLINE_S, station_metric, station_with_clients
from edge_perception.tools.bench.report import Report, Row
from edge_perception.tools.bench.setup import Setup

_ROUND_TRIP_S = 0.04
_BEARABLE, _OVERLOAD = 0.6, 1.15  # shares of what the station can do alone
_SECONDS, _LONG_CUT_S, _JOIN_TIMEOUT_S = 10, 25, 120
_BRIEF_CUT_S = 2


def run(setup: Setup, report: Report) -> None:
    _ = setup.clip, setup.bundle  # while they can still be downloaded
    seconds = setup.seconds or _SECONDS
    enter_own_network()
    with loopback_cluster(1, serves_clients=True):
        uplink = Uplink(_ROUND_TRIP_S)
        enter_own_network()
        regional = {"regional_address": uplink.listen(), "regional_max_workers": 1}
        with station_with_clients(setup, regional) as clients:
            _wait_for_worker(clients)
            capacity, measure = clients.capacity(), partial(_measure, clients)
            rows = [measure("connected", _OVERLOAD * capacity, seconds)]
            for n in range(round(seconds / _BRIEF_CUT_S) // 2 * 2):
                clients.loop.call_later((n + 0.5) * _BRIEF_CUT_S, uplink.set_up, n % 2 == 1)
            rows.append(measure("cut for 2 s in every 4", _BEARABLE * capacity, seconds))
            clients.loop.call_later(1, uplink.set_up, False)
            rows.append(measure("cut after 1 s", _BEARABLE * capacity, _LONG_CUT_S))
            rows.append(measure("still cut", _OVERLOAD * capacity, seconds))
            uplink.set_up(True)
            rejoin_s = _wait_for_worker(clients)
            rows.append(measure("connected again", _OVERLOAD * capacity, seconds))
    note = (
        f"The uplink's round trip is {_ROUND_TRIP_S * 1e3:.0f} ms, and the deadline "
        f"{DEADLINE_S * 1e3:.0f} ms. Alone, the station does {capacity:.0f} images a second. "
        f"After the long cut, a regional worker ran again in {rejoin_s:.0f} s."
    )
    report.table("A station with one worker of its own, and one in a regional cluster", rows, note)


def _wait_for_worker(clients: Clients) -> float:
    start = time.monotonic()
    while not station_metric("ray_workers"):
        if time.monotonic() - start > _JOIN_TIMEOUT_S:
            raise UserError("the station has started no regional worker")
        clients.run(0.5)
    return time.monotonic() - start


def _measure(clients: Clients, phase: str, rate: float, seconds: float) -> Row:
    counters = {
        "regional": "ray_regional_requests_total",
        "recalled": "ray_recalled_requests_total",
    }
    before = {key: station_metric(name) for key, name in counters.items()}
    clients.load(rate, seconds)
    return {
        "uplink": phase,
        "requests a second": rate,
        **{key: clients.outcomes[key] for key in ("sent", "on time", "refused", "late")},
        "unanswered": clients.unanswered(),
        **{key: round(station_metric(name) - before[key]) for key, name in counters.items()},
        "reported as up": bool(station_metric("ray_connected")),
    }
