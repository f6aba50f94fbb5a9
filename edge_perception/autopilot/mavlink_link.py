"""Keeps a MAVLink connection open on a thread of its own, and notes when each message came."""

import errno
import math
import os
import threading
import time
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import Any

from edge_perception.autopilot.mavlink_ports import Port, port_opener
from edge_perception.errors import UserError

_REOPEN_S, _SILENT_S, _REOPEN_SILENT_S = 1.0, 3.0, 10.0
_MAX_WAITING = 2000
_FIXES = {
    errno.EACCES: "add this user to the group dialout",
    errno.ENOENT: "check the cable, and the name in mavlink_url",
    errno.EAGAIN: "stop the other program that uses it, or share it through mavlink-router",
    errno.EADDRINUSE: "stop the other program that uses it, or choose another port",
}


class MavlinkLink:
    """Opens the port again whenever it fails or falls silent."""

    def __init__(self, url: str, kinds: Iterable[str]) -> None:
        """Receives those kinds of message. Raises UserError for a bad URL or a missing library."""
        self.url, self._open = url, port_opener(url)
        try:
            import serial  # noqa: F401
            from pymavlink.dialects.v20 import ardupilotmega
        except ImportError:
            extra = "pip install pymavlink pyserial"
            raise UserError(f"mavlink_url needs pymavlink and pyserial: {extra}") from None
        self.dialect: Any = ardupilotmega  # it holds the common messages, and reads MAVLink 1 too
        self._wanted = set(map(self.message_id, kinds))
        self._received: deque[tuple[Any, float]] = deque(maxlen=_MAX_WAITING)
        self._to_send: deque[bytes] = deque(maxlen=50)
        self._error, self._bytes_at, self._message_at = "", -math.inf, time.monotonic()
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run, name="mavlink", daemon=True)
        self._thread.start()

    @property
    def problem(self) -> str:
        now = time.monotonic()
        if self._error or now - self._message_at < _SILENT_S:
            return self._error
        if now - self._bytes_at < _SILENT_S:
            return f"what comes from {self.url} isn't MAVLink: check the baud rate"
        return f"nothing comes from {self.url}: check that the autopilot sends MAVLink there"

    def message_id(self, kind: str) -> int:
        return int(getattr(self.dialect, f"MAVLINK_MSG_ID_{kind}"))

    def receive(self) -> Iterator[tuple[Any, float]]:
        """Yields each waiting message, with its arrival by time.monotonic."""
        for _ in range(len(self._received)):
            yield self._received.popleft()

    def write(self, data: bytes) -> None:
        self._to_send.append(data)

    def close(self) -> None:
        self._stop.set()
        self._thread.join()

    def _run(self) -> None:
        while not self._stop.is_set():
            try:
                with closing(self._open()) as port:
                    self._error = ""
                    self._exchange(port)
            except (OSError, UnicodeError) as error:  # the latter is for a malformed host name
                code = getattr(error, "errno", None) or 0
                cause = os.strerror(code) if code > 0 else error
                fix = _FIXES.get(code, "check the cable or the network, and mavlink_url")
                self._error = f"can't use {self.url} ({cause}): {fix}"
                self._stop.wait(_REOPEN_S)

    def _parser(self) -> Any:
        """Returns one that skips noise, and doesn't decode the many messages that we don't use."""
        parser, skipped = self.dialect.MAVLink(None), self.dialect.MAVLink_bad_data(b"", "unused")
        decode = parser.decode

        def decode_if_wanted(frame: bytearray) -> Any:
            number = frame[5:6] if frame[0] == self.dialect.PROTOCOL_MARKER_V1 else frame[7:10]
            return decode(frame) if int.from_bytes(number, "little") in self._wanted else skipped

        parser.decode, parser.robust_parsing = decode_if_wanted, True
        return parser

    def _exchange(self, port: Port) -> None:
        parser, opened_at = self._parser(), time.monotonic()
        while not self._stop.is_set():
            while self._to_send:
                port.write(self._to_send.popleft())
            data, now = port.read(), time.monotonic()
            if not data and now - max(opened_at, self._bytes_at) > _REOPEN_SILENT_S:
                return  # the other end of a TCP connection may have lost power
            if data and now - self._bytes_at > _SILENT_S:
                self._message_at = now  # give it time to send one that we use
            self._bytes_at = now if data else self._bytes_at
            for message in parser.parse_buffer(data) or ():
                if message.get_msgId() in self._wanted:
                    self._message_at = now
                    self._received.append((message, now))
