"""One station under rising load, from clients over DDS that never hold back."""

from edge_perception.ros.runtime.context import rmw_name
from edge_perception.system.dds import plan_mesh_dds, use_dds_plan
from edge_perception.system.dds_discovery import DiscoveryScope
from edge_perception.system.vitals import resident_bytes
from edge_perception.tools.bench.load_clients import Clients
from edge_perception.tools.bench.networks import enter_own_network, pinned, two_cpus
from edge_perception.tools.bench.report import Report, Row
from edge_perception.tools.bench.setup import Setup
from edge_perception.tools.processes import ChildProcess, node_command, running

DEADLINE_S = 0.3
# The loads near the peak take turns with the overload, since a machine's speed drifts.
LOADS = 0.5, 0.8, *(1.0, 1.3, 2.0) * 3
_WARM_UP_RATE = 5
_SECONDS = 8


def run(setup: Setup, report: Report) -> None:
    images, seconds = setup.clip.pictures[:50], setup.seconds or _SECONDS
    served = {name: value for name, value in setup.parameters.items() if name != "model"}
    station = node_command("ground-station", {"full_model": setup.settings.model, **served})
    near, far = two_cpus()
    enter_own_network()
    with (
        running("taskset", "-c", far, *station) as node,
        use_dds_plan(plan_mesh_dds(rmw_name(), DiscoveryScope())),
        pinned(near),
    ):
        clients = Clients(node, setup.clients, images, DEADLINE_S)
        clients.capacity()
        clients.load(_WARM_UP_RATE, seconds)  # so that the station learns its real speed
        capacity = clients.capacity()
        rows = [_measure_load(clients, node, load, capacity, seconds) for load in LOADS]
        clients.close()
    note = f"Loads are multiples of the {capacity:.0f} pictures a second that it announces."
    report.table(f"A station on one core, with {setup.clients} clients", rows, note)


def _measure_load(
    clients: Clients, node: ChildProcess, load: float, capacity: float, seconds: float
) -> Row:
    clients.load(capacity * load, seconds)
    outcomes, count = clients.outcomes, len(clients.transports)
    fewest = min(clients.on_time[n] for n in range(count))
    return {
        "load": load,
        **{f"{key}, a second": outcomes[key] / seconds for key in ("sent", "on time", "refused")},
        "late": outcomes["late"],
        "unanswered": clients.unanswered(),
        "least share, of a fair one": fewest * count / max(1, outcomes["on time"]),
        "memory, MB": resident_bytes(node.pid) / 1e6,
    }
