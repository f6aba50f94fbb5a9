"""Describes the parts of a mission for the page. Places are latitudes and longitudes."""

import zlib
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np
import shapely

from edge_perception.console.drone_health import drone_health
from edge_perception.console.host import Snapshot
from edge_perception.mapping.coordinates import coordinate_texts
from edge_perception.mapping.coverage.blocks import cell_centres
from edge_perception.mapping.fusion import Target
from edge_perception.mapping.link_quality import cells as link_cells
from edge_perception.mapping.link_quality.link_map import Reception
from edge_perception.mapping.link_quality.trends import PlaceLatency
from edge_perception.mapping.pictures import source_of, subject_of
from edge_perception.mapping.plane import Place
from edge_perception.mapping.planning.area import SearchArea
from edge_perception.mapping.planning.roster import PeerState
from edge_perception.mapping.tracks import TrackPoint
from edge_perception.mesh.protocol import MemberStatus

_PLAIN_FIELDS = (
    *("id", "aliases", "label", "score", "rank", "opinion", "looks", "brief", "near_dismissed"),
    *("uncertainty_m", "elevation", "seen_by", "seen_at", "live", "created", "note"),
)
_TRACK_TOLERANCE_DEG = 5e-6  # half a metre
_TRACK_BREAK_S = 60.0  # across a longer silence, nobody knows where the drone flew


def opaque(value: object) -> str:
    """JSON as text, for what a page only hands back. JavaScript would round a record's key."""
    return msgspec.json.encode(value).decode()


def picture_name(jpeg: bytes) -> str:
    """Goes by its content, so that a browser fetches it once."""
    return f"{zlib.crc32(jpeg):08x}.jpg"


def place_of(target: Target) -> Place | None:
    return (target.latitude, target.longitude) if target.has_position else None


def describe_candidate(target: Target) -> dict[str, Any]:
    place = place_of(target)
    return {name: getattr(target, name) for name in _PLAIN_FIELDS} | {
        "status": target.review,
        "decided_at": target.decision.time if target.decision else 0,
        "place": place,
        "coordinates": coordinate_texts(*place) if place else {},
        "evidence": opaque(target.records),
        "pictures": [_describe_picture(target, jpeg) for jpeg in target.pictures],
    }


def _describe_picture(target: Target, jpeg: bytes) -> dict[str, Any]:
    subject = subject_of(jpeg)
    url = f"pictures/{target.id}/{picture_name(jpeg)}"
    return {"url": url, "box": subject.box if subject else None, "source": source_of(jpeg)}


def describe_drone(heard_at: float, status: MemberStatus, snapshot: Snapshot) -> dict[str, Any]:
    plan = snapshot.plans.get(status.name, PeerState(status.name))
    health = drone_health(status, plan.state, snapshot.now - heard_at)
    return health._asdict() | {
        "name": status.name,
        "place": status.place,
        "goal": None if health.is_silent else goal_of(plan),
        "model": status.model,
        "heard_at": heard_at if health.is_silent else None,  # else it would always be news
    }


def goal_of(plan: PeerState) -> Place | None:
    return plan.look or (plan.leg[2:4] if plan.leg else None)


def describe_area(area: SearchArea | None) -> list[list[Place]]:
    """Lists its outer rings and its holes alike."""
    return [ring[:, ::-1].tolist() for outline in area.outlines for ring in outline] if area else []


def describe_block(key: int, cells: np.ndarray) -> dict[str, Any]:
    """Its chances are in rows from the north. Corners are the south-west and the north-east."""
    latitudes, longitudes = (_edges(centres.ravel()) for centres in cell_centres(key))
    rows, columns = np.nonzero(cells)
    seen = (rows.min(), columns.min()), (rows.max() + 1, columns.max() + 1)
    return {
        "corners": [(latitudes[end], longitudes[end]) for end in (0, -1)],
        "seen_corners": [(latitudes[row], longitudes[column]) for row, column in seen],
        "cells": cells[::-1].tobytes(),
    }


def _edges(centres: np.ndarray) -> list[float]:
    half = (centres[1] - centres[0]) / 2
    return np.append(centres - half, centres[-1] + half).round(7).tolist()


def describe_link(poor: tuple[int, Reception]) -> dict[str, Any]:
    """The highest band of heights has no ceiling."""
    cell, reception = poor
    band = link_cells.band_of(cell)
    return {
        "corners": link_cells.corners_of_cell(cell),
        "heights_m": link_cells.BAND_FLOORS_M[band : band + 2],
        "heard_share": round(reception.heard_share, 2),
        "is_shadow": reception.is_shadow,
    }


def describe_rising(latencies: Sequence[PlaceLatency]) -> list[dict[str, Any]]:
    return [
        {"corners": link_cells.corners_of_block(block), "from_ms": from_ms, "ms": ms}
        for block, ms, from_ms in latencies
        if from_ms is not None
    ]


def describe_track(points: Sequence[TrackPoint]) -> list[list[Place]]:
    """Returns lines, without the points that make no visible difference."""
    table = np.array(points)
    parts = np.split(table[:, 1:], np.flatnonzero(np.diff(table[:, 0]) > _TRACK_BREAK_S) + 1)
    lines = (shapely.LineString(part) for part in parts if len(part) > 1)
    simplified = (line.simplify(_TRACK_TOLERANCE_DEG, preserve_topology=False) for line in lines)
    return [shapely.get_coordinates(line).round(6).tolist() for line in simplified]
