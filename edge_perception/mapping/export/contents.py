"""What an export is made from, and the fields that all formats have."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from edge_perception.mapping.coverage.grid import CoverageGrid
from edge_perception.mapping.fusion import Target, in_order_found, mapped_targets
from edge_perception.mapping.planning.area import SearchArea
from edge_perception.mapping.store import Mission
from edge_perception.mapping.tracks import TrackPoint


class MissionExport(NamedTuple):
    mission: Mission
    candidates: Sequence[Target]  # all of them
    grid: CoverageGrid | None = None
    area: SearchArea | None = None
    tracks: Mapping[str, Sequence[TrackPoint]] = {}
    everything: bool = False  # also glimpses, and candidates with no position
    height_m: float = 40.0  # of a flight plan, above the take-off point
    spacing_m: float = 30.0  # between its lanes

    @property
    def targets(self) -> list[Target]:
        return (in_order_found if self.everything else mapped_targets)(self.candidates)
