"""Records every track that a drone's cameras follow on the ground."""

import math
from collections import defaultdict

from edge_perception.mapping.entries import Key, Record, TrackRecord
from edge_perception.mapping.geolocation import Sighting
from edge_perception.mapping.ground_tracks import (
    ENDS_AFTER_S,
    MIN_SIGHTINGS,
    ONE_SIGHTING_S,
    GroundTrack,
    GroundTracker,
)
from edge_perception.mapping.links import link_tracks
from edge_perception.mapping.pictures import check_picture, score_of
from edge_perception.mapping.records import elevation_of, place_of, record_of
from edge_perception.mapping.writer import EntryWriter

_GLIMPSE_PERIOD_S = 1.0  # between writes while it lasts, as most become records sooner
_MOVE_PERIOD_S = 0.4  # between writes of a record that only moves
_ELEVATION_STEP_DM = 10  # a smaller change isn't worth a message to every peer
_MAX_PENDING_PICTURES, _MAX_PICTURES, _BETTER_BY = 512, 3, 10


class SightingRecorder:
    def __init__(self, writer: EntryWriter, confirm_after_s: float, started: float) -> None:
        self._writer, self._confirm_after_s, self._started = writer, confirm_after_s, started
        self._trackers: dict[int, GroundTracker] = defaultdict(GroundTracker)  # by camera
        self._pictures: dict[int, bytes] = {}

    def reset(self) -> None:
        self._trackers.clear()

    def add_thumbnail(self, track: int, jpeg: bytes) -> None:
        """Keeps an image track's newest picture for its record."""
        check_picture(jpeg)
        self._pictures.pop(track, None)
        self._pictures[track] = jpeg
        if len(self._pictures) > _MAX_PENDING_PICTURES:
            del self._pictures[next(iter(self._pictures))]

    def add_sightings(self, sightings: list[Sighting], now: float, camera: int = 0) -> None:
        """Takes one frame's sightings. Those without a position have a latitude of NaN.

        No two cameras may use the same number for a track.
        """
        self._trackers[camera].add(sightings, now)

    def write(self, now: float, is_last: bool = False) -> None:
        """Brings the records up to date. The last call also stores tracks that have just begun."""
        for camera, tracker in self._trackers.items():
            tracks = [*tracker.placed, *tracker.unplaced.values()]
            for track in tracks:
                track.live = now - track.last_seen <= ENDS_AFTER_S and not is_last
            in_view = [t for t in tracker.placed if t.live and self._share(t) == 100]
            link_tracks(in_view, self._writer.run_for(camera), self._writer.store, now)
            for track in tracks:
                self._write_if_due(track, camera, now)
            tracker.forget_old(now)

    def _share(self, track: GroundTrack) -> int:
        """How much it has of the time and the sightings that make a target, in percent."""
        seen_s = max(track.seen_s, ONE_SIGHTING_S)
        of_time = seen_s / self._confirm_after_s if self._confirm_after_s else 1
        return math.ceil(100 * min(of_time, track.hits / MIN_SIGHTINGS, 1) - 1e-6)

    def _write_if_due(self, track: GroundTrack, camera: int, now: float) -> None:
        writer, share = self._writer, self._share(track)
        is_glimpse = share < 100 or math.isnan(track.sighting.latitude)
        waited_s = now - max(track.written_at, track.first_seen)
        if is_glimpse and track.live and waited_s < _GLIMPSE_PERIOD_S:
            return
        if track.key is None or not (is_glimpse or writer.can_release(track.key)):
            track.key, track.created = writer.new_key(camera), writer.store.next_lamport_time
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

    def _write_elevation(self, track: GroundTrack, record: Key, now: float) -> None:
        key, written = track.elevation or (None, math.inf)
        entry = elevation_of(track.sighting, record)
        if entry and abs(entry.decimetres - written) >= _ELEVATION_STEP_DM:
            track.elevation = (key := key or self._writer.new_key()), entry.decimetres
            self._writer.write(key, entry, now)

    def _picture_due(self, track: GroundTrack) -> bytes | None:
        jpeg, scores = self._pictures.get(track.sighting.track), track.picture_scores
        if not (jpeg and scores):
            return jpeg
        is_better = track.live and score_of(jpeg) >= scores[-1] + _BETTER_BY
        return jpeg if is_better and len(scores) < _MAX_PICTURES else None

    def _record(self, track: GroundTrack, has_picture: bool, share: int) -> Record:
        began, ended = track.first_seen - self._started, track.last_seen - self._started
        span, best = (
            (round(began * 10), round(ended * 10)),
            track.sighting._replace(score=track.score),
        )
        record = record_of(best, track.created, span, share, round(track.seen_s * 10))
        if isinstance(record, TrackRecord):
            record = record._replace(first_place=place_of(track.first), links=track.links)
        return record._replace(live=track.live, has_thumbnail=has_picture)
