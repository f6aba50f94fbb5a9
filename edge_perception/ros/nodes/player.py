"""The node behind `edge-perception play`: publishes a source as a camera would."""

import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass

import cv2
from rclpy.duration import Duration
from rclpy.serialization import deserialize_message
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import CameraInfo, CompressedImage, Image
from vision_msgs.msg import LabelInfo

from edge_perception.errors import BadFrameError, UserError
from edge_perception.imaging.encodings import RawImage
from edge_perception.imaging.frame import Header
from edge_perception.recordings.bags import Bag
from edge_perception.recordings.base import Source, SourceFrame
from edge_perception.recordings.playback import paced
from edge_perception.ros.adapters.camera_topics import camera_info_topic, image_topic
from edge_perception.ros.adapters.headers import header_message
from edge_perception.ros.adapters.recorded_navigation import RecordedNavigation
from edge_perception.ros.runtime.base_node import BaseNode, no_callback
from edge_perception.ros.runtime.qos import qos_profile
from edge_perception.ros.runtime.rclpy_internals import take
from edge_perception.serialization.images import COMPRESSED_IMAGE, IMAGE, write_image, write_jpeg

_DISCOVERY_S = 1.0
_LAST_DELIVERY_S = 0.5
_MAX_WAIT_FOR_MAP_S = 30.0


@dataclass(frozen=True)
class PlayOptions:
    compressed: bool
    fps: float | None
    loop: bool
    clock: bool
    wait: bool
    frame_id: str
    navigation: bool = False


class PlayerNode(BaseNode):
    def __init__(self, options: PlayOptions) -> None:
        super().__init__("player")
        self._options = options
        topic = image_topic(self, "compressed" if options.compressed else "raw")
        message_class = CompressedImage if options.compressed else Image
        self._images = self.publisher_for(message_class, topic, "play")
        self._infos = self.publisher_for(CameraInfo, camera_info_topic(self), "play")
        self._times = self.publisher_for(Clock, "/clock", "play") if options.clock else None
        self._navigation: RecordedNavigation | None = None

    def play(self, source: Source, stop: threading.Event) -> None:
        recorded = source.camera_info()
        calibration = deserialize_message(recorded, CameraInfo) if recorded else None
        if self._options.navigation and isinstance(source, Bag):
            self._navigation = RecordedNavigation(self, source)
        self._wait_for_listeners(stop)
        self.say(f"playing {source.name} on {self._images.topic_name}")
        count = 0
        for header, message, size in self._messages(source, stop):
            info = calibration or CameraInfo(width=size[0], height=size[1])
            info.header = header_message(header)
            if self._times:
                self._times.publish(Clock(clock=info.header.stamp))
            self._images.publish(message)
            self._infos.publish(info)
            count += 1
        if not count and not stop.is_set():
            raise UserError(f"{source.name} has no frame that can be decoded")
        self._images.wait_for_all_acked(Duration(seconds=_LAST_DELIVERY_S))
        stop.wait(_LAST_DELIVERY_S)
        self.say(f"played {count} frames")

    def _wait_for_listeners(self, stop: threading.Event) -> None:
        if self._options.wait:
            self.say(f"waiting for a detector to publish {self.resolve_topic_name('label_info')}")
            qos = qos_profile("label_info")
            labels = self.create_subscription(LabelInfo, "label_info", no_callback, qos)
            while not (take(labels) or stop.wait(0.1)):
                pass
            give_up_at = time.monotonic() + _MAX_WAIT_FOR_MAP_S
            while self._navigation and self._navigation.lacks_listener and not stop.wait(0.1):
                if time.monotonic() > give_up_at:
                    self.warn("nothing subscribes to the pose; playing all the same")
                    break
        stop.wait(_DISCOVERY_S)

    def _messages(
        self, source: Source, stop: threading.Event
    ) -> Iterator[tuple[Header, bytes, tuple[int, int]]]:
        options = self._options
        as_recorded = source.message_type == (COMPRESSED_IMAGE if options.compressed else IMAGE)
        skipped = 0
        for frame in paced(source, stop, self.warn, options.loop, options.fps):
            if self._navigation:
                self._navigation.publish_until(frame.time_s)
            header = frame.header or Header(time.time_ns(), options.frame_id)
            try:
                yield header, *self._serialised(frame, header, as_recorded)
                skipped = 0
            except BadFrameError as error:
                self.warn(f"skipping a frame of {frame.name}: {error}", about="bad frame")
                if (skipped := skipped + 1) == source.count:
                    return

    def _serialised(
        self, frame: SourceFrame, header: Header, as_recorded: bool
    ) -> tuple[bytes, tuple[int, int]]:
        picture = frame.picture()
        if as_recorded and frame.message:
            message = frame.message
        elif self._options.compressed:
            message = write_jpeg(header, cv2.imencode(".jpg", picture.full_bgr())[1].tobytes())
        else:
            message = write_image(header, RawImage.of_bgr(picture.full_bgr()))
        return message, (picture.width, picture.height)
