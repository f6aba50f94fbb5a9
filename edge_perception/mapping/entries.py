"""The entries of a mission's map. The order of their fields is the stored format, and the mesh's.

Records and decisions are released, and a released member refuses any other row. So the other kinds,
the evidence entries, travel in a stream of their own.
"""

from typing import Annotated, Any, NamedTuple

from msgspec import Meta, ValidationError, convert

from edge_perception.mesh.protocol import BadMessageError, Count, safe_text

CONFIRMED, DISMISSED, FOUND = "confirmed", "dismissed", "found"
UNSURE = "unsure"  # a decision that leaves the status at FOUND, since the statuses are released
MAX_LINKS, MAX_NUMBER, MAX_TEXT = 6, 1 << 50, 300
_Number = Annotated[int, Meta(ge=0, le=MAX_NUMBER)]
_Percent = Annotated[int, Meta(ge=0, le=100)]
_Place = tuple[
    Annotated[int, Meta(ge=-900_000_000, le=900_000_000)],
    Annotated[int, Meta(ge=-1_800_000_000, le=1_800_000_000)],
]
_Tenths = Annotated[int, Meta(ge=0, lt=1 << 40)]
_Status = Annotated[str, Meta(pattern=f"^({CONFIRMED}|{DISMISSED}|{FOUND})$")]
_Decision = Annotated[str, Meta(pattern=f"^({CONFIRMED}|{DISMISSED}|{FOUND}|{UNSURE})$")]
_UnixTime = Annotated[int, Meta(ge=0, lt=1 << 35)]  # by its origin's clock; shown, never compared
Key = tuple[Count, Count]  # an origin, and the number of one of its entries


class TrackRecord(NamedTuple):
    """One object, for as long as one origin tracked it."""

    number: _Number
    change: _Number
    updated: _Number  # the Lamport time of its last change
    created: _Number  # and of its first
    label: str
    score: _Percent  # the best
    place: _Place  # latitude and longitude, in 1e-7 degrees
    first_place: _Place
    error_cm: _Number
    jitter_cm: _Number
    span: tuple[_Tenths, _Tenths]  # tenths of a second since its origin started
    live: bool
    has_thumbnail: bool
    links: tuple[Key, ...]  # other drones' records that its origin matched with it


class OperatorDecision(NamedTuple):
    """Confirms or dismisses the target that a record is part of."""

    number: _Number
    change: _Number
    updated: _Number
    record: Key
    status: _Status


class Glimpse(NamedTuple):
    """A record that is brief, or has no position. A later TrackRecord of its key replaces it."""

    number: _Number
    change: _Number
    updated: _Number
    created: _Number
    label: str
    score: _Percent
    place: _Place | None
    error_cm: _Number
    jitter_cm: _Number
    span: tuple[_Tenths, _Tenths]
    live: bool
    has_thumbnail: bool
    seen: _Tenths  # the part of its span for which it was in view
    share: _Percent  # of the time and the sightings that make a target


class SeenRecord(NamedTuple):
    """A record, as it was when an operator looked at it."""

    key: Key
    score: _Percent
    walked: bool


class Review(NamedTuple):
    """Says exactly what the OperatorDecision with the same key covers."""

    number: _Number
    change: _Number
    updated: _Number
    status: _Decision
    seen: tuple[SeenRecord, ...]
    by: str = ""
    time: _UnixTime = 0


class OperatorNote(NamedTuple):
    """What an operator wrote about a target. It replaces the earlier notes on its records."""

    number: _Number
    change: _Number
    updated: _Number
    records: tuple[Key, ...]
    text: str
    by: str
    time: _UnixTime


class Undo(NamedTuple):
    """Takes back a decision or a note.

    The OperatorDecision with the same key gives released members the status that results.
    """

    number: _Number
    change: _Number
    updated: _Number
    records: tuple[Key, ...]
    undone: Key
    by: str
    time: _UnixTime


class MissionName(NamedTuple):
    """Renames the mission."""

    number: _Number
    change: _Number
    updated: _Number
    text: str


class Elevation(NamedTuple):
    """The height of the ground at a record, for which a TrackRecord has no field."""

    number: _Number
    change: _Number
    updated: _Number
    record: Key
    decimetres: Annotated[int, Meta(ge=-MAX_NUMBER, le=MAX_NUMBER)]


class Distinction(NamedTuple):
    """Says that a record is of something else than these others, although it lies near them."""

    number: _Number
    change: _Number
    updated: _Number
    record: Key
    others: tuple[Key, ...]


class BetterPicture(NamedTuple):
    """Announces a further picture of a record, which is stored under this entry's key."""

    number: _Number
    change: _Number
    updated: _Number
    record: Key


class Opinion(NamedTuple):
    """How likely a station finds it that one picture of a record shows a person."""

    number: _Number
    change: _Number
    updated: _Number
    record: Key
    picture: Key
    per_mille: Annotated[int, Meta(ge=0, le=1000)]


Record = TrackRecord | Glimpse
RECORD_KINDS = TrackRecord, Glimpse
Action = OperatorDecision | Review | OperatorNote  # what an operator can undo
Annotation = Action | Undo | BetterPicture | Opinion | Elevation | Distinction  # of records
Entry = Record | Annotation | MissionName
_TAGS: dict[type, str] = {
    Glimpse: "g",
    Review: "r",
    OperatorNote: "n",
    Undo: "u",
    MissionName: "m",
    BetterPicture: "p",
    Opinion: "o",
    Elevation: "e",
    Distinction: "d",
}
_KINDS = {tag: kind for kind, tag in _TAGS.items()}


def is_evidence(entry: Entry) -> bool:
    return type(entry) in _TAGS


def records_of(entry: Annotation) -> tuple[Key, ...]:
    if isinstance(entry, Review):
        return tuple(seen.key for seen in entry.seen)
    return entry.records if isinstance(entry, OperatorNote | Undo) else (entry.record,)


def to_row(entry: Entry, age_s: float) -> list[Any]:
    """Returns the age in ms, an evidence entry's tag, and then the fields."""
    age_ms = round(max(0.0, age_s) * 1e3)
    return [age_ms, _TAGS[type(entry)], *entry] if is_evidence(entry) else [age_ms, *entry]


def from_row(row: Any, evidence: bool) -> tuple[Entry, float] | None:
    """Validates a row. Returns its entry and age, or None for a kind from a later release."""
    if not (isinstance(row, list) and len(row) > 1):
        raise BadMessageError(f"{row!r:.80} is not a map entry")
    kind: Any = OperatorDecision if len(row) == 1 + len(OperatorDecision._fields) else TrackRecord
    try:
        if evidence and not (kind := _KINDS.get(convert(row[1], str))):
            return None
        entry, age_ms = convert(row[1 + evidence :], kind), convert(row[0], _Number)
    except ValidationError as error:
        raise BadMessageError(safe_text(str(error))) from None
    if kind is TrackRecord and len(entry.links) > MAX_LINKS:
        entry = entry._replace(links=entry.links[:MAX_LINKS])
    for name in ("label",) if kind in RECORD_KINDS else ("by", "text"):
        if (text := getattr(entry, name, "")) != safe_text(text):
            entry = entry._replace(**{name: safe_text(text)})
    return entry, age_ms / 1e3


def target_id(key: Key) -> str:
    return f"{run_of(key[0]):08x}-{key[1]}"


def run_of(origin: int) -> int:
    """The bits that all origins of one run of a member's camera have in common."""
    return origin >> 31
