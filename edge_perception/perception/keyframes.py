"""Encodes the keyframes that the offload selector requests."""

import itertools
import math
import random

import cv2
import numpy as np
from msgspec.structs import replace

from edge_perception.imaging.detections import Detections
from edge_perception.imaging.frame import Frame
from edge_perception.imaging.region import MIN_DETECTABLE_PIXELS, Region
from edge_perception.ipc import Keyframe, KeyframeRequest
from edge_perception.mesh.boxes import encode_request_boxes
from edge_perception.mesh.protocol import MAX_PAYLOAD_BYTES, Labels
from edge_perception.perception.keyframe_requests import KeyframeRequests
from edge_perception.perception.remote_fusion import RemoteResultFusion, SentKeyframe

_TINY = 1.5 * MIN_DETECTABLE_PIXELS  # pixels in the picture that the model gets
_MAX_ZOOM = 2  # a crop is enlarged by no more than this
_MAX_SIDE = 4096


class KeyframeEncoder:
    """Picks the frame, and the part of it, that goes to the full model. Not thread-safe."""

    def __init__(
        self, fusion: RemoteResultFusion, requests: KeyframeRequests, camera: int = 0
    ) -> None:
        self._fusion, self._requests, self._camera = fusion, requests, camera
        self._cropped_at: dict[int, float] = {}
        self._crop_next = False
        # A result for an earlier run of this process matches none of them.
        self._tickets = itertools.count(random.SystemRandom().getrandbits(48))

    def encode_if_due(
        self, frame: Frame, arrival: float, found: Detections, labels: Labels, quality: float
    ) -> Keyframe | None:
        """Encodes the frame that has just been answered. The caller sets its age and trace."""
        if not (request := self._requests.open_to(self._camera, arrival)):
            return None
        since_last = arrival - self._requests.served_at[self._camera]
        if not self._fusion.wants_second_opinion and since_last < request.sure_after_s:
            return None
        self._requests.mark_served(self._camera, arrival)
        region = self._region(request, frame, found, arrival)
        picture = region.picture(frame)
        settings = cv2.IMWRITE_JPEG_QUALITY, min(request.jpeg_quality, 100)
        jpeg = cv2.imencode(".jpg", picture, settings)[1].tobytes()
        if len(jpeg) > MAX_PAYLOAD_BYTES:
            jpeg = cv2.imencode(".jpg", picture, (cv2.IMWRITE_JPEG_QUALITY, 20))[1].tobytes()
        ticket, (height, width) = next(self._tickets), picture.shape[:2]
        self._fusion.expect(ticket, SentKeyframe(region, arrival))
        keyframe = Keyframe(request.serial, ticket, 0, labels, quality, width, height, payload=jpeg)
        onboard = self._fusion.onboard
        onboard = onboard[region.contains(onboard.boxes)]
        indexes = [labels.index(x) if x in labels else len(labels) for x in onboard.labels]
        rows = np.column_stack([region.to_fractions(onboard.boxes), indexes])
        return replace(keyframe, onboard=encode_request_boxes(rows))

    def _region(
        self, request: KeyframeRequest, frame: Frame, found: Detections, now: float
    ) -> Region:
        """Chooses the whole frame or, every other time, a crop around a tiny object."""
        size = np.array(frame.size)
        sides = sorted(min(max(side, 2), _MAX_SIDE) for side in (request.width, request.height))
        input_size = np.array(sides[:: -1 if size[0] >= size[1] else 1])
        zoom = min(float((input_size / size).min()), _MAX_ZOOM) * min(request.scale, 1)
        whole = Region.of(frame, (0, 0, *frame.size), zoom)
        lengths = (found.boxes[:, 2:] - found.boxes[:, :2]).max(axis=1, initial=0)
        tiny = found[lengths * zoom < _TINY]
        crop = np.minimum(input_size, np.maximum(size // 2, input_size // _MAX_ZOOM))
        crop = crop.clip(2, size) // 2 * 2  # even, for chroma subsampling
        self._crop_next = not self._crop_next and len(tiny) > 0 and (crop < size - 1).any()
        if not self._crop_next or not crop.all():
            return whole
        ids = tiny.track_ids.tolist()
        self._cropped_at = {track: self._cropped_at.get(track, -math.inf) for track in ids}
        centres = (tiny.boxes[:, :2] + tiny.boxes[:, 2:]) / 2
        first = centres[np.argmin([self._cropped_at[track] for track in ids])]
        near = centres[(np.abs(centres - first) < crop * 0.8).all(axis=1)]
        middle = np.clip((near.min(0) + near.max(0)) / 2, first - crop * 0.4, first + crop * 0.4)
        corner = np.clip(middle - crop / 2, 0, size - crop).astype(int) // 2 * 2
        zoom = float((input_size / crop).min()) * min(request.scale, 1)
        region = Region.of(frame, (*corner.tolist(), *(corner + crop).tolist()), zoom)
        for track in tiny.track_ids[region.contains(tiny.boxes)].tolist():
            self._cropped_at[track] = now
        return region
