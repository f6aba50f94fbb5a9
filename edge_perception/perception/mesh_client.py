"""One camera's side of the exchange with the `mesh` process."""

import math
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Protocol, TypeVar

from msgspec.structs import replace

from edge_perception.errors import BadFrameError, joined
from edge_perception.imaging.detections import Detections
from edge_perception.imaging.frame import ReceivedFrame
from edge_perception.ipc import (
    CameraState,
    DetectorStatus,
    KeyframeRequest,
    RemoteResult,
    ToMesh,
    TrackThumbnail,
)
from edge_perception.mesh.protocol import BadMessageError, Labels
from edge_perception.perception.keyframe_requests import KeyframeRequests
from edge_perception.perception.keyframes import KeyframeEncoder
from edge_perception.perception.remote_fusion import RemoteResultFusion
from edge_perception.perception.thumbnails import ThumbnailCutter
from edge_perception.system.health import Logger

Incoming = TypeVar("Incoming")
_STATUS_PERIOD_S, _CAMERA_STATE_VALID_FOR_S = 0.5, 2.0


class MeshChannel(Protocol):
    """Carries the messages of `ipc`. None of its calls may block."""

    def send(self, message: ToMesh) -> None: ...

    def has_subscriber(self, kind: type) -> bool: ...

    def receive(self, kind: type[Incoming]) -> Iterable[Incoming]:
        """Returns the messages of that kind that are waiting."""


class MeshClient:
    """Sends keyframes, thumbnails and status, and keeps what `mesh` reports. Not thread-safe."""

    def __init__(
        self,
        channel: MeshChannel,
        fusion: RemoteResultFusion,
        requests: KeyframeRequests,
        camera: int,
        log: Logger,
        clock: Callable[[], float],
    ) -> None:
        self.camera = CameraState()
        self._channel, self._fusion, self._log, self._clock = channel, fusion, log, clock
        self._requests, self._keyframes = requests, KeyframeEncoder(fusion, requests, camera)
        self._thumbnails = ThumbnailCutter()
        self._camera_at, self._status_at = -math.inf, 0.0
        self._urgent_status: tuple[float, ...] = ()  # the fields whose change is sent at once

    def read_keyframe_requests(self) -> None:
        for request in self._channel.receive(KeyframeRequest):
            self._requests.add(request, self._clock())

    def read_camera_state(self) -> None:
        for state in self._channel.receive(CameraState):
            self.camera, self._camera_at = state, self._clock()

    def add_remote_result(self, result: RemoteResult) -> None:
        try:
            if self._fusion.receive(result):
                self._requests.server_lost = False
        except BadMessageError as error:
            self._log.warn(f"a server's result was dropped: {error}", about="remote result")

    def has_camera_state(self, now: float) -> bool:
        return now - self._camera_at < _CAMERA_STATE_VALID_FOR_S

    def degraded(self, now: float) -> str:
        """Why the mesh process says that quality is lowered: a lost server, or a lost position."""
        is_fresh = self.has_camera_state(now)
        return joined(self._requests.degraded(now), self.camera.degraded if is_fresh else "")

    def send_keyframe_if_due(
        self, received: ReceivedFrame, found: Detections, labels: Labels, quality: float
    ) -> None:
        try:
            keyframe = self._keyframes.encode_if_due(
                received.frame, received.at, found, labels, quality
            )
        except BadFrameError as error:
            self._log.warn(f"can't encode a frame for the server: {error}", about="keyframe")
            return
        if keyframe:
            age_s = self._clock() - received.at
            self._channel.send(replace(keyframe, age_s=age_s, trace=received.trace))

    def is_status_due(self, received: ReceivedFrame, repeats_s: tuple[float, float]) -> bool:
        is_due = received.at - self._status_at > _STATUS_PERIOD_S
        is_due |= (*received.frame.size, *repeats_s) != self._urgent_status
        return is_due and self._channel.has_subscriber(DetectorStatus)

    def send_status(self, status: DetectorStatus) -> None:
        repeats_s = status.repeats_from_s, status.repeats_until_s
        self._status_at = self._clock()
        self._urgent_status = status.width, status.height, *repeats_s
        self._channel.send(status)

    def send_thumbnail_if_due(self, received: ReceivedFrame, found: Detections) -> None:
        if len(found) and self._channel.has_subscriber(TrackThumbnail):
            with suppress(BadFrameError):
                for thumbnail in self._thumbnails.cut_due(received.frame, found, received.at):
                    self._channel.send(thumbnail)
