"""Tracks a drone's own sightings on the ground, and records every one of those tracks."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from edge_perception.imaging.boxes import greedy_matches
from edge_perception.imaging.detections import UNTRACKED
from edge_perception.imaging.labels import class_of
from edge_perception.mapping.distances import PER_DEGREE, distances, gating_distance, to_ecef
from edge_perception.mapping.entries import MAX_LINKS, Key, Record, TrackRecord, run_of
from edge_perception.mapping.fusion import FRESH_S
from edge_perception.mapping.geolocation import Sighting
from edge_perception.mapping.pictures import check_picture, score_of
from edge_perception.mapping.records import elevation_of, place_of, record_of
from edge_perception.mapping.writer import EntryWriter

_MIN_SIGHTINGS, _ONE_SIGHTING_S = 3, 0.1
_ENDS_AFTER_S, _ID_LASTS_S, _RESUMES_WITHIN_S = 0.35, 2.0, 10.0
_RESUMES_WITHIN_SCORE = 0.3  # a much weaker or stronger sighting may be of something else
_GLIMPSE_PERIOD_S = 1.0  # between writes while it lasts, as most become records sooner
_MOVE_PERIOD_S = 0.4  # between writes of a record that only moves
_VELOCITY_WINDOW_S, _MAX_SPEED = 1.0, 8.0
_DRIFT_SPEED, _WALKING_SPEED = 0.3, 1.5  # in m/s; a track also drifts by half of its own speed
_ELEVATION_STEP_DM = 10  # a smaller change isn't worth a message to every peer
_LINK_HYSTERESIS = 0.5  # scales the distance of a pair that is already linked
_MAX_LIVE_LINKS, _MAX_LINK_M, _PLACE_UNITS_PER_M = 3, 25.0, 91
_MAX_PENDING_PICTURES, _MAX_PICTURES, _BETTER_BY = 512, 3, 10


@dataclass(eq=False)
class _Track:
    sighting: Sighting
    first: Sighting
    first_seen: float
    last_seen: float
    at: np.ndarray = field(default_factory=lambda: np.zeros(3))
    velocity: np.ndarray = field(default_factory=lambda: np.zeros(3))
    score: float = 0.0
    hits: int = 0
    seen_s: float = 0.0
    key: Key | None = None  # of its record, once it has one
    created: int = 0
    live: bool = True
    links: tuple[Key, ...] = ()
    picture_scores: list[int] = field(default_factory=list)
    written: tuple[object, ...] = ()  # its state when its record was last written
    written_at: float = -math.inf
    elevation: tuple[Key, float] | None = None  # the entry that has it, and what that says

    def add(self, sighting: Sighting, now: float) -> None:
        gap = now - self.last_seen
        self.seen_s += gap if gap <= _ENDS_AFTER_S else _ONE_SIGHTING_S
        self.sighting, self.last_seen = sighting, now
        self.hits += 1
        self.score = max(self.score, sighting.score)


class SightingRecorder:
    def __init__(self, writer: EntryWriter, confirm_after_s: float, started: float) -> None:
        self._writer, self._confirm_after_s, self._started = writer, confirm_after_s, started
        self._tracks: list[_Track] = []
        self._unplaced: dict[tuple[int, str], _Track] = {}  # by the image track's id and label
        self._pictures: dict[int, bytes] = {}

    def reset(self) -> None:
        self._tracks, self._unplaced = [], {}

    def add_thumbnail(self, track: int, jpeg: bytes) -> None:
        """Keeps an image track's newest picture for its record."""
        check_picture(jpeg)
        self._pictures.pop(track, None)
        self._pictures[track] = jpeg
        if len(self._pictures) > _MAX_PENDING_PICTURES:
            del self._pictures[next(iter(self._pictures))]

    def add_sightings(self, sightings: list[Sighting], now: float) -> None:
        """Takes one frame's sightings. Those without a position have a latitude of NaN."""
        for each in sightings:
            if math.isnan(each.latitude):
                new = _Track(each, each, now, now)
                self._unplaced.setdefault((each.track, each.label), new).add(each, now)
        if placed := [each for each in sightings if not math.isnan(each.latitude)]:
            self._add_placed(placed, now)

    def write(self, now: float, is_last: bool = False) -> None:
        """Brings the records up to date. The last call also stores tracks that have just begun."""
        tracks = [*self._tracks, *self._unplaced.values()]
        for track in tracks:
            track.live = now - track.last_seen <= _ENDS_AFTER_S and not is_last
        self._link([t for t in self._tracks if t.live and self._share(t) == 100], now)
        for track in tracks:
            self._write_if_due(track, now)
        self._tracks = [t for t in self._tracks if now - t.last_seen < _RESUMES_WITHIN_S]
        self._unplaced = {
            k: t for k, t in self._unplaced.items() if now - t.last_seen < _ID_LASTS_S
        }

    def _add_placed(self, sightings: list[Sighting], now: float) -> None:
        """Matches sightings to ground tracks, which outlast a broken image track."""
        places, known = to_ecef([place_of(sighting) for sighting in sightings]), self._tracks
        matches = dict(greedy_matches(self._affinity(sightings, places, now), 0)) if known else {}
        for row, sighting in enumerate(sightings):
            if row in matches:
                track = known[matches[row]]
                gap = max(now - track.last_seen, 1e-3)
                change = (places[row] - track.at) / gap - track.velocity
                track.velocity += change * min(1, gap / _VELOCITY_WINDOW_S)
                track.velocity /= max(1, math.hypot(*track.velocity) / _MAX_SPEED)
            else:
                track, id_ = _Track(sighting, sighting, now, now), (sighting.track, sighting.label)
                if sighting.track != UNTRACKED and id_ in self._unplaced:  # it gains a position
                    track = self._unplaced.pop(id_)
                    track.first = sighting
                known.append(track)
            track.at = places[row]
            track.add(sighting, now)

    def _affinity(self, sightings: list[Sighting], places: np.ndarray, now: float) -> np.ndarray:
        """Scores each sighting (row) against each track (column). 0 means no match."""
        known = self._tracks
        gaps = np.array([now - track.last_seen for track in known])
        velocities = np.array([track.velocity for track in known])
        expected = np.array([track.at for track in known]) + velocities * gaps.clip(0, 3)[:, None]
        drift = (_DRIFT_SPEED + np.linalg.norm(velocities, axis=1) / 2) * np.minimum(gaps, 4)
        ids, labels, scores, errors, jitters = _columns(sightings)
        old_ids, old_labels, _, old_errors, old_jitters = _columns(t.sighting for t in known)
        apart = distances(places, expected)
        affinity = (1 - apart / (gating_distance(jitters[:, None], old_jitters) + drift)).clip(0)
        affinity *= [1 if track.hits >= _MIN_SIGHTINGS else 0.5 for track in known]
        is_alike = abs(scores[:, None] - [track.score for track in known]) <= _RESUMES_WITHIN_SCORE
        affinity *= is_alike | (gaps <= _ENDS_AFTER_S)
        same_id = (ids[:, None] == old_ids) & (old_ids != UNTRACKED) & (gaps < _ID_LASTS_S)
        # A detector that has restarted uses its ids again, so the distance still counts.
        plausible = apart < 2 * (gating_distance(errors[:, None], old_errors) + drift)
        affinity[same_id & plausible] += 2
        return affinity * _same_class(labels, old_labels)

    def _link(self, tracks: list[_Track], now: float) -> None:
        """Links this drone's tracks, one to one, with what each other drone has in view."""
        if not (tracks and (remote := self._in_others_view(tracks, now))):
            return
        keys, records, ages = zip(*remote, strict=True)
        errors = np.array([[track.sighting.error] for track in tracks])
        gates = gating_distance(errors, np.array([record.error_cm / 100 for record in records]))
        apart = distances(np.array([t.at for t in tracks]), to_ecef([r.place for r in records]))
        in_view = {key: column for column, key in enumerate(keys)}
        for row, track in enumerate(tracks):
            if linked := [in_view[key] for key in track.links if key in in_view]:
                apart[row, linked] *= _LINK_HYSTERESIS
        affinity = 1 - apart / (gates + _WALKING_SPEED * np.array(ages))
        links: list[list[Key]] = [[] for _ in tracks]
        if (affinity > 0).any():
            affinity *= _same_class([t.sighting.label for t in tracks], [r.label for r in records])
            runs = np.array([run_of(key[0]) for key in keys])
            for run in np.unique(runs[(affinity > 0).any(axis=0)]):
                for row, column in greedy_matches(affinity * (runs == run), 0):
                    links[row].append(keys[column])
        for track, present in zip(tracks, links, strict=True):
            past = [key for key in track.links if key not in in_view]
            track.links = (*present[:_MAX_LIVE_LINKS], *past)[:MAX_LINKS]

    def _in_others_view(
        self, tracks: list[_Track], now: float
    ) -> list[tuple[Key, TrackRecord, float]]:
        """Returns other drones' live records that are near these tracks or linked, with ages."""
        store, own, found = self._writer.store, self._writer.origins, []
        latitude, longitude = place_of(tracks[0].sighting)
        reach_m = max(math.dist(track.at, tracks[0].at) for track in tracks) + _MAX_LINK_M
        north = reach_m * _PLACE_UNITS_PER_M
        east = north / max(math.cos(math.radians((abs(latitude) + north) / PER_DEGREE)), 1e-9)
        linked = {key for track in tracks for key in track.links}
        for key in list(store.live):
            record, seen_at = store.records[key]
            if not record.live or now - seen_at >= FRESH_S or key[0] in own:
                store.live.discard(key)
            elif isinstance(record, TrackRecord):
                across = abs(record.place[1] - longitude)
                is_near = min(across, 360 * PER_DEGREE - across) < east
                if (is_near and abs(record.place[0] - latitude) < north) or key in linked:
                    found.append((key, record, now - seen_at))
        return found

    def _share(self, track: _Track) -> int:
        """How much it has of the time and the sightings that make a target, in percent."""
        seen_s = max(track.seen_s, _ONE_SIGHTING_S)
        of_time = seen_s / self._confirm_after_s if self._confirm_after_s else 1
        return math.ceil(100 * min(of_time, track.hits / _MIN_SIGHTINGS, 1) - 1e-6)

    def _write_if_due(self, track: _Track, now: float) -> None:
        writer, share = self._writer, self._share(track)
        is_glimpse = share < 100 or math.isnan(track.sighting.latitude)
        waited_s = now - max(track.written_at, track.first_seen)
        if is_glimpse and track.live and waited_s < _GLIMPSE_PERIOD_S:
            return
        if track.key is None or not (is_glimpse or writer.can_release(track.key)):
            track.key, track.created = writer.new_key(), writer.store.next_lamport_time
            track.picture_scores, track.elevation = [], None
        jpeg = self._picture_due(track)
        has_picture = bool(jpeg or track.picture_scores)
        state = track.last_seen, track.live, has_picture, is_glimpse, track.links
        has_only_moved = state[1:] == track.written[1:] and track.live
        if state != track.written and not (has_only_moved and waited_s < _MOVE_PERIOD_S):
            track.written, track.written_at = state, now
            record = self._record(track, has_picture, share)
            writer.write(track.key, record, track.last_seen)
            self._write_elevation(track, track.key, now)
        if jpeg and track.key in writer.store.records:
            track.picture_scores.append(score_of(jpeg))
            writer.add_picture(track.key, jpeg, now)

    def _write_elevation(self, track: _Track, record: Key, now: float) -> None:
        key, written = track.elevation or (None, math.inf)
        entry = elevation_of(track.sighting, record)
        if entry and abs(entry.decimetres - written) >= _ELEVATION_STEP_DM:
            track.elevation = (key := key or self._writer.new_key()), entry.decimetres
            self._writer.write(key, entry, now)

    def _picture_due(self, track: _Track) -> bytes | None:
        jpeg, scores = self._pictures.get(track.sighting.track), track.picture_scores
        if not (jpeg and scores):
            return jpeg
        is_better = track.live and score_of(jpeg) >= scores[-1] + _BETTER_BY
        return jpeg if is_better and len(scores) < _MAX_PICTURES else None

    def _record(self, track: _Track, has_picture: bool, share: int) -> Record:
        began, ended = track.first_seen - self._started, track.last_seen - self._started
        span, best = (
            (round(began * 10), round(ended * 10)),
            track.sighting._replace(score=track.score),
        )
        record = record_of(best, track.created, span, share, round(track.seen_s * 10))
        if isinstance(record, TrackRecord):
            record = record._replace(first_place=place_of(track.first), links=track.links)
        return record._replace(live=track.live, has_thumbnail=has_picture)


def _columns(sightings: Iterable[Sighting]) -> Iterable[np.ndarray]:
    rows = ((s.track, s.label, s.score, s.error, s.jitter) for s in sightings)
    return map(np.array, zip(*rows, strict=True))


def _same_class(rows: Iterable[str], columns: Iterable[str]) -> np.ndarray:
    return np.array([[class_of(label)] for label in rows]) == [*map(class_of, columns)]
