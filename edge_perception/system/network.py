"""This machine's IPv4 addresses, and those of other hosts."""

import array
import fcntl
import os
import socket
import struct
from contextlib import suppress
from typing import NamedTuple

_LIST_ADDRESSES, _GET_FLAGS = 0x8912, 0x8913  # SIOCGIFCONF, SIOCGIFFLAGS
_RUNNING = 0x40  # IFF_RUNNING: DDS passes over an interface without a carrier
_IFREQ = struct.Struct(f"16s4x4s{struct.calcsize('LL')}x")
_MAX_ADDRESSES = 256


class LocalAddress(NamedTuple):
    interface: str
    address: str
    device: int  # the interface's index, which is new when a radio is plugged in again

    def is_on(self, interface: str) -> bool:
        """Whether it has that interface's name, or is that address."""
        return interface in (self.interface, self.address)

    def __str__(self) -> str:
        return f"{self.interface} ({self.address})"


def local_addresses() -> list[LocalAddress]:
    """Lists the addresses of the interfaces that are up and connected, loopback among them."""
    table, found = array.array("B", bytes(_MAX_ADDRESSES * _IFREQ.size)), []
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        request = struct.pack("iP", len(table), table.buffer_info()[0])
        size, _ = struct.unpack("iP", fcntl.ioctl(probe, _LIST_ADDRESSES, request))
        for label, address in _IFREQ.iter_unpack(table.tobytes()[:size]):
            name = os.fsdecode(label.partition(b"\0")[0])
            with suppress(OSError):  # it has gone meanwhile
                answer = fcntl.ioctl(probe, _GET_FLAGS, _IFREQ.pack(label, b""))
                if struct.unpack_from("16xH", answer)[0] & _RUNNING:
                    device = socket.if_nametoindex(name)
                    found.append(LocalAddress(name, socket.inet_ntoa(address), device))
    return found


def look_up(host: str) -> str:
    """Returns a host's IPv4 address, or "" if it can't be found now. It can take many seconds."""
    try:
        return socket.gethostbyname(host)
    except (OSError, UnicodeError, TypeError):
        return ""
