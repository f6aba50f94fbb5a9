"""MAVLink messages with a right checksum and any content leave a drone able to place its camera."""

from contextlib import suppress

import numpy as np
import pytest

pytest.importorskip("pymavlink")

from pymavlink.dialects.v20 import ardupilotmega as mavlink

from edge_perception.autopilot.inputs import VehicleInputs
from edge_perception.autopilot.mavlink_messages import MavlinkReader
from edge_perception.mapping.navigation import Navigation
from edge_perception.mapping.time_series import NoPositionError
from edge_perception.mapping.vehicle import Vehicle
from edge_perception.parameters.mapping import LocationSettings, MountSettings
from support import mavlink as mav
from support.fuzzing import mutated_bytes, only_raises, rounds

_HEAD_BYTES, _CHECKSUM_BYTES = 10, 2


def with_damaged_content(message, rng):
    frame = mav.encoded(message)
    content = mutated_bytes(frame[_HEAD_BYTES:-_CHECKSUM_BYTES], rng)[:255]
    frame = bytes([frame[0], len(content)]) + frame[2:_HEAD_BYTES] + content
    checksum = mavlink.x25crc(frame[1:] + bytes([message.crc_extra])).crc
    return mavlink.MAVLink(None).decode(bytearray(frame + checksum.to_bytes(2, "little")))


def reports(ms):
    yield from (mav.heartbeat(), mav.position(ms), mav.attitude(ms), mav.battery(80))
    yield from (mav.gimbal(ms, -45, 0, 32), mav.field_of_view(ms, 60))
    yield mavlink.MAVLink_distance_sensor_message(ms, 10, 10000, 6000, 0, 0, 25, 0)
    yield mavlink.MAVLink_rangefinder_message(60, 0)
    yield mavlink.MAVLink_gps_raw_int_message(ms * 1000, 3, *[1] * 8)


def test_damaged_messages_among_good_ones():
    for number, rng in rounds(30):
        vehicle, placed = Vehicle(), 0
        reader = MavlinkReader(VehicleInputs(vehicle))
        navigation = Navigation(LocationSettings(gimbal="mavlink"), MountSettings(), vehicle)
        with only_raises((), number):
            for ms in range(10_000, 11_500, 100):
                now = 1000 + ms / 1e3
                for message in reports(ms):
                    is_damaged = ms > 10_300 and rng.random() < 0.2
                    taken = (
                        with_damaged_content(message, rng) if is_damaged else mav.received(message)
                    )
                    reader.handle(taken, now)
                with suppress(NoPositionError):
                    assert np.isfinite(navigation.viewpoint(now).rotation).all()
                    placed += 1
            assert placed
