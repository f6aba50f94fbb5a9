"""Follows the addresses that the mesh depends on, which DHCP or a radio can change at any time."""

import ipaddress
import socket
from typing import NamedTuple

from edge_perception.errors import UserError, joined
from edge_perception.system import network
from edge_perception.system.dds_discovery import DiscoveryScope
from edge_perception.system.network import LocalAddress


class MeshAddresses(NamedTuple):
    own: frozenset[LocalAddress]
    peers: tuple[str, ...]

    def adds_to(self, earlier: "MeshAddresses") -> bool:
        """Whether it has any that are new. DDS copes with one that goes, and then comes back."""
        return not (self.own <= earlier.own and set(self.peers) <= set(earlier.peers))


class AddressWatch:
    """Resolves `mesh_interface` and `mesh_peers`, and says what is missing."""

    def __init__(self, scope: DiscoveryScope) -> None:
        self._scope = scope
        self._peers = dict.fromkeys(scope.peers, "")
        names = [name for _, name in socket.if_nameindex()]
        device = scope.interface.partition(":")[0]  # without an alias
        if device and device not in names and not _is_address(device):
            raise UserError(
                f"mesh_interface {scope.interface!r:.80} has no IPv4 address; there are: "
                + ", ".join(names)
            )
        self.look_up_peers()

    def look_up_peers(self) -> None:
        """Can block for long. A peer that isn't found keeps the address that it last had."""
        for name, address in self._peers.items():
            self._peers[name] = network.look_up(name) or address

    def addresses(self) -> MeshAddresses:
        own = network.local_addresses()
        if interface := self._scope.interface:
            own = [each for each in own if each.is_on(interface)]
        else:
            own = [each for each in own if each.interface != "lo"]
        return MeshAddresses(frozenset(own), tuple(filter(None, self._peers.values())))

    def problem(self, addresses: MeshAddresses) -> str:
        problems = [
            f"mesh_peers: can't find the address of {name!r:.80}; check the name, or give a number"
            for name, address in self._peers.items()
            if not address
        ]
        if not addresses.own:
            interface = self._scope.interface
            subject = f"mesh_interface {interface}" if interface else "this machine"
            problems = [
                f"off the mesh: {subject} has no network address yet; "
                "check the radio and DHCP. It joins by itself once there is one"
            ]
        return joined(*problems)


def _is_address(text: str) -> bool:
    try:
        ipaddress.IPv4Address(text)
    except ValueError:
        return False
    return True
