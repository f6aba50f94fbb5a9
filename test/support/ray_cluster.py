"""test_ray's scenario. It refuses to run where there is any interface but loopback."""

import fcntl
import multiprocessing
import os
import signal
import socket
import struct
import sys

from edge_perception.offload.ray_tier import join_clusters
from edge_perception.parameters.mesh import ServerSettings, StationSettings
from edge_perception.tools.bench.ray_cluster import CLIENT_PORT, add_node, loopback_cluster
from support.scenes import RED, scene
from support.serving import Desk, jpeg_of
from support.waiting import until

SET_FLAGS, UP = 0x8914, 1
NUMBERS = iter(range(100))


def bring_up_loopback():
    with socket.socket() as handle:
        fcntl.ioctl(handle, SET_FLAGS, struct.pack("16sH22x", b"lo", UP))


def ask_twice(desk):
    """Sends two requests at once, so that each worker gets one."""
    for left in (next(NUMBERS), next(NUMBERS)):
        desk.send(jpeg_of(scene(((left, 80, 160, 200), RED))))
    desk.until(lambda: len(desk.replies) == 2)
    outcomes = [(len(reply.payload), reply.refusal) for reply in desk.replies]
    assert outcomes == [(24, "")] * 2, (outcomes, desk.warnings)
    desk.replies.clear()


def scenario(ray, cluster, model):
    from ray.autoscaler.v2.sdk import get_cluster_status

    def living():
        return [a for a in ray._private.state.actors().values() if a["State"] == "ALIVE"]

    def demand():
        """What Ray's autoscaler would add machines for."""
        demands = get_cluster_status(cluster.address).resource_demands.ray_task_actor_demand
        return [(each.bundle, each.count) for d in demands for each in d.bundles_by_count]

    second = add_node(cluster, 1)
    settings = ServerSettings(model, backend="onnxruntime")
    clusters = StationSettings(
        ray_address=cluster.address, regional_address=f"ray://127.0.0.1:{CLIENT_PORT}"
    )
    own, regional = join_clusters(clusters, settings)
    assert own.bounds[:2] == (2, 2)
    desk = Desk(own.connection.open_worker, 2)
    workers = desk.server.batcher.workers
    assert len({actor["Address"]["NodeID"] for actor in living()}) == len(workers) == 2
    ask_twice(desk)

    os.kill(living()[0]["Pid"], signal.SIGKILL)
    ask_twice(desk)
    desk.until(lambda: desk.server.counts["worker_failures"])  # the other may have got both
    desk.until(lambda: len(workers) == 2)

    # A second station finds the cluster full, and gets the next machine.
    other = Desk(regional.connection.open_worker, 0)
    numbers = [other.pool.add(regional.connection.open_worker, regional=True) for _ in range(2)]
    until(lambda: demand() == [({"CPU": 1}, 2)])
    other.pool.retire(numbers[1])
    until(lambda: demand() == [({"CPU": 1}, 1)])

    cluster.remove_node(second)
    ask_twice(desk)
    desk.until(lambda: len(workers) == 1)
    desk.pool.retire(1 - next(iter(workers)))
    add_node(cluster, 1)
    other.until(lambda: other.server.batcher.workers)
    ask_twice(desk)
    ask_twice(other)
    assert (own.health().warning, regional.health().warning) == ("", "")

    # As Ray does to a driver that has lost its cluster.
    own.connection.close()
    [driver] = multiprocessing.active_children()
    driver.kill()
    until(lambda: "working alone" in regional.health().warning)
    other.until(lambda: not other.server.batcher.workers)
    other.until(lambda: other.server.batcher.workers)
    ask_twice(other)

    assert desk.close()
    assert other.close()
    regional.connection.close()
    until(lambda: not living())
    assert not multiprocessing.active_children()


if __name__ == "__main__":
    bring_up_loopback()
    with loopback_cluster(1, serves_clients=True) as cluster:
        import ray  # only now, since it reads the cluster's settings from the environment

        with ray.init(cluster.address):
            scenario(ray, cluster, sys.argv[1])
    print("all requests were answered")
