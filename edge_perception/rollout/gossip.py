"""Passes the newest rollout, its package and the drones' reports from neighbour to neighbour.

A member requests a few chunks at a time, and then pauses for as long as they took, so a transfer
uses at most half of the airtime. Every member that receives a chunk keeps it and counts it against
the rollout's rate, so neighbours share one transfer.

The package is read, written and hashed in the background. Only a chunk that has just arrived is
checked at once, so that the message filter can hold a false one against its sender.
"""

import math
import random
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from heapq import nsmallest
from typing import Any, TypeVar

from edge_perception.errors import UserError
from edge_perception.mesh import protocol
from edge_perception.mesh.protocol import BadMessageError, Chunk, Message, RolloutAdvert
from edge_perception.rollout.manifest import CHUNK_BYTES, PASS, RolloutManifest
from edge_perception.rollout.reports import DroneReport, DroneReports
from edge_perception.rollout.store import RolloutStore
from edge_perception.system.event_loop import InBackground
from edge_perception.system.files import write_atomically

TICK_S = 0.05
_BUSY_ADVERT_S, _IDLE_ADVERT_S, _BUSY_FOR_S = 0.5, 3.0, 10.0
_NEIGHBOUR_TIMEOUT_S = 10.0
_CHUNKS_PER_REQUEST = 4
_MIN_TIMEOUT_S, _MAX_TIMEOUT_S = 0.5, 8.0  # of a request
_RESEND_AFTER_S = 0.25  # simultaneous requests for a chunk get one answer
_LOSS = 0.08  # the packet loss that a long message should survive
_MAX_PAUSE_S = 10.0
_MAX_JOBS = 64  # that wait for the disk; further chunks are dropped, and requested again

Result = TypeVar("Result")


