"""Keeps the feed up to date for as long as pages ask, and costs the host nothing otherwise."""

import asyncio
import math
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import TypeVar

from edge_perception.console.feed import MissionFeed
from edge_perception.console.host import MissionHost

Result = TypeVar("Result")
_PERIOD_S, _HOST_TIMEOUT_S = 0.5, 25.0


class MissionWatcher:
    """Use it on the server's loop."""

    def __init__(self, host: MissionHost) -> None:
        self._host = host
        self._feed: MissionFeed | None = None
        self._due_at = -math.inf
        self._refreshing, self._refreshed = asyncio.Lock(), asyncio.Event()

    async def on_host(self, function: Callable[[], Result]) -> Result:
        """Runs `function` on the host's loop. Raises asyncio.TimeoutError if that is stuck."""
        future = Future[Result]()

        def call() -> None:
            if future.set_running_or_notify_cancel():  # what has been refused must not happen later
                try:
                    future.set_result(function())
                except Exception as error:
                    future.set_exception(error)

        self._host.loop.call_soon_threadsafe(call)
        return await asyncio.wait_for(asyncio.wrap_future(future), _HOST_TIMEOUT_S)

    async def feed(self, at_once: bool = False) -> MissionFeed:
        """Returns the feed, at most a period old, or else as the mission is now."""
        async with self._refreshing:
            if self._feed is None or at_once or time.monotonic() >= self._due_at:
                snapshot = await self.on_host(self._host.snapshot)
                if self._feed and self._feed.continues(snapshot):
                    self._feed.update(snapshot)
                else:
                    self._feed = MissionFeed(snapshot)
                self._due_at = time.monotonic() + _PERIOD_S
                self._refreshed.set()
                self._refreshed = asyncio.Event()
            return self._feed

    async def changes(self, epoch: str, since: int) -> bytes:
        """Lets a page that is up to date wait for the next period, or for an operator's change."""
        if self._feed and (self._feed.epoch, self._feed.version) == (epoch, since):
            with suppress(asyncio.TimeoutError):
                await asyncio.wait_for(self._refreshed.wait(), self._due_at - time.monotonic())
        return (await self.feed(at_once=not epoch)).changes(epoch, since)
