"""Builds state.json, the whole map at once, for other programs."""

from typing import Any

from msgspec.structs import asdict

from edge_perception.console.descriptions import describe_area, goal_of, place_of
from edge_perception.console.host import Snapshot
from edge_perception.mapping.distances import east_north_offsets
from edge_perception.mapping.fusion import Target, in_order_found, mapped_targets

_PLAIN_FIELDS = (
    *("id", "label", "score", "latitude", "longitude", "uncertainty_m", "status", "seen_by"),
    *("aliases", "thumbnail", "seen_at", "live", "rank", "opinion", "brief", "near_dismissed"),
    *("looks", "review", "note", "elevation"),
)


def whole_state(snapshot: Snapshot) -> dict[str, Any]:
    """Has the mission, the drones, every target, the other candidates, and the search."""
    found, now = in_order_found(snapshot.candidates), snapshot.now
    drones = [
        {**asdict(status), "payload": None, "place": status.place, "age_s": now - heard_at}
        for heard_at, status in sorted(snapshot.drones, key=lambda drone: drone[1].name)
    ]
    targets = [_fields(target, now) for target in mapped_targets(found)]
    others = [_fields(target, now) for target in found if not target.is_mapped]
    if placed := [item for item in (*targets, *drones, *others) if item["place"]]:
        offsets = east_north_offsets([item["place"] for item in placed], placed[0]["place"])
        for item, metres in zip(placed, offsets.round(2).tolist(), strict=True):
            item["metres"] = metres
    released = {"mission": snapshot.mission._asdict(), "drones": drones, "targets": targets}
    return released | {"other_candidates": others, "search": _search(snapshot)}


def _search(snapshot: Snapshot) -> dict[str, Any]:
    plans = snapshot.plans
    return {
        "area": describe_area(snapshot.area),
        "searched_share": snapshot.shares[0],
        "detection_chance": snapshot.shares[1],
        "states": {name: plan.state for name, plan in plans.items()},
        "goals": {name: goal for name, plan in plans.items() if (goal := goal_of(plan))},
    }


def _fields(target: Target, now: float) -> dict[str, Any]:
    """msgspec writes the thumbnail in base64, and NaN as null."""
    return {name: getattr(target, name) for name in _PLAIN_FIELDS} | {
        "place": place_of(target),
        "age_s": now - target.seen_at,
        "in_view": target.in_view(now),
    }
