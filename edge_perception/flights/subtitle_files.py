"""Reads a video's subtitles, from the .SRT file beside it or from the video itself."""

import math
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from edge_perception.errors import UserError
from edge_perception.flights.video_container import embedded_subtitles
from edge_perception.system.files import read_text

Cue = tuple[float, str]  # a subtitle's time in the video, and its text
_MAX_BYTES, _MAX_CUE_LENGTH = 128 << 20, 2000
_TIMECODE = re.compile(r"(\d{1,3}):(\d\d):(\d\d[,.]\d+)\s*-->\s*\S+")
_DATE = re.compile(r"(\d{4})[-.](\d\d?)[-.](\d\d?)\s+(\d\d?):(\d\d):(\d\d)(?:[,.](\d{3}))?")
_STEP_S = 0.09  # subtitles come with every frame, and positions at most ten times a second


def read_cues(video: Path) -> list[Cue]:
    """Returns them in order, and no more than are of use. Raises UserError if there are none."""
    wanted = video.with_suffix(".srt").name.lower()
    beside = sorted(path for path in video.parent.iterdir() if path.name.lower() == wanted)
    if beside:
        cues, why = _in_text(read_text(beside[0], _MAX_BYTES)), f"{beside[0].name} has no subtitles"
    else:
        cues, why = embedded_subtitles(video), "it has no subtitles, inside or in an .SRT beside it"
    if not (by_time := dict(_thinned(cues))):
        raise UserError(why)
    return sorted(by_time.items())


def date_in(text: str) -> datetime | None:
    if match := _DATE.search(text):
        *whole, milliseconds = map(int, match.groups("0"))
        with suppress(ValueError):
            return datetime(*whole, microsecond=milliseconds * 1000)  # type: ignore[arg-type,misc]
    return None


def _in_text(text: str) -> Iterator[Cue]:
    # A file that a power cut has ended within brackets may end within a number.
    if (opened := max(text.rfind("["), text.rfind("("))) > max(text.rfind("]"), text.rfind(")")):
        text = text[:opened]
    parts = _TIMECODE.split(text)
    for at in range(1, len(parts), 4):
        hours, minutes, seconds, body = parts[at : at + 4]
        yield int(hours) * 3600 + int(minutes) * 60 + float(seconds.replace(",", ".")), body
    if len(parts) == 1:  # without timecodes, only the dates tell the time
        dated = [(date, body) for body in re.split(r"\n\s*\n", text) if (date := date_in(body))]
        yield from (((date - dated[0][0]).total_seconds(), body) for date, body in dated)


def _thinned(cues: Iterable[Cue]) -> Iterator[Cue]:
    last_s = -math.inf
    for time_s, text in cues:
        if not last_s <= time_s < last_s + _STEP_S:
            yield (last_s := time_s), text[:_MAX_CUE_LENGTH]
