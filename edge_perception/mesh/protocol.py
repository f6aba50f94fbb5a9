"""The messages of the mesh, and their encoding: a line of JSON, and then the payload.

Tags and field names are released, and never change. Unknown ones are passed over, so a release can
add more. Times are durations in seconds, since the clocks of two machines are never compared.
"""

import json
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

MAX_PAYLOAD_BYTES = 1 << 20
_MAX_HEAD_BYTES = 1 << 16
_MAX_TEXT = 300

Count = Annotated[int, Meta(ge=0, le=(1 << 63) - 1)]
Amount = Annotated[float, Meta(ge=0, le=1e6)]  # a duration, share or score
Labels = tuple[str, ...]
Counts = tuple[Count, ...]


class BadMessageError(ValueError):
    """A message can't be read, or holds values that can't be right."""


class Hello(Struct, frozen=True):
    """Announces a member, once or twice a second."""

    name: str
    serves: bool
    revocations: Count = 0  # a digest of those that it knows
    payload: bytes = b""  # with keys, its credentials
    ros_distro: str = ""  # such as humble; released members don't say


class RevocationList(Struct, frozen=True):
    payload: bytes


class MemberStatus(Struct, frozen=True):
    """A member's state, for the console. Its payload lists the map changes that it has."""

    mission: str
    mission_name: str = ""
    name: str = ""
    drone: bool = False
    model: str = ""
    model_hash: str = ""
    rung: str = ""
    latency_ms: Amount = 0.0
    degraded: str = ""
    server: str = ""
    round_trip_ms: Amount = 0.0
    loss: Amount = 0.0
    no_position: str = ""
    from_south: Amount = 0.0  # degrees from the south pole, and from the date line; 0 if unknown
    from_west: Amount = 0.0
    payload: bytes = b""
    classes: Labels = ()  # that a drone looks for; empty if they are many, or it doesn't say
    # What MissionSelector compares. Released members send none of these.
    held_mission: str = ""  # `mission` is the default until it is safe to announce this one
    in_use_s: Amount = 0.0
    order: Count = 0  # the serial of the operator's order that chose it; 0 if it is from the disk
    order_age_s: Amount = 0.0
    highest_mission: Count = 0  # the highest number that it has heard of
    incomplete: Counts = ()  # origins of which a damaged log has lost some changes
    made_room: Count = 0  # candidates that a full map has dropped

    def at(self, latitude: float, longitude: float) -> "MemberStatus":
        from_south, from_west = round(float(latitude) + 90, 6), round(float(longitude) + 180, 6)
        return msgspec.structs.replace(self, from_south=from_south, from_west=from_west)

    @property
    def place(self) -> tuple[float, float] | None:
        known = 0 < self.from_south <= 180 and self.from_west <= 360
        return (self.from_south - 90, self.from_west - 180) if known else None


class MapUpdate(Struct, frozen=True):
    """An origin's map changes with numbers in (`after`, `upto`], and perhaps its newest boxes."""

    mission: str
    origin: Count
    name: str
    after: Count
    upto: Count
    age_s: Amount = 0.0  # of the boxes
    payload: bytes = b""
    whole_upto: Count | None = None  # some of the changes after this one have been lost


class MapUpdateRequest(Struct, frozen=True):
    mission: str
    member: Count  # who should answer
    origin: Count
    after: Count


class EvidenceUpdate(MapUpdate, frozen=True):
    """The same, for the kinds of entries that released members can't read."""


class EvidenceRequest(MapUpdateRequest, frozen=True):
    pass


class ThumbnailRequest(Struct, frozen=True):
    mission: str
    member: Count
    origin: Count
    number: Count


class Thumbnail(Struct, frozen=True):
    mission: str
    origin: Count
    number: Count
    payload: bytes


class SearchState(Struct, frozen=True):
    """A member's version of the search area and, for a drone, the ground that it claims."""

    mission: str
    payload: bytes


class SearchAreaUpdate(Struct, frozen=True):
    mission: str
    payload: bytes


class CoverageSummary(Struct, frozen=True):
    """Which blocks of the coverage grid a member has, so that peers can send what it lacks."""

    mission: str
    payload: bytes


class CoverageBlocks(Struct, frozen=True):
    mission: str
    payload: bytes


class StationBeacon(Struct, frozen=True):
    """Is sent twice a second and numbered, so that a drone can tell how many it has missed."""

    mission: str
    number: Count


class LinkReadings(Struct, frozen=True):
    """How well drones have heard the stations, by place."""

    mission: str
    payload: bytes


class ServerProbe(Struct, frozen=True):
    number: Count


class ServerOffer(Struct, frozen=True):
    """The answer to a probe: which model the server runs, and how busy it is."""

    number: Count
    closed: str = ""  # why it takes no requests
    model: str = ""
    model_hash: str = ""
    quality: Amount = 0.0
    width: Count = 0  # of the model's input
    height: Count = 0
    service_s: Amount = 0.0
    wait_s: Amount = 0.0
    interval_s: Amount = 0.0  # between the requests of a drone that keeps to its share
    flying: bool = False
    charge: Amount = 1.0


