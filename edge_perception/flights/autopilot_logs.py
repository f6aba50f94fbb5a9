"""Reads PX4's .ulg, ArduPilot's .bin and a ground station's .tlog."""

import io
import math
from collections.abc import Iterator
from contextlib import closing, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np

from edge_perception.autopilot.frames import enu_orientation, quaternion_from_euler
from edge_perception.autopilot.inputs import VehicleInputs
from edge_perception.autopilot.mavlink_messages import MavlinkReader
from edge_perception.errors import UserError, one_line
from edge_perception.flights.vehicle_camera import Reader, Report, VehicleLog
from edge_perception.mapping.navigation import Navigation
from edge_perception.mapping.plane import Plane

_OFFSET_ERROR_MS = 300.0  # of a time offset that a user has found by eye
_POSE_PERIOD_S, _MAX_GAP_S = 0.05, 1.5
_FIX_3D, _YAW_IN_VEHICLE_FRAME, _YAW_IN_EARTH_FRAME = 3, 32, 64
_YEAR_2001 = 1e9  # an earlier time counts from a boot
_MAVLINK_GIMBAL = "GIMBAL_DEVICE_ATTITUDE_STATUS"
_MAVLINK_TYPES = {"HEARTBEAT", "ATTITUDE", "GLOBAL_POSITION_INT", "GPS_RAW_INT", _MAVLINK_GIMBAL}
_MAVLINK_TYPES |= {"EKF_STATUS_REPORT", "ESTIMATOR_STATUS", "DISTANCE_SENSOR", "RANGEFINDER"}


def read_autopilot_log(path: Path) -> VehicleLog:
    """Its times count from its first report. Raises UserError if it has no flight."""
    if not (read := READERS.get(path.suffix.lower())):
        raise UserError(f"{path} is not an autopilot's log: those end in {', '.join(READERS)}")
    if not path.stat().st_size:
        raise UserError(f"{path} is empty")
    try:
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):  # of damaged parts
            log = read(path)
    except ImportError as error:
        raise UserError(f"logs need {error.name}: pip install pymavlink pyulog") from None
    except Exception as error:  # the libraries pass on whatever a damaged file causes
        raise UserError(f"can't read the log {path}: {one_line(error, 200)}") from None
    if log is None:
        raise UserError(f"{path} holds no GPS position with an attitude; is it of a flight?")
    return log


def _read_tlog(path: Path) -> VehicleLog | None:
    from pymavlink import mavutil

    with closing(mavutil.mavlogfile(str(path))) as file:
        messages = [m for m in iter(file.recv_msg, None) if m.get_type() in _MAVLINK_TYPES]
    kinds = {message.get_type() for message in messages}
    if not kinds >= {"ATTITUDE", "GLOBAL_POSITION_INT"}:
        return None

    def new_reader(inputs: VehicleInputs, _: Navigation) -> Reader:
        reader = MavlinkReader(inputs)
        return lambda report: reader.handle(report.content, report.time_s)

    start = messages[0]._timestamp
    reports = [Report(message._timestamp - start, "", message) for message in messages]
    gimbal = "mavlink" if _MAVLINK_GIMBAL in kinds else "none"
    return VehicleLog(path.name, reports, new_reader, _unix(start), gimbal, _OFFSET_ERROR_MS)


def _read_ulog(path: Path) -> VehicleLog | None:
    from pyulog import ULog

    positions = "vehicle_global_position", "vehicle_gps_position"
    others = "vehicle_attitude", "home_position", "gimbal_device_attitude_status"
    log = ULog(str(path), [*positions, *others])
    topics = {each.name: each.data for each in log.data_list if each.multi_id == 0}

    def table(topic: str, *fields: str) -> np.ndarray:
        if (data := topics.get(topic)) is None:
            return np.empty((0, 1 + len(fields)))
        seconds = (data["timestamp"].astype(float) - log.start_timestamp) / 1e6
        return np.column_stack([seconds, *(data.get(name, 0 * seconds) for name in fields)])

    fixes = table(positions[0], "lat", "lon", "alt", "eph")
    is_older = "lat" in topics.get(positions[1], ())
    place = (
        ("lat", "lon", "alt") if is_older else ("latitude_deg", "longitude_deg", "altitude_msl_m")
    )
    gps = table(positions[1], *place, "eph", "time_utc_usec", "fix_type")
    gps = gps[gps[:, -1] >= _FIX_3D]
    if not len(fixes):
        fixes = gps[:, :5] * ((1, 1e-7, 1e-7, 1e-3, 1) if is_older else 1)
    elif len(gps):  # the estimator's own error leaves out the receiver's bias
        fixes[:, 4] = np.maximum(fixes[:, 4], np.interp(fixes[:, 0], gps[:, 0], gps[:, 4]))
    homes = table("home_position", "lat", "alt")
    home_altitudes = homes[homes[:, 1] != 0, 2]
    quaternion = [f"q[{index}]" for index in range(4)]
    return _from_tables(
        path,
        fixes,
        table("vehicle_attitude", *quaternion),
        table("gimbal_device_attitude_status", *quaternion, "device_flags"),
        home_altitudes[0] if len(home_altitudes) else None,
        _unix(gps[-1, 5] / 1e6 - gps[-1, 0]) if len(gps) else None,
    )


