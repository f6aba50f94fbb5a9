"""Links what one camera has in view with what other cameras have, on this drone or another."""

import math

import numpy as np

from edge_perception.imaging.boxes import greedy_matches
from edge_perception.mapping.distances import PER_DEGREE, distances, gating_distance, to_ecef
from edge_perception.mapping.entries import MAX_LINKS, Key, TrackRecord, run_of
from edge_perception.mapping.fusion import FRESH_S
from edge_perception.mapping.ground_tracks import GroundTrack, same_class
from edge_perception.mapping.records import place_of
from edge_perception.mapping.store import MissionStore

_WALKING_SPEED = 1.5  # in m/s
_LINK_HYSTERESIS = 0.5  # scales the distance of a pair that is already linked
_MAX_LIVE_LINKS, _MAX_LINK_M, _PLACE_UNITS_PER_M = 3, 25.0, 91


def link_tracks(tracks: list[GroundTrack], run: int, store: MissionStore, now: float) -> None:
    """Sets the links of one run's tracks, one to one with each other run's live records."""
    if not (tracks and (remote := _in_others_view(tracks, run, store, now))):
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
        affinity *= same_class([t.sighting.label for t in tracks], [r.label for r in records])
        runs = np.array([run_of(key[0]) for key in keys])
        for other in np.unique(runs[(affinity > 0).any(axis=0)]):
            for row, column in greedy_matches(affinity * (runs == other), 0):
                links[row].append(keys[column])
    for track, present in zip(tracks, links, strict=True):
        past = [key for key in track.links if key not in in_view]
        track.links = (*present[:_MAX_LIVE_LINKS], *past)[:MAX_LINKS]


def _in_others_view(
    tracks: list[GroundTrack], run: int, store: MissionStore, now: float
) -> list[tuple[Key, TrackRecord, float]]:
    """Returns other runs' live records that are near these tracks or linked, with ages."""
    found = []
    latitude, longitude = place_of(tracks[0].sighting)
    reach_m = max(math.dist(track.at, tracks[0].at) for track in tracks) + _MAX_LINK_M
    north = reach_m * _PLACE_UNITS_PER_M
    east = north / max(math.cos(math.radians((abs(latitude) + north) / PER_DEGREE)), 1e-9)
    linked = {key for track in tracks for key in track.links}
    for key in list(store.live):
        record, seen_at = store.records[key]
        if not record.live or now - seen_at >= FRESH_S:
            store.live.discard(key)
        elif isinstance(record, TrackRecord) and run_of(key[0]) != run:
            across = abs(record.place[1] - longitude)
            is_near = min(across, 360 * PER_DEGREE - across) < east
            if (is_near and abs(record.place[0] - latitude) < north) or key in linked:
                found.append((key, record, now - seen_at))
    return found
