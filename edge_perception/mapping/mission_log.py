"""Stores a mission as an append-only log of JSON lines. docs/swarm.md has the format."""

import base64
import itertools
import json
import mmap
import os
import re
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

import msgspec

from edge_perception.errors import UserError
from edge_perception.mapping.entries import Key
from edge_perception.mapping.store import EVIDENCE, Delta, Mission, MissionStore
from edge_perception.mesh.protocol import Count, validated
from edge_perception.system.files import data_folder, write_atomically

FORMAT, VERSION = "edge_perception targets", 1
REVIEW_SUFFIX, _CURRENT_FILE = ".review.jsonl", "current.json"
_SAVE_EVERY_S = 2.0  # for movement, and what peers have stored already; the rest is saved at once
_MIN_GROWTH_BYTES, _GROWTH_BYTES_PER_RECORD = 4 << 20, 8000  # appended before the log is compacted
_ROWS_PER_LINE = 100
_LINE_START = re.compile(r'(?=\{"(?:time|of|format)":)')
_ROWS_START = re.compile(
    r'\{"time":[^,]*,"(?:delta|evidence)":\[\d+,"(?:[^"\\]|\\.)*",(\d+),\d+,\['
)
_DAMAGE = ValueError, TypeError, KeyError, RecursionError, OverflowError
_Warn = Callable[[str], None]


def targets_folder(given: str) -> Path:
    return Path(given).expanduser() if given else data_folder() / "targets"


def member_folder(given: str, name: str) -> Path:
    return targets_folder(given) / quote(name, safe="").replace(".", "%2E")[:200]


def logs_in(folder: Path) -> list[Path]:
    """Finds the mission logs under a folder, oldest mission first."""
    return sorted(folder.rglob("[0-9]" * 4 + "-" + "[0-9a-f]" * 8 + ".jsonl"), key=lambda p: p.name)


def current_log(folder: Path) -> Path | None:
    """Finds the log of the mission that a member under this folder was on last."""
    logs = logs_in(folder)
    for marker in sorted(folder.rglob(_CURRENT_FILE), key=lambda path: -path.stat().st_mtime):
        with suppress(OSError, *_DAMAGE):
            path = marker.with_name(f"{json.loads(marker.read_bytes())['mission']}.jsonl")
            if path in logs:
                return path
    return logs[-1] if logs else None


def review_logs(folder: Path, mission: str) -> list[Path]:
    """Finds the logs of what operators have decided on a stored mission, away from the mesh."""
    return sorted(folder.rglob(mission + REVIEW_SUFFIX))


