"""Fuses a mission's records into targets. No clock decides, so every member gets the same ones."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from edge_perception.mapping.distances import PER_DEGREE, Grid, Point, to_ecef
from edge_perception.mapping.entries import (
    CONFIRMED,
    DISMISSED,
    FOUND,
    UNSURE,
    Key,
    SeenRecord,
    TrackRecord,
    target_id,
)
from edge_perception.mapping.evidence import best_pictures, rank_of
from edge_perception.mapping.grouping import LookGroups
from edge_perception.mapping.looks import Look, OperatorAction
from edge_perception.mapping.merging import best_placed, latest_verdict, uncertainty_m
from edge_perception.mapping.pictures import source_of, thumbnail_of
from edge_perception.mapping.store import MissionStore

FRESH_S = 1.5  # a live record that is older may be of a drone that has gone
CANDIDATE = "candidate"  # is shown for FOUND, which to a search team means that the search is over
_REVIEW_ORDER = {CONFIRMED: 0, FOUND: 1, DISMISSED: 2}


class Target(NamedTuple):
    """One candidate on the map, fused from every drone's records of it."""

    id: str
    label: str
    score: float  # the best of any sighting
    latitude: float  # NaN, like the next two, if it has no position
    longitude: float
    uncertainty_m: float
    status: str
    seen_by: tuple[str, ...]
    aliases: tuple[str, ...]
    seen_at: float  # on this member's clock
    live: bool
    rank: float  # from 0 to 1, by all its evidence
    opinion: float | None  # the station's, of its most convincing picture
    brief: bool  # its glimpses don't add up to a target yet
    near_dismissed: str  # the id of a dismissed target, or its own if it has outgrown a dismissal
    pictures: tuple[bytes, ...]  # JPEGs with surroundings, the best first
    records: tuple[SeenRecord, ...]  # what a decision on it covers
    created: int  # Lamport time
    elevation: float = math.nan  # of the ground there, in metres as the terrain has them
    decision: OperatorAction | None = None  # the one that holds
    notes: tuple[OperatorAction, ...] = ()  # several, if targets with a note each have merged
    sources: tuple[str, ...] = ()  # the photos or videos of a recorded flight that it is in

    @property
    def review(self) -> str:
        """Its state in an operator's words: candidate, unsure, confirmed or dismissed."""
        if self.status != FOUND:
            return self.status
        return UNSURE if self.decision and self.decision.value == UNSURE else CANDIDATE

    @property
    def note(self) -> str:
        return " / ".join(note.value for note in self.notes)

    @property
    def looks(self) -> int:
        return len(self.records)

    @property
    def has_position(self) -> bool:
        return not math.isnan(self.latitude)

    @property
    def is_mapped(self) -> bool:
        """Whether the `targets` topic has it. The other candidates are only for review."""
        return self.has_position and not self.brief

    @property
    def thumbnail(self) -> bytes:
        return thumbnail_of(self.pictures[0]) if self.pictures else b""

    def in_view(self, now: float) -> bool:
        return self.live and now - self.seen_at < FRESH_S


def in_order_found(targets: Iterable[Target]) -> list[Target]:
    return sorted(targets, key=lambda target: (target.created, target.records[0].key))


def mapped_targets(candidates: Iterable[Target]) -> list[Target]:
    """Picks those that the `targets` topic has, in the order of finding."""
    return in_order_found(target for target in candidates if target.is_mapped)


def in_review_order(targets: Iterable[Target]) -> list[Target]:
    """Sorts by rank, with confirmed targets first and dismissed ones last."""
    return sorted(targets, key=lambda t: (_REVIEW_ORDER[t.status], -t.rank, -t.created, t.id))


def fuse_candidates(store: MissionStore) -> list[Target]:
    """Fuses a whole mission afresh. Returns all its candidates, in the order of finding."""
    fusion = TargetFusion(store)
    fusion.update(store.records.keys())
    return in_order_found(fusion.targets.values())


def fuse_targets(store: MissionStore) -> list[Target]:
    """The same, but only those that the `targets` topic has."""
    return mapped_targets(fuse_candidates(store))


