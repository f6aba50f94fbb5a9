"""A broadcast radio with a limited range, ridges, lost packets and outages, and any capacity."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable
from functools import partial
from typing import Protocol

import numpy as np

from edge_perception.mesh import protocol
from edge_perception.mesh.fragments import FRAGMENT_BYTES, parity_count
from edge_perception.tools.missions.ridges import Ridges
from edge_perception.tools.missions.scenario import WorldSettings
from edge_perception.tools.simulation.world import World

_DELAY_S, _OUTAGE_S = 0.02, 5.0
_BYTES_PER_PACKET, _SIGNATURE_BYTES = 140, 100  # for the headers from IP up, and for keys
_WINDOW_S = 30.0


class Listener(Protocol):
    id: int

    @property
    def position(self) -> np.ndarray: ...

    def on_message(self, member: int, message: protocol.Message) -> None: ...


class Radio:
    """Messages pass through the real encoding. It counts the bytes of the search and the links."""

    def __init__(self, world: World, settings: WorldSettings, seed: int) -> None:
        self.members: list[Listener] = []
        self.ridges = Ridges()
        self._world, self._settings = world, settings
        self._random = np.random.default_rng([seed, 3])
        self._out: set[int] = set()
        self._search_bytes: dict[int, Counter[int]] = defaultdict(Counter)  # by window
        self._link_bytes: Counter[int] = Counter()
        world.every(1.0, self._draw_outages)

    def broadcaster(self, sender: Listener) -> Callable[[protocol.Message, float], None]:
        return partial(self._broadcast, sender)

    def search_kbit_s(self) -> tuple[float, float]:
        """What a member sent for coverage and planning: the mean, and the most in any 30 s."""
        counts = [count for windows in self._search_bytes.values() for count in windows.values()]
        return float(np.mean(counts)) * 8e-3 / _WINDOW_S, max(counts) * 8e-3 / _WINDOW_S

    def link_kbit_s(self, member: Listener) -> float:
        """What it has sent for the link map, on average."""
        return self._link_bytes[member.id] * 8e-3 / self._world.now

    def reaches(self, origin: np.ndarray, positions: np.ndarray) -> np.ndarray:
        """Whether each position is in range of `origin`, with no ridge between them."""
        is_in_range = np.hypot(*(positions - origin).T) <= self._settings.radio_range_m
        return is_in_range & ~self.ridges.hide(origin, positions)

    def _broadcast(self, sender: Listener, message: protocol.Message, loss: float) -> None:
        size = len(data := protocol.encode(message)) + _SIGNATURE_BYTES
        needed = math.ceil(size / FRAGMENT_BYTES)
        packets = needed + parity_count(needed, loss)
        on_air = round(packets * (size / needed + _BYTES_PER_PACKET))
        if isinstance(message, protocol.LinkMessage):
            self._link_bytes[sender.id] += on_air
        elif isinstance(message, protocol.SearchMessage):
            self._search_bytes[sender.id][int(self._world.now / _WINDOW_S)] += on_air
        if sender.id not in self._out:
            self._world.after(_DELAY_S, partial(self._deliver, sender, data, needed, packets))

    def _deliver(self, sender: Listener, data: bytes, needed: int, packets: int) -> None:
        message, settings, members = protocol.decode(data), self._settings, self.members
        assert message
        arrives = self._random.binomial(packets, 1 - settings.packet_loss, len(members)) >= needed
        arrives &= self.reaches(sender.position, np.array([member.position for member in members]))
        for member, has_arrived in zip(members, arrives.tolist(), strict=True):
            if has_arrived and member is not sender and member.id not in self._out:
                member.on_message(sender.id, message)

    def _draw_outages(self) -> None:
        share = self._settings.outage_share
        for member in self.members:
            if member.id in self._out:
                if self._random.random() < 1 / _OUTAGE_S:
                    self._out.remove(member.id)
            elif self._random.random() < share / (1 - share) / _OUTAGE_S:
                self._out.add(member.id)
