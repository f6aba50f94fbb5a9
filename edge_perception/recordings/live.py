"""Live cameras: devices, GStreamer pipelines and network streams, as OpenCV opens them."""

import atexit
import re
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from queue import Empty, Queue

import cv2
import numpy as np

from edge_perception.errors import UserError
from edge_perception.imaging.pictures import VideoPicture
from edge_perception.recordings.backlog import Backlog
from edge_perception.recordings.base import Source, SourceFrame, Warn
from edge_perception.recordings.videos import DEFAULT_FPS, fps_of

_OPEN_TIMEOUT_MS, _READ_TIMEOUT_MS = 15_000, 5000  # opening waits for a keyframe
_MAX_UNREAD_S = _MAX_CLOSING_S = 1.0
_SECRET = r"(?i)((?:pass\w*|pwd?|token|key|secret|auth\w*)\s*=\s*)(\"[^\"]*\"|[^&\s]*)"


def open_camera(address: str, warn: Warn) -> Source:
    return Stream(address, warn) if is_stream(address) else Camera(address, warn)


def is_stream(address: str) -> bool:
    """Whether it is a URL, as opposed to a pipeline that holds one."""
    return "://" in address and ("!" not in address or bool(re.match(r"\w+://\S*$", address)))


def without_password(address: str) -> str:
    # Up to the last @, since people don't escape what their passwords hold.
    before_host = r"://.*@" if is_stream(address) else r"://\S*@"
    return re.sub(_SECRET, r"\1***", re.sub(before_host, "://", address))


class Camera(Source):
    """A device, by number or path, or a GStreamer pipeline."""

    live = True

    def __init__(self, address: str, warn: Warn) -> None:
        super().__init__(without_password(address), warn)
        self._address = address
        self._capture: cv2.VideoCapture | None = self._open()
        self.fps = fps_of(self._capture)

    def undecoded_frames(self) -> Iterator[SourceFrame]:
        capture, self._capture = self._capture or self._open(), None
        try:
            while (pixels := capture.read()[1]) is not None:
                yield _frame(self.name, pixels)
        finally:
            capture.release()

    def _open(self) -> cv2.VideoCapture:
        address = self._address
        if "!" in address:
            if not re.search(r"GStreamer:\s+YES", cv2.getBuildInformation()):
                raise UserError(
                    f"can't open {self.name!r}: this OpenCV has no GStreamer. "
                    "Use the python3-opencv of Ubuntu, Debian or JetPack"
                )
            capture = cv2.VideoCapture(address, cv2.CAP_GSTREAMER)
            hint = "the pipeline must run in gst-launch-1.0, and end in appsink"
        else:
            capture = cv2.VideoCapture(int(address) if address.isdecimal() else address)
            hint = "check that it is plugged in and free, and that you are in the video group"
        if not capture.isOpened():
            raise UserError(f"can't open camera {self.name!r}: {hint}")
        return capture


class Stream(Source):
    """A network stream. It gives its newest frame, however slowly it is read."""

    live, fps = True, DEFAULT_FPS

    def __init__(self, url: str, warn: Warn, connect: bool = True) -> None:
        """Without `connect`, the server needn't run until frames are asked for."""
        super().__init__(without_password(url), warn)
        self._url = url
        self._threads = 1  # each further one delays the picture by a frame; 0 is one for each core
        self._capture = self._open() if connect else None
        self._opened_at = time.monotonic()

    def undecoded_frames(self) -> Iterator[SourceFrame]:
        capture, self._capture = self._capture, None
        if capture and time.monotonic() - self._opened_at > _MAX_UNREAD_S:
            capture.release()
            capture = None
        capture = capture or self._open()
        if capture.get(cv2.CAP_PROP_FRAME_COUNT) > 0:  # a file on a server, which waits for us
            while (pixels := capture.read()[1]) is not None:
                yield _frame(self.name, pixels)
            return
        newest, stop = Queue[SourceFrame | None](), threading.Event()
        reader = threading.Thread(target=self._read, args=(capture, newest, stop), daemon=True)

        def close() -> None:
            stop.set()
            reader.join(_MAX_CLOSING_S)

        # Python aborts if a thread comes back from OpenCV while the interpreter ends.
        atexit.register(close)
        reader.start()
        try:
            yield from iter(newest.get, None)
        finally:
            atexit.unregister(close)
            close()

    def _read(
        self,
        capture: cv2.VideoCapture,
        newest: Queue[SourceFrame | None],
        stop: threading.Event,
    ) -> None:
        # Motion JPEG, which is what comes by HTTP, has no timestamps to judge by.
        backlog = None if self._url.lower().startswith("http") else Backlog()
        try:
            while not stop.is_set() and capture.grab():
                timestamp_s = capture.get(cv2.CAP_PROP_POS_MSEC) / 1e3
                cpu_s = time.thread_time() if self._threads == 1 else time.process_time()
                if backlog and backlog.is_old(timestamp_s, time.monotonic(), cpu_s):
                    continue
                if backlog and backlog.is_decoder_behind:
                    self.warn(f"decoding {self.name} has fallen behind; lower its size or rate")
                    self._threads, backlog = 0, Backlog()
                    capture.release()
                    capture = self._open()
                elif (pixels := capture.retrieve()[1]) is not None:
                    with suppress(Empty):
                        newest.get_nowait()
                    newest.put(_frame(self.name, pixels))
        except UserError as error:
            self.warn(str(error))
        finally:
            capture.release()
            newest.put(None)

    def _open(self) -> cv2.VideoCapture:
        options = [cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, _OPEN_TIMEOUT_MS]
        options += [cv2.CAP_PROP_READ_TIMEOUT_MSEC, _READ_TIMEOUT_MS]
        if hasattr(cv2, "CAP_PROP_N_THREADS"):  # OpenCV 4.7
            options += [cv2.CAP_PROP_N_THREADS, self._threads]
        capture = cv2.VideoCapture(self._url, cv2.CAP_FFMPEG, options)
        if not capture.isOpened():
            hint = "check the address and any password, and that the stream is running"
            raise UserError(f"can't open camera {self.name!r}: {hint}")
        self.fps = fps_of(capture)
        return capture


def _frame(name: str, pixels: np.ndarray) -> SourceFrame:
    return SourceFrame(name, time.time(), partial(VideoPicture, pixels))
