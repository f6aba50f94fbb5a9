"""A station's workers on one Ray cluster: its own, or a regional one beyond the uplink."""

import math
from collections.abc import Callable
from functools import partial

from edge_perception.errors import UserError
from edge_perception.offload.autoscaler import Autoscaler, ScalingBounds
from edge_perception.offload.pool import WorkerPool
from edge_perception.offload.ray_workers import RayConnection
from edge_perception.parameters.mesh import ServerSettings, StationSettings
from edge_perception.system.health import Health


class RayTier:
    """Connects a cluster, an autoscaler and the server's pool. Use it on the server's thread."""

    def __init__(self, connection: RayConnection, bounds: ScalingBounds, regional: bool) -> None:
        self.connection, self.regional, self.bounds = connection, regional, bounds
        self.name = "regional" if regional else "ray"
        self.autoscaler: Autoscaler | None = None

    def start(self, clock: Callable[[], float], pool: WorkerPool) -> None:
        add = partial(pool.add, self.connection.open_worker, self.regional)
        self.autoscaler = Autoscaler(clock, pool.server.batcher, self.bounds, add, pool.retire)

    def worker_counts(self) -> tuple[int, int]:
        """How many workers run, and how many are wanted."""
        scaler = self.autoscaler
        return (len(scaler.running()), len(scaler.numbers)) if scaler else (0, 0)

    def wait_p95_s(self) -> float:
        return self.autoscaler.wait_p95_s if self.autoscaler else 0.0

    def health(self) -> Health:
        name, problem, wait_s = self.name, self.connection.problem(), self.wait_p95_s()
        values = {
            f"{name}_cluster": "out of reach" if problem else "connected",
            f"{name}_round_trip_ms": f"{self.connection.round_trip_s * 1e3:.0f}",
            f"{name}_workers": "{} of {}".format(*self.worker_counts()),
            "wait_p95_ms": f"{wait_s * 1e3:.0f}" if math.isfinite(wait_s) else "over 5% refused",
        }
        if not problem:
            return Health(values)
        cause = f"the Ray cluster at {self.connection.address} is out of reach: {problem}"
        return Health(values, warning=f"working alone, since {cause}" if self.regional else cause)


def join_clusters(station: StationSettings, server: ServerSettings) -> list[RayTier]:
    """Joins the station's own cluster, or raises UserError. It doesn't wait for a regional one."""
    _check_bounds("ray", station.ray_workers, station.ray_max_workers)
    _check_bounds("regional", station.regional_workers, station.regional_max_workers)
    tiers, target_s = [], station.target_wait_ms / 1e3
    if station.ray_address:
        connection = RayConnection(station.ray_address, server)
        try:
            shape = connection.wait_until_joined()
            fewest = station.ray_workers or (1 if station.ray_max_workers else shape.room)
            if not fewest:
                lack = f"{shape.threads} CPUs for inference_threads"
                raise UserError(f"no machine of the Ray cluster has {lack}")
        except UserError:
            connection.close()
            raise
        bounds = ScalingBounds(fewest, station.ray_max_workers or fewest, target_s)
        tiers.append(RayTier(connection, bounds, regional=False))
    if station.regional_address:
        bounds = ScalingBounds(station.regional_workers, station.regional_max_workers, target_s)
        connection = RayConnection(station.regional_address, server)
        tiers.append(RayTier(connection, bounds, regional=True))
    return tiers


def _check_bounds(prefix: str, fewest: int | None, most: int | None) -> None:
    if fewest and most and fewest > most:
        raise UserError(f"{prefix}_workers is {fewest}, but {prefix}_max_workers is only {most}")
