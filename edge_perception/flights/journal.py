"""Stores what the model saw in each picture, so that a search can resume, or be placed anew."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import msgspec

from edge_perception.errors import UserError
from edge_perception.flights.box_tracks import OpenTrack
from edge_perception.imaging.detections import Detections
from edge_perception.ipc import ModelLooks

VERSION = 1
_COMMIT_PERIOD_S = 1.0
_TABLES = f"""
    CREATE TABLE IF NOT EXISTS mission (name TEXT);
    CREATE TABLE IF NOT EXISTS scans (
        footage TEXT, method TEXT, time_s REAL, scan BLOB, PRIMARY KEY (footage, method, time_s)
    );
    PRAGMA user_version = {VERSION};
"""


class Scan(msgspec.Struct, array_like=True, gc=False):
    """What has been seen in one picture. Nothing in it depends on where the camera was."""

    time_s: float
    size: tuple[int, int]
    stamp: float | None = None
    tile_scale: float = 0.0
    looks: ModelLooks | None = None  # None if the picture is blank or damaged
    problem: str = ""  # why it can't be trusted
    rows: list[tuple[list[float], float, str, int]] = []  # box, score, label and track
    pictures: list[bytes | None] = []  # for each row
    open_tracks: list[OpenTrack] = []
    matches: bytes = b""  # float32 rows of x and y, in the picture before and in this one
    matched_with: str = ""  # the identity of that picture's footage

    @property
    def detections(self) -> Detections:
        return Detections.of(*zip(*self.rows, strict=True)) if self.rows else Detections.empty()


class Journal:
    """Holds scans by their footage's identity, and by a text for the model's options."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database, self._committed_at = database, time.monotonic()

    def mission_name(self, proposed: str) -> str:
        """Keeps the first name, from which the mission's id follows."""
        if row := self._database.execute("SELECT name FROM mission").fetchone():
            return row[0]
        self._database.execute("INSERT INTO mission VALUES (?)", (proposed,))
        return proposed

    def identities(self) -> set[str]:
        return {row[0] for row in self._database.execute("SELECT DISTINCT footage FROM scans")}

    def scans(self, identity: str, method: str) -> list[Scan]:
        query = "SELECT scan FROM scans WHERE footage = ? AND method = ? ORDER BY time_s"
        rows = self._database.execute(query, (identity, method))
        return [msgspec.msgpack.decode(row[0], type=Scan) for row in rows]

    def add(self, identity: str, method: str, scan: Scan) -> None:
        """Stores a scan, and forgets the later ones, whose tracks followed from an earlier try."""
        key = identity, method, scan.time_s
        self._database.execute(
            "DELETE FROM scans WHERE footage = ? AND method = ? AND time_s >= ?", key
        )
        data = msgspec.msgpack.encode(scan)
        self._database.execute("INSERT INTO scans VALUES (?, ?, ?, ?)", (*key, data))
        if time.monotonic() - self._committed_at > _COMMIT_PERIOD_S:
            self._database.commit()
            self._committed_at = time.monotonic()


@contextmanager
def open_journal(path: Path) -> Iterator[Journal]:
    """Raises UserError if it is damaged or can't be written, then or later."""
    try:
        with closing(sqlite3.connect(path)) as database:
            if (version := database.execute("PRAGMA user_version").fetchone()[0]) > VERSION:
                raise UserError(f"{path} has version {version}; update edge_perception")
            database.executescript(_TABLES)
            try:
                yield Journal(database)
            finally:
                database.commit()
    except sqlite3.OperationalError as error:
        raise UserError(f"can't write {path}: {error}") from None
    except (sqlite3.DatabaseError, msgspec.DecodeError):
        raise UserError(f"{path} is damaged; delete it, and the search starts anew") from None
