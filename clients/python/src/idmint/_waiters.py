"""The two ways to wait, so that threads and asyncio share all other code.

That code is in coroutines, which await nothing but a `Waiter`. With a `ThreadWaiter` they never
suspend, and `finish` runs them without an event loop.
"""

import asyncio
import queue
from collections.abc import Coroutine
from contextlib import suppress
from time import monotonic
from typing import Any, Protocol, TypeVar, cast

T = TypeVar("T")


class Waiter(Protocol):
    """One call's means to sleep until something has changed."""

    def wake(self) -> None:
        """Ends the present wait, or else the next. Any thread may call it."""

    async def wait(self, until: float) -> None:
        """Returns once it is woken, or at this time of the monotonic clock."""


class ThreadWaiter:
    def __init__(self) -> None:
        # An exception from a signal handler could leave an Event locked, but not this.
        self._wakes: queue.SimpleQueue[None] = queue.SimpleQueue()

    def wake(self) -> None:
        self._wakes.put(None)

    async def wait(self, until: float) -> None:
        with suppress(queue.Empty):
            self._wakes.get(timeout=max(until - monotonic(), 0))


class TaskWaiter:
    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._woken = asyncio.Event()

    def wake(self) -> None:
        # The loop may have been closed.
        with suppress(RuntimeError):
            self._loop.call_soon_threadsafe(self._woken.set)

    async def wait(self, until: float) -> None:
        timer = self._loop.call_later(until - monotonic(), self._woken.set)
        try:
            await self._woken.wait()
        finally:
            timer.cancel()
        self._woken.clear()


def finish(coroutine: Coroutine[Any, Any, T]) -> T:
    """Runs a coroutine that waits only through a `ThreadWaiter`."""
    try:
        coroutine.send(None)
    except StopIteration as end:
        return cast(T, end.value)
    raise AssertionError("the coroutine has suspended")
