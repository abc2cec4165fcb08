"""Threads that run tasks, now or later."""

import heapq
import itertools
import threading
from collections.abc import Callable
from time import monotonic

from ._errors import UnavailableError
from ._locks import Guarded, locked

_MAX_TASKS = 200_000
_IDLE_SECONDS = 30.0


class Workers(Guarded):
    """Up to `limit` threads, which start when they are needed and end when they are idle.

    The standard library's pool delays a program's exit, and refuses tasks once the main thread has
    ended, though other threads may still need IDs.
    """

    def __init__(self, name: str, limit: int) -> None:
        super().__init__()
        self._name = name
        self._limit = limit
        self._changed = threading.Condition(self._lock)
        # A heap of each task's time, a serial number that breaks ties, and the task.
        self._tasks: list[tuple[float, int, Callable[[], None]]] = []
        self._serial = itertools.count()
        self._threads = 0
        self._idle = 0
        self._is_closed = False

    def run(self, task: Callable[[], None], at: float = 0.0) -> None:
        """Runs `task`, which must not raise, once the monotonic clock has reached `at`."""
        if not self._add_task(task, at):
            return
        # Not under the lock: with gevent, the new thread runs before this returns.
        try:
            threading.Thread(target=self._work, name=self._name, daemon=True).start()
        except RuntimeError as error:
            if self._threads == 0:
                raise UnavailableError("overloaded", str(error)) from error

    @locked
    def close(self) -> None:
        """Drops the tasks that have not begun."""
        self._is_closed = True
        self._tasks.clear()
        self._changed.notify_all()

    @locked
    def _add_task(self, task: Callable[[], None], at: float) -> bool:
        """Returns whether it needs a new thread."""
        if self._is_closed:
            return False
        if len(self._tasks) >= _MAX_TASKS:
            raise UnavailableError("overloaded", "too many requests are waiting to be sent")
        heapq.heappush(self._tasks, (at, next(self._serial), task))
        # An exception from a signal handler can leave the Condition with one waiter that is gone.
        self._changed.notify(2)
        return len(self._tasks) > self._idle and self._threads < self._limit

    def _work(self) -> None:
        with self._lock:
            if self._threads >= self._limit:
                return
            self._threads += 1
        while task := self._next_task():
            task()

    def _next_task(self) -> Callable[[], None] | None:
        retire_at = monotonic() + _IDLE_SECONDS
        with self._lock:
            while not self._is_closed:
                wait = (self._tasks[0][0] if self._tasks else retire_at) - monotonic()
                if wait > 0:
                    self._idle += 1
                    self._changed.wait(wait)
                    self._idle -= 1
                elif self._tasks:
                    return heapq.heappop(self._tasks)[-1]
                else:
                    break
            self._threads -= 1
            return None
