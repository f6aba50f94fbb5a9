"""The parts of a search area that are still to be searched, as outlines and as lanes to fly.

A cell counts as searched once its chance has reached `enough_percent`.
"""

import itertools
import math
from collections.abc import Iterator

import numpy as np
import shapely

from edge_perception.mapping.coverage.blocks import CELL_M, SIDE
from edge_perception.mapping.coverage.grid import CoverageGrid
from edge_perception.mapping.coverage.raster import draw_coverage
from edge_perception.mapping.plane import Place
from edge_perception.mapping.planning.area import MAX_ACROSS_KM, Outline, SearchArea
from edge_perception.mapping.planning.lanes import lane_axes, runs_of

_MIN_GAP_M2 = 3 * CELL_M**2  # a smaller one is within the error of the drone's position
_REACH_M = MAX_ACROSS_KM * 1e3 / 2 + SIDE * CELL_M


def gap_outlines(area: SearchArea, grid: CoverageGrid, enough_percent: int = 1) -> list[Outline]:
    """Returns each gap's closed ring and holes, largest gap first."""

    def degrees(ring: shapely.LinearRing) -> np.ndarray:
        return np.column_stack(area.plane.to_degrees(*shapely.get_coordinates(ring).T)[::-1])

    return [list(map(degrees, shapely.get_rings(gap))) for gap in _gaps(area, grid, enough_percent)]


def gap_lanes(
    area: SearchArea, grid: CoverageGrid, spacing_m: float, enough_percent: int = 1
) -> list[tuple[Place, Place]]:
    """Returns the start and end of each stretch to fly. Each starts nearest to the last's end."""
    gaps = _gaps(area, grid, enough_percent)
    lanes = np.array([lane for gap in gaps for lane in _lanes_over(gap, spacing_m)])
    at, route = area.shape.bounds[:2], []
    while len(lanes):
        nearest, side = divmod(int(np.linalg.norm(lanes - at, axis=2).argmin()), 2)
        ends = lanes[nearest, [side, 1 - side]]
        start, end = map(tuple, np.transpose(area.plane.to_degrees(*ends.T)).tolist())
        route.append((start, end))
        at, lanes = ends[1], np.delete(lanes, nearest, axis=0)
    return route


def _gaps(area: SearchArea, grid: CoverageGrid, enough_percent: int) -> list[shapely.Polygon]:
    percent, west, south = draw_coverage(grid, area.plane, _REACH_M)
    rows, starts, stops = np.multiply(runs_of(percent >= enough_percent), CELL_M)
    searched = shapely.box(west + starts, south + rows, west + stops, south + rows + CELL_M)
    gaps = shapely.get_parts(area.shape - shapely.union_all([shapely.Polygon(), *searched]))
    large = (gap.simplify(0) for gap in gaps if gap.area >= _MIN_GAP_M2)
    return sorted(large, key=lambda gap: -gap.area)


def _lanes_over(gap: shapely.Polygon, spacing_m: float) -> Iterator[np.ndarray]:
    """Yields the two ends of each lane. They follow the gap's longer side."""
    axes = lane_axes(gap)
    turned = shapely.transform(gap, lambda points: points @ axes).buffer(0)
    left, low, right, high = turned.bounds
    edges = np.linspace(low, high, math.ceil((high - low) / spacing_m) + 1)
    for bottom, top in itertools.pairwise(edges):
        parts = shapely.get_parts(turned & shapely.box(left, bottom, right, top))
        # Parts that nearly follow each other are flown in one go.
        spans = [shapely.box(p.bounds[0], 0, p.bounds[2] + spacing_m, 1) for p in parts if p.area]
        for span in shapely.get_parts(shapely.union_all(spans)):
            start, _, stop, _ = span.bounds
            yield np.column_stack([(start, stop - spacing_m), [(bottom + top) / 2] * 2]) @ axes.T
