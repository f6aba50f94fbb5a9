"""Requests keyframes from the detector, sends them to servers, and passes the results back."""

import itertools
import math
import random
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

from msgspec.structs import replace

from edge_perception.imaging.labels import Aliases, class_of, matching_index
from edge_perception.ipc import Keyframe, KeyframeRequest, RemoteResult
from edge_perception.mesh import protocol
from edge_perception.mesh.boxes import decode_reply_boxes
from edge_perception.mesh.fragments import FRAGMENT_BYTES, parity_count
from edge_perception.mesh.protocol import InferenceReply, InferenceRequest, ServerOffer
from edge_perception.offload.ranking import KeyframeQuality, KnownServer, ServerRanking
from edge_perception.offload.server import NO_SHARED_CLASS

TICK_S = 0.025
_MAX_SERVERS = 64
_FORGET_AFTER_S = 30.0
_QUICK_PROBE_S, _SLOW_PROBE_S = 0.2, 1.0
_IN_USE_FOR_S = 2.0
_GIVE_UP_S = 2.0  # beyond its deadline, an answer still tells how slow the link is
_REPEAT_REQUEST_S = 0.2
_SHARE_OF_LINK, _SHARE_OF_SERVER = 0.5, 0.92
_FRAME_S = 0.04  # about how long a KeyframeRequest waits for the next frame
_SLACK_S = 0.02
_OVERDUE = 1.25  # times the predicted time
_HEDGES_PER_KEYFRAME, _MAX_HEDGES = 0.1, 3
_BLOCK_S = 10.0
_MIN_LOSS = 0.002


@dataclass(eq=False)
class _PendingKeyframe:
    keyframe: Keyframe
    deadline: float
    hedge_at: float = math.inf
    tried: list[KnownServer] = field(default_factory=list)
    answered: bool = False


@dataclass
class _InFlight:
    server: KnownServer
    at: float
    pending: _PendingKeyframe | None = None  # None for a probe
    fragments: int = 0
    parity: int = 0


