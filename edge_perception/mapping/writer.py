"""Writes a member's own entries."""

import itertools
from collections import Counter

from edge_perception.mapping.entries import (
    BetterPicture,
    Elevation,
    Entry,
    Glimpse,
    Key,
    TrackRecord,
    is_evidence,
    run_of,
)
from edge_perception.mapping.store import EVIDENCE, MissionStore

# A released member takes only so many entries of one origin, so a long run goes on as another.
# The rest of the room is for glimpses that become records later, under the keys that they have.
_RELEASED_LIMIT, _NEXT_ORIGIN_AT = 2000, 1500
_ORIGIN_STEP = 1 << 16  # leaves the bits alone that a target's id shows
# Two records of one run that overlap in time are two objects, so each camera has a run of its own.
_CAMERA_STEP = 1 << 31


class EntryWriter:
    def __init__(self, member: int, name: str, store: MissionStore) -> None:
        self.origins: list[int] = []  # in this mission
        self._open: dict[int, int] = {}  # by camera: the origin that gets its new entries
        self.unsent_pictures: dict[Key, None] = {}  # in the order of sending
        self._member, self._name = member, name
        self._numbers, self._steps = itertools.count(1), itertools.count(1)
        self._released_entries: Counter[int] = Counter()
        self._missions: set[str] = set()
        self.switch_to(store)

    @property
    def streams(self) -> list[int]:
        return [stream for origin in self.origins for stream in (origin | EVIDENCE, origin)]

    def switch_to(self, store: MissionStore) -> None:
        # Peers may know more of an earlier visit than the log does, so its origins stay closed.
        is_return = store.mission.id in self._missions
        self._missions.add(store.mission.id)
        self.store, self.origins = store, [self._next_origin() if is_return else self._member]
        self._open = {0: self.origins[0]}
        self._released_entries.clear()
        self.unsent_pictures.clear()

    def new_key(self, camera: int = 0) -> Key:
        if (
            camera not in self._open
            or self._released_entries[self._open[camera]] >= _NEXT_ORIGIN_AT
        ):
            self._open[camera] = self._next_origin() ^ (camera * _CAMERA_STEP)
            self.origins.append(self._open[camera])
        return self._open[camera], next(self._numbers)

    def run_for(self, camera: int) -> int:
        return run_of(self._member ^ (camera * _CAMERA_STEP))

    def can_release(self, key: Key) -> bool:
        """Whether a TrackRecord can be written under this key."""
        has_room = self._released_entries[key[0]] < _RELEASED_LIMIT
        return key[0] in self.origins and (has_room or self.store.has_track_record(key))

    def write(self, key: Key, entry: Entry, seen_at: float) -> None:
        """Adds or replaces an entry, and sets its first three fields."""
        if not is_evidence(entry) and not self.store.has_track_record(key):
            self._released_entries[key[0]] += 1
        self.store.write(key[0], self._name, entry._replace(number=key[1]), seen_at)

    def add_picture(self, record: Key, jpeg: bytes, now: float) -> None:
        key = record
        if record in self.store.pictures:
            self.write(key := self.new_key(), BetterPicture(0, 0, 0, record), now)
        self.store.add_picture(key, jpeg)
        self.store.urgent_additions += 1
        self.unsent_pictures[key] = None

    def release_glimpse(self, key: Key) -> None:
        """Copies one of this member's glimpses to where released members see it."""
        glimpse, seen_at = self.store.records[key]
        if isinstance(glimpse, Glimpse) and glimpse.place and self.can_release(key):
            fields = {n: v for n, v in glimpse._asdict().items() if n in TrackRecord._fields}
            fields |= {"first_place": glimpse.place, "live": False, "links": ()}
            self.write(key, TrackRecord(**fields), seen_at)

    def copy_record(self, source: MissionStore, old_key: Key) -> None:
        """Adds one of this member's records from another mission."""
        record, seen_at = source.records[old_key]
        camera = run_of(old_key[0] ^ self._member)
        key, created = self.new_key(camera), self.store.next_lamport_time
        self.write(key, record._replace(created=created, live=False), seen_at)
        if jpeg := source.pictures.get(old_key):
            self.add_picture(key, jpeg, seen_at)
        for entry in source.annotations.get(old_key, {}).values():
            if isinstance(entry, Elevation):
                self.write(self.new_key(), entry._replace(record=key), seen_at)

    def _next_origin(self) -> int:
        return self._member ^ (next(self._steps) * _ORIGIN_STEP)
