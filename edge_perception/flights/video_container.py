"""Reads what a video file holds beside its frames, which OpenCV doesn't give."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import Any

from edge_perception.errors import UserError, one_line
from edge_perception.flights.telemetry import checked_time


def embedded_subtitles(video: Path) -> Iterator[tuple[float, str]]:
    """Yields each one's time and text. Raises UserError if the file can't be examined."""
    with _opened(video) as container:
        for stream in container.streams.subtitles[:1]:
            skipped = 2 if stream.codec_context.name == "mov_text" else 0  # the text's length
            for packet in container.demux(stream):
                if packet.pts is not None and (text := bytes(packet)[skipped:]):
                    yield float(packet.pts * packet.time_base), text.decode(errors="replace")


def creation_time(video: Path) -> datetime | None:
    """Unlike the file's own time, it outlasts copying."""
    with suppress(UserError, KeyError, ValueError), _opened(video) as container:
        stated = container.metadata["creation_time"]
        return checked_time(datetime.strptime(stated, "%Y-%m-%dT%H:%M:%S.%f%z"))
    return None


@contextmanager
def _opened(video: Path) -> Iterator[Any]:
    try:
        import av
    except ImportError:
        raise UserError(
            "it has no .SRT beside it, and subtitles inside need: pip install av"
        ) from None
    try:
        with av.open(str(video), metadata_errors="replace") as container:
            yield container
    except av.FFmpegError as error:
        raise UserError(f"its subtitles can't be read: {one_line(error, 100)}") from None