class RolloutGossip:
    """One member's part in distributing rollouts. Not thread-safe.

    `broadcast` takes a message, and the packet loss that it should survive.
    """

    def __init__(
        self,
        member: int,
        name: str,
        store: RolloutStore,
        reports: DroneReports,
        clock: Callable[[], float],
        broadcast: Callable[[Message, float], None],
        in_background: InBackground,
    ) -> None:
        self.store, self.reports, self.problem = store, reports, ""
        self.decision = ""  # the canaries' joint verdict
        self.neighbours: dict[int, tuple[float, RolloutAdvert]] = {}  # the last advert, and when
        self._member, self._name, self._clock, self._broadcast = member, name, clock, broadcast
        self._in_background, self._jobs = in_background, 0
        self._is_publishing = False
        self._random = random.Random(member)
        self._next_advert_at = self._next_request_at = self._manifest_sent_at = -math.inf
        self._rate_used_until, self._timeout_s = -math.inf, _MIN_TIMEOUT_S
        self._pending: set[int] = set()  # the chunks of the last request that haven't arrived
        self._requested_at, self._requested_count = 0.0, 0
        self._sent_at: dict[int, float] = {}
        with suppress(BadMessageError):
            reports.merge(store.verdicts())
        self._switch_to(store.manifest())

    @property
    def serial(self) -> int:
        return self.manifest.serial if self.manifest else 0

    @property
    def is_settled(self) -> bool:
        """Whether `manifest` and `missing` are up to date with the work on the disk."""
        return not (self._is_scanning or self._is_publishing)

    def publish(self, signed: bytes, package: bytes) -> None:
        """Stores a new rollout's package, and then adopts it. A failure sets `problem`."""
        path = self.store.package(RolloutManifest.from_signed(signed, self.store.fleet)).path

        def on_stored(problem: str) -> None:
            self._is_publishing, self.problem = False, problem
            if not problem:
                self.adopt(signed)

        self._is_publishing = True
        self._in_background(partial(self._problem_of, write_atomically, path, package), on_stored)

    def adopt(self, signed: bytes) -> None:
        """Switches to a signed manifest. Raises UserError if it is forged or out of date."""
        manifest = RolloutManifest.from_signed(signed, self.store.fleet)
        if manifest.serial < self.serial:
            raise UserError("this rollout is older than the current one")
        is_newer = manifest.serial > self.serial
        if is_newer and self._try_io(self.store.put_manifest, signed):
            self._switch_to(manifest)

    def publish_report(self, report: DroneReport) -> None:
        if self.reports.update_own(report):
            self._advertise_soon()

    def tick(self) -> None:
        now, manifest = self._clock(), self.manifest
        if now >= self._next_advert_at:
            self._advertise(now)
        if self._pending and now - self._requested_at > self._timeout_s:
            # A partial answer suggests packet loss. No answer suggests congestion: back off more.
            backoff = 1.25 if len(self._pending) < self._requested_count else 2
            self._timeout_s = min(self._timeout_s * backoff, _MAX_TIMEOUT_S)
            self._pending = set()
        if manifest and not self.decision and (decision := self.reports.decision(manifest)):
            self.decision = decision
            # Stored for a drone that joins on another day, when the canaries may be switched off.
            self._try_io(self.store.put_verdicts, self.reports.encode(manifest.canaries))
        needs_chunks = self.missing and self.decision in ("", PASS)
        if needs_chunks and not (self._pending or self._jobs) and now >= self._next_request_at:
            self._request_chunks(now)

    def on_message(self, member: int, message: Message) -> None:
        now, manifest = self._clock(), self.manifest
        if isinstance(message, RolloutAdvert):
            has_reports_to_send = self.reports.queue_missing(message.payload)
            self.neighbours[member] = now, message
            if message.serial > self.serial:
                self._broadcast(protocol.ManifestRequest(member), 0)
            if has_reports_to_send or message.serial < self.serial:
                self._advertise_soon()
        elif isinstance(message, protocol.ManifestRequest) and message.member == self._member:
            if manifest and now - self._manifest_sent_at > 2 * _BUSY_ADVERT_S:
                self._manifest_sent_at = now
                self._try_io(self._send_manifest)
        elif isinstance(message, protocol.SignedManifest):
            try:
                self.adopt(message.payload)
            except UserError as error:
                raise BadMessageError(str(error)) from None
        elif isinstance(message, protocol.SignedReports) and self.reports.merge(message.payload):
            self._advertise_soon()
        elif isinstance(message, protocol.ChunkRequest) and message.member == self._member:
            if manifest and message.serial == manifest.serial:
                self._send_chunks(manifest, message.indexes[:_CHUNKS_PER_REQUEST], now)
        elif isinstance(message, Chunk) and manifest and message.serial == manifest.serial:
            self._receive_chunk(manifest, message, now)

    def _switch_to(self, manifest: RolloutManifest | None) -> None:
        self.manifest, self.decision = manifest, ""
        self.missing = set(range(manifest.chunks if manifest else 0))  # until it has been hashed
        self._pending, self._sent_at = set(), {}
        self._is_scanning = manifest is not None
        self._advertise_soon()
        if manifest:
            self._on_disk(partial(self._scan, manifest), self._on_scanned)

    def _scan(self, manifest: RolloutManifest) -> set[int]:
        self.store.keep_only(manifest)
        return self.store.package(manifest).missing()

    def _on_scanned(self, missing: set[int]) -> None:
        self.missing, self._is_scanning = missing, False
        self._advertise_soon()

    def _advertise_soon(self) -> None:
        self._changed_at = self._clock()
        soon = self._changed_at + self._random.uniform(0, _BUSY_ADVERT_S)
        self._next_advert_at = min(self._next_advert_at, soon)

    def _advertise(self, now: float) -> None:
        period = _BUSY_ADVERT_S if now - self._changed_at < _BUSY_FOR_S else _IDLE_ADVERT_S
        self._next_advert_at = now + period * self._random.uniform(0.7, 1.3)
        oldest = now - _NEIGHBOUR_TIMEOUT_S
        self.neighbours = {m: last for m, last in self.neighbours.items() if last[0] > oldest}
        if reports := self.reports.take_queued():
            self._broadcast(protocol.SignedReports(reports), _LOSS)
        have = min(self.missing, default=self.manifest.chunks if self.manifest else 0)
        self._broadcast(RolloutAdvert(self._name, self.serial, have, self.reports.summary()), 0)

    def _request_chunks(self, now: float) -> None:
        first = min(self.missing)
        holders = [
            (member, advert.have)
            for member, (_, advert) in self.neighbours.items()
            if advert.serial == self.serial and advert.have > first
        ]
        if holders:
            member, have = self._random.choice(holders)
            indexes = tuple(n for n in nsmallest(_CHUNKS_PER_REQUEST, self.missing) if n < have)
            self._pending = set(indexes)
            self._requested_at, self._requested_count = now, len(indexes)
            self._broadcast(protocol.ChunkRequest(self.serial, member, indexes), 0)

    def _send_manifest(self) -> None:
        self._broadcast(protocol.SignedManifest(self.store.signed_manifest()), _LOSS)

    def _send_chunks(self, manifest: RolloutManifest, indexes: tuple[int, ...], now: float) -> None:
        self._sent_at = {n: at for n, at in self._sent_at.items() if now - at < _RESEND_AFTER_S}
        chunk_s = CHUNK_BYTES / manifest.bytes_per_s
        for index in indexes:
            within_rate = self._rate_used_until - now < chunk_s * 2 * _CHUNKS_PER_REQUEST
            if not within_rate or index >= manifest.chunks or index in self._sent_at:
                continue
            if index not in self.missing and self._jobs < _MAX_JOBS:
                self._sent_at[index] = now
                self._rate_used_until = max(self._rate_used_until, now) + chunk_s
                read = partial(self.store.package(manifest).read, index)
                self._on_disk(read, partial(self._on_read, index))

    def _on_read(self, index: int, chunk: bytes | None) -> None:
        if chunk is None:
            self.missing.add(index)  # it is corrupt on disk
        else:
            self._broadcast(Chunk(self.serial, index, chunk), _LOSS)
            self._advertise_soon()

    def _receive_chunk(self, manifest: RolloutManifest, chunk: Chunk, now: float) -> None:
        package, pause = self.store.package(manifest), CHUNK_BYTES / manifest.bytes_per_s
        if not package.is_valid(chunk.number, chunk.payload):
            raise BadMessageError("a chunk doesn't match its hash")
        if chunk.number in self.missing and self._jobs < _MAX_JOBS:
            write = partial(self._problem_of, package.write, chunk.number, chunk.payload)
            self._on_disk(write, partial(self._on_written, chunk.number))
        self._next_request_at = min(max(self._next_request_at, now) + pause, now + _MAX_PAUSE_S)
        if self._pending == {chunk.number}:  # it completes the request
            took = now - self._requested_at
            self._timeout_s = min(max(_MIN_TIMEOUT_S, 2 * took), _MAX_TIMEOUT_S)
            self._next_request_at = max(self._next_request_at, now + took)
        self._pending.discard(chunk.number)

    def _on_written(self, index: int, problem: str) -> None:
        self.problem = problem
        if problem:
            self._next_request_at = self._clock() + _MAX_PAUSE_S
        else:
            self.missing.discard(index)
            self._advertise_soon()

    def _on_disk(self, job: Callable[[], Result], use: Callable[[Result], None]) -> None:
        """Runs a job in the background. Its result is dropped if a newer rollout has come."""

        def on_done(result: Result) -> None:
            self._jobs -= 1
            if self.serial == serial:
                use(result)

        serial = self.serial
        self._jobs += 1
        self._in_background(job, on_done)

    def _try_io(self, action: Callable[..., None], *arguments: Any) -> bool:
        """Runs a small disk operation. If it fails, sets `problem` and returns False."""
        self.problem = self._problem_of(action, *arguments)
        return not self.problem

    def _problem_of(self, action: Callable[..., None], *arguments: Any) -> str:
        try:
            action(*arguments)
        except OSError as error:
            return f"can't store the rollout in {self.store.folder}: {error.strerror}"
        return ""
