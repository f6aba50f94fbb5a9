import numpy as np
import pytest
import shapely

from edge_perception.mapping.coverage.grid import CoverageGrid
from edge_perception.mapping.coverage.recorder import CoverageRecorder
from edge_perception.mapping.plane import Plane
from edge_perception.mapping.planning.area import SearchArea
from edge_perception.mapping.planning.gaps import gap_lanes, gap_outlines
from edge_perception.mapping.planning.progress import AreaProgress
from support.searches import CAMERA, MODEL, WHOLE, view
from support.swarm import HOME

PLANE = Plane(HOME)
CORNERS = PLANE.to_degrees(np.array([0, 400, 400, 0]), np.array([0, 0, 200, 200]))
AREA = SearchArea.of([[np.column_stack(CORNERS[::-1])]])


def fly(grid, lanes):
    recorder = CoverageRecorder(grid)
    for start, end in lanes:
        for east, north in np.linspace(start, end, 15):
            recorder.record(view(east, north), CAMERA, WHOLE, MODEL)
    return grid


def hectares(outline):
    ring, *holes = (np.column_stack(PLANE.to_metres(*ring.T[::-1])) for ring in outline)
    return shapely.Polygon(ring, holes).area / 1e4


def test_outlines_are_what_a_flight_has_left():
    assert list(map(hectares, gap_outlines(AREA, CoverageGrid()))) == pytest.approx([8], abs=0.02)
    grid = fly(CoverageGrid(), [((0, 80), (400, 80))])  # from 48 m to 112 m north
    assert list(map(hectares, gap_outlines(AREA, grid))) == pytest.approx([3.5, 1.9], abs=0.2)
    assert list(map(hectares, gap_outlines(AREA, grid, 99))) == pytest.approx([8], abs=0.02)
    [(_, hole)] = gap_outlines(AREA, fly(CoverageGrid(), [((200, 100), (200, 100))]))
    assert hectares([hole]) == pytest.approx(0.3, abs=0.05)


def test_flying_the_lanes_closes_the_gaps():
    grid = fly(CoverageGrid(), [((0, 80), (400, 80)), ((0, 170), (200, 170))])
    route = np.array(
        [[PLANE.to_metres(*end) for end in lane] for lane in gap_lanes(AREA, grid, 50)]
    )
    assert np.linalg.norm(route[1:, 0] - route[:-1, 1], axis=1).max() < 120
    assert np.linalg.norm(route[:, 0] - route[:, 1], axis=1).sum() < 1250  # of 1,600 m in all
    assert AreaProgress(AREA, fly(grid, route)).shares()[0] == 1
    assert gap_lanes(AREA, grid, 50) == []
