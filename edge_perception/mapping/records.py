"""Converts sightings to the map's entries."""

import math

from edge_perception.mapping.distances import PER_DEGREE
from edge_perception.mapping.entries import Elevation, Glimpse, Key, Record, TrackRecord
from edge_perception.mapping.geolocation import Sighting

_MAX_ERROR_M = 1e6


def record_of(
    sighting: Sighting,
    created: int,
    span: tuple[int, int],
    share: int = 100,
    seen: int | None = None,
) -> Record:
    """Makes a record that has ended, of someone who stood still.

    It is a Glimpse if it has no position, or a `share` under 100. `seen` is the part of the span
    for which it was in view.
    """
    head = 0, 0, 0, created, sighting.label, round(min(max(sighting.score, 0), 1) * 100)
    seen = span[1] - span[0] if seen is None else seen
    if math.isnan(sighting.latitude):
        return Glimpse(*head, None, 0, 0, span, False, False, seen, share)
    place, error, jitter = place_of(sighting), _to_cm(sighting.error), _to_cm(sighting.jitter)
    if share < 100:
        return Glimpse(*head, place, error, jitter, span, False, False, seen, share)
    return TrackRecord(*head, place, place, error, jitter, span, False, False, ())


def elevation_of(sighting: Sighting, record: Key) -> Elevation | None:
    if not math.isfinite(sighting.elevation):
        return None
    return Elevation(0, 0, 0, record, round(sighting.elevation * 10))


def place_of(sighting: Sighting) -> tuple[int, int]:
    return round(sighting.latitude * PER_DEGREE), round(sighting.longitude * PER_DEGREE)


def _to_cm(metres: float) -> int:
    return math.ceil(min(metres, _MAX_ERROR_M) * 100)