def _read_dataflash(path: Path) -> VehicleLog | None:
    from pymavlink.DFReader import DFReader_binary

    rows: dict[str, list[Any]] = {kind: [] for kind in ("POS", "GPS", "ATT", "MNT")}
    with closing(DFReader_binary(str(path))) as file:
        while message := file.recv_match(type=list(rows)):
            if not getattr(message, "I", 0):  # the first of several receivers or mounts
                rows[message.get_type()].append(message)
    if not rows["ATT"]:
        return None
    start = rows["ATT"][0]._timestamp
    # POS is the estimator's, and only older logs lack it.
    located = rows["POS"] or [each for each in rows["GPS"] if each.Status >= _FIX_3D]
    fixes, home_altitude = [], None
    for each in located:
        height = getattr(each, "RelHomeAlt", getattr(each, "RelAlt", None))
        if home_altitude is None and each.Lat:
            home_altitude = each.Alt - (height or 0)
        altitude = each.Alt if height is None or home_altitude is None else home_altitude + height
        fixes.append((each._timestamp - start, each.Lat, each.Lng, altitude, 0))

    def attitude(message: Any, yaw_deg: float) -> tuple[float, ...]:
        angles = map(math.radians, (message.Roll, message.Pitch, yaw_deg))
        return message._timestamp - start, *quaternion_from_euler(*angles)

    gimbals = [
        (*attitude(m, m.YawB), _YAW_IN_VEHICLE_FRAME)
        if math.isfinite(m.YawB)
        else (*attitude(m, m.YawE), _YAW_IN_EARTH_FRAME)
        for m in rows["MNT"]
    ]
    attitudes = np.array([attitude(each, each.Yaw) for each in rows["ATT"]])
    tables = np.reshape(fixes, (-1, 5)), attitudes, np.reshape(gimbals, (-1, 6))
    return _from_tables(path, *tables, home_altitude, _unix(start))


def _from_tables(
    path: Path,
    fixes: np.ndarray,
    attitudes: np.ndarray,
    gimbals: np.ndarray,
    home_altitude: float | None,
    started_at: float | None,
) -> VehicleLog | None:
    """Each row begins with its time. A fix goes on with latitude, longitude, altitude and error,
    an attitude with w, x, y and z, and a gimbal with those and MAVLink's flags."""
    fixes, attitudes, gimbals = (t[np.isfinite(t).all(axis=1)] for t in (fixes, attitudes, gimbals))
    if not (len(fixes := fixes[fixes[:, 1:3].any(axis=1)]) and len(attitudes)):
        return None
    reports = [Report(row[0], "fix", row[1:]) for row in fixes.tolist()]
    reports += [Report(row[0], "gimbal", row[1:]) for row in gimbals.tolist()]
    reports += _poses(fixes, attitudes, fixes[0, 3] if home_altitude is None else home_altitude)
    reports.sort(key=lambda report: report.time_s)
    gimbal = "mavlink" if len(gimbals) else "none"
    return VehicleLog(path.name, reports, _table_reader, started_at, gimbal, _OFFSET_ERROR_MS)


def _poses(fixes: np.ndarray, attitudes: np.ndarray, home_altitude: float) -> Iterator[Report]:
    """Gives attitudes the position of their moment, in metres from the first fix and from home."""
    attitudes = attitudes[np.unique(attitudes[:, 0] // _POSE_PERIOD_S, return_index=True)[1]]
    after = np.searchsorted(fixes[:, 0], attitudes[:, 0])
    attitudes = attitudes[np.diff(np.r_[-np.inf, fixes[:, 0], np.inf])[after] < _MAX_GAP_S]
    metres = *Plane(tuple(fixes[0, 1:3])).to_metres(*fixes[:, 1:3].T), fixes[:, 3] - home_altitude
    positions = np.column_stack([np.interp(attitudes[:, 0], fixes[:, 0], axis) for axis in metres])
    for (time_s, *wxyz), position in zip(attitudes.tolist(), positions.tolist(), strict=True):
        yield Report(time_s, "pose", (*position, *enu_orientation(wxyz)))


def _table_reader(inputs: VehicleInputs, _: Navigation) -> Reader:
    def read(report: Report) -> None:
        time_s, kind, values = report
        if kind == "pose":
            inputs.add_pose(time_s, values)
        elif kind == "fix":
            inputs.add_fix(time_s, values[:3], values[3])
        else:
            inputs.add_gimbal(time_s, 1, values[:4], int(values[4]), 0)

    return read


def _unix(seconds: float) -> float | None:
    return float(seconds) if seconds > _YEAR_2001 else None


READERS = {".ulg": _read_ulog, ".tlog": _read_tlog, ".bin": _read_dataflash}