class OffloadClient:
    """The drone's side of offloading. Call `tick` every TICK_S. Not thread-safe.

    `send` takes a member, a message, and the packet loss that it should survive.
    """

    def __init__(
        self,
        ranking: ServerRanking,
        clock: Callable[[], float],
        send: Callable[[int, protocol.ServerProbe | InferenceRequest, float], None],
        send_to_onboard: Callable[[KeyframeRequest | RemoteResult], None],
        seed: int,
    ) -> None:
        self.ranking = ranking
        self.servers: dict[int, KnownServer] = {}
        self.counts: Counter[str] = Counter()
        self.degraded = ""
        self.aliases: Aliases = ()
        self._clock, self._send, self._send_to_onboard = clock, send, send_to_onboard
        self._numbers = itertools.count(1)
        self._serials = itertools.count(random.Random(seed).getrandbits(30) + 1)
        self._in_flight: dict[int, _InFlight] = {}
        self._wanted, self._wanted_sent_at = KeyframeRequest(), -math.inf
        self._quality: KeyframeQuality | None = None
        self._next_keyframe_at = -math.inf
        self._hedges = float(_MAX_HEDGES)
        self._last_used: KnownServer | None = None

    def add_server(self, member: int, name: str, own: bool = False) -> None:
        now = self._clock()
        if member not in self.servers:
            for old in [s for s in self.servers.values() if s.name == name]:
                if not old.link.alive(now):  # it has restarted
                    del self.servers[old.member]
            if len(self.servers) >= _MAX_SERVERS:
                return
            self.servers[member] = KnownServer(member, name, own, now)
        self.servers[member].announced_at = now

    def on_message(self, member: int, message: ServerOffer | InferenceReply) -> None:
        sent, now = self._in_flight.get(message.number), self._clock()
        if not sent or sent.server.member != member:
            if isinstance(message, InferenceReply):
                self.counts["repeated"] += 1
            return
        del self._in_flight[message.number]
        sent.server.link.on_received(now)
        if isinstance(message, ServerOffer):
            sent.server.link.on_probe_answered(now, now - sent.at)
            sent.server.offer, sent.server.announced_at = message, now
        else:
            self._on_reply(sent, message, now)

    def round_trip_s(self, member: int) -> float:
        """Returns the present round trip to a server, or 0 if it is unknown."""
        server = self.servers.get(member)
        return server.link.round_trip if server and server.link.alive(self._clock()) else 0.0

    def submit(self, keyframe: Keyframe) -> None:
        now, ranking = self._clock(), self.ranking
        if keyframe.serial == self._wanted.serial and self._quality:
            size = len(keyframe.payload) / self._quality.size
            ranking.full_quality_bytes += (max(size, 1) - ranking.full_quality_bytes) / 2
            self._wanted = KeyframeRequest(degraded=self.degraded)
        ranking.onboard_quality = keyframe.quality
        ranking.choose(self.servers.values(), now)
        if (server := ranking.chosen) is None:
            return
        self._hedges = min(_MAX_HEDGES, self._hedges + _HEDGES_PER_KEYFRAME)
        interval = self._interval(server, len(keyframe.payload), now)
        self._next_keyframe_at = max(self._next_keyframe_at, now - _FRAME_S) + interval
        deadline = now - keyframe.age_s + ranking.settings.offload_deadline_ms / 1e3
        self._send_request(_PendingKeyframe(keyframe, deadline), server, now)

    def tick(self) -> None:
        if not (self.servers or self._in_flight or self.ranking.chosen or self.degraded):
            return
        now = self._clock()
        for server in list(self.servers.values()):
            if now - server.announced_at > _FORGET_AFTER_S and not server.own:
                del self.servers[server.member]
            else:
                self._probe_if_due(server, now)
        for number, sent in list(self._in_flight.items()):
            self._follow_up(number, sent, now)
        self.ranking.choose(self.servers.values(), now)
        self.degraded = self._why_degraded(now)
        self._request_keyframe(now)

    def _probe_if_due(self, server: KnownServer, now: float) -> None:
        if self.ranking.settings.offload_mode == "never" and not server.own:
            return
        in_use = server is self.ranking.chosen or now - server.used_at < _IN_USE_FOR_S
        quick = in_use or server.link.silence(now) > 0
        if now - server.probed_at >= (_QUICK_PROBE_S if quick else _SLOW_PROBE_S):
            server.probed_at, number = now, next(self._numbers)
            self._in_flight[number] = _InFlight(server, now)
            server.link.on_sent(now)
            self._send(server.member, protocol.ServerProbe(number), 0)

    def _follow_up(self, number: int, sent: _InFlight, now: float) -> None:
        pending = sent.pending
        if pending is None:
            if now - sent.at > _GIVE_UP_S:
                sent.server.link.on_probe_lost(sent.at)
                del self._in_flight[number]
        elif now > pending.deadline + _GIVE_UP_S:
            sent.server.link.on_request_lost(sent.at, sent.fragments + sent.parity, sent.parity)
            self.counts["lost"] += 1
            del self._in_flight[number]
        elif now > pending.hedge_at and not pending.answered:
            pending.hedge_at = math.inf
            if self._hedges >= 1 and self._send_elsewhere(pending, now):
                self._hedges -= 1
                self.counts["hedged"] += 1

    def _on_reply(self, sent: _InFlight, reply: InferenceReply, now: float) -> None:
        if (pending := sent.pending) is None:  # a probe has no such answer
            return
        server, keyframe = sent.server, pending.keyframe
        server.link.on_reply(now, len(keyframe.payload), reply.spread_s, sent.fragments, reply.loss)
        try:
            boxes = decode_reply_boxes(reply.payload, reply.labels)
        except protocol.BadMessageError as error:
            reply = InferenceReply(reply.number, f"it sent a bad reply: {error}", lasting=True)
        if reply.refusal:
            self.counts["refused"] += 1
            if reply.lasting:
                server.refusal, server.blocked_until = reply.refusal, now + _BLOCK_S
            if not pending.answered and len(pending.tried) == 1:
                self._send_elsewhere(pending, now)
        elif pending.answered or now > pending.deadline:
            self.counts["repeated" if pending.answered else "late"] += 1
        else:
            pending.answered, self._last_used = True, server
            self.counts["answered"] += 1
            server.refusal, own = "", keyframe.labels
            indexes = ((label, matching_index(label, own, self.aliases)) for label in reply.labels)
            labels = tuple(label if n < 0 else own[n] for label, n in indexes)
            found = reply.threshold, labels, tuple(boxes.ravel().tolist())
            self._send_to_onboard(RemoteResult(keyframe.ticket, server.name, *found, reply.trace))

    def _send_elsewhere(self, pending: _PendingKeyframe, now: float) -> bool:
        size = len(pending.keyframe.payload)
        for server in self.ranking.ranked(self.servers.values(), now):
            in_time = now + self.ranking.predicted(server, now, size) <= pending.deadline
            if in_time and server not in pending.tried:
                self._send_request(pending, server, now)
                return True
        return False

    def _send_request(self, pending: _PendingKeyframe, server: KnownServer, now: float) -> None:
        keyframe, link, number = pending.keyframe, server.link, next(self._numbers)
        size, is_retry = len(keyframe.payload), bool(pending.tried)
        travel = link.slow_round_trip + size / link.bytes_per_s(now) + _SLACK_S
        expected = self.ranking.predicted(server, now, size)
        # One more picture may have got ahead of it in the queue.
        overdue = _OVERDUE * expected + server.offer.service_s + _SLACK_S
        pending.hedge_at = math.inf if is_retry else now + overdue
        pending.tried.append(server)
        loss, fragments = max(link.loss, _MIN_LOSS), size // FRAGMENT_BYTES + 1
        parity = parity_count(fragments, loss)
        self._in_flight[number] = _InFlight(server, now, pending, fragments, parity)
        self.counts["sent"] += 1
        self.counts["sent_bytes"] += size
        server.used_at = now
        link.on_sent(now)
        budget = max(0.0, pending.deadline - now - travel)
        picture = keyframe.features_of, keyframe.width, keyframe.height, keyframe.payload
        # With their classes' names, for a server that is older or lacks this drone's aliases.
        classes = (class_of(label, self.aliases) for label in keyframe.labels)
        labels = tuple(dict.fromkeys((*keyframe.labels, *classes)))
        request = InferenceRequest(number, budget, labels, is_retry, loss, *picture)
        request = replace(request, trace=keyframe.trace, onboard=keyframe.onboard)
        self._send(server.member, request, loss)

    def _interval(self, server: KnownServer, size: int, now: float) -> float:
        return max(
            1 / self.ranking.settings.offload_rate_hz,
            size / server.link.bytes_per_s(now) / _SHARE_OF_LINK,
            min(server.offer.interval_s / _SHARE_OF_SERVER, _FORGET_AFTER_S),
        )

    def _is_backed_up(self, server: KnownServer, now: float) -> bool:
        """Whether two requests are overdue, so that a third would only queue behind them."""
        keyframes = (sent.pending for sent in self._in_flight.values() if sent.server is server)
        overdue = now - _OVERDUE * (self.ranking.predicted(server, now) - server.offer.wait_s)
        limit = self.ranking.settings.offload_deadline_ms / 1e3
        return sum(1 for k in keyframes if k and now < k.deadline < overdue + limit) >= 2

    def _request_keyframe(self, now: float) -> None:
        server, settings = self.ranking.chosen, self.ranking.settings
        wanted = KeyframeRequest(degraded=self.degraded)
        if server and now >= self._next_keyframe_at and not self._is_backed_up(server, now):
            self._quality = quality = self.ranking.keyframe_quality(server, now)
            always = settings.offload_mode == "always"
            wanted = KeyframeRequest(
                serial=self._wanted.serial or next(self._serials),
                width=server.offer.width,
                height=server.offer.height,
                scale=quality.scale,
                jpeg_quality=quality.jpeg_quality,
                sure_after_s=0.0 if always else 1 / settings.offload_sure_rate_hz,
                degraded=self.degraded,
            )
        due = wanted != KeyframeRequest() and now - self._wanted_sent_at >= _REPEAT_REQUEST_S
        if due or wanted != self._wanted:
            self._wanted, self._wanted_sent_at = wanted, now
            self._send_to_onboard(wanted)

    def _why_degraded(self, now: float) -> str:
        """Reports a lost server until it is forgotten. Never having had one isn't degraded."""
        if not self.ranking.chosen or self.ranking.chosen.refusal:
            for server in self.servers.values():
                if server.refusal.endswith(NO_SHARED_CLASS):
                    return f"no help from {server.name}: {server.refusal}; see class_aliases"
        lost = self._last_used
        if self.ranking.chosen or lost is None or lost.member not in self.servers:
            return ""
        if self.ranking.settings.offload_mode == "never" and not lost.own:
            return ""
        return f"lost the server {lost.name}: {self.ranking.objection(lost, now)}"
