"""The drones' progress reports. Each drone signs its own, so that any member can relay it."""

import json
import secrets
import struct
import zlib
from collections.abc import Container, Iterable, Iterator
from typing import Annotated

from msgspec import Meta, Struct, field, to_builtins
from msgspec.structs import replace

from edge_perception.mesh import keys
from edge_perception.mesh.keys import KEY_BYTES, SIGNATURE_BYTES, Identity
from edge_perception.mesh.members import MAX_MEMBERS
from edge_perception.mesh.protocol import BadMessageError, Count, validated
from edge_perception.rollout.manifest import FAIL, INCONCLUSIVE, PASS, RolloutManifest

# A report's head: the drone's key, its certificate, its signature, and the length of the JSON.
_HEAD = struct.Struct(f"<{KEY_BYTES}s{SIGNATURE_BYTES}s{SIGNATURE_BYTES}sH")
_SUMMARY_ENTRY = struct.Struct("<IQ")  # a name's checksum, and its report's revision
_MAX_PER_MESSAGE = 32


class DroneReport(Struct, frozen=True, order=True):
    """A drone's state in a rollout. Its revision rises with each change."""

    name: str
    revision: Annotated[int, Meta(ge=0, lt=1 << 62)] = field(default=0, name="edition")
    serial: Count = 0
    state: str = ""
    verdict: str = ""
    detail: str = ""
    model: str = ""  # the one that it runs
    model_hash: str = ""
    counts_false_boxes: bool = False  # as a canary, which an earlier release doesn't


class DroneReports:
    """The newest report of each drone, and a queue of those that a neighbour lacks."""

    def __init__(self, identity: Identity, revoked: Container[bytes]) -> None:
        self.by_name: dict[str, DroneReport] = {}
        self._identity, self._revoked = identity, revoked
        self._signed: dict[str, bytes] = {}  # as they are sent, so each starts with its key
        self._queued: set[str] = set()

    def update_own(self, report: DroneReport) -> bool:
        """Signs and queues this drone's report. Returns False if it hasn't changed."""
        old, identity = self.by_name.get(report.name), self._identity
        if old and old == replace(report, revision=old.revision):
            return False
        # A random step, or its first report after a restart would pass for one from before.
        revision = (old.revision if old else 0) + 1 + secrets.randbelow(1 << 24)
        report = replace(report, revision=revision)
        text = json.dumps(to_builtins(report), separators=(",", ":")).encode()
        key, signature = keys.public_key(identity.secret), identity.sign(keys.REPORT + text)
        self._store(report, text, key, identity.certificate, signature)
        self._queued.add(report.name)
        return True

    def decision(self, manifest: RolloutManifest) -> str:
        """Returns the canaries' joint verdict, which is empty until there is one."""
        reports = map(self._trusted, manifest.canaries)
        verdicts = {r.verdict if r and r.serial == manifest.serial else "" for r in reports}
        if verdicts == {PASS}:
            return PASS
        return next((verdict for verdict in (FAIL, INCONCLUSIVE) if verdict in verdicts), "")

    def trusted(self) -> list[DroneReport]:
        """Lists the reports of the drones that haven't been revoked."""
        return [report for name in self.by_name if (report := self._trusted(name))]

    def summary(self) -> bytes:
        reports = self.by_name.values()
        return b"".join(_SUMMARY_ENTRY.pack(_checksum(r.name), r.revision) for r in reports)

    def queue_missing(self, summary: bytes) -> bool:
        """Queues the reports that a neighbour's summary lacks. Returns whether any are queued."""
        if len(summary) % _SUMMARY_ENTRY.size:
            raise BadMessageError("its list of reports is cut off")
        revisions = dict(_SUMMARY_ENTRY.iter_unpack(summary))
        for name, report in self.by_name.items():
            if report.revision > revisions.get(_checksum(name), 0) and self._trusted(name):
                self._queued.add(name)
        return bool(self._queued)

    def take_queued(self) -> bytes:
        names = sorted(self._queued)[:_MAX_PER_MESSAGE]
        self._queued.difference_update(names)
        return self.encode(names)

    def encode(self, names: Iterable[str]) -> bytes:
        return b"".join(self._signed.get(name, b"") for name in names)

    def merge(self, payload: bytes) -> bool:
        """Verifies and stores encoded reports. Returns whether any was new."""
        changed = False
        for report, text, (key, certificate, signature) in _decode(payload):
            known = self._trusted(report.name)
            if known and report.revision <= known.revision:
                if report.revision == known.revision:  # a neighbour has just relayed it
                    self._queued.discard(report.name)
            elif key not in self._revoked and (known or len(self.by_name) < MAX_MEMBERS):
                certified = keys.is_certified(self._identity.fleet, certificate, key, report.name)
                if not (certified and keys.is_signed(key, signature, keys.REPORT + text)):
                    raise BadMessageError("a report isn't signed by its drone")
                self._store(report, text, key, certificate, signature)
                changed = True
        return changed

    def _trusted(self, name: str) -> DroneReport | None:
        key = self._signed.get(name, b"")[:KEY_BYTES]
        return None if key in self._revoked else self.by_name.get(name)

    def _store(self, report: DroneReport, text: bytes, *credentials: bytes) -> None:
        self.by_name[report.name] = report
        self._signed[report.name] = _HEAD.pack(*credentials, len(text)) + text


def _decode(payload: bytes) -> Iterator[tuple[DroneReport, bytes, list[bytes]]]:
    at = 0
    while at < len(payload):
        try:
            *credentials, length = _HEAD.unpack_from(payload, at)
            text, at = payload[at + _HEAD.size :][:length], at + _HEAD.size + length
            report = validated(json.loads(text), DroneReport)
        except (struct.error, ValueError, RecursionError) as error:
            raise BadMessageError(f"a report can't be read: {error}") from None
        yield report, text, credentials


def _checksum(name: str) -> int:
    return zlib.crc32(name.encode())
