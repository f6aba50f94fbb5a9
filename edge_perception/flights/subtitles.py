"""Reads the telemetry in a DJI video's subtitles, in any of their dialects."""

import bisect
import math
import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta

from edge_perception.errors import UserError
from edge_perception.flights.subtitle_files import Cue, date_in
from edge_perception.flights.telemetry import (
    GPS_ERROR_M,
    Telemetry,
    checked_place,
    checked_time,
    number,
)
from edge_perception.mapping.plane import Place, Plane

LATITUDE_FIRST, LONGITUDE_FIRST = "lat,lon", "lon,lat"
_NUMBER = r"([-+]?\d{1,9}(?:\.\d+)?)"
_FIELD = re.compile(rf"\b([A-Za-z_]+)(?:\s*:\s*|[^\S\n]){_NUMBER}(ft)?")
_PAIR = re.compile(rf"(GPS|RTK|HOME)\s*\(\s*{_NUMBER}\s*,\s*{_NUMBER}")
_ANGLES = re.compile(rf"([FG])\.PRY\s*\({_NUMBER}\D*?,\s*{_NUMBER}\D*?,\s*{_NUMBER}")
_MAX_GAP_S = 2.0
_NEARBY_DEG = 0.5
_METRES_PER_DEGREE = 111_195


class Subtitles:
    """A video's telemetry by its time. Raises UserError if the order of coordinates is unclear.

    `order` settles that, and so does a place that is known to be `near`.
    """

    def __init__(self, cues: list[Cue], order: str = "", near: Sequence[Place] = ()) -> None:
        is_swapped = _order_of([text for _, text in cues], order, near) == LONGITUDE_FIRST
        samples = [(time_s, _parse(text, is_swapped)) for time_s, text in cues]
        starts = (t.time - timedelta(seconds=time_s) for time_s, t in samples if t.time)
        self.start = next(starts, None)  # of the video
        self._times = [time_s for time_s, telemetry in samples if telemetry.place]
        self.samples = [telemetry for _, telemetry in samples if telemetry.place]
        # Older drones write four decimals, which is a step of 11 m.
        places = [degrees for each in self.samples for degrees in each.place or ()]
        decimals = next((n for n in range(3, 7) if all(round(x, n) == x for x in places)), 7)
        self._error_m = math.hypot(GPS_ERROR_M, _METRES_PER_DEGREE / 10**decimals / 3)

    def at(self, time_s: float) -> Telemetry:
        """Interpolates, or extrapolates a little. It is empty where no position is near in time."""
        times, after = self._times, bisect.bisect(self._times, time_s)
        around = [index for index in (after - 1, after) if 0 <= index < len(times)]
        nearest = min(around, key=lambda index: abs(times[index] - time_s), default=None)
        if nearest is None or abs(times[nearest] - time_s) > _MAX_GAP_S:
            return Telemetry()
        telemetry = self.samples[nearest]
        # The aircraft flies on for the second that the last subtitle may be shown.
        if late := min(max(after, 1), len(times) - 1):
            period_s = times[late] - times[late - 1]
            share = min(max((time_s - times[late - 1]) / period_s, -1), 2)
            if period_s <= 2 * _MAX_GAP_S:
                telemetry = _between(telemetry, self.samples[late - 1], self.samples[late], share)
        return replace(telemetry, position_error_m=self._error_m)


def _parse(text: str, is_swapped: bool) -> Telemetry:
    written = {name.lower(): (digits, feet) for name, digits, feet in _FIELD.findall(text)}
    fields = {name: float(n) * (0.3048 if feet else 1) for name, (n, feet) in written.items()}

    def first(*names: str) -> float | None:
        return next((fields[name] for name in names if name in fields), None)

    step = -1 if is_swapped else 1
    pairs = {n: checked_place(*map(float, pair[::step])) for n, *pair in _PAIR.findall(text)}
    named = checked_place(first("latitude"), first("longitude", "longtitude"))
    angles = {part: [float(each) for each in rest] for part, *rest in _ANGLES.findall(text)}
    up, roll, heading = angles.get("G") or (first(f"gb_{x}") for x in ("pitch", "roll", "yaw"))
    return Telemetry(
        time=checked_time(date_in(text)),
        place=named or pairs.get("RTK") or pairs.get("GPS"),
        # `altitude` counts from the sea on some drones and from the take-off on others.
        height=first("rel_alt", "barometer", "hb", "h"),
        altitude=first("abs_alt"),
        take_off=pairs.get("HOME"),
        heading_deg=heading,
        pitch_deg=None if up is None else -up,
        roll_deg=roll,
        focal_length_35mm=_focal_length(written.get("focal_len", ("",))[0], first("dzoom_ratio")),
    )


def _focal_length(digits: str, zoom: float | None) -> float | None:
    """Without a decimal point it is in tenths of a millimetre, and the zoom in ten-thousandths."""
    focal, zoom = number(digits) or 0, zoom or 1
    focal = focal / 10 if "." not in digits and focal >= 100 else focal
    return focal * max(zoom / 10_000 if zoom >= 1000 else zoom, 1) if focal >= 5 else None


def _order_of(texts: list[str], given: str, near: Sequence[Place]) -> str:
    pairs = [(float(a), float(b)) for text in texts for _, a, b in _PAIR.findall(text)]
    if not (pairs := [pair for pair in pairs if any(pair)]):
        return LATITUDE_FIRST
    a, b = sorted(pairs)[len(pairs) // 2]
    readings = {LATITUDE_FIRST: (a, b), LONGITUDE_FIRST: (b, a)}
    possible = [order for order, place in readings.items() if abs(place[0]) <= 90]
    if len(possible) < 2:
        return (possible or [LATITUDE_FIRST])[0]
    nearby = [o for o in possible if any(math.dist(readings[o], p) < _NEARBY_DEG for p in near)]
    if given or len(nearby) == 1:
        return given or nearby[0]
    choices = " or ".join(f"--gps-order {o} for {_words(p)}" for o, p in readings.items())
    raise UserError(f"its subtitles don't say which number is the latitude; give {choices}")


def _words(place: Place) -> str:
    latitude, longitude = place
    north, east = "N" if latitude >= 0 else "S", "E" if longitude >= 0 else "W"
    return f"{abs(latitude):.3f} {north}, {abs(longitude):.3f} {east}"


def _between(nearest: Telemetry, early: Telemetry, late: Telemetry, share: float) -> Telemetry:
    def mixed(a: float | None, b: float | None) -> float | None:
        return a if a is None or b is None else a + (b - a) * share

    assert early.place
    assert late.place
    plane = Plane(early.place)
    place = plane.to_degrees(*(metres * share for metres in plane.to_metres(*late.place)))
    heading = nearest.heading_deg
    # Looking straight down, a gimbal may add 180 degrees to both its heading and its roll.
    if early.heading_deg is not None and late.heading_deg is not None:
        turn = (late.heading_deg - early.heading_deg + 180) % 360 - 180
        heading = early.heading_deg + turn * share if abs(turn) < 120 else heading
    return replace(
        nearest,
        place=(float(place[0]), float(place[1])),
        height=mixed(early.height, late.height),
        altitude=mixed(early.altitude, late.altitude),
        heading_deg=heading,
        pitch_deg=mixed(early.pitch_deg, late.pitch_deg),
    )
