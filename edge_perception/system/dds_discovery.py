"""Restricts a Fast DDS profile to a network interface and a list of peers."""

import json
from typing import NamedTuple
from xml.etree import ElementTree

from edge_perception.system.network import local_addresses

_LOOPBACK, _MULTICAST = "127.0.0.1", "239.255.0.1"
# Each is a port that every announcement is sent to, for each peer.
_LOCAL_PARTICIPANTS, _PEER_PARTICIPANTS = 32, 10


class DiscoveryScope(NamedTuple):
    """Where DDS looks for participants. The default is multicast on every interface."""

    interface: str = ""
    peers: tuple[str, ...] = ()

    @classmethod
    def parse(cls, text: str) -> "DiscoveryScope":
        interface, peers = json.loads(text) if text else cls()
        return cls(interface, tuple(peers))

    def __str__(self) -> str:
        return json.dumps(self)


def profile_for_scope(profile: str, scope: DiscoveryScope, multicast: bool) -> bytes:
    """Returns the edited XML. Without multicast or peers, discovery stays on this machine.

    The peers must be addresses. An interface that has no address leaves only loopback.
    """
    root = ElementTree.parse(profile).getroot()
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
    transport = root.findall(".//transport_descriptor[type='UDPv4']")[0]
    rtps = root.findall(".//rtps")[0]
    builtin = (rtps.findall("builtin") or [ElementTree.SubElement(rtps, "builtin")])[0]
    peers = scope.peers
    if scope.interface or not (multicast or peers):
        local = {
            _LOOPBACK,
            *(each.address for each in local_addresses() if each.is_on(scope.interface)),
        }
        _add(transport, "interfaceWhiteList", *(f"<address>{a}</address>" for a in sorted(local)))
    if peers or not multicast:
        for reader in root.findall("data_reader"):  # it asks for multicast
            root.remove(reader)
        ports = _PEER_PARTICIPANTS if multicast else _LOCAL_PARTICIPANTS
        _add(transport, "maxInitialPeersRange", str(ports))
        addresses = dict.fromkeys([_LOOPBACK, *peers, *([_MULTICAST] if multicast else [])])
        locators = (f"<locator><udpv4><address>{a}</address></udpv4></locator>" for a in addresses)
        _add(builtin, "initialPeersList", *locators)
    if not multicast:  # naming a unicast locator turns it off
        _add(builtin, "metatrafficUnicastLocatorList", "<locator/>")
    return ElementTree.tostring(root)


def _add(parent: ElementTree.Element, tag: str, *xml: str) -> None:
    parent.append(ElementTree.fromstring(f"<{tag}>{''.join(xml)}</{tag}>"))
