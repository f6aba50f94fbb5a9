"""A Ray cluster on this machine that reaches nothing else, and a slow uplink to it."""

import asyncio
import os
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from edge_perception.errors import UserError
from edge_perception.offload.ray_driver import INSTALL_RAY
from edge_perception.system.files import cache_folder

LOOPBACK, CLIENT_PORT = "127.0.0.1", 10001
_ATTEMPTS = 3
_CHUNK_BYTES = 1 << 16


@contextmanager
def loopback_cluster(cpus: int, serves_clients: bool = False) -> Iterator[Any]:
    """Starts a head node, and yields Ray's `Cluster`. Child processes can then join it.

    Ray probes cloud metadata addresses, so this runs only where there is nothing but loopback.
    """
    if not (find_spec("ray") and find_spec("grpc")):
        raise UserError(f"this study needs: {INSTALL_RAY}")
    if Path("/proc/thread-self/net/route").read_text().splitlines()[1:]:
        raise UserError("Ray is started only in a network namespace without routes")
    with TemporaryDirectory(dir="/tmp") as home:  # a socket's path must be short
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        Path(home, "ray").mkdir()
        os.environ.update(
            XDG_CACHE_HOME=str(cache_folder().parent),
            HOME=home,
            GRPC_ENABLE_FORK_SUPPORT="0",  # its handlers crash the client server's children
            RAY_TMPDIR=home,
            RAY_USAGE_STATS_ENABLED="0",
            RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
        )
        from ray.cluster_utils import Cluster

        cluster, port = Cluster(), CLIENT_PORT if serves_clients else None
        try:
            add_node(cluster, cpus, include_dashboard=False, ray_client_server_port=port)
            yield cluster
        finally:
            cluster.shutdown()


def add_node(cluster: Any, cpus: int, **options: object) -> Any:
    """Tries again, since Ray gives a node's agents a fixed time that a busy machine can exceed."""
    options |= {"num_cpus": cpus, "object_store_memory": 80 << 20, "node_ip_address": LOOPBACK}
    for _ in range(_ATTEMPTS - 1):
        with suppress(Exception):  # Ray raises a plain one
            return cluster.add_node(**options)
    return cluster.add_node(**options)


class Uplink:
    """Relays TCP to Ray's client port in the network namespace where it is made, with a delay."""

    def __init__(self, round_trip_s: float) -> None:
        self._delay_s, self._is_up = round_trip_s / 2, asyncio.Event()
        self._is_up.set()
        self._loop, self._tasks = asyncio.new_event_loop(), set[Any]()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()

    def listen(self) -> str:
        """Opens the near end in the caller's namespace, and returns its address."""
        listener = socket.create_server((LOOPBACK, 0))
        serve = asyncio.start_server(self._relay, sock=listener)
        self._server = asyncio.run_coroutine_threadsafe(serve, self._loop).result()
        return f"ray://{LOOPBACK}:{listener.getsockname()[1]}"

    def set_up(self, is_up: bool) -> None:
        """A cut uplink passes nothing on, and tells neither end."""
        self._loop.call_soon_threadsafe(self._is_up.set if is_up else self._is_up.clear)

    async def _relay(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._tasks.add(asyncio.current_task())  # the loop alone wouldn't keep it alive
        far_reader, far_writer = await asyncio.open_connection(LOOPBACK, CLIENT_PORT)
        await asyncio.gather(self._forward(reader, far_writer), self._forward(far_reader, writer))

    async def _forward(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        writer.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with suppress(ConnectionError):
            while data := await reader.read(_CHUNK_BYTES):
                await self._is_up.wait()
                self._loop.call_later(self._delay_s, writer.write, data)
        await self._is_up.wait()
        self._loop.call_later(self._delay_s, writer.close)
