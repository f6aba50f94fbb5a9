"""What an export is made from."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from edge_perception.mapping.coverage.grid import CoverageGrid
from edge_perception.mapping.entries import CONFIRMED, DISMISSED, UNSURE
from edge_perception.mapping.fusion import Target, in_order_found, in_review_order
from edge_perception.mapping.plane import Place
from edge_perception.mapping.planning.area import SearchArea
from edge_perception.mapping.store import Mission
from edge_perception.mapping.terrain.model import Terrain
from edge_perception.mapping.tracks import TrackPoint


class MissionExport(NamedTuple):
    mission: Mission
    candidates: Sequence[Target]  # all of them
    grid: CoverageGrid | None = None
    area: SearchArea | None = None
    tracks: Mapping[str, Sequence[TrackPoint]] = {}
    warnings: Sequence[str] = ()  # what was assumed, not searched, or damaged
    everything: bool = False  # also unreviewed glimpses, and candidates with no position
    height_m: float = 40.0  # of a flight plan, above the take-off point or the terrain
    spacing_m: float = 30.0  # between its lanes
    take_off: Place | None = None  # where it starts and ends
    terrain: Terrain | None = None  # which it follows; that needs `take_off`

    @property
    def title(self) -> str:
        return self.mission.name or f"mission {self.mission.id}"

    @property
    def targets(self) -> list[Target]:
        """Those that a map's file has, in the order of finding."""
        return in_order_found(
            target
            for target in self.candidates
            if self.everything or target.is_mapped or target.review in (CONFIRMED, UNSURE)
        )

    @property
    def places_to_go(self) -> list[Target]:
        """The targets that have a position and aren't dismissed, best first."""
        return in_review_order(t for t in self.targets if t.has_position and t.status != DISMISSED)
