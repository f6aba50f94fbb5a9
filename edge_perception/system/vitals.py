"""A process's memory and CPU time, and the machine's temperature."""

import glob
import os
import threading
import time
from contextlib import ExitStack, suppress
from pathlib import Path

THERMAL_ZONES = "/sys/class/thermal/thermal_zone*/temp"
_READ_EVERY_S = 1.0
_OFFLINE_CELSIUS = -200  # others then read -256


def resident_bytes(process: int | str = "self") -> int:
    return int(Path(f"/proc/{process}/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")


def cpu_seconds(process: int) -> float:
    """Returns the CPU time of all of a process's threads, like `time.process_time`."""
    ticks = Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()[11:13]
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")


class Thermometer:
    """Tracks the hottest of some millidegree files. A thread polls them, as sensors can be slow."""

    def __init__(self, pattern: str) -> None:
        self.celsius: float | None = None
        if files := glob.glob(pattern):
            threading.Thread(target=self._poll, args=(files,), daemon=True).start()

    def _poll(self, files: list[str]) -> None:
        while True:
            readings = [celsius for celsius in map(read_celsius, files) if celsius is not None]
            self.celsius = max(readings, default=None)
            time.sleep(_READ_EVERY_S)


def read_celsius(file: str) -> float | None:
    """Reads a sensor. None if it is offline, as several of a Jetson's are while they are idle."""
    # Those fail with EAGAIN, which Python's file objects turn into None or a TypeError.
    with suppress(OSError, ValueError), ExitStack() as stack:
        stack.callback(os.close, sensor := os.open(file, os.O_RDONLY | os.O_NONBLOCK))
        celsius = int(os.read(sensor, 32)) / 1e3
        return celsius if celsius > _OFFLINE_CELSIUS else None
    return None