class InferenceRequest(Struct, frozen=True):
    number: Count
    budget_s: Amount  # from its arrival until the reply must leave
    labels: Labels
    urgent: bool = False
    loss: Amount = 0.0  # that the reply should survive
    features_of: str = ""  # the hash of the bundle whose first stage made the payload; else JPEG
    width: Count = 0  # of the picture that the features are of
    height: Count = 0
    payload: bytes = b""
    trace: str = ""  # the frame's trace id
    onboard: Counts = ()  # the boxes that the drone's own model gave


class InferenceReply(Struct, frozen=True):
    number: Count
    refusal: str = ""
    lasting: bool = False  # the same request would be refused again
    loss: Amount = 0.0  # among the request's fragments
    spread_s: Amount = 0.0  # between the first and the last of them
    threshold: Amount = 0.0
    labels: Labels = ()  # those that the model looked for
    payload: bytes = b""
    trace: str = ""


class RolloutAdvert(Struct, frozen=True):
    """A member's newest rollout. Its payload lists the drones' reports that it has."""

    name: str
    serial: Count = 0
    have: Count = 0  # chunks, from the first on
    payload: bytes = b""


class ManifestRequest(Struct, frozen=True):
    member: Count


class SignedManifest(Struct, frozen=True):
    payload: bytes


class ChunkRequest(Struct, frozen=True):
    serial: Count
    member: Count
    indexes: Counts


class Chunk(Struct, frozen=True):
    serial: Count
    number: Count
    payload: bytes


class SignedReports(Struct, frozen=True):
    payload: bytes


_OffloadMessage = ServerProbe | ServerOffer | InferenceRequest | InferenceReply
_MapMessage = MemberStatus | MapUpdate | MapUpdateRequest | ThumbnailRequest | Thumbnail
SearchMessage = SearchState | SearchAreaUpdate | CoverageSummary | CoverageBlocks
LinkMessage = StationBeacon | LinkReadings
RolloutMessage = (
    RolloutAdvert | ManifestRequest | SignedManifest | ChunkRequest | Chunk | SignedReports
)
_MissionMessage = _MapMessage | SearchMessage | LinkMessage
Message = Hello | RevocationList | _OffloadMessage | _MissionMessage | RolloutMessage

TAGS: dict[type[Message], str] = {
    Hello: "Hello",
    RevocationList: "Revoked",
    MemberStatus: "Status",
    MapUpdate: "Sightings",
    MapUpdateRequest: "Want",
    EvidenceUpdate: "Evidence",
    EvidenceRequest: "WantEvidence",
    ThumbnailRequest: "WantThumbnail",
    Thumbnail: "Thumbnail",
    SearchState: "Search",
    SearchAreaUpdate: "Area",
    CoverageSummary: "HaveCoverage",
    CoverageBlocks: "Coverage",
    StationBeacon: "Beacon",
    LinkReadings: "Links",
    ServerProbe: "Probe",
    ServerOffer: "Echo",
    InferenceRequest: "Request",
    InferenceReply: "Reply",
    RolloutAdvert: "Advert",
    ManifestRequest: "WantDecree",
    SignedManifest: "SignedDecree",
    ChunkRequest: "WantChunks",
    Chunk: "Chunk",
    SignedReports: "SignedReports",
}
_KINDS = {tag: kind for kind, tag in TAGS.items()}
_DEFAULTS = {kind: {f.name: f.default for f in msgspec.structs.fields(kind)} for kind in TAGS}


def encode(message: Message) -> bytes:
    """Serialises a message. Fields that have their default are left out, to save airtime."""
    defaults = _DEFAULTS[type(message)]
    fields = {n: v for n, v in msgspec.structs.asdict(message).items() if v != defaults[n]}
    payload = fields.pop("payload", b"")
    head = json.dumps([TAGS[type(message)], fields], separators=(",", ":"))
    return head.encode() + b"\n" + payload


def decode(data: bytes) -> Message | None:
    """Parses and validates a message. Returns None for a kind that a later release has added."""
    end = data.find(b"\n", 0, _MAX_HEAD_BYTES)
    try:
        tag, fields = json.loads(head := data[: max(end, 0)].decode())
        if not (kind := _KINDS.get(tag)):
            return None
        if "\\" in head or not head.isprintable() or max(map(len, head.split('"'))) > _MAX_TEXT:
            fields = _with_safe_text(fields)
        return msgspec.convert(fields | {"payload": data[end + 1 :]}, kind)
    except (ValueError, TypeError, RecursionError, msgspec.ValidationError) as error:
        raise BadMessageError(str(error)[:_MAX_TEXT]) from None


def validated(value: Any, kind: Any) -> Any:
    """Converts parsed JSON from a peer to the type `kind`, or raises BadMessageError."""
    try:
        return msgspec.convert(_with_safe_text(value), kind)
    except (msgspec.ValidationError, RecursionError) as error:
        raise BadMessageError(str(error)[:_MAX_TEXT]) from None


def safe_text(value: str) -> str:
    """Shortens a peer's text and makes it printable, since it may reach a log or a terminal."""
    text = value[:_MAX_TEXT]
    return text if text.isprintable() else "".join(c if c.isprintable() else "?" for c in text)


def _with_safe_text(value: Any) -> Any:
    if isinstance(value, str):
        return safe_text(value)
    if isinstance(value, list):
        return [item if type(item) is int else _with_safe_text(item) for item in value]
    if isinstance(value, dict):
        return {name: _with_safe_text(item) for name, item in value.items()}
    return value
