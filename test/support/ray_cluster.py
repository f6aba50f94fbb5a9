"""test_ray's scenario. It refuses to run where there is any interface but loopback."""

import fcntl
import os
import signal
import socket
import struct
import sys
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from edge_perception.offload.ray_workers import join_cluster
from edge_perception.parameters.mesh import ServerSettings, StationSettings
from support.scenes import RED, scene
from support.serving import Desk, jpeg_of

SET_FLAGS, UP = 0x8914, 1
NUMBERS = iter(range(100))


def bring_up_loopback():
    with socket.socket() as handle:
        fcntl.ioctl(handle, SET_FLAGS, struct.pack("16sH22x", b"lo", UP))
    assert len(Path("/proc/net/route").read_text().splitlines()) <= 1, "there are routes"
    os.environ.update(RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0")


def add_node(cluster, **options):
    """Tries again, since Ray gives a node's agents a fixed time that a busy machine can exceed."""
    options |= {"num_cpus": 1, "object_store_memory": 80 << 20, "node_ip_address": "127.0.0.1"}
    for _ in range(2):
        with suppress(Exception):  # Ray raises a plain one
            return cluster.add_node(**options)
    return cluster.add_node(**options)


def ask_twice(desk):
    """Sends two requests at once, so that each worker gets one."""
    for left in (next(NUMBERS), next(NUMBERS)):
        desk.send(jpeg_of(scene(((left, 80, 160, 200), RED))))
    desk.until(lambda: len(desk.replies) == 2)
    assert [(len(reply.payload), reply.refusal) for reply in desk.replies] == [(24, "")] * 2
    desk.replies.clear()


def scenario(cluster, model):
    import ray
    from ray.exceptions import RaySystemError

    def living():
        return [a for a in ray._private.state.actors().values() if a["State"] == "ALIVE"]

    second = add_node(cluster)
    settings = ServerSettings(model, backend="onnxruntime")
    open_worker, count = join_cluster(StationSettings(ray_address=cluster.address), settings)
    opened = []

    def open_and_keep():
        opened.append(worker := open_worker())
        return worker

    desk = Desk(open_and_keep, count)
    workers = desk.server.batcher.workers
    assert len({actor["Address"]["NodeID"] for actor in living()}) == len(workers) == 2
    ask_twice(desk)

    os.kill(living()[0]["Pid"], signal.SIGKILL)
    ask_twice(desk)
    desk.until(lambda: desk.server.counts["worker_failures"])  # the other may have got both
    desk.until(lambda: len(workers) == 2)

    cluster.remove_node(second)
    ask_twice(desk)
    desk.until(lambda: len(workers) == 1)
    add_node(cluster)
    desk.until(lambda: len(workers) == 2)
    ask_twice(desk)

    assert desk.close()
    while living():
        time.sleep(0.1)
    ray.shutdown()
    for call in (open_worker, partial(opened[-1].time_batch, 1), opened[-1].close):
        with pytest.raises((RaySystemError, AttributeError)):  # Ray's ways to say "not connected"
            call()
        assert not ray.is_initialized()


if __name__ == "__main__":
    bring_up_loopback()
    import ray
    from ray.cluster_utils import Cluster

    with TemporaryDirectory(dir="/tmp") as folder:  # a socket's path must be short
        os.environ["RAY_TMPDIR"] = folder
        Path(folder, "ray").mkdir()
        cluster = Cluster()
        try:
            add_node(cluster, include_dashboard=False)
            scenario(cluster, sys.argv[1])
        finally:
            ray.shutdown()
            cluster.shutdown()
    print("all requests were answered")
