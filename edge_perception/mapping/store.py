"""A member's replica of one mission's map.

Each run of a member writes only its own entries, as one origin or a few. An origin has two streams,
one of released entries and one of evidence entries, and numbers the changes in each. Replicas apply
those in order, so two that have the same number for each stream hold the same map.
"""

import itertools
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from edge_perception.mapping.entries import (
    MAX_NUMBER,
    RECORD_KINDS,
    Annotation,
    BetterPicture,
    Entry,
    Glimpse,
    Key,
    MissionName,
    OperatorDecision,
    Record,
    from_row,
    is_evidence,
    records_of,
    to_row,
)
from edge_perception.mapping.pictures import check_picture
from edge_perception.mesh.protocol import BadMessageError, validated

EVIDENCE = 1 << 63  # added to an origin, it names its evidence stream; released members skip those
MAX_CHANGES = (1 << 32) - 1
_MISSION_ID = re.compile("[0-9]{4}-[0-9a-f]{8}")
Row = tuple[Entry, float]  # with when it was seen, on this member's clock


class Mission(NamedTuple):
    """Identifies a search."""

    id: str = "0000-00000000"
    name: str = ""

    @classmethod
    def of(cls, id_: Any, name: Any = "") -> "Mission":
        if not (isinstance(id_, str) and _MISSION_ID.fullmatch(id_)):
            raise BadMessageError(f"{id_!r:.40} is not a mission's id")
        return cls(id_, validated(name, str))

    @property
    def number(self) -> int:
        return int(self.id[:4])


@dataclass
class Stream:
    name: str
    changes: int = 0
    whole_upto: int = 0  # less than `changes` if a damaged log has lost some after it
    rows: dict[int, Row] = field(default_factory=dict)  # by number, in the order of their changes


class Delta(NamedTuple):
    """A stream's changes after one number and up to another."""

    stream: int
    name: str
    after: int
    upto: int
    rows: list[Any]
    whole_upto: int | None = None