class TargetFusion:
    """Keeps a store's targets up to date, at a cost that doesn't grow with the map."""

    def __init__(self, store: MissionStore) -> None:
        self.targets: dict[Key, Target] = {}  # by the key of their oldest record
        self._store, self._grouped = store, LookGroups()
        self._dismissed, self._dismissed_at = Grid[Key](), dict[Key, Point]()

    def target_with(self, record: Key) -> Target:
        return self.targets[self._grouped.group_of[record]]

    def update(self, changed: Iterable[Key]) -> list[Target]:
        """Takes the records that have changed or are gone. Returns the targets that are renewed."""
        changed, grouped = self._with_linked(changed), self._grouped
        keys = grouped.update(
            changed, self._looks([k for k in changed if k in self._store.records])
        )
        for key in list(keys):
            for at in self._note_dismissal(key):
                keys.update(grouped.group_of[near] for near in grouped.last_places.near(at))
        for key in keys:
            if key in grouped.groups:
                self.targets[key] = self._target(grouped.groups[key])
            else:
                self.targets.pop(key, None)
        return [self.targets[key] for key in keys if key in self.targets]

    def _with_linked(self, changed: Iterable[Key]) -> set[Key]:
        """Adds the records that they are or were linked to, whose looks depend on them."""
        keys, looks, records = set(changed), self._grouped.looks, self._store.records
        for key in list(keys):
            if key in looks:
                keys.update(looks[key].links)
            if key in records and isinstance(record := records[key][0], TrackRecord):
                keys.update(record.links)
        return keys

    def _looks(self, keys: Sequence[Key]) -> list[Look]:
        places = []
        for record, _ in (self._store.records[key] for key in keys):
            last = record.place or (0, 0)
            places += [last, record.first_place if isinstance(record, TrackRecord) else last]
        points = to_ecef(places).reshape(-1, 2, 3).tolist() if keys else []
        pairs = zip(keys, points, strict=True)
        return [Look(self._store, key, tuple(at), tuple(first)) for key, (at, first) in pairs]

    def _note_dismissal(self, key: Key) -> list[Point]:
        """Tracks where dismissed targets are. Returns the places where that has changed."""
        looks, old, new = self._grouped.groups.get(key, []), self._dismissed_at.pop(key, None), None
        if old:
            self._dismissed.discard(key, old)
        if _status(looks) == DISMISSED and looks[0].record.place:
            new = self._dismissed_at[key] = best_placed(looks).at
            self._dismissed.add(key, new)
        return [at for at in (old, new) if at] if old != new else []

    def _target(self, looks: list[Look]) -> Target:
        best, status, id_ = best_placed(looks), _status(looks), target_id(looks[0].key)
        latitude = longitude = radius_m = math.nan
        near_dismissed = id_ if any(look.outgrew_dismissal for look in looks) else ""
        if place := best.record.place:
            latitude, longitude = place[0] / PER_DEGREE, place[1] / PER_DEGREE
            radius_m = round(uncertainty_m(best, looks), 2)
            if near := self._dismissed.near(best.at):
                nearest = min(near, key=lambda k: (math.dist(self._dismissed_at[k], best.at), k))
                near_dismissed = target_id(nearest)
        seen_at, verdict = max(look.seen_at for look in looks), latest_verdict(looks)
        is_kept = verdict and verdict.status in (CONFIRMED, UNSURE)
        sources = {source_of(jpeg) for look in looks for jpeg in look.pictures}
        return Target(
            id=id_,
            label=best.record.label,
            score=max(look.record.score for look in looks) / 100,
            latitude=latitude,
            longitude=longitude,
            uncertainty_m=radius_m,
            status=status,
            seen_by=tuple(sorted({look.run[1] for look in looks})),
            aliases=tuple(target_id(look.key) for look in looks[1:]),
            seen_at=seen_at,
            live=any(look.record.live and seen_at - look.seen_at < FRESH_S for look in looks),
            rank=rank_of(looks),
            opinion=max((x.opinion for x in looks if x.opinion is not None), default=None),
            brief=not is_kept and sum(look.share for look in looks) < 100,
            near_dismissed=near_dismissed if status == FOUND else "",
            pictures=best_pictures(looks),
            records=tuple(SeenRecord(x.key, x.record.score, x.walked) for x in looks),
            created=looks[0].record.created,
            elevation=best.elevation,
            decision=verdict.action if verdict else None,
            notes=tuple(dict.fromkeys(x.note for x in looks if x.note and x.note.value)),
            sources=tuple(sorted(sources - {""})),
        )


def _status(looks: Sequence[Look]) -> str:
    verdict = latest_verdict(looks)
    return verdict.status if verdict and verdict.status != UNSURE else FOUND
