"""Simulates members that share a map, over a network that loses, repeats and reorders."""

import itertools
from collections.abc import Callable, Iterable
from functools import partial

from edge_perception.mapping.candidates import MAX_RECORDS
from edge_perception.mapping.fusion import Target, mapped_targets
from edge_perception.mapping.geolocation import Sighting
from edge_perception.mapping.store import Mission, MissionStore
from edge_perception.mapping.synchronizer import TICK_S, MapSynchronizer
from edge_perception.mesh import protocol
from edge_perception.tools.simulation.world import World

_FRAME_S, _CONFIRM_AFTER_S = 0.1, 0.6


class SimulatedSwarm:
    def __init__(
        self,
        names: Iterable[str],
        seed: int = 0,
        loss: float = 0.0,
        repeats: float = 0.0,
        delay_s: float = 0.02,
        max_records: int = MAX_RECORDS,
    ) -> None:
        self.world, self.loss = World(seed), loss
        self.members: dict[str, MapSynchronizer] = {}
        self.clocks: dict[str, Callable[[], float]] = {}
        self.cameras: dict[str, Callable[[float], list[Sighting]]] = {}  # what each sees at a time
        self.cut: set[tuple[str, str]] = set()
        self._repeats, self._delay_s, self._max_records = repeats, delay_s, max_records
        for name in names:
            self.start(name)

    def start(self, name: str, store: MissionStore | None = None) -> MapSynchronizer:
        """Starts or restarts a member, whose clock is minutes away from the others'.

        It is a station if its name begins with that word.
        """
        world, offset = self.world, self.world.random.uniform(0, 1000)
        member = world.random.getrandbits(63)
        clock, broadcast = lambda: world.now + offset, partial(self.broadcast, name, member)
        store = store or MissionStore(Mission())
        options = _CONFIRM_AFTER_S, name.startswith("station"), self._max_records
        synchronizer = MapSynchronizer(member, name, store, clock, broadcast, *options)
        self.clocks[name], self.members[name] = clock, synchronizer

        def tick() -> None:
            if self.members.get(name) is synchronizer:
                synchronizer.tick()

        def observe() -> None:
            if self.members.get(name) is synchronizer and name in self.cameras:
                synchronizer.recorder.add_sightings(self.cameras[name](world.now), clock())

        world.every(TICK_S, tick)
        world.every(_FRAME_S, observe)
        return synchronizer

    def split(self, *groups: Iterable[str]) -> None:
        """Partitions the network into these groups. With none, it heals."""
        pairs = itertools.permutations(groups, 2)
        self.cut = {(a, b) for one, other in pairs for a in one for b in other}

    def run(self, seconds: float) -> None:
        self.world.run(seconds)

    def map_of(self, name: str) -> list[Target]:
        """What that member would publish."""
        return mapped_targets(self.members[name].map.all())

    def broadcast(self, name: str, member: int, message: protocol.Message, loss: float) -> None:
        rng, received = self.world.random, protocol.decode(protocol.encode(message))
        assert received
        for other, synchronizer in self.members.items():
            if other != name and (name, other) not in self.cut and rng.random() >= self.loss:
                deliver = partial(synchronizer.on_message, member, received)
                for _ in range(2 if rng.random() < self._repeats else 1):
                    self.world.after(rng.expovariate(1 / self._delay_s), deliver)
