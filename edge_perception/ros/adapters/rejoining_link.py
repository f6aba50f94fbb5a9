"""Keeps a member on the mesh when its address comes late or changes."""

import threading
from asyncio import AbstractEventLoop
from collections.abc import Callable, Mapping

from edge_perception.mesh.authentication import EVERYONE
from edge_perception.mesh.transport import PacketLink
from edge_perception.ros.adapters.child_link import ChildLink
from edge_perception.ros.adapters.dds_link import DdsLink
from edge_perception.system.address_watch import AddressWatch, MeshAddresses
from edge_perception.system.dds_discovery import DiscoveryScope
from edge_perception.system.event_loop import start_thread
from edge_perception.system.health import Health, Logger

_CHECK_PERIOD_S, _LOOK_UP_PERIOD_S, _RETRY_S = 0.5, 3.0, 5.0
_OLD_ADDRESS = (
    "the ROS nodes that are running still announce the old address, so programs that start from "
    "now on may not find their topics: restart them after landing, or use a fixed address"
)


class RejoiningLink:
    """Implements PacketLink: a DdsLink at first, and a ChildLink once there is a new address.

    The member and its other topics run on undisturbed, and it keeps its id.
    """

    def __init__(
        self,
        domain: int | None,
        loop: AbstractEventLoop,
        member: int,
        on_packet: Callable[[bytes], None],
    ) -> None:
        self._loop, self._member, self._on_packet = loop, member, on_packet
        self._link: PacketLink = DdsLink(domain, loop, member, on_packet)
        self.domain_id = self._link.domain_id
        self.health = Health({})
        self._connected = {EVERYONE}
        self._lock = threading.Lock()  # the watching thread replaces the link
        self._closed = threading.Event()

    @property
    def receive_pause_s(self) -> float:
        return self._link.receive_pause_s

    @receive_pause_s.setter
    def receive_pause_s(self, seconds: float) -> None:
        self._link.receive_pause_s = seconds

    def follow(
        self,
        watch: AddressWatch,
        known: MeshAddresses,
        scope: DiscoveryScope,
        environment: Mapping[str, str],
        log: Logger,
    ) -> None:
        """Starts to watch for addresses other than `known`, those that DDS was started with."""

        def look_up_peers() -> None:
            while not self._closed.wait(_LOOK_UP_PERIOD_S):
                watch.look_up_peers()

        def check_addresses() -> None:
            joined_with, pause_s = known, 0.0
            while not self._closed.wait(pause_s):
                addresses, pause_s = watch.addresses(), _CHECK_PERIOD_S
                own = ", ".join(sorted(map(str, addresses.own))) or "none"
                problem = watch.problem(addresses)
                has_ended = isinstance(self._link, ChildLink) and self._link.has_ended
                if addresses.own and (has_ended or addresses.adds_to(joined_with)):
                    try:
                        self._rejoin(scope._replace(peers=addresses.peers), environment)
                        # The child may have missed one that went away while it started.
                        joined_with = addresses._replace(own=addresses.own & watch.addresses().own)
                        log.say(f"joined the mesh anew, from {own}")
                        if known.own and known.own.isdisjoint(addresses.own):
                            log.warn(_OLD_ADDRESS)
                    except OSError as error:
                        problem = f"off the mesh: can't join it from {own}: {error}"
                        pause_s = _RETRY_S
                self.health = Health({"mesh_addresses": own}, warning=problem)

        start_thread(self._loop, check_addresses)
        if scope.peers:
            start_thread(self._loop, look_up_peers)

    def connect(self, member: int) -> None:
        with self._lock:
            if member not in self._connected:
                self._connected.add(member)
                self._link.connect(member)

    def disconnect(self, member: int) -> None:
        with self._lock:
            self._connected.discard(member)
            self._link.disconnect(member)

    def send(self, member: int, packet: bytes) -> bool:
        with self._lock:
            return member in self._connected and self._link.send(member, packet)

    def close(self) -> None:
        with self._lock:
            self._closed.set()
            self._link.close()

    def _rejoin(self, scope: DiscoveryScope, environment: Mapping[str, str]) -> None:
        new = ChildLink(self.domain_id, self._member, scope, environment)
        with self._lock:
            if self._closed.is_set():
                new.close()
                return
            old, self._link = self._link, new
            for member in self._connected:
                new.connect(member)
        old.close()  # first, since packets may be passed on by one thread only
        new.listen(self._loop, self._on_packet)
