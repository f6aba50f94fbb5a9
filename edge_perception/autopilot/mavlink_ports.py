"""The serial ports and sockets that a MAVLink URL can name.

pymavlink's own connections aren't used: they run or read any file that they are given, print, and
hide a failed write.
"""

import re
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, Protocol

from edge_perception.errors import UserError

_WAIT_S, _CONNECT_S, _GATHER_S = 0.2, 1.0, 0.005
_DEFAULT_BAUD = 57600
_SERIAL = re.compile(r"(?:serial:(?://)?)?(/.+?)(?:\s*[:,]\s*(\d{4,8}))?", re.IGNORECASE)
_NETWORK = re.compile(r"(udp|udpin|udpout|tcp):(?://)?(?:([\w.-]*):)?(\d{1,5})", re.IGNORECASE)


class Port(Protocol):
    """Its methods raise OSError once it must be opened again."""

    def read(self) -> bytes:
        """Returns what has come, or nothing after a short wait."""

    def write(self, data: bytes) -> None: ...

    def close(self) -> None: ...


def port_opener(url: str) -> Callable[[], Port]:
    """Returns a function that opens it. Raises UserError if the URL is malformed."""
    if parts := _SERIAL.fullmatch(url):
        return partial(_SerialPort, parts[1], int(parts[2] or _DEFAULT_BAUD))
    if (parts := _NETWORK.fullmatch(url)) and 0 < int(parts[3]) < 65536:
        kind, address = parts[1].lower(), (parts[2] or "127.0.0.1", int(parts[3]))
        if kind == "tcp":
            return partial(_TcpPort, address)
        return partial(_UdpPort, address, listens=kind != "udpout")
    raise UserError(
        "mavlink_url must be DEVICE:BAUD such as /dev/ttyTHS1:921600, udpin:HOST:PORT, "
        f"udpout:HOST:PORT or tcp:HOST:PORT, not {url!r:.80}"
    )


class _SerialPort:
    def __init__(self, device: str, baud: int) -> None:
        import serial

        try:
            self._port: Any = serial.Serial(
                device, baud, timeout=_WAIT_S, write_timeout=_WAIT_S, exclusive=True
            )
        except ValueError as error:  # a rate that the port can't do
            raise OSError(str(error)) from error
        self.close, self._write_timeout = self._port.close, serial.SerialTimeoutException

    def read(self) -> bytes:
        time.sleep(_GATHER_S)  # else a UART wakes us for every few bytes
        return bytes(self._port.read(self._port.in_waiting or 1))

    def write(self, data: bytes) -> None:
        # A port that can't send may still deliver, and requests are repeated anyway.
        with suppress(self._write_timeout):
            self._port.write(data)


class _UdpPort:
    def __init__(self, address: tuple[str, int], listens: bool) -> None:
        address = socket.gethostbyname(address[0]), address[1]
        self._socket, self._listens = socket.socket(type=socket.SOCK_DGRAM), listens
        self._socket.settimeout(_WAIT_S)
        self._peers = [] if listens else [address]
        self.close = self._socket.close
        if listens:
            try:
                self._socket.bind(address)
            except OSError:
                self.close()
                raise

    def read(self) -> bytes:
        try:
            data, sender = self._socket.recvfrom(65535)
        except TimeoutError:
            return b""
        if self._listens and sender not in self._peers:
            self._peers = [*self._peers[-7:], sender]  # a camera may send here too
        return data

    def write(self, data: bytes) -> None:
        for peer in self._peers:
            self._socket.sendto(data, peer)


class _TcpPort:
    def __init__(self, address: tuple[str, int]) -> None:
        self._socket = socket.create_connection(address, _CONNECT_S)
        self._socket.settimeout(_WAIT_S)
        self.close = self._socket.close

    def read(self) -> bytes:
        try:
            data = self._socket.recv(65535)
        except TimeoutError:
            return b""
        if not data:
            raise OSError("the other end has closed it")
        return data

    def write(self, data: bytes) -> None:
        self._socket.sendall(data)
