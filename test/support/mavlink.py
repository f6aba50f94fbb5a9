"""Stands in for a flight controller: it speaks real MAVLink, and streams only what is asked for."""

import math
import os
import socket
import threading
import time
import tty
from contextlib import suppress
from types import SimpleNamespace

from pymavlink.dialects.v20 import ardupilotmega as mavlink

from edge_perception.autopilot.frames import quaternion_from_euler

PLACE = 47.3977, 8.5456
ARDUPILOT, NOT_AN_AUTOPILOT, QUADROTOR, GIMBAL, CAMERA = 3, 8, 2, 26, 30


def encoded(message, system=1, component=1):
    return message.pack(mavlink.MAVLink(None, system, component))


def received(message, system=1, component=1):
    return mavlink.MAVLink(None).decode(bytearray(encoded(message, system, component)))


def heartbeat(kind=QUADROTOR, autopilot=ARDUPILOT):
    return mavlink.MAVLink_heartbeat_message(kind, autopilot, 0, 0, 4, 3)


def attitude(ms, roll=0.0, pitch=0.0, yaw=0.0):
    return mavlink.MAVLink_attitude_message(ms, roll, pitch, yaw, 0, 0, 0)


def position(ms, height=60.0, place=PLACE, north_speed=0.0):
    degrees, millimetres = (round(each * 1e7) for each in place), round(height * 1e3)
    altitudes, speeds = (488_000 + millimetres, millimetres), (round(north_speed * 100), 0, 0)
    return mavlink.MAVLink_global_position_int_message(ms, *degrees, *altitudes, *speeds, 0)


def battery(percent, number=0):
    return mavlink.MAVLink_battery_status_message(number, 0, 0, 0, [0] * 10, 0, 0, 0, percent)


def gimbal(ms, pitch_deg, yaw_deg, flags, device=0, failures=0):
    q = quaternion_from_euler(0, math.radians(pitch_deg), math.radians(yaw_deg))
    fields = 0, 0, ms, flags, q, 0, 0, 0, failures, math.nan, math.nan, device
    return mavlink.MAVLink_gimbal_device_attitude_status_message(*fields)


def field_of_view(ms, degrees):
    return mavlink.MAVLink_camera_fov_status_message(ms, *[0] * 6, [1, 0, 0, 0], degrees, math.nan)


def free_port(kind=socket.SOCK_DGRAM):
    with socket.socket(type=kind) as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def udp_to(port):
    wire = socket.socket(type=socket.SOCK_DGRAM)
    wire.connect(("127.0.0.1", port))
    wire.setblocking(False)
    return wire


def serial_port(link):
    """Makes a pseudo-terminal, with `link` as its device's name. Returns the autopilot's end."""
    ours, theirs = os.openpty()
    tty.setraw(theirs)
    os.set_blocking(ours, False)
    link.unlink(missing_ok=True)
    link.symlink_to(os.ttyname(theirs))
    return SimpleNamespace(
        send=lambda data: os.write(ours, data),
        recv=lambda size: os.read(ours, size),
        close=lambda: (link.unlink(), os.close(ours), os.close(theirs)),
    )


class FlightController:
    """Hovers at 60 m with its nose to the east. Its gimbal looks 45 degrees down, to the left."""

    def __init__(self, wire, uptime_s=600.0):
        self.commands, self.percent, self.zoom_deg = [], 80, 60.0
        self._wire, self._stop = wire, threading.Event()
        self.boot(uptime_s)
        self._thread = threading.Thread(target=self._run)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stop.set()
        self._thread.join()
        self._wire.close()

    def boot(self, uptime_s=0.0):
        self._streams, self._booted_at = set(), time.monotonic() - uptime_s

    def _run(self):
        parser = mavlink.MAVLink(None)
        parser.robust_parsing = True
        while not self._stop.wait(0.04):
            with suppress(OSError):
                while data := self._wire.recv(4096):
                    for message in parser.parse_buffer(data) or ():
                        self._obey(message)
            ms = round((time.monotonic() - self._booted_at) * 1e3)
            offered = position(ms), attitude(ms, yaw=math.pi / 2), battery(self.percent)
            offered += gimbal(ms, -45, -90, 32), field_of_view(ms, self.zoom_deg)
            wanted = [each for each in offered if each.get_msgId() in self._streams]
            with suppress(OSError):
                self._wire.send(b"".join(map(encoded, [heartbeat(), *wanted])))

    def _obey(self, message):
        if message.get_type() == "COMMAND_LONG":
            self.commands.append(message.command)
            self._streams.add(round(message.param1))
