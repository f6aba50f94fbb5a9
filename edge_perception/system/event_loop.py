"""Periodic callbacks, helper threads and shutdown, on an asyncio event loop."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

Result = TypeVar("Result")
# Takes a job, and what to do with its result.
InBackground = Callable[[Callable[[], Any], Callable[[Any], None]], None]
_CALL_TIMEOUT_S = 5.0


def every(loop: asyncio.AbstractEventLoop, seconds: float, action: Callable[[], None]) -> None:
    """Calls `action` as soon as the loop runs, and then periodically. Missed calls are skipped."""

    def run(due: float) -> None:
        due = max(due + seconds, loop.time() + seconds / 2)
        loop.call_at(due, run, due)
        action()

    loop.call_soon(run, 0.0)


def call_and_wait(loop: asyncio.AbstractEventLoop, function: Callable[[], Result]) -> Result:
    """Runs `function` on the loop, for a caller on another thread."""

    async def call() -> Result:
        return function()

    return asyncio.run_coroutine_threadsafe(call(), loop).result(_CALL_TIMEOUT_S)


def background_worker(loop: asyncio.AbstractEventLoop) -> InBackground:
    """Returns a function that runs jobs in order on one thread, and uses results on the loop."""
    executor = ThreadPoolExecutor(1)

    def in_background(job: Callable[[], Result], use: Callable[[Result], None]) -> None:
        loop.run_in_executor(executor, job).add_done_callback(lambda done: use(done.result()))

    return in_background


def start_thread(loop: asyncio.AbstractEventLoop, work: Callable[[], None]) -> threading.Thread:
    """Starts a daemon thread whose exception, if it raises one, ends `run_loop`."""

    def run() -> None:
        try:
            work()
        except Exception as error:
            loop.call_soon_threadsafe(loop.call_exception_handler, {"exception": error})

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    return thread


def run_loop(loop: asyncio.AbstractEventLoop, stop: threading.Event) -> None:
    """Runs the loop until `stop` is set. A callback's exception sets it, and is raised here."""
    errors: list[BaseException] = []

    def on_error(_: object, context: dict[str, Any]) -> None:
        errors.append(context.get("exception") or RuntimeError(context["message"]))
        stop.set()

    loop.set_exception_handler(on_error)
    loop.run_until_complete(loop.run_in_executor(None, stop.wait))
    if errors:
        raise errors[0]
