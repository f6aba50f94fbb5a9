"""A real RTSP server on loopback, and a camera whose H.264 pictures show when they were sent."""

import os
import shutil
import socket
import subprocess
import threading
import time
from contextlib import suppress
from fractions import Fraction

import numpy as np
import pytest

PASSWORD = "s3cret"
_BITS = 24  # of a count of milliseconds, as a row of black and white squares
_CONFIG = """
logLevel: error
rtspAddress: 127.0.0.1:{port}
rtspTransports: [tcp]
rtmp: false
hls: false
webrtc: false
srt: false
authInternalUsers:
  - {{user: pilot, pass: {password}, permissions: [{{action: publish}}, {{action: read}}]}}
paths: {{camera: }}
"""


def age_s(bgr):
    """Returns how long ago a picture of `RtspCamera` was sent."""
    side = bgr.shape[1] // _BITS
    bits = bgr[side // 2, side // 2 :: side, 1][:_BITS] > 127
    sent_ms = sum(int(bit) << n for n, bit in enumerate(bits))
    return (round(time.monotonic() * 1e3) - sent_ms) % (1 << _BITS) / 1e3


class RtspCamera:
    """Needs mediamtx on the PATH. It can be stopped, and started again at the same URL."""

    def __init__(self, folder, size=(384, 216), fps=25, keyframe_every=5):
        self._av = pytest.importorskip("av")
        if not shutil.which("mediamtx"):
            pytest.skip("mediamtx is not installed")
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        self.url = f"rtsp://pilot:{PASSWORD}@127.0.0.1:{port}/camera"
        self.background = np.full((size[1], size[0], 3), 128, np.uint8)
        self.server = None
        self._config = folder / "mediamtx.yml"
        self._config.write_text(_CONFIG.format(port=port, password=PASSWORD))
        self._fps, self._keyframe_every = fps, keyframe_every

    def start(self):
        self.server = subprocess.Popen(["mediamtx", self._config], cwd=self._config.parent)
        threading.Thread(target=self._publish_to, args=(self.server,), daemon=True).start()

    def stop(self):
        if self.server:
            self.server.kill()
            self.server.wait()

    def signal(self, number):
        os.kill(self.server.pid, number)

    def _publish_to(self, server):
        while server.poll() is None:
            with suppress(self._av.FFmpegError):
                self._publish()
            time.sleep(0.1)

    def _publish(self):
        with self._av.open(self.url, "w", "rtsp", options={"rtsp_transport": "tcp"}) as output:
            options = {"preset": "ultrafast", "tune": "zerolatency", "g": str(self._keyframe_every)}
            stream = output.add_stream("libx264", self._fps, options=options)
            stream.height, stream.width = self.background.shape[:2]
            stream.codec_context.time_base = Fraction(1, 1000)
            side, start = stream.width // _BITS, time.monotonic()
            while True:
                time.sleep(1 / self._fps - (time.monotonic() - start) % (1 / self._fps))
                now, bgr = time.monotonic(), self.background.copy()
                for n in range(_BITS):
                    bgr[:side, n * side : (n + 1) * side] = 255 * (int(now * 1e3) >> n & 1)
                frame = self._av.VideoFrame.from_ndarray(bgr, "bgr24")
                frame.pts, frame.time_base = round((now - start) * 1e3), Fraction(1, 1000)
                output.mux(stream.encode(frame))
