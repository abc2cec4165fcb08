"""The IDs of one tag that a client holds, and their refills.

IDs are handed out in the order in which they arrived. Only the oldest are in `ready`, and they are
recalled from there before any later ID is handed out.

A signal handler, such as that of a time limit, may raise an exception between any two steps of a
caller. So IDs leave one place before they enter the next, and no count of them is kept.
"""

import logging
import math
from collections import deque
from contextlib import suppress
from time import monotonic

from . import _requests
from ._errors import IdmintError, RefusedError
from ._locks import Guarded, locked
from ._nodes import Call, Nodes
from ._settings import MAX_RANGE
from ._waiters import ThreadWaiter, Waiter, finish
from ._workers import Workers

_MAX_READY = 1024
# A program that ends wastes what it holds, so a range is at most this many times the recent demand.
_WASTE_FACTOR = 20
# How long a refusal is repeated before the nodes are asked again.
_REFUSAL_SECONDS = 0.5

_log = logging.getLogger("idmint")


class Buffer(Guarded):
    def __init__(self, tag: str, nodes: Nodes, refillers: Workers) -> None:
        super().__init__()
        # Threads pop these without the lock: a deque's pops are atomic, with or without the GIL.
        self.ready: deque[int] = deque()
        self._path = _requests.range_path(tag)
        self._nodes = nodes
        self._refillers = refillers

        # The lock guards all that follows.
        # What `ready` was last filled with, and the IDs after those, oldest first.
        self._published = range(0)
        self._ranges: deque[range] = deque()
        # How many IDs each waiting caller wants, and their sum.
        self._waiters: dict[Waiter, int] = {}
        self._wanted = 0
        # A refill is due once fewer IDs than this are held.
        self._low = 0
        # The refill that is under way, and the size that it asks for.
        self._refill: Call[range] | None = None
        self._size = 0
        # When the last refill began, and how many IDs have been handed out since.
        self._planned_at = monotonic()
        self._used = 0
        self._refusal: IdmintError | None = None
        self._refused_until = 0.0

    @locked
    def take_now(self, count: int) -> list[int] | None:
        """Exactly `count` IDs, or `None` if too few are held."""
        return self._take(count)

    async def take(self, count: int, waiter: Waiter) -> list[int]:
        """Exactly `count` IDs. It waits for refills until the timeout has passed.

        It may wake in a child of `fork`, where the lock may belong to a thread that is gone.
        """
        deadline = monotonic() + self._nodes.settings.timeout
        try:
            while True:
                self._nodes.check_open()
                outcome = self._take_or_queue(count, waiter)
                if isinstance(outcome, list):
                    return outcome
                if max(monotonic(), outcome.resting_until()) >= deadline:
                    raise outcome.unavailable()
                await waiter.wait(deadline)
        finally:
            if self._nodes.is_open():
                self._stop_waiting(waiter)

    @locked
    def clear(self) -> None:
        """Wastes all that is held."""
        self._clear()

    @locked
    def _take_or_queue(self, count: int, waiter: Waiter) -> list[int] | Call[range]:
        """The IDs, or else the refill that will wake the waiter."""
        self._leave(waiter)
        if ids := self._take(count):
            return ids
        if self._refusal and monotonic() < self._refused_until:
            raise type(self._refusal)(*self._refusal.args)
        self._waiters[waiter] = count
        self._wanted += count
        return self._refill or self._begin_refill()

    @locked
    def _stop_waiting(self, waiter: Waiter) -> None:
        self._leave(waiter)

    def _clear(self) -> None:
        self.ready.clear()
        self._ranges.clear()

    def _leave(self, waiter: Waiter) -> None:
        count = self._waiters.pop(waiter, 0)
        self._wanted = self._wanted - count if self._waiters else 0

    def _held(self) -> int:
        return len(self.ready) + sum(map(len, self._ranges))

    def _take(self, count: int) -> list[int] | None:
        self._recall()
        if self._held() < count:
            return None
        ids: list[int] = []
        while len(ids) < count:
            ids.extend(self._pop(count - len(ids)))
        self._refill_if_due()
        if count == 1:
            self._publish()
        return ids

    def _pop(self, most: int) -> range:
        oldest = self._ranges.popleft()
        if rest := oldest[most:]:
            self._ranges.appendleft(rest)
        ids = oldest[:most]
        self._used += len(ids)
        return ids

    def _publish(self) -> None:
        """Fills `ready`, but only up to where a refill is due, so that a caller will begin it."""
        held = self._held()
        count = min(_MAX_READY, held - self._low if held >= self._low else held)
        if count:
            self._published = self._pop(count)
            self.ready.extend(self._published)

    def _recall(self) -> None:
        """Empties `ready` from its end, while other threads may still pop from its start."""
        count = 0
        with suppress(IndexError):
            while self.ready:
                self.ready.pop()
                count += 1
        if count:
            self._ranges.appendleft(self._published[-count:])
            self._used -= count

    def _is_due(self) -> bool:
        return self._held() < max(self._low, self._wanted)

    def _refill_if_due(self) -> None:
        if self._refill is None and self._is_due() and monotonic() >= self._refused_until:
            self._begin_refill()

    def _begin_refill(self) -> Call[range]:
        settings, now = self._nodes.settings, monotonic()
        windows = settings.buffer_window / max(now - self._planned_at, 0.001)
        by_demand = int(self._used * min(windows, _WASTE_FACTOR))
        self._size = min(max(by_demand, settings.step, self._wanted - self._held()), MAX_RANGE)
        self._planned_at, self._used = now, 0
        refill = Call(self._nodes, _requests.id_range(self._path, self._size))
        # Set last: a refill that could not be started must not seem to be under way.
        self._refillers.run(lambda: self._fetch(refill, is_first=True))
        self._refill = refill
        return refill

    def _fetch(self, refill: Call[range], *, is_first: bool) -> None:
        """One round of a refill."""
        with self._lock:
            if self._refill is not refill:
                return
            if not self._is_due():
                self._refill = None
                return
        outcome: range | IdmintError | None = None
        waiter = ThreadWaiter()
        try:
            with self._nodes.calling(waiter):
                outcome = finish(refill.round(waiter, math.inf))
        except RefusedError as refusal:
            outcome = refusal
        except IdmintError:
            if not self._nodes.is_open():
                return
        if outcome is None and is_first:
            _log.warning("%s: %s", self._path, refill.unavailable())
        with self._lock:
            if outcome is None:
                at = refill.next_round()
                self._refillers.run(lambda: self._fetch(refill, is_first=False), at)
            else:
                self._end_refill(outcome)
            for waiting in self._waiters:
                waiting.wake()

    def _end_refill(self, outcome: range | IdmintError) -> None:
        self._refill = None
        self._recall()
        if isinstance(outcome, range):
            self._ranges.append(outcome)
            # A node may give fewer IDs than were asked for.
            full = min(self._size, self._held())
            self._low = full - full // 10
            self._refill_if_due()
            return
        if outcome.code in ("unknown_tag", "tag_retired"):
            self._clear()
        self._low = self._held() // 2
        self._refusal, self._refused_until = outcome, monotonic() + _REFUSAL_SECONDS
