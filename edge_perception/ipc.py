"""The messages between a drone's two processes. Their files in msg/ explain the fields.

Both processes are of one release, so these can change freely, unlike the mesh protocol.
"""

import math
from typing import Annotated

from msgspec import Meta, Struct

from edge_perception.mesh.protocol import Amount, Count, Counts, Labels

FORWARD_COSINE = math.cos(math.radians(30))  # a camera within this of the body's x faces forward


class KeyframeRequest(Struct, frozen=True):
    serial: Count = 0
    width: Count = 0
    height: Count = 0
    scale: Amount = 1.0
    jpeg_quality: Count = 0
    sure_after_s: Amount = 0.0
    degraded: str = ""


class Keyframe(Struct, frozen=True):
    serial: Count
    ticket: Count
    age_s: Amount
    labels: Labels
    quality: Amount
    width: Count
    height: Count
    features_of: str = ""
    payload: bytes = b""
    trace: str = ""
    onboard: Counts = ()


class RemoteResult(Struct, frozen=True):
    ticket: Count
    server: str
    threshold: Amount
    labels: Labels
    boxes: tuple[float, ...] = ()
    trace: str = ""


class DetectorStatus(Struct, frozen=True):
    width: Count = 0
    height: Count = 0
    mount: str = ""
    model: str = ""
    model_hash: str = ""
    rung: str = ""
    latency_ms: Amount = 0.0
    degraded: str = ""
    classes: Labels = ()
    repeats_from_s: float = 0.0
    repeats_until_s: float = 0.0


class TrackThumbnail(Struct, frozen=True):
    track: Count
    jpeg: bytes


class ModelLooks(Struct, frozen=True):
    width: Count = 0
    height: Count = 0
    scale: Amount = 1.0
    sizes: tuple[Amount, ...] = ()
    recall: tuple[Annotated[float, Meta(ge=0, le=1)], ...] = ()
    assumption: str = ""
    stamps_s: tuple[float, ...] = ()
    regions: Counts = ()

    def __post_init__(self) -> None:
        if (len(self.sizes), len(self.regions)) != (len(self.recall), 4 * len(self.stamps_s)):
            raise ValueError("its lists don't match in length")


class CameraState(Struct, frozen=True):
    faces_forward: bool = True
    degraded: str = ""


class DetectorMetrics(Struct, frozen=True):
    model: str = ""
    model_hash: str = ""
    names: Labels = ("deadline_misses_total",)
    values: tuple[float, ...] = (0.0,)
    rungs: Labels = ()
    rung_frames: Counts = ()
    stages: Labels = ()
    stage_buckets: Counts = ()
    stage_sums_s: tuple[float, ...] = ()


class RolloutAssignment(Struct, frozen=True):
    serial: Count = 0
    complete: bool = False
    decision: str = ""


class RolloutStatus(Struct, frozen=True):
    serial: Count = 0
    state: str = ""
    verdict: str = ""
    detail: str = ""
    model: str = ""
    model_hash: str = ""


ToOnboard = KeyframeRequest | RemoteResult | CameraState | RolloutAssignment
ToMesh = Keyframe | DetectorStatus | TrackThumbnail | ModelLooks | DetectorMetrics | RolloutStatus