def read_name(path: Path) -> str:
    """Reads a mission's name from its log's last header, without parsing the rest."""
    with (
        suppress(OSError, *_DAMAGE),
        path.open("rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text,
    ):
        text.seek(text.rfind(b'{"format":'))
        return validated(json.loads(text.readline())["name"], str)
    return ""


def read_log(path: Path, now: float, warn: _Warn, into: MissionStore | None = None) -> MissionStore:
    """Loads a log. Of a damaged line, such as a power cut leaves, it takes what can be read."""
    store, damaged = into or MissionStore(Mission.of(path.stem)), 0
    clock_offset = now - time.time()
    with path.open("rb") as file:
        for text in filter(bytes.strip, file):
            try:
                _apply_line(store, json.loads(text), now, clock_offset, path)
            except _DAMAGE:
                damaged += 1
                for line in _salvage(text.decode(errors="replace")):
                    with suppress(*_DAMAGE):
                        _apply_line(store, line, now, clock_offset, path)
    if damaged:
        warn(f"{path}: skipped {damaged} damaged lines, apart from what could be read of them")
    return store


def _apply_line(
    store: MissionStore, line: dict, now: float, clock_offset: float, path: Path
) -> None:
    if "format" in line:
        if line["version"] != VERSION:
            raise UserError(f"{path} has version {line['version']!r:.20}; update edge_perception")
        store.suggest_name(line["name"])
        store.made_room = max(store.made_room, validated(line.get("made_room", 0), Count))
    elif "thumbnail" in line:
        store.add_picture(validated(line["of"], Key), base64.b64decode(line["thumbnail"]))
    else:
        kind, flag = ("evidence", EVIDENCE) if "evidence" in line else ("delta", 0)
        *head, rows = line[kind]
        origin, name, after, upto = validated(head, tuple[Count, str, Count, Count])
        whole_upto = validated(line.get("whole_upto"), Count | None)
        written_at = min(now, max(line["time"], 0.0) + clock_offset)
        delta = Delta(origin | flag, name, after, upto, list(rows), whole_upto)
        store.merge(delta, written_at, from_log=True)


def _salvage(text: str) -> Iterator[dict]:
    """Yields the lines that have run into a damaged one, and a line for each row that is whole."""
    decoder = json.JSONDecoder()
    for piece in _LINE_START.split(text):
        with suppress(*_DAMAGE):
            yield decoder.raw_decode(piece)[0]
        if start := _ROWS_START.match(piece):
            at = start.end()
            with suppress(*_DAMAGE):
                while True:
                    _, end = decoder.raw_decode(piece, at)
                    line = json.loads(start[0] + piece[at:end] + "]]}")
                    yield line | {"whole_upto": int(start[1])}
                    at = end + 1


class _Snapshot(NamedTuple):
    version: int
    additions: int
    urgent_additions: int
    counts: dict[int, tuple[int, int]]  # each stream's changes, and up to which they are whole
    pictures: frozenset[Key]
    name: str


class MissionLog:
    """Saves a MissionStore on a background thread. A write that fails is tried again."""

    def __init__(
        self, folder: Path, store: MissionStore, stored: bool = False, suffix: str = ".jsonl"
    ) -> None:
        self.path, self.problem, self.store = folder / (store.mission.id + suffix), "", store
        self._writer = ThreadPoolExecutor(1)
        self._writing: Future[None] | None = None
        self._saved = self._snapshot() if stored else None
        self._saved_at, self._appended_bytes = 0.0, 0
        self._is_unmarked = False

    @property
    def is_behind(self) -> bool:
        return self._is_unmarked or not self._saved or self._saved.version != self.store.version

    def set_current(self, is_current: bool) -> None:
        """Says whether its member should go on with this mission after a restart."""
        self._is_unmarked = is_current

    def save(self, now: float, wait: bool = False) -> None:
        if self._writing and wait:
            self._writing.result()
        if (self._writing and not self._writing.done()) or not self.is_behind:
            return
        saved = self._saved
        has_news = saved is None or saved.additions != self.store.additions
        is_urgent = saved is None or saved.urgent_additions != self.store.urgent_additions
        if (
            wait
            or ((is_urgent or self._is_unmarked) and not self.problem)
            or now - self._saved_at >= _SAVE_EVERY_S
        ):
            max_growth = _MIN_GROWTH_BYTES + _GROWTH_BYTES_PER_RECORD * len(self.store.records)
            compact = self._appended_bytes > max_growth and not self.problem
            lines = self._lines(None if compact else saved, has_news or compact, now)
            self._saved_at = now
            self._writing = self._writer.submit(self._write, lines, compact, self._snapshot())
            if wait:
                self._writing.result()

    def replace(self, now: float) -> None:
        """Writes the whole store in place of whatever the file holds, and waits."""
        self._write(self._lines(None, True, now), True, self._snapshot())

    def _snapshot(self) -> _Snapshot:
        store = self.store
        counts = {id_: (each.changes, each.whole_upto) for id_, each in store.streams.items()}
        additions = store.additions, store.urgent_additions
        pictures = frozenset(store.pictures)
        return _Snapshot(store.version, *additions, counts, pictures, store.mission.name)

    def _lines(self, saved: _Snapshot | None, twice: bool, now: float) -> list[dict[str, Any]]:
        """New entries are written twice, so that no one damaged line can lose any."""
        store, changes, unix_time = self.store, list[dict[str, Any]](), time.time()
        counts, pictures = (saved.counts, saved.pictures) if saved else ({}, frozenset())
        for id_, stream in store.streams.items():
            if (stream.changes, stream.whole_upto) != (before := counts.get(id_, (0, 0))):
                after = before[1] if stream.whole_upto > before[1] else before[0]
                deltas = store.deltas(id_, after, now, _ROWS_PER_LINE)
                changes += (_delta_line(delta, unix_time) for delta in deltas)
        header = {"format": FORMAT, "version": VERSION, "name": store.mission.name}
        is_named = saved and saved.name == store.mission.name
        headers = [] if is_named else [header | {"made_room": store.made_room}]
        new = store.pictures.keys() - pictures
        lines = [*headers, *changes] * (2 if twice else 1)
        return lines + [{"of": key, "thumbnail": store.pictures[key]} for key in new]

    def _write(self, lines: list[dict[str, Any]], compact: bool, snapshot: _Snapshot) -> None:
        # The first line break ends a line that was cut off. msgspec writes bytes in base64.
        text = b"\n".join(itertools.chain([b""], map(msgspec.json.encode, lines), [b""]))
        try:
            if compact or not self.path.exists():
                if self._saved and not compact:  # someone has deleted it
                    self._saved = None
                    return
                self._appended_bytes = 0
                write_atomically(self.path, text)
            else:
                with self.path.open("ab") as file:
                    file.write(text)
                    file.flush()
                    os.fsync(file.fileno())
                self._appended_bytes += len(text)
            if self._is_unmarked:
                marker = {"version": VERSION, "mission": self.path.stem}
                write_atomically(self.path.with_name(_CURRENT_FILE), json.dumps(marker).encode())
            self._saved, self.problem, self._is_unmarked = snapshot, "", False
        except OSError as error:
            self.problem = f"can't store targets in {self.path}: {error.strerror}"


def _delta_line(delta: Delta, unix_time: float) -> dict[str, Any]:
    kind = "evidence" if delta.stream & EVIDENCE else "delta"
    line = {"time": unix_time, kind: [delta.stream & ~EVIDENCE, *delta[1:5]]}
    return line if delta.whole_upto is None else line | {"whole_upto": delta.whole_upto}
