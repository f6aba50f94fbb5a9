"""Draws a mission as one picture, with north up."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from edge_perception.mapping.coverage.blocks import CELL_M
from edge_perception.mapping.coverage.grid import CoverageGrid
from edge_perception.mapping.coverage.raster import draw_coverage, middle_of
from edge_perception.mapping.export import fields
from edge_perception.mapping.export.contents import MissionExport
from edge_perception.mapping.fusion import Target
from edge_perception.mapping.plane import Place, Plane
from edge_perception.mapping.tracks import flights_of

_SIDE, _MARGIN, _LEGEND_WIDTH, _LINE_HEIGHT = 900, 70, 380, 20
_LEGEND_LINES = _SIDE // _LINE_HEIGHT - 2
_PAPER, _INK, _TRACK, _SEARCHED = 255, (40, 40, 40), (192, 101, 21), (250, 228, 200)
_MIN_ACROSS_M = 10


class _Canvas:
    """A square picture that holds all of the places."""

    def __init__(self, places: np.ndarray) -> None:
        self.bgr = np.full((_SIDE, _SIDE, 3), _PAPER, np.uint8)
        self._plane = Plane(tuple(places[0]))
        metres = np.column_stack(self._plane.to_metres(*places.T))
        self.zoom = (_SIDE - 2 * _MARGIN) / max(np.ptp(metres, axis=0).max(), _MIN_ACROSS_M)
        self._middle = (metres.min(axis=0) + metres.max(axis=0)) / 2

    def pixels(self, places: "Sequence[Place] | np.ndarray") -> np.ndarray:
        metres = np.column_stack(self._plane.to_metres(*np.transpose(places)))
        return self._from_metres(metres).round().astype(np.int32)

    def line(self, places: np.ndarray, colour: tuple[int, ...], is_closed: bool) -> None:
        cv2.polylines(
            self.bgr, [self.pixels(places)], is_closed, colour, 1 + is_closed, cv2.LINE_AA
        )

    def shade(self, grid: CoverageGrid) -> None:
        percent, west, south = draw_coverage(grid, self._plane)
        if percent.size:
            x, y = self._from_metres(np.array([west, south]) + CELL_M / 2)
            step = CELL_M * self.zoom
            matrix = np.array([[step, 0, x], [0, -step, y]])
            seen = cv2.warpAffine(percent, matrix, (_SIDE, _SIDE), flags=cv2.INTER_NEAREST)
            self.bgr[seen > 0] = _SEARCHED

    def _from_metres(self, metres: np.ndarray) -> np.ndarray:
        return (metres - self._middle) * (self.zoom, -self.zoom) + _SIDE / 2


def write_png(contents: MissionExport) -> bytes:
    targets = contents.places_to_go
    legend = np.full((_SIDE, _LEGEND_WIDTH, 3), _PAPER, np.uint8)
    lines = [f"{n}  {t.id}  {t.review}  {', '.join(t.seen_by)}" for n, t in enumerate(targets, 1)]
    if (more := len(lines) - _LEGEND_LINES) > 0:
        lines[_LEGEND_LINES:] = [f"and {more} more"]
    for number, line in enumerate(lines, 1):
        _write(legend, line, 0, 8 + number * _LINE_HEIGHT)
    return cv2.imencode(".png", np.hstack([draw_overview(contents, targets), legend]))[1].tobytes()


def draw_overview(contents: MissionExport, numbered: Sequence[Target]) -> np.ndarray:
    """Draws the coverage, the area, the tracks, and these targets with numbers from 1."""
    placed = [(n, target) for n, target in enumerate(numbered, 1) if target.has_position]
    places = [(target.latitude, target.longitude) for _, target in placed]
    outlines = contents.area.outlines if contents.area else ()
    rings = [ring[:, ::-1] for outline in outlines for ring in outline]
    tracks = [np.array(f)[:, 1:] for points in contents.tracks.values() for f in flights_of(points)]
    everywhere = np.vstack([np.reshape(places, (-1, 2)), *rings, *tracks])
    middle = contents.grid and middle_of(contents.grid)
    canvas = _Canvas(everywhere if len(everywhere) else np.array([middle or (0.0, 0.0)]))
    if contents.grid:
        canvas.shade(contents.grid)
    for track in tracks:
        canvas.line(track, _TRACK, is_closed=False)
    for ring in rings:
        canvas.line(ring, _INK, is_closed=True)
    for (number, target), place in reversed(list(zip(placed, places, strict=True))):
        x, y = canvas.pixels([place])[0].tolist()
        colour = tuple(bytes.fromhex(fields.COLOURS[target.review][1:])[::-1])
        radius = round(min(target.uncertainty_m * canvas.zoom, _SIDE))
        cv2.circle(canvas.bgr, (x, y), radius, colour, 1, cv2.LINE_AA)
        cv2.circle(canvas.bgr, (x, y), 5, colour, -1, cv2.LINE_AA)
        _write(canvas.bgr, str(number), x + 7, y - 5)
    bar_m = 10 ** math.floor(math.log10(300 / canvas.zoom))
    cv2.line(canvas.bgr, (20, _SIDE - 20), (20 + round(bar_m * canvas.zoom), _SIDE - 20), _INK, 2)
    _write(canvas.bgr, f"{bar_m:g} m", 20, _SIDE - 30)
    caption = "North is up. A circle holds 95%. Searched ground is shaded. Dismissed: not drawn."
    _write(canvas.bgr, caption, 20, 28)
    return canvas.bgr


def _write(bgr: np.ndarray, text: str, x: int, y: int) -> None:
    cv2.putText(bgr, text, (x, y), cv2.FONT_HERSHEY_SIMPLEX, 0.5, _INK, 1, cv2.LINE_AA)
