"""A look is one record, with everything else that the map knows about it."""

import math
from typing import NamedTuple

from edge_perception.imaging.labels import class_of
from edge_perception.mapping.distances import Point, gate
from edge_perception.mapping.entries import (
    CONFIRMED,
    DISMISSED,
    Action,
    BetterPicture,
    Distinction,
    Elevation,
    Glimpse,
    Key,
    OperatorDecision,
    OperatorNote,
    Opinion,
    TrackRecord,
    Undo,
    run_of,
)
from edge_perception.mapping.store import MissionStore

CLEARLY_STRONGER = 20  # points of score
_MIN_SEEN_S, _MAX_SEEN_S = 0.1, 3.0  # more of one view adds nothing


class OperatorAction(NamedTuple):
    """A decision or a note, with who made it and when."""

    key: Key  # by which it can be undone
    value: str  # the decision, or the note's text
    by: str
    time: int  # Unix seconds by that operator's clock; 0 if it is unknown


class Verdict(NamedTuple):
    """The decision on a record. The greatest is the latest."""

    time: int  # Lamport
    action: OperatorAction
    is_exact: bool  # a released member's decision names only one of its target's records

    @property
    def status(self) -> str:
        return self.action.value


class View(NamedTuple):
    """When one camera had a record in view."""

    key: Key
    run: tuple[int, str]
    span: tuple[int, int]


class Look:
    __slots__ = (
        *("at", "error", "first", "is_glimpse", "jitter", "key", "kind", "links", "opinion"),
        *("order", "outgrew_dismissal", "pictures", "record", "run", "seen_at", "seen_s", "share"),
        *("strength", "verdict", "views", "walked", "note", "elevation", "distinct_from"),
    )

    def __init__(self, store: MissionStore, key: Key, at: Point, first: Point) -> None:
        """`at` and `first` are its last and first places, and mean nothing if it has none."""
        self.record, self.seen_at = store.records[key]
        record = self.record
        self.key, self.order, self.at, self.first = key, (record.created, key), at, first
        self.run, self.kind = (run_of(key[0]), store.name_of(key[0])), class_of(record.label)
        self.error, self.jitter = record.error_cm / 100, record.jitter_cm / 100
        self.walked = math.dist(at, first) > max(gate(self.jitter, self.jitter), self.error)
        self.links: tuple[Key, ...] = ()
        if isinstance(record, Glimpse):
            self.is_glimpse, self.share, tenths = True, record.share, record.seen
        else:
            self.is_glimpse, self.share, tenths = False, 100, record.span[1] - record.span[0]
            self.links = record.links
        # Its own, and those of the records that other drones match with it at this moment.
        self.views = [View(key, self.run, record.span)]
        for link in self.links if record.live else ():
            other, _ = store.records.get(link, (None, 0))
            if isinstance(other, TrackRecord) and other.live and key in other.links:
                self.views.append(View(link, (run_of(link[0]), store.name_of(link[0])), other.span))
        self.seen_s = min(max(tenths / 10, _MIN_SEEN_S), _MAX_SEEN_S)
        self.strength = record.score * (100 + self.share) / 200
        self.pictures = [store.pictures[key]] if key in store.pictures else []
        self.opinion: float | None = None  # the best, of any of its pictures
        self.verdict: Verdict | None = None
        self.outgrew_dismissal = False
        self.note: OperatorAction | None = None
        self.elevation = math.nan
        self.distinct_from: tuple[Key, ...] = ()
        if key in store.annotations:
            self._read_annotations(store)

    @property
    def is_dismissed(self) -> bool:
        return self.verdict is not None and self.verdict.status == DISMISSED

    @property
    def is_confirmed(self) -> bool:
        return self.verdict is not None and self.verdict.status == CONFIRMED

    def _read_annotations(self, store: MissionStore) -> None:
        annotations = store.annotations[self.key]
        undone = {each.undone for each in annotations.values() if isinstance(each, Undo)}
        for key, entry in sorted(annotations.items(), key=lambda x: (x[1].updated, x[0])):
            if isinstance(entry, BetterPicture):
                self.pictures += [store.pictures[key]] if key in store.pictures else []
            elif isinstance(entry, Opinion):
                self.opinion = max(self.opinion or 0.0, entry.per_mille / 1000)
            elif isinstance(entry, Elevation):
                self.elevation = entry.decimetres / 10
            elif isinstance(entry, Distinction):
                self.distinct_from += entry.others
            elif isinstance(entry, Action) and key not in undone:
                self._apply(key, entry, store.name_of(key[0]))

    def _apply(self, key: Key, entry: Action, member: str) -> None:
        if isinstance(entry, OperatorNote):
            self.note = OperatorAction(key, entry.text, entry.by or member, entry.time)
        elif isinstance(entry, OperatorDecision):
            action = OperatorAction(key, entry.status, member, 0)
            self.verdict, self.outgrew_dismissal = Verdict(entry.updated, action, False), False
        else:
            seen = next(each for each in entry.seen if each.key == self.key)
            is_stronger = self.record.score >= seen.score + CLEARLY_STRONGER
            has_outgrown = is_stronger or (self.walked and not seen.walked)
            self.outgrew_dismissal = entry.status == DISMISSED and has_outgrown
            action = OperatorAction(key, entry.status, entry.by or member, entry.time)
            self.verdict = None if self.outgrew_dismissal else Verdict(entry.updated, action, True)
