"""Passes the packets of members in one process, with no DDS."""

from edge_perception.mesh.authentication import EVERYONE


class MemoryLink:
    domain_id = 0

    def __init__(self, receivers, member, on_packet):
        self._receivers, receivers[member] = receivers, on_packet

    def send(self, member, packet):
        for each in self._receivers if member == EVERYONE else [member]:
            self._receivers[each](packet)
        return True

    def connect(self, member=None):
        pass

    disconnect = close = connect
