"""Turns one camera's messages, or a recording, into frames for the pipeline."""

import math
import secrets
import time
from collections.abc import Callable

from sensor_msgs.msg import CameraInfo

from edge_perception.errors import BadFrameError, joined
from edge_perception.imaging.encodings import RawDecoder
from edge_perception.imaging.frame import Frame, Header, ReceivedFrame
from edge_perception.imaging.pictures import Picture
from edge_perception.parameters.onboard import CameraSettings
from edge_perception.recordings.base import SourceFrame
from edge_perception.ros.adapters.camera_topics import camera_info_topic
from edge_perception.ros.adapters.cv_bridge_fallback import cv_bridge_fallback
from edge_perception.ros.adapters.image_subscription import ImageSubscription
from edge_perception.ros.adapters.source_reader import SourceReader
from edge_perception.ros.runtime.base_node import BaseNode
from edge_perception.ros.runtime.rclpy_internals import take_all
from edge_perception.serialization.images import FrameReader
from edge_perception.system.camera_health import about_camera
from edge_perception.system.dds import DdsPlan
from edge_perception.system.health import Health

_SILENT_AFTER_S = 2.0
_CHECK_PUBLISHERS_PERIOD_S = 0.25


class CameraInput:
    """Subscribes, or reads the camera's `source`. `camera` is empty for a drone's only one."""

    def __init__(
        self,
        node: BaseNode,
        camera: str,
        settings: CameraSettings,
        dds: DdsPlan,
        deliver: Callable[[ReceivedFrame], None],
        thumbnail_pixels: int,
    ) -> None:
        self._node, self._camera, self._settings = node, camera, settings
        self._dds = dds
        self._deliver = deliver
        self._thumbnail_pixels = thumbnail_pixels
        self._decoder = RawDecoder(cv_bridge_fallback())
        self._reader = FrameReader(self._decoder)
        self._frames = self._dropped = 0
        self._trace_prefix = secrets.token_hex(8)
        self._reported = (0, 0)
        self._last_heard = math.inf if settings.source else time.monotonic()  # see start()
        self._bad_frame = self._calibration = ""
        self._size = (0, 0)
        self._input: SourceReader | ImageSubscription
        if settings.source:
            self._input = SourceReader(node, settings, self._on_source_frame, not camera)
        else:
            self._input = ImageSubscription(
                node, camera, settings.image_transport, self._on_messages
            )
            node.every(_CHECK_PUBLISHERS_PERIOD_S, self._input.follow_publishers)
            if dds.problem:
                node.warn(dds.problem)
        info_topic = camera_info_topic(node, camera)
        self._camera_info = node.polled_subscription(CameraInfo, info_topic, "camera_info")
        node.say(about_camera(camera, f"frames come from {self._input.name}; {dds.summary}"))

    def start(self) -> None:
        """Starts a `source`, once. It waits for this so that no part of it goes by unseen."""
        if isinstance(self._input, SourceReader) and self._last_heard == math.inf:
            self._last_heard = time.monotonic()
            self._input.start()

    def close(self) -> None:
        if isinstance(self._input, SourceReader):
            self._input.close()

    def health(self) -> Health:
        """Describes the frames since the last call."""
        for info in take_all(self._camera_info):
            self._calibration = f"{info.width}x{info.height}" if info.k[0] or info.p[0] else ""
        frames, dropped = self._frames - self._reported[0], self._dropped - self._reported[1]
        bad_frame, self._bad_frame = self._bad_frame, ""
        self._reported = self._frames, self._dropped
        values = {
            "input": self._input.name,
            "size": "{}x{}".format(*self._size),
            "calibration": self._calibration or "none",
            "frames": self._frames,
            "dropped_frames": self._dropped,
            "dds": self._dds.summary,
        }
        several = ""
        if isinstance(self._input, ImageSubscription):
            values["reliability"] = "reliable" if self._input.reliable else "best_effort"
            several = self._input.publishers.problem(self._input.name)
            if self._input.publishers.is_mixed(time.monotonic()):
                self._node.warn(several)
                return Health(values, error=f"tracking is off: {several}")
        if time.monotonic() - self._last_heard > _SILENT_AFTER_S:
            silence = f"no frames from {self._input.name}: "
            silence += self._input.why_silent(self._dds.problem)
            self._node.warn(silence)
            return Health(values, error=silence)
        if bad_frame and not frames:
            return Health(values, error=bad_frame)
        losses = f"dropped {dropped} of {frames + dropped} frames from {self._input.name}"
        losses += f"; {self._dds.problem}" if self._dds.problem else ""
        if not self._frames:
            return Health(values, warning=f"no frames from {self._input.name} yet")
        return Health(values, warning=joined(bad_frame or (losses if dropped else ""), several))

    def _on_messages(self, messages: list[bytes], arrival: float, lost: int) -> None:
        topic, reader = self._input, self._reader
        assert isinstance(topic, ImageSubscription)
        self._decoder.name, self._last_heard = topic.name, arrival
        if lost and reader.video:
            reader.video.is_damaged = True
        frames = [frame for data in messages for frame in reader.read(data, topic.message_type)]
        self._dropped += lost + len(frames[:-1])
        is_mixed = topic.publishers.is_mixed(arrival)
        if frames:
            header, _, picture, problem = frames[-1]
            several = topic.publishers.problem(topic.name) if is_mixed else ""
            self._decode(header, picture, arrival, joined(several, problem), not is_mixed)

    def _on_source_frame(
        self, frame: SourceFrame, header: Header, arrival: float, lost: int
    ) -> None:
        self._last_heard = arrival
        self._dropped += lost
        self._decode(header, frame.picture, arrival, frame.problem)

    def _decode(
        self,
        header: Header,
        picture: Callable[[], Picture],
        at: float,
        problem: str = "",
        is_continuous: bool = True,
    ) -> None:
        """Makes a frame and delivers it, or counts it as dropped."""
        try:
            rotation = self._settings.camera_rotation_deg
            frame = Frame.of(picture(), header, rotation, self._thumbnail_pixels)
        except BadFrameError as error:
            self._dropped += 1
            self._bad_frame = f"dropped a frame from {self._input.name}: {error}"
            self._node.warn(self._bad_frame, about=f"bad frame {self._camera}")
            return
        self._frames += 1
        self._size = frame.size
        trace = f"{self._trace_prefix}{self._frames:016x}"
        self._deliver(ReceivedFrame(frame, at, self._dropped, trace, problem, is_continuous))
