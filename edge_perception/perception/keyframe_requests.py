"""Shares out the offload selector's requests for keyframes between a drone's cameras."""

import math

from edge_perception.ipc import KeyframeRequest

_VALID_FOR_S = 0.6
_HEAD_START_S = 0.07  # two frames, in which a camera that has waited longer can take the request


class KeyframeRequests:
    """Holds the newest request. Each is served once, and the cameras take turns."""

    def __init__(self, cameras: int = 1) -> None:
        self.server_lost = False  # from losing a server until any server answers
        self.served_at = [-math.inf] * cameras
        self._request, self._served_serial = KeyframeRequest(), 0
        self._first_heard_at = self._heard_at = -math.inf

    def add(self, request: KeyframeRequest, now: float) -> None:
        if request.serial != self._request.serial:
            self._first_heard_at = now
        self._request, self._heard_at = request, now
        self.server_lost |= bool(request.degraded)

    def degraded(self, now: float) -> str:
        return self._request.degraded if now - self._heard_at <= _VALID_FOR_S else ""

    def open_to(self, camera: int, now: float) -> KeyframeRequest | None:
        """Returns the request if that camera may serve it now."""
        request = self._request
        if not request.serial or now - self._heard_at > _VALID_FOR_S:
            return None
        # A request that is still repeated long after it was served has lost its keyframe.
        may_be_on_its_way = self._heard_at - max(self.served_at) < _VALID_FOR_S
        if request.serial == self._served_serial and may_be_on_its_way:
            return None
        ahead = sum(at < self.served_at[camera] for at in self.served_at)
        return None if ahead and now - self._first_heard_at < ahead * _HEAD_START_S else request

    def mark_served(self, camera: int, now: float) -> None:
        self._served_serial, self.served_at[camera] = self._request.serial, now
