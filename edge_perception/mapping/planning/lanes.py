"""Divides the search area into parallel lanes, and chooses which stretch a drone sweeps next."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import shapely

from edge_perception.mapping.plane import Place
from edge_perception.mapping.planning.progress import AreaProgress

_STEP_M = 10.0
_MIN_LEG_STEPS, _MAX_LEG_STEPS = 4, 40
_WORTHWHILE_SHARE = 0.25  # of a step's cells; smaller gaps wait until nothing else is left
_OUTSIDE_SHARE_COST = 2.0  # for each metre by which a lane lies outside a drone's share
_GOES_ON_WITHIN_M = 60.0
_MAX_ATTEMPTS = 2

Claim = tuple[float, float, float, float, float]  # a leg's two places, and its width


class Leg(NamedTuple):
    """Steps `first` to `last` of a lane, flown in that order."""

    lane: int
    first: int
    last: int
    direction: int  # 1 or -1

    @property
    def steps(self) -> tuple[int, slice]:
        return self.lane, slice(min(self.first, self.last), max(self.first, self.last) + 1)


class Lanes:
    """Counts the unsearched cells in each step of each lane. Lanes follow the area's longer side.

    Positions are in metres along and across the lanes. A cell is searched from `enough` percent on.
    """

    def __init__(self, progress: AreaProgress, max_spacing: float, enough: int) -> None:
        self.progress, self.max_spacing, self.enough = progress, max_spacing, enough
        self._axes = lane_axes(progress.area.shape)
        self.heading = math.atan2(self._axes[1, 0], self._axes[0, 0])
        corners = shapely.get_coordinates(progress.area.shape) @ self._axes
        self._origin, (length, width) = corners.min(axis=0), np.ptp(corners, axis=0)
        shape = math.ceil(width / max_spacing), math.ceil(length / _STEP_M)
        self.spacing = float(width / shape[0])
        self._sizes = np.zeros(shape, np.int32)
        self._counted: dict[int, np.ndarray] = dict(progress.masks)  # each block's unsearched cells
        for key, mask in progress.masks.items():
            self._count(self._sizes, key, mask, 1)
        self._unsearched, self._attempts = self._sizes.copy(), np.zeros(shape, np.uint8)
        self._version = 0

    def update(self) -> None:
        grid = self.progress.grid
        for key in self._counted.keys() & grid.changed_since(self._version):
            searched = self._counted[key] & (grid.cells(key) >= self.enough)
            if searched.any():
                self._counted[key] = self._counted[key] & ~searched
                self._count(self._unsearched, key, searched, -1)
        self._version = grid.version

    def position_of(self, places: "Place | np.ndarray") -> np.ndarray:
        metres = self.progress.area.plane.to_metres(*np.transpose(places))
        return np.transpose(metres) @ self._axes - self._origin

    def place_of(self, position: np.ndarray) -> Place:
        metres = self._axes @ (position + self._origin)
        latitude, longitude = self.progress.area.plane.to_degrees(*metres)
        return float(latitude), float(longitude)

    def ends_of(self, leg: Leg) -> np.ndarray:
        along = np.array([leg.first - leg.direction / 2, leg.last + leg.direction / 2]) + 0.5
        return np.column_stack([along * _STEP_M, [(leg.lane + 0.5) * self.spacing] * 2])

    def claim_of(self, leg: Leg) -> Claim:
        start, end = map(self.place_of, self.ends_of(leg))
        return *start, *end, self.spacing

    def has_work(self) -> bool:
        return bool(self._unsearched[self._attempts < _MAX_ATTEMPTS].any())

    def unclaimed_share(self, leg: Leg, claims: Sequence[Claim]) -> float:
        """How much of a leg's unsearched ground lies outside the claims; 0 if it has none."""
        unsearched = self._unsearched[leg.steps]
        return unsearched[~self._claimed(claims)[leg.steps]].sum() / max(1, unsearched.sum())

    def note_flown(self, leg: Leg) -> None:
        """Counts an attempt, so that ground which this drone can't search doesn't hold it."""
        self._attempts[leg.steps] = np.minimum(self._attempts[leg.steps] + 1, _MAX_ATTEMPTS)

    def choose(self, at: np.ndarray, claims: Sequence[Claim], rank: int, drones: int) -> Leg | None:
        """Finds the nearest free leg, preferring the `rank`-th of equal shares across the lanes."""
        wanted = (self._unsearched > 0) & (self._attempts < _MAX_ATTEMPTS)
        worthwhile = wanted & (self._unsearched >= _WORTHWHILE_SHARE * self._sizes)
        unclaimed = ~self._claimed(claims)
        work = worthwhile if (worthwhile & unclaimed).any() else wanted
        lanes, starts, stops = runs_of(work & unclaimed)
        if not len(lanes):
            return None
        done_by = np.cumsum(work.sum(axis=1))
        share = done_by[-1] / drones
        own = np.searchsorted(done_by, [rank * share + 0.5, (rank + 1) * share - 0.5])
        across = (lanes + 0.5) * self.spacing - at[1]
        distance = np.hypot(np.array([starts, stops]) * _STEP_M - at[0], across)
        outside = np.abs(lanes - lanes.clip(*own)) * self.spacing
        # Shares shift all the time, and that is no reason to leave a lane half done.
        goes_on = (np.abs(across) < self.spacing / 2) & (distance < _GOES_ON_WITHIN_M)
        cost = distance + _OUTSIDE_SHARE_COST * outside * ~goes_on
        backwards, run = divmod(int(cost.argmin()), len(lanes))
        longest = min(max(round(share), _MIN_LEG_STEPS), _MAX_LEG_STEPS)
        more = min(int(stops[run] - starts[run]), longest) - 1
        first, direction = (int(stops[run]) - 1, -1) if backwards else (int(starts[run]), 1)
        return Leg(int(lanes[run]), first, first + direction * more, direction)

    def _claimed(self, claims: Sequence[Claim]) -> np.ndarray:
        """Masks the steps whose middles lie in a claim. Its drone may have other lanes."""
        claimed, rows = np.zeros(self._sizes.shape, bool), np.reshape(claims, (-1, 5))
        ends = self.position_of(rows[:, :4].reshape(-1, 2)).reshape(-1, 2, 2)
        margins, size = rows[:, 4:] * (0, 0.5), (_STEP_M, self.spacing)
        lows = ((ends.min(axis=1) - margins) / size).round().clip(0).astype(int).tolist()
        highs = ((ends.max(axis=1) + margins) / size).round().clip(0).astype(int).tolist()
        for (first_step, first_lane), (step_stop, lane_stop) in zip(lows, highs, strict=True):
            claimed[first_lane:lane_stop, first_step:step_stop] = True
        return claimed

    def _count(self, counts: np.ndarray, key: int, mask: np.ndarray, change: int) -> None:
        metres = np.stack(np.broadcast_arrays(*self.progress.cell_metres(key)), axis=-1)[mask]
        steps, lanes = ((metres @ self._axes - self._origin) // (_STEP_M, self.spacing)).T
        flat = np.ravel_multi_index((lanes.astype(int), steps.astype(int)), counts.shape, "clip")
        places, numbers = np.unique(flat, return_counts=True)
        counts.flat[places] += (change * numbers).astype(counts.dtype)


def lane_axes(shape: shapely.Geometry) -> np.ndarray:
    """Returns as columns the directions along a shape's longer side, and across it."""
    corners = shapely.get_coordinates(shape.minimum_rotated_rectangle)
    # Rounded, so that every drone picks the same side of a square.
    sides = (side * (np.sign(side[0].round()) or 1) for side in np.diff(corners[:3], axis=0))
    east, north = max(sides, key=lambda side: (round(math.hypot(*side)), side[0]))
    return np.array([[east, -north], [north, east]]) / math.hypot(east, north)


def runs_of(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns the row, start and stop of each unbroken run of True."""
    edges = np.diff(np.pad(mask, ((0, 0), (1, 1))).astype(np.int8), axis=1)
    (rows, starts), (_, stops) = np.nonzero(edges > 0), np.nonzero(edges < 0)
    return rows, starts, stops
