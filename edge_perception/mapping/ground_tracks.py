"""Follows one camera's sightings on the ground, where a track outlasts a broken image track."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from edge_perception.imaging.boxes import greedy_matches
from edge_perception.imaging.detections import UNTRACKED
from edge_perception.imaging.labels import class_of
from edge_perception.mapping.distances import distances, gating_distance, to_ecef
from edge_perception.mapping.entries import Key
from edge_perception.mapping.geolocation import Sighting
from edge_perception.mapping.records import place_of

MIN_SIGHTINGS, ONE_SIGHTING_S, ENDS_AFTER_S = 3, 0.1, 0.35
_ID_LASTS_S, _RESUMES_WITHIN_S = 2.0, 10.0
_RESUMES_WITHIN_SCORE = 0.3  # a much weaker or stronger sighting may be of something else
_VELOCITY_WINDOW_S, _MAX_SPEED = 1.0, 8.0
_DRIFT_SPEED = 0.3  # in m/s; a track also drifts by half of its own speed
_ONE_BODY_M = 0.35  # two people's centres are further apart


@dataclass(eq=False)
class GroundTrack:
    sighting: Sighting
    first: Sighting
    first_seen: float
    last_seen: float
    at: np.ndarray = field(default_factory=lambda: np.zeros(3))
    velocity: np.ndarray = field(default_factory=lambda: np.zeros(3))
    score: float = 0.0
    hits: int = 0
    seen_s: float = 0.0
    # The rest is the state of its record.
    key: Key | None = None
    created: int = 0
    live: bool = True
    links: tuple[Key, ...] = ()
    picture_scores: list[int] = field(default_factory=list)
    written: tuple[object, ...] = ()  # its state when its record was last written
    written_at: float = -math.inf
    elevation: tuple[Key, float] | None = None  # the entry that has it, and what that says

    def add(self, sighting: Sighting, now: float) -> None:
        gap = now - self.last_seen
        self.seen_s += gap if gap <= ENDS_AFTER_S else ONE_SIGHTING_S
        self.sighting, self.last_seen = sighting, now
        self.hits += 1
        self.score = max(self.score, sighting.score)


class GroundTracker:
    def __init__(self) -> None:
        self.placed: list[GroundTrack] = []
        self.unplaced: dict[tuple[int, str], GroundTrack] = {}  # by the image track's id and label

    def add(self, sightings: list[Sighting], now: float) -> None:
        """Takes one frame's sightings. Those without a position have a latitude of NaN."""
        for each in sightings:
            if math.isnan(each.latitude):
                new = GroundTrack(each, each, now, now)
                self.unplaced.setdefault((each.track, each.label), new).add(each, now)
        if placed := [each for each in sightings if not math.isnan(each.latitude)]:
            self._add_placed(placed, now)

    def forget_old(self, now: float) -> None:
        self.placed = [t for t in self.placed if now - t.last_seen < _RESUMES_WITHIN_S]
        self.unplaced = {k: t for k, t in self.unplaced.items() if now - t.last_seen < _ID_LASTS_S}

    def _add_placed(self, sightings: list[Sighting], now: float) -> None:
        places, known = to_ecef([place_of(sighting) for sighting in sightings]), self.placed
        rows = distinct_rows(sightings, places)
        sightings, places = [sightings[row] for row in rows], places[rows]
        matches = dict(greedy_matches(self._affinity(sightings, places, now), 0)) if known else {}
        for row, sighting in enumerate(sightings):
            if row in matches:
                track = known[matches[row]]
                gap = max(now - track.last_seen, 1e-3)
                change = (places[row] - track.at) / gap - track.velocity
                track.velocity += change * min(1, gap / _VELOCITY_WINDOW_S)
                track.velocity /= max(1, math.hypot(*track.velocity) / _MAX_SPEED)
            else:
                track, id_ = (
                    GroundTrack(sighting, sighting, now, now),
                    (sighting.track, sighting.label),
                )
                if sighting.track != UNTRACKED and id_ in self.unplaced:  # it gains a position
                    track = self.unplaced.pop(id_)
                    track.first = sighting
                known.append(track)
            track.at = places[row]
            track.add(sighting, now)

    def _affinity(self, sightings: list[Sighting], places: np.ndarray, now: float) -> np.ndarray:
        """Scores each sighting (row) against each track (column). 0 means no match."""
        known = self.placed
        gaps = np.array([now - track.last_seen for track in known])
        velocities = np.array([track.velocity for track in known])
        expected = np.array([track.at for track in known]) + velocities * gaps.clip(0, 3)[:, None]
        drift = (_DRIFT_SPEED + np.linalg.norm(velocities, axis=1) / 2) * np.minimum(gaps, 4)
        ids, labels, scores, errors, jitters = _columns(sightings)
        old_ids, old_labels, _, old_errors, old_jitters = _columns(t.sighting for t in known)
        apart = distances(places, expected)
        affinity = (1 - apart / (gating_distance(jitters[:, None], old_jitters) + drift)).clip(0)
        affinity *= [1 if track.hits >= MIN_SIGHTINGS else 0.5 for track in known]
        is_alike = abs(scores[:, None] - [track.score for track in known]) <= _RESUMES_WITHIN_SCORE
        affinity *= is_alike | (gaps <= ENDS_AFTER_S)
        same_id = (ids[:, None] == old_ids) & (old_ids != UNTRACKED) & (gaps < _ID_LASTS_S)
        # A detector that has restarted uses its ids again, so the distance still counts.
        plausible = apart < 2 * (gating_distance(errors[:, None], old_errors) + drift)
        affinity[same_id & plausible] += 2
        return affinity * same_class(labels, old_labels)


def distinct_rows(sightings: Sequence[Sighting], places: np.ndarray) -> list[int]:
    """Picks one frame's sightings, without the weaker of two boxes on one body.

    Such a box would count as a second person, whom nothing could ever merge with the first.
    """
    pairs = np.argwhere(np.triu(distances(places, places) < _ONE_BODY_M, 1)).tolist()
    doubles: set[int] = set()
    ranked = (sorted(pair, key=lambda row: -sightings[row].score) for pair in pairs)
    for strong, weak in sorted(ranked, key=lambda pair: (-sightings[pair[0]].score, pair[0])):
        is_alike = class_of(sightings[strong].label) == class_of(sightings[weak].label)
        if is_alike and strong not in doubles:
            doubles.add(weak)
    return [row for row in range(len(sightings)) if row not in doubles]


def _columns(sightings: Iterable[Sighting]) -> Iterable[np.ndarray]:
    rows = ((s.track, s.label, s.score, s.error, s.jitter) for s in sightings)
    return map(np.array, zip(*rows, strict=True))


def same_class(rows: Iterable[str], columns: Iterable[str]) -> np.ndarray:
    return np.array([[class_of(label)] for label in rows]) == [*map(class_of, columns)]
