"""Runs a DdsLink in a child process, which sees the network as it is now.

Fast DDS reads its profile and the machine's interfaces once for each process, so a new participant
isn't enough after they have changed. The child takes DOMAIN MEMBER SCOPE, and ends with its parent.
"""

import asyncio
import socket
import struct
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress

from edge_perception.ros.adapters.dds_link import DdsLink
from edge_perception.ros.runtime.context import rmw_name
from edge_perception.system.dds import plan_mesh_dds, use_dds_plan
from edge_perception.system.dds_discovery import DiscoveryScope
from edge_perception.system.event_loop import run_loop, start_thread

_COMMAND = struct.Struct("<BQ")  # what to do, and for which member; a packet may follow
_CONNECT, _DISCONNECT, _SEND = range(3)
_MARK = b"+"  # begins all that the child sends, since an empty message would look like its end
_MAX_BYTES = 1 << 16
_START_TIMEOUT_S, _STUCK_AFTER_S = 60.0, 2.0


class ChildLink:
    """Implements PacketLink. Making one waits for the child, and raises OSError if that fails."""

    receive_pause_s = 0.0  # not used: the child passes each packet on at once

    def __init__(
        self,
        domain: int,
        member: int,
        scope: DiscoveryScope,
        environment: Mapping[str, str],
    ) -> None:
        self.domain_id = domain
        self._socket, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        command = [sys.executable, "-m", __name__, str(domain), str(member), str(scope)]
        with theirs:  # in its own session, Ctrl-C leaves its end to us
            self._child = subprocess.Popen(
                command, stdin=theirs.fileno(), env=environment, start_new_session=True
            )
        self._receiver: threading.Thread | None = None
        try:
            self._socket.settimeout(_START_TIMEOUT_S)
            if not self._socket.recv(1):
                raise OSError("DDS didn't start")
        except OSError:
            self.close()
            raise
        self._socket.settimeout(_STUCK_AFTER_S)

    def listen(self, loop: asyncio.AbstractEventLoop, on_packet: Callable[[bytes], None]) -> None:
        def receive() -> None:
            while not self.has_ended:
                with suppress(TimeoutError, ConnectionResetError):
                    if not (data := self._socket.recv(_MAX_BYTES)):
                        return
                    on_packet(data[len(_MARK) :])

        self._receiver = start_thread(loop, receive)

    @property
    def has_ended(self) -> bool:
        return self._child.returncode is not None

    def connect(self, member: int) -> None:
        self._tell(_CONNECT, member)

    def disconnect(self, member: int) -> None:
        self._tell(_DISCONNECT, member)

    def send(self, member: int, packet: bytes) -> bool:
        return self._tell(_SEND, member, packet)

    def close(self) -> None:
        self._socket.shutdown(socket.SHUT_RDWR)
        with suppress(subprocess.TimeoutExpired):
            self._child.wait(_STUCK_AFTER_S)  # so that it takes leave of its peers
        self._end_child()
        if self._receiver:
            self._receiver.join()
        self._socket.close()

    def _tell(self, command: int, member: int, packet: bytes = b"") -> bool:
        try:
            self._socket.send(_COMMAND.pack(command, member) + packet)
        except OSError:
            self._end_child()
        return not self.has_ended

    def _end_child(self) -> None:
        self._child.kill()
        self._child.wait()


def _relay(domain: str, member: str, scope: str) -> None:
    parent, loop, stop = socket.socket(fileno=0), asyncio.new_event_loop(), threading.Event()

    def pass_on(packet: bytes) -> None:
        with suppress(ConnectionError):
            parent.send(_MARK + packet[: _MAX_BYTES - len(_MARK)])

    def obey(link: DdsLink) -> None:
        with suppress(ConnectionError):
            while data := parent.recv(_MAX_BYTES):
                command, peer = _COMMAND.unpack_from(data)
                if command == _SEND:
                    link.send(peer, data[_COMMAND.size :])
                else:
                    (link.connect if command == _CONNECT else link.disconnect)(peer)
        stop.set()

    with use_dds_plan(plan_mesh_dds(rmw_name(), DiscoveryScope.parse(scope))):
        link = DdsLink(int(domain), loop, int(member), pass_on)
    pass_on(b"")  # ready
    start_thread(loop, lambda: obey(link))
    try:
        run_loop(loop, stop)
    finally:
        link.close()


if __name__ == "__main__":
    _relay(*sys.argv[1:])
