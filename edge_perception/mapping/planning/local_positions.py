"""Lists the peers and targets that a drone publishes in its own frame."""

import heapq
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from edge_perception.mapping.entries import DISMISSED
from edge_perception.mapping.fusion import Target
from edge_perception.mapping.plane import Place
from edge_perception.mapping.planning.roster import LOST_AFTER_S, Roster
from edge_perception.mesh.protocol import MemberStatus

MAX_TARGETS = 100


class Located(NamedTuple):
    id: str
    label: str
    status: str
    place: Place
    height: float  # above the ground
    uncertainty_m: float
    age_s: float


def located_peers(
    roster: Roster, statuses: Iterable[tuple[float, MemberStatus]], now: float
) -> Iterator[Located]:
    """A status comes more often than a search state, and from drones of every release."""
    heard = [
        (at, s.name, s.place) for at, s in statuses if s.drone and s.place and not s.no_position
    ]
    heard += [(at, name, peer.place) for name, (at, peer) in roster.peers.items() if peer.place]
    newest = {name: (at, place) for at, name, place in sorted(heard) if now - at < LOST_AFTER_S}
    for name, (at, place) in sorted(newest.items()):
        _, peer = roster.peers.get(name, (0, None))
        height = peer.height if peer and peer.place else math.nan
        yield Located(name, "drone", peer.state if peer else "", place, height, math.nan, now - at)


def located_targets(targets: Sequence[Target], now: float) -> Iterator[Located]:
    """Yields the best that aren't dismissed, best first."""
    wanted = (target for target in targets if target.status != DISMISSED)
    for t in heapq.nlargest(MAX_TARGETS, wanted, key=lambda target: target.rank):
        place = t.latitude, t.longitude
        yield Located(t.id, t.label, t.status, place, 0.0, t.uncertainty_m, now - t.seen_at)
