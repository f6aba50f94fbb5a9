"""Stores where each drone flew, as an append-only file of JSON lines beside the mission's log."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from edge_perception.errors import UserError
from edge_perception.mesh.protocol import safe_text

FORMAT, VERSION = "edge_perception tracks", 1
_POINTS_PER_LINE = 100
_NEW_FLIGHT_AFTER_S = 120.0
TrackPoint = tuple[  # Unix time, latitude and longitude
    Annotated[float, Meta(ge=0, lt=1 << 35)],
    Annotated[float, Meta(ge=-90, le=90)],
    Annotated[float, Meta(ge=-180, le=180)],
]
Tracks = dict[str, list[TrackPoint]]  # by drone, in the order of time


class _Line(msgspec.Struct):
    version: Any = VERSION
    drone: str = ""
    points: list[TrackPoint] = []


def tracks_file(folder: Path, mission: str) -> Path:
    return folder / f"{mission}.tracks.jsonl"


def flights_of(points: Sequence[TrackPoint]) -> list[list[TrackPoint]]:
    """Splits a track where it has a long pause, since nobody knows the way between."""
    flights: list[list[TrackPoint]] = []
    for point in points:
        if not flights or point[0] - flights[-1][-1][0] > _NEW_FLIGHT_AFTER_S:
            flights.append([])
        flights[-1].append(point)
    return flights


def append_track(folder: Path, mission: str, drone: str, points: Sequence[TrackPoint]) -> None:
    """Adds points to a member's folder. May raise OSError."""
    rows = [(round(float(t), 2), round(float(y), 7), round(float(x), 7)) for t, y, x in points]
    folder.mkdir(parents=True, exist_ok=True)
    with tracks_file(folder, mission).open("ab") as file:
        lines: list[dict] = [] if file.tell() else [{"format": FORMAT, "version": VERSION}]
        for start in range(0, len(rows), _POINTS_PER_LINE):
            lines.append({"drone": drone, "points": rows[start : start + _POINTS_PER_LINE]})
        file.write(b"\n" + msgspec.json.Encoder().encode_lines(lines))  # ends a line that was cut


def read_tracks(folder: Path, mission: str, warn: Callable[[str], None]) -> Tracks:
    """Joins the tracks of all members under a folder, and skips damaged lines."""
    points: dict[str, set[TrackPoint]] = {}
    for path in folder.rglob(tracks_file(folder, mission).name):
        damaged = 0
        for text in filter(bytes.strip, path.read_bytes().splitlines()):
            try:
                line = msgspec.json.decode(text, type=_Line)
            except (ValueError, msgspec.DecodeError):
                damaged += 1
                continue
            if line.version != VERSION:
                raise UserError(f"{path} has version {line.version!r:.20}; update edge_perception")
            points.setdefault(safe_text(line.drone), set()).update(line.points)
        if damaged:
            warn(f"{path}: skipped {damaged} damaged lines")
    return {drone: sorted(track) for drone, track in sorted(points.items()) if track}
