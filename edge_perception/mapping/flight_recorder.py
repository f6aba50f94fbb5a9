"""Makes a stored mission from a recorded flight, with that flight's own times."""

import hashlib
import math
import time
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path

from edge_perception.errors import UserError
from edge_perception.mapping.candidates import checked_text
from edge_perception.mapping.coverage.grid import CoverageGrid
from edge_perception.mapping.coverage.storage import encode_search, search_file
from edge_perception.mapping.distances import PER_DEGREE, Grid, Point, to_ecef
from edge_perception.mapping.entries import Distinction, Key, run_of
from edge_perception.mapping.geolocation import Sighting
from edge_perception.mapping.ground_tracks import distinct_rows
from edge_perception.mapping.mission_log import MissionLog, member_folder, read_name, review_logs
from edge_perception.mapping.pictures import with_source
from edge_perception.mapping.planning.area import AreaOrder, SearchArea
from edge_perception.mapping.recorder import SightingRecorder
from edge_perception.mapping.records import elevation_of, record_of
from edge_perception.mapping.store import Mission, MissionStore
from edge_perception.mapping.synchronizer import TICK_S
from edge_perception.mapping.tracks import TrackPoint, append_track, tracks_file
from edge_perception.mapping.writer import EntryWriter
from edge_perception.mesh.protocol import safe_text
from edge_perception.system.files import write_atomically

_PHOTO_SPAN = 0, 10  # a photo counts as a second in view, so that its score is its rank
_NEW_CLIP_AFTER_S = 10.0


class FlightRecorder:
    """Takes one aircraft's photos, frames and positions, with Unix times, and `save`s them.

    The same input gives the same ids, so decisions outlast a second run. Other input gives other
    ids, so that no dismissal falls on something that nobody has seen. For video, that depends on
    `identity`, a text which must change when the source or the options do.
    """

    def __init__(
        self, folder: Path, name: str, drone: str, identity: str = "", confirm_after_s: float = 0.0
    ) -> None:
        name = checked_text(name, "a mission's name")
        self.store = MissionStore(Mission(f"0001-{zlib.crc32(name.encode()):08x}", name))
        self.grid = CoverageGrid()
        self._drone, self._identity = safe_text(drone), identity
        self._folder = member_folder(str(folder), self._drone)
        self._confirm_after_s = confirm_after_s
        self._track: list[TrackPoint] = []
        self._runs: set[int] = set()
        self._photographed = Grid[Point]()  # where the photos so far have sightings
        self._clip: SightingRecorder | None = None
        self._frame_at = self._written_at = -math.inf

    def add_photo(
        self,
        name: str,
        taken_at: float,
        sightings: Sequence[Sighting],
        pictures: Sequence[bytes | None],
        others_near: Sequence[tuple[Key, ...]] = (),
    ) -> dict[int, Key]:
        """Records each sighting as a look that is enough for a target. Photos come in any order.

        A photo is an origin of its own. So its people were seen together, and stay apart, while
        other photos' sightings merge with them within their errors, but for those that a
        sighting's `others_near` names. Returns the keys of those it has recorded, by their rows.
        """
        writer = self._new_writer(name, [a or b for a, b in zip(pictures, sightings, strict=True)])
        keys = [writer.new_key() for _ in sightings]
        places = to_ecef([(s.latitude * PER_DEGREE, s.longitude * PER_DEGREE) for s in sightings])
        points = [tuple(place) for place in places.tolist()]
        # The map lets the first record choose, which must not take a neighbour's earlier look.
        rows = sorted(distinct_rows(sightings, places), key=lambda row: self._gap_m(points[row]))
        for row in rows:
            key, sighting, jpeg = keys[row], sightings[row], pictures[row]
            record = record_of(sighting, self.store.next_lamport_time, _PHOTO_SPAN)
            writer.write(key, record._replace(has_thumbnail=bool(jpeg)), taken_at)
            if jpeg:
                writer.add_picture(key, with_source(jpeg, name), taken_at)
            if elevation := elevation_of(sighting, key):
                writer.write(writer.new_key(), elevation, taken_at)
            if others_near and others_near[row]:
                distinction = Distinction(0, 0, 0, key, others_near[row])
                writer.write(writer.new_key(), distinction, taken_at)
            if math.isfinite(sighting.latitude):
                self._photographed.add(points[row], points[row])
        return {row: keys[row] for row in rows}

    def add_frame(
        self,
        name: str,
        taken_at: float,
        sightings: Sequence[Sighting],
        pictures: Mapping[int, bytes],
    ) -> None:
        """Records a video's tracked frame as in flight. `pictures` are by the tracks' ids."""
        if not (self._clip and 0 <= taken_at - self._frame_at < _NEW_CLIP_AFTER_S):
            self.end_clip()
            writer = self._new_writer(self._identity, name, taken_at)
            self._clip = SightingRecorder(writer, self._confirm_after_s, taken_at)
        for track, jpeg in pictures.items():
            self._clip.add_thumbnail(track, with_source(jpeg, name))
        self._clip.add_sightings(list(sightings), taken_at)
        self._frame_at = taken_at
        if abs(taken_at - self._written_at) >= TICK_S:
            self._clip.write(taken_at)
            self._written_at = taken_at

    def add_position(self, at: float, latitude: float, longitude: float) -> None:
        if math.isfinite(at + latitude + longitude):
            self._track.append((at, latitude, longitude))

    def save(self, area: SearchArea | None = None) -> None:
        """Replaces this aircraft's log, coverage and track, or raises UserError."""
        self.end_clip()
        log, mission = MissionLog(self._folder, self.store), self.store.mission.id
        for review in review_logs(self._folder.parent, mission):  # it may have been renamed there
            self.store.suggest_name(read_name(review))
        log.set_current(True)
        log.replace(time.time())
        if log.problem:
            raise UserError(log.problem)
        coverage = encode_search(self.grid, AreaOrder(1, self._drone, area) if area else None)
        try:
            write_atomically(search_file(self._folder, mission), coverage)
            tracks_file(self._folder, mission).unlink(missing_ok=True)
            append_track(self._folder, mission, self._drone, self._track)
        except OSError as error:
            raise UserError(f"can't write to {self._folder}: {error.strerror}") from None

    def end_clip(self) -> None:
        """Ends a video, so that none of its tracks goes on into the next."""
        if self._clip:
            self._clip.write(self._frame_at, is_last=True)
        self._clip = None

    def _gap_m(self, at: Point) -> float:
        """The distance to the nearest sighting in an earlier photo."""
        near = self._photographed.near(at) if math.isfinite(at[0]) else ()
        return min((math.dist(at, other) for other in near), default=math.inf)

    def _new_writer(self, *facts: object) -> EntryWriter:
        """Starts an origin whose id follows from the facts, and that no other origin shows."""
        origin = int.from_bytes(hashlib.sha256(ascii(facts).encode()).digest()[:8], "big") >> 1
        if run_of(origin) in self._runs:
            return self._new_writer(*facts, len(self._runs))
        self._runs.add(run_of(origin))
        return EntryWriter(origin, self._drone, self.store)
