"""What the console needs of whoever holds the mission: a running station, or a folder on disk."""

from asyncio import AbstractEventLoop
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np

from edge_perception.mapping.candidates import CandidateMap
from edge_perception.mapping.export import MissionExport
from edge_perception.mapping.fusion import Target
from edge_perception.mapping.link_quality.link_map import Reception
from edge_perception.mapping.link_quality.trends import PlaceLatency
from edge_perception.mapping.plane import Place
from edge_perception.mapping.planning.area import SearchArea
from edge_perception.mapping.planning.roster import PeerState
from edge_perception.mapping.store import Mission
from edge_perception.mapping.tracks import Tracks
from edge_perception.mesh.protocol import MemberStatus


class Snapshot(NamedTuple):
    """The mission at one moment. It is cheap to take, and safe to read on another thread."""

    mission: Mission
    now: float  # on the host's clock, like a candidate's `seen_at`
    candidates: list[Target]
    blocks: Mapping[int, np.ndarray]  # of the coverage grid
    tracks: Tracks  # the lists may grow later, but never change
    area: SearchArea | None = None
    shares: tuple[float, float] = (0, 0)  # of the area: searched, and the chance of detection
    notices: Sequence[str] = ()  # what the operator should know
    drones: Sequence[tuple[float, MemberStatus]] = ()  # with when each was last heard
    plans: Mapping[str, PeerState] = {}  # by drone
    closer_looks: Sequence[Place] = ()  # that are asked for
    poor_links: Mapping[int, Reception] = {}  # by cell of the link map
    latencies: Sequence[PlaceLatency] = ()
    flight_folder: Path | None = None  # what `search` wrote, which has wider pictures
    reading: int = 0  # goes up when the mission is read anew, and so may have lost ground


class MissionHost(Protocol):
    """Call its methods on `loop`, whose clock the map uses. Changes may raise UserError."""

    loop: AbstractEventLoop
    folder: Path  # where its missions are stored
    is_live: bool  # whether drones can be reached

    @property
    def mission(self) -> Mission: ...

    @property
    def map(self) -> CandidateMap: ...

    def snapshot(self) -> Snapshot: ...

    def contents(self) -> MissionExport:
        """A copy that another thread can export."""

    def save(self) -> None:
        """Call it after changing `map`."""

    def give_area(self, area: SearchArea) -> None: ...

    def look_again(self, target: Target) -> None: ...

    def start_mission(self, name: str) -> None: ...

    def open_mission(self, mission: Mission) -> None: ...
