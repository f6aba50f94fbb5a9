"""Builds what the station's page and other programs fetch, from a snapshot of the map."""

import heapq
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from msgspec.structs import asdict

from edge_perception.mapping.entries import DISMISSED
from edge_perception.mapping.export import east_north_offsets
from edge_perception.mapping.fusion import Target, in_order_found, in_review_order
from edge_perception.mapping.store import Mission
from edge_perception.mesh.protocol import MemberStatus

VIEWS: dict[str, Callable[[Target], bool]] = {
    "review": lambda target: target.status != DISMISSED,
    "unplaced": lambda target: target.status != DISMISSED and not target.has_position,
    "dismissed": lambda target: target.status == DISMISSED,
}
_ROWS, _NEWEST, _MAX_DOTS = 25, 3, 500


class Snapshot(NamedTuple):
    """Taken on the station's loop, so that the slow work can be done on another thread."""

    mission: Mission
    candidates: list[Target]
    peers: list[tuple[float, MemberStatus]]
    notice: str
    search: dict[str, Any]  # the search area, coverage and progress
    now: float


def whole_state(snapshot: Snapshot) -> dict[str, Any]:
    """Builds state.json: the mission, the drones, every target, and the other candidates."""
    found, now = in_order_found(snapshot.candidates), snapshot.now
    drones = _drones(snapshot)
    targets = [_fields(target, now) for target in found if target.is_mapped]
    others = [_fields(target, now) for target in found if not target.is_mapped]
    if placed := [item for item in (*targets, *drones, *others) if item["place"]]:
        offsets = east_north_offsets([item["place"] for item in placed], placed[0]["place"])
        for item, metres in zip(placed, offsets.round(2).tolist(), strict=True):
            item["metres"] = metres
    mission = snapshot.mission._asdict()
    released = {"mission": mission, "drones": drones, "targets": targets}
    return released | {"other_candidates": others, "search": snapshot.search}


def review_page(
    snapshot: Snapshot, view: str, page: int, picture_url: Callable[[bytes], str]
) -> dict[str, Any]:
    """Builds review.json: one page of a view. Its size doesn't grow with the map."""
    now, ranked = snapshot.now, in_review_order(snapshot.candidates)
    views = {name: list(filter(belongs, ranked)) for name, belongs in VIEWS.items()}
    mapped = [target for target in views["review"] if target.is_mapped]
    pages = max(1, -(-len(views[view]) // _ROWS))
    first = min(page, pages - 1) * _ROWS
    listed = views[view][first : first + _ROWS]
    # However low its rank, a new target is shown at once.
    newest = heapq.nlargest(_NEWEST, mapped, key=lambda target: target.created)
    newest = [t for t in newest if view == "review" and not first and t not in listed]

    def rows(targets: Sequence[Target]) -> list[dict[str, Any]]:
        return [{**_fields(t, now), "pictures": [*map(picture_url, t.pictures)]} for t in targets]

    return {
        "mission": snapshot.mission._asdict(),
        "notice": snapshot.notice,
        "drones": _drones(snapshot),
        "search": snapshot.search,
        "counts": {name: len(targets) for name, targets in views.items()},
        "found": len(mapped),
        "in_view": sum(target.in_view(now) for target in mapped if target.live),
        "page": first // _ROWS,
        "pages": pages,
        "first_number": first + 1,
        "rows": rows(listed),
        "newest": rows(newest),
        "dots": [
            {"id": t.id, "place": (t.latitude, t.longitude), "status": t.status}
            for t in mapped[:_MAX_DOTS]
        ],
    }


def _drones(snapshot: Snapshot) -> list[dict[str, Any]]:
    newest = sorted(snapshot.peers, key=lambda peer: peer[0])
    statuses = {status.name: (at, status) for at, status in newest if status.drone}
    return [
        {**asdict(status), "payload": None, "place": status.place, "age_s": snapshot.now - at}
        for _, (at, status) in sorted(statuses.items())
    ]


def _fields(target: Target, now: float) -> dict[str, Any]:
    """msgspec writes the thumbnail in base64, and NaN as null."""
    fields = target._asdict()
    del fields["pictures"], fields["records"], fields["created"]
    return fields | {
        "looks": target.looks,
        "thumbnail": target.thumbnail,
        "place": (target.latitude, target.longitude) if target.has_position else None,
        "age_s": now - target.seen_at,
        "in_view": target.in_view(now),
    }
