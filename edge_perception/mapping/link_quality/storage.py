"""Stores a mission's link readings as JSON lines. docs/links.md has the format."""

import json
import math
import time
from collections.abc import Callable, Iterable
from pathlib import Path

import msgspec

from edge_perception.errors import UserError
from edge_perception.mapping.link_quality.link_map import EXPIRES_AFTER_S, LinkMap, Reading

FORMAT, VERSION = "edge_perception links", 1


def links_file(folder: Path, mission: str) -> Path:
    return folder / f"{mission}.links.jsonl"


def encode_links(readings: Iterable[Reading], to_unix_time: float) -> bytes:
    """`to_unix_time` is what must be added to a reading's time."""
    rows = [(math.floor(at + to_unix_time), *rest) for at, *rest in readings]
    return msgspec.json.Encoder().encode_lines([{"format": FORMAT, "version": VERSION}, *rows])


def read_links(path: Path, into: LinkMap, now: float, warn: Callable[[str], None]) -> None:
    """Loads what is whole. If the wall clock has gone back since, all of it counts as expired."""
    readings, damaged, unix_time = [], 0, time.time()
    for text in filter(bytes.strip, path.read_bytes().splitlines() if path.exists() else ()):
        try:
            if isinstance(line := json.loads(text), dict):
                if line["version"] != VERSION:
                    version = line["version"]
                    raise UserError(f"{path} has version {version!r:.20}; update edge_perception")
            elif (reading := msgspec.convert(line, Reading)).is_valid and 0 <= reading.at < 1e11:
                readings.append(reading)
            else:
                damaged += 1
        except (ValueError, KeyError, RecursionError, msgspec.ValidationError):
            damaged += 1
    if (newest := max((reading.at for reading in readings), default=0)) > unix_time:
        unix_time = newest + EXPIRES_AFTER_S
    for reading in sorted(readings):
        into.add(reading._replace(at=reading.at - unix_time + now))
    if damaged:
        warn(f"{path}: skipped {damaged} damaged lines")
