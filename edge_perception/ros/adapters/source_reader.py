"""Reads the `source` parameter's frames on a thread, and hands the newest to the frame loop."""

import threading
import time
from collections.abc import Callable

from edge_perception.errors import UserError
from edge_perception.imaging.frame import Header
from edge_perception.parameters.onboard import CameraSettings
from edge_perception.recordings.base import Source, SourceFrame
from edge_perception.recordings.live import Stream, is_stream, without_password
from edge_perception.recordings.playback import paced
from edge_perception.recordings.sources import open_frame_source
from edge_perception.ros.runtime.base_node import BaseNode

_REOPEN_S = 1.0


class SourceReader:
    """Calls `deliver` with each frame, its header, its arrival time and how many were lost."""

    def __init__(
        self,
        node: BaseNode,
        settings: CameraSettings,
        deliver: Callable[[SourceFrame, Header, float, int], None],
        is_only_camera: bool,
    ) -> None:
        """Raises UserError if a drone's only camera can't be opened. One of several is awaited."""
        self._node = node
        self._settings = settings
        self._source = self._open() if is_only_camera else None
        self.name = self._source.name if self._source else without_password(settings.source)
        self._deliver = deliver
        self._lock = threading.Lock()
        self._newest: tuple[SourceFrame, float] | None = None
        self._overtaken = 0
        self._silence = "it has none at the moment"
        self._stop = threading.Event()
        self._wake = node.create_guard_condition(self._hand_over, node.urgent_group)

    def start(self) -> None:
        threading.Thread(target=self._read, daemon=True).start()

    def close(self) -> None:
        with self._lock:
            self._stop.set()

    def why_silent(self, dds_problem: str) -> str:
        return self._silence

    def _open(self) -> Source:
        address, warn = self._settings.source, self._node.warn
        if is_stream(address):  # a camera on the network may take longer to boot than we do
            return Stream(address, warn, connect=False)
        return open_frame_source(address, warn, self._settings.source_topic)

    def _open_when_ready(self) -> Source | None:
        """Returns None if the reader is closed first."""
        while True:
            try:
                return self._open()
            except UserError as error:
                self._warn(str(error))
            if self._stop.wait(_REOPEN_S):
                return None

    def _read(self) -> None:
        if not (source := self._source or self._open_when_ready()):
            return
        try:
            for frame in paced(source, self._stop, self._warn, self._settings.source_loop):
                with self._lock:
                    self._overtaken += self._newest is not None
                    self._newest = frame, time.monotonic()
                    if not self._stop.is_set():
                        self._wake.trigger()
            self._silence = "it has ended; source_loop:=true repeats it"
        except (UserError, OSError) as error:
            self._warn(str(error))

    def _warn(self, message: str) -> None:
        self._silence = message
        self._node.warn(message)

    def _hand_over(self) -> None:
        with self._lock:
            newest, lost = self._newest, self._overtaken
            self._newest, self._overtaken = None, 0
        if newest:
            frame, arrival = newest
            header = frame.header or Header(self._node.ros_time_ns(), self._settings.frame_id)
            self._deliver(frame, header, arrival, lost)
