"""What every format says about a target, in the same words and colours."""

import base64
import math
import time
from collections.abc import Iterable
from datetime import datetime, timezone

from edge_perception.mapping.coordinates import coordinate_texts
from edge_perception.mapping.entries import CONFIRMED, DISMISSED, UNSURE
from edge_perception.mapping.fusion import CANDIDATE, Target

COLUMNS = (  # the first ten are released; new ones may only follow
    *("id", "label", "status", "score", "latitude", "longitude", "uncertainty_m", "last_seen"),
    *("seen_by", "aliases", "rank", "looks", "opinion", "brief", "near_dismissed", "pictures"),
    *("review", "decided_by", "decided_at", "note", "elevation", "mgrs", "sources"),
)
COLOURS = {CONFIRMED: "#1e8c3c", UNSURE: "#8e24aa", CANDIDATE: "#e65100", DISMISSED: "#969696"}
HEADINGS = {CONFIRMED: "Confirmed", UNSURE: "Unsure", CANDIDATE: "Candidates, not yet reviewed"}


def utc(unix_time: float) -> datetime:
    return datetime.fromtimestamp(max(0, round(unix_time)), timezone.utc)


def time_text(unix_time: float) -> str:
    return utc(unix_time).strftime("%Y-%m-%dT%H:%M:%SZ")


def seen_time(target: Target) -> float:
    """When it was last seen, in Unix seconds by this machine's clock."""
    return time.time() - (time.monotonic() - target.seen_at)


def last_seen(target: Target) -> str:
    return time_text(seen_time(target))


def picture_files(target: Target) -> dict[str, bytes]:
    return {f"{target.id}-{n}.jpg": jpeg for n, jpeg in enumerate(target.pictures, 1)}


def data_url(picture: bytes, kind: str = "jpeg") -> str:
    return f"data:image/{kind};base64,{base64.b64encode(picture).decode()}"


def with_review(targets: Iterable[Target], review: str) -> list[Target]:
    return [target for target in targets if target.review == review]


def title_of(target: Target) -> str:
    """Its name on a map. Many maps show no more than that, so a dismissed one has no label."""
    if target.review == DISMISSED:
        return f"DISMISSED {target.id}"
    return f"{target.review} {target.label} {target.id}"


def properties(target: Target) -> dict[str, object]:
    decision = target.decision
    fields = target._asdict() | {
        "last_seen": last_seen(target),
        "looks": target.looks,
        "pictures": tuple(picture_files(target)),
        "review": target.review,
        "decided_by": decision.by if decision else None,
        "decided_at": time_text(decision.time) if decision and decision.time else None,
        "note": target.note,
        "mgrs": _coordinates(target).get("MGRS"),
    }
    return {name: None if _is_nan(fields[name]) else fields[name] for name in COLUMNS}


def property_text(value: object) -> str:
    if value is None:
        return ""
    return " ".join(value) if isinstance(value, tuple) else str(value)


def facts(target: Target) -> list[str]:
    """Describes it for a searcher, in lines of plain text. A dismissed one gets no coordinates."""
    lines = [_review_text(target), *(f"Note by {n.by}: {n.value}" for n in target.notes)]
    if target.review == DISMISSED:
        return lines
    lines += [f"{form}: {text}" for form, text in _coordinates(target).items()]
    if target.has_position:
        height = "" if math.isnan(target.elevation) else f", at {target.elevation:.0f} m elevation"
        lines.append(f"Within {target.uncertainty_m:.1f} m{height}")
    else:
        lines.append("Seen without a position")
    lines += [
        f"Rank {target.rank * 100:.0f}, best score {target.score:.0%}, looks: {target.looks}",
        f"Last seen {last_seen(target)} by {', '.join(target.seen_by)}",
        f"In {', '.join(target.sources)}" if target.sources else "",
        "Only glimpsed" if target.brief else "",
        f"Near dismissed {target.near_dismissed}" if target.near_dismissed else "",
    ]
    return list(filter(None, lines))


def without_markup(text: str) -> str:
    """Disarms tags, since maps show text as HTML after the file's own escapes are gone."""
    return text.replace("<", "\N{FULLWIDTH LESS-THAN SIGN}")


def _review_text(target: Target) -> str:
    if target.review == CANDIDATE or not (decision := target.decision):
        return "Candidate, not yet reviewed"
    when = f" at {time_text(decision.time)}" if decision.time else ""
    start = "Marked unsure" if target.review == UNSURE else target.review.capitalize()
    end = ". Do not go here." if target.review == DISMISSED else ""
    return f"{start} by {decision.by}{when}{end}"


def _coordinates(target: Target) -> dict[str, str]:
    return coordinate_texts(target.latitude, target.longitude) if target.has_position else {}


def _is_nan(value: object) -> bool:
    return isinstance(value, float) and math.isnan(value)
