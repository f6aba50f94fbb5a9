"""Lightweight clients that load a station over DDS.

Each client is a DDS participant of its own. They send at random times and never hold back.
"""

import asyncio
import heapq
import itertools
import random
import threading
import time
from collections import Counter
from collections.abc import Sequence
from functools import partial

import cv2
import numpy as np

from edge_perception.mesh import protocol
from edge_perception.mesh.fragments import LinkSample
from edge_perception.mesh.protocol import Message
from edge_perception.mesh.transport import MeshTransport
from edge_perception.ros.adapters.dds_link import DdsLink
from edge_perception.system.event_loop import every, run_loop
from edge_perception.tools.processes import ChildProcess

_TRAVEL_S = 0.05  # the part of the deadline that is kept for the way there and back
_JPEG_QUALITY = cv2.IMWRITE_JPEG_QUALITY, 40


class Clients:
    """Generates the load, and counts what becomes of each request."""

    def __init__(
        self, node: ChildProcess, count: int, images: Sequence[np.ndarray], deadline_s: float
    ) -> None:
        self.loop, self._deadline_s = asyncio.new_event_loop(), deadline_s
        self._pictures = [cv2.imencode(".jpg", bgr, _JPEG_QUALITY)[1].tobytes() for bgr in images]
        open_link = partial(DdsLink, None, self.loop)
        hellos = [protocol.Hello(f"client{n}", False) for n in range(count)]
        self.transports = [
            MeshTransport(hello, None, self.loop, open_link, partial(self._on_message, n))
            for n, hello in enumerate(hellos)
        ]
        self.station, self.offers = 0, dict[int, protocol.ServerOffer]()
        self.outcomes, self.on_time = Counter[str](), Counter[int]()
        self._numbers, self._random = itertools.count(1), random.Random(0)
        self._sent_at, self._due = dict[int, float](), list[tuple[float, int]]()
        every(self.loop, 0.002, self._send_due)
        every(self.loop, 0.5, node.check)

    def run(self, seconds: float) -> None:
        stop = threading.Event()
        threading.Timer(seconds, stop.set).start()
        run_loop(self.loop, stop)

    def capacity(self) -> float:
        self.offers.clear()
        while len(self.offers) < len(self.transports):
            for transport in self.transports:
                transport.send(self.station, protocol.ServerProbe(0), 0)
            self.run(0.5)
        return 1 / self.offers[0].service_s

    def load(self, rate: float, seconds: float) -> None:
        """Sends `rate` requests a second, and waits for the last replies."""
        self.schedule(rate, seconds)
        self.run(seconds + 2 * self._deadline_s)

    def schedule(self, rate: float, seconds: float) -> None:
        """Plans requests for `run` to send. The first client has five times the usual share."""
        weights = [5] + [1] * (len(self.transports) - 1)
        start, count = time.monotonic(), round(rate * seconds)
        senders = self._random.choices(range(len(weights)), weights, k=count)
        self._due = sorted((start + self._random.uniform(0, seconds), n) for n in senders)
        self.outcomes.clear()
        self.on_time.clear()

    def unanswered(self) -> int:
        return 2 * self.outcomes["sent"] - self.outcomes.total()

    def close(self) -> None:
        for transport in self.transports:
            transport.link.close()

    def _send_due(self) -> None:
        while self._due and self._due[0][0] <= time.monotonic():
            client, number = heapq.heappop(self._due)[1], next(self._numbers)
            # Bytes after a JPEG's end change nothing, but keep it out of the cache.
            payload = self._pictures[number % len(self._pictures)] + str(number).encode()
            self._sent_at[number] = time.monotonic()
            self.outcomes["sent"] += 1
            budget_s = self._deadline_s - _TRAVEL_S
            request = protocol.InferenceRequest(number, budget_s, ("person",), payload=payload)
            self.transports[client].send(self.station, request, 0)

    def _on_message(self, client: int, member: int, message: Message, _: LinkSample) -> None:
        if isinstance(message, protocol.Hello) and message.serves:
            self.station = member
        elif isinstance(message, protocol.ServerOffer) and not message.closed:
            self.offers[client] = message
        elif isinstance(message, protocol.InferenceReply):
            late = time.monotonic() - self._sent_at.pop(message.number) > self._deadline_s
            outcome = "refused" if message.refusal else "late" if late else "on time"
            self.outcomes[outcome] += 1
            if outcome == "on time":
                self.on_time[client] += 1
