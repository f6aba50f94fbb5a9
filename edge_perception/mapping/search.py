"""A member's replica of one mission's search: its coverage, its area and its closer looks."""

import random
from collections.abc import Callable, Iterable

from edge_perception.errors import UserError
from edge_perception.mapping.coverage.gossip import CoverageGossip
from edge_perception.mapping.coverage.grid import CoverageGrid
from edge_perception.mapping.coverage.raster import middle_of
from edge_perception.mapping.fusion import Target
from edge_perception.mapping.gossip import Broadcast
from edge_perception.mapping.plane import Plane
from edge_perception.mapping.planning.area import AreaOrder, SearchArea
from edge_perception.mapping.planning.closer_looks import CloserLooks
from edge_perception.mapping.planning.progress import AreaProgress
from edge_perception.mapping.planning.roster import Roster
from edge_perception.mesh import protocol

TICK_S = 0.5


class MissionSearch:
    """Keeps it the same as the peers'. Call `tick` every TICK_S. Not thread-safe."""

    def __init__(
        self,
        mission: str,
        name: str,
        clock: Callable[[], float],
        broadcast: Broadcast,
        seed: int,
        stored: tuple[CoverageGrid, AreaOrder | None] | None = None,
    ) -> None:
        self.mission, self.clock = mission, clock
        self.grid, order = stored or (CoverageGrid(), None)
        self.own_area: SearchArea | None = None  # for as long as the mission has none
        rng = random.Random(seed)
        self.roster = Roster(mission, name, order, broadcast, rng)
        self.looks = CloserLooks(self.grid)
        self._gossip = CoverageGossip(mission, self.grid, broadcast, rng)
        self._progress: AreaProgress | None = None

    @property
    def area(self) -> SearchArea | None:
        return self.roster.order.area if self.roster.order else self.own_area

    @property
    def plane(self) -> Plane:
        """The plane in which to draw the coverage, for a member that has no pose."""
        return self.area.plane if self.area else Plane(middle_of(self.grid) or (0.0, 0.0))

    @property
    def progress(self) -> AreaProgress | None:
        if (area := self.area) is None:
            return None
        if self._progress is None or self._progress.area.digest != area.digest:
            self._progress = AreaProgress(area, self.grid)
        return self._progress

    def give_area(self, area: SearchArea) -> None:
        """Replaces the mission's area on every member. The coverage stays."""
        versions = [self.roster.area_version]
        versions += [peer.area_version for _, peer in self.roster.peers.values()]
        self.roster.give(AreaOrder(max(versions)[0] + 1, self.roster.own.name, area))

    def look_again(self, target: Target) -> None:
        """Asks the nearest drone for a closer look, or raises UserError."""
        if not target.has_position:
            raise UserError(f"{target.id} was seen without a position, so no drone can go there")
        self.share([self.looks.request((target.latitude, target.longitude))])

    def share(self, keys: Iterable[int]) -> None:
        """Queues blocks that this member has changed, for broadcast."""
        self._gossip.share(key for key in keys if key in self.grid.blocks)

    def tick(self) -> None:
        self.roster.tick(now := self.clock())
        self._gossip.tick(now)

    def on_message(self, message: protocol.SearchMessage) -> None:
        """May raise BadMessageError."""
        if message.mission != self.mission:
            return
        if isinstance(message, protocol.SearchState):
            self.roster.on_state(message, self.clock())
        elif isinstance(message, protocol.CoverageBlocks):
            self._gossip.on_blocks(message, self.clock())
        elif isinstance(message, protocol.CoverageSummary):
            self._gossip.on_summary(message, len(self.roster.peers), self.clock())
        else:
            self.roster.on_area(message)