class MissionStore:
    def __init__(self, mission: Mission) -> None:
        self.mission = mission
        self.streams: dict[int, Stream] = {}
        self.records: dict[Key, tuple[Record, float]] = {}
        self.annotations: dict[Key, dict[Key, Annotation]] = {}  # by the record that they are on
        self.pictures: dict[Key, bytes] = {}
        self.record_pictured: dict[Key, Key] = {}  # for each picture that has been announced
        self.version = 0  # goes up with every change
        self.additions = 0  # and this with each new entry or picture
        self.urgent_additions = 0  # and this, unless it is a picture or evidence from a peer
        self.made_room = 0  # candidates that have been dropped
        # Each of these has one reader, which takes what it has handled out of it.
        self.changed: set[Key] = set()  # records
        self.live: set[Key] = set()  # records
        self.announced: list[Key] = []  # pictures
        self._lamport_time = 0
        self._named_at: tuple[int, Key] | None = None  # of the newest MissionName

    @property
    def next_lamport_time(self) -> int:
        return min(self._lamport_time + 1, MAX_NUMBER)

    def changes(self, stream: int) -> int:
        return self.streams[stream].changes if stream in self.streams else 0

    def name_of(self, origin: int) -> str:
        return (self.streams.get(origin) or self.streams[origin | EVIDENCE]).name

    def entry(self, key: Key) -> Entry | None:
        """Finds an entry. Where both streams have one under a key, the evidence says more."""
        streams = (self.streams.get(id_) for id_ in (key[0] | EVIDENCE, key[0]))
        return next((s.rows[key[1]][0] for s in streams if s and key[1] in s.rows), None)

    def suggest_name(self, name: str) -> None:
        """Takes the name that a log gives the mission, unless an operator has renamed it."""
        if name and not self._named_at:
            self.mission = Mission.of(self.mission.id, name)

    def has_track_record(self, key: Key) -> bool:
        """Whether released members get this record too."""
        return key[0] in self.streams and key[1] in self.streams[key[0]].rows

    def write(self, origin: int, name: str, entry: Entry, seen_at: float) -> None:
        """Adds or replaces one of this member's own entries, and sets `change` and `updated`."""
        id_ = origin | EVIDENCE if is_evidence(entry) else origin
        stream = self.streams.setdefault(id_, Stream(name))
        stream.whole_upto = stream.changes = stream.changes + 1
        entry = entry._replace(change=stream.changes, updated=self.next_lamport_time)
        self.urgent_additions += entry.number not in stream.rows
        self._insert(id_, [(entry, seen_at)])

    def deltas(self, id_: int, after: int, now: float, max_rows: int) -> Iterator[Delta]:
        """Yields a stream's changes after a number, in at least one piece."""
        stream = self.streams[id_]
        newest = itertools.takewhile(lambda r: r[0].change > after, reversed(stream.rows.values()))
        rows = list(newest)[::-1]
        whole_upto = stream.whole_upto if stream.whole_upto < stream.changes else None
        for start in range(0, max(len(rows), 1), max_rows):
            piece = rows[start : start + max_rows]
            upto = piece[-1][0].change if start + max_rows < len(rows) else stream.changes
            encoded = [to_row(entry, now - seen_at) for entry, seen_at in piece]
            yield Delta(id_, stream.name, after, upto, encoded, whole_upto)
            after = upto

    def merge(self, delta: Delta, now: float, from_log: bool = False) -> bool:
        """Applies a delta, or returns False if changes before it are missing.

        A log's delta is always applied, and the stream remembers the gap until a peer fills it.
        """
        stream = self.streams.get(delta.stream) or Stream(delta.name)
        if delta.after > stream.changes and not from_log:
            return False
        if delta.upto <= stream.whole_upto and not from_log:
            return True
        parsed = (from_row(row, delta.stream >= EVIDENCE) for row in delta.rows)
        rows = [(entry, now - age_s) for entry, age_s in filter(None, parsed)]
        changes = [entry.change for entry, _ in rows]
        if not from_log and any(not delta.after < change <= delta.upto for change in changes):
            raise BadMessageError("an entry lies outside its delta")
        if (upto := max([delta.upto, *changes])) > MAX_CHANGES:
            raise BadMessageError("a map update has too many changes")
        if upto:
            self.streams[delta.stream] = stream
            self._insert(delta.stream, sorted(rows, key=_change))
        if delta.after <= stream.whole_upto:
            whole_upto = delta.upto if delta.whole_upto is None else delta.whole_upto
            stream.whole_upto = max(stream.whole_upto, min(whole_upto, delta.upto))
        stream.changes = max(stream.changes, upto)
        return True

    def add_picture(self, key: Key, jpeg: bytes) -> None:
        check_picture(jpeg)
        record = self.record_pictured.get(key, key)
        if key not in self.pictures and (key in self.record_pictured or key in self.records):
            self.pictures[key], self.record_pictured[key] = jpeg, record
            self.changed.add(record)
            self.version += 1
            self.additions += 1

    def drop(self, records: Collection[Key]) -> None:
        """Forgets records, with their pictures and the opinions on those."""
        for record in records:
            self.records.pop(record, None)
            for key in (record, *self.annotations.pop(record, ())):
                self.pictures.pop(key, None)
                self.record_pictured.pop(key, None)
                for id_ in {key[0], key[0] | EVIDENCE} & self.streams.keys():
                    self.streams[id_].rows.pop(key[1], None)
        self.changed.update(records)
        self.live.difference_update(records)
        self.version += 1

    def _insert(self, id_: int, rows: list[Row]) -> None:
        stream, origin = self.streams[id_], id_ & ~EVIDENCE
        newest = _change(next(reversed(stream.rows.values()))) if stream.rows else 0
        fills_gap = False
        for row in rows:
            entry = row[0]
            old = stream.rows.get(entry.number)
            if old and entry.change <= _change(old):
                continue
            if old:
                del stream.rows[entry.number]
            else:
                self.additions += 1
                self.urgent_additions += id_ < EVIDENCE
            stream.rows[entry.number] = row
            fills_gap |= entry.change < newest
            self._lamport_time = max(self._lamport_time, entry.updated)
            self._index((origin, entry.number), *row)
        if fills_gap:
            stream.rows = dict(sorted(stream.rows.items(), key=lambda item: _change(item[1])))
        self.version += bool(rows)

    def _index(self, key: Key, entry: Entry, seen_at: float) -> None:
        if isinstance(entry, RECORD_KINDS):
            self._index_record(key, entry, seen_at)
        elif not isinstance(entry, MissionName):
            self._index_annotation(key, entry)
        elif not self._named_at or (entry.updated, key) > self._named_at:
            self.mission, self._named_at = (
                Mission(self.mission.id, entry.text),
                (entry.updated, key),
            )

    def _index_annotation(self, key: Key, entry: Annotation) -> None:
        records = records_of(entry)
        for record in records:
            annotations = self.annotations.setdefault(record, {})
            # An OperatorDecision beside a Review or an Undo is only for released members.
            if not (isinstance(entry, OperatorDecision) and key in annotations):
                annotations[key] = entry
        if isinstance(entry, BetterPicture):
            self._announce(key, entry.record)
        self.changed.update(records)

    def _index_record(self, key: Key, record: Record, seen_at: float) -> None:
        old = self.records.get(key)
        if not old or type(old[0]) is type(record) or _precedence(record) > _precedence(old[0]):
            self.records[key] = record, seen_at
        if record.live:
            self.live.add(key)
        if record.has_thumbnail:
            self._announce(key, key)
        self.changed.add(key)

    def _announce(self, picture: Key, record: Key) -> None:
        if picture not in self.record_pictured:
            self.record_pictured[picture] = record
            self.announced.append(picture)


def _change(row: Row) -> int:
    return row[0].change


def _precedence(record: Record) -> tuple[int, bool]:
    """The later one counts. A glimpse's copy for released members says less than the glimpse."""
    return record.span[1], isinstance(record, Glimpse) and record.place is not None
