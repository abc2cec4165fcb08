"""Asking nodes, one after another."""

import json
import random
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from time import monotonic
from typing import Generic, TypeVar

from ._errors import RefusedError, UnavailableError, closed, forked
from ._fork import Mark
from ._http import Answer, Exchange, Node
from ._requests import Request
from ._settings import Settings
from ._waiters import Waiter
from ._workers import Workers

T = TypeVar("T")

_MAX_CALLS = 20_000
_MAX_CONNECTIONS = 64
_FIRST_PAUSE = 0.01
_MAX_PAUSE = 0.5
_MAX_RETRY_AFTER = 60

# Not the shared generator, whose seed the program may have set.
_random = random.SystemRandom()


class Nodes:
    """The nodes that a client was given, and the means to call them."""

    def __init__(self, settings: Settings, mark: Mark) -> None:
        self.settings = settings
        self._mark = mark
        self.all = [Node(url, settings, mark) for url in settings.urls]
        # The node to ask first. Staying with one keeps the IDs rising.
        self.current = _random.randrange(len(self.all))
        self._senders = Workers("idmint-request", _MAX_CONNECTIONS)
        self._waiters: set[Waiter] = set()
        self._is_closed = False

    def is_open(self) -> bool:
        return not self._is_closed and bool(self._mark[0])

    def check_open(self) -> None:
        if self._is_closed:
            raise closed()
        if not self._mark[0]:
            raise forked()

    def check_room(self) -> None:
        """Only callers need room. A refill must get through however many wait for it."""
        if len(self._waiters) >= _MAX_CALLS:
            raise UnavailableError("overloaded", f"{_MAX_CALLS} calls are waiting for nodes")

    @contextmanager
    def calling(self, waiter: Waiter) -> Iterator[None]:
        """Counts a call while it lasts, so that `close` can wake it."""
        self._waiters.add(waiter)
        try:
            yield
        finally:
            self._waiters.discard(waiter)

    async def ask(self, request: Request[T], waiter: Waiter) -> T:
        """Asks round after round, until a node answers or refuses, or the timeout has passed."""
        deadline = monotonic() + self.settings.timeout
        call = Call(self, request)
        self.check_room()
        with self.calling(waiter):
            while (result := await call.round(waiter, deadline)) is None:
                next_round = min(call.next_round(), deadline)
                if call.resting_until() >= deadline or monotonic() >= deadline:
                    raise call.unavailable()
                while monotonic() < next_round:
                    self.check_open()
                    await waiter.wait(next_round)
            return result

    async def send(
        self, index: int, request: Request[T], waiter: Waiter, until: float
    ) -> Answer | Exception | None:
        """One node's answer, or why it gave none, or `None` if it is late."""
        self.check_open()
        headers = {}
        if self.settings.token:
            headers["Authorization"] = f"Bearer {self.settings.token}".encode()
        if request.idempotency_key:
            headers["Idempotency-Key"] = request.idempotency_key
        exchange = Exchange(self.all[index], request.path, headers)

        def send() -> None:
            exchange.send()
            waiter.wake()

        try:
            self._senders.run(send)
            while self.is_open() and exchange.outcome is None and monotonic() < until:
                await waiter.wait(until)
            self.check_open()
            return exchange.outcome
        finally:
            exchange.abandon()

    def close(self) -> None:
        self._is_closed = True
        self._senders.close()
        for waiter in self._waiters.copy():
            waiter.wake()
        for node in self.all:
            node.close()


class Call(Generic[T]):
    """One request, and how each node has failed it so far."""

    def __init__(self, nodes: Nodes, request: Request[T]) -> None:
        self._nodes = nodes
        self._request = request
        self._pause = _FIRST_PAUSE
        self._causes = ["no answer in time"] * len(nodes.all)
        self._codes = [""] * len(nodes.all)
        # The time before which each node has asked not to get this request again.
        self._rests = [0.0] * len(nodes.all)

    async def round(self, waiter: Waiter, deadline: float) -> T | None:
        """Asks each node once, until one answers. `None` means that none answered or refused."""
        nodes = self._nodes
        refusal = None
        first = nodes.current
        for index in [*range(first, len(nodes.all)), *range(first)]:
            now = monotonic()
            if not self._rests[index] <= now < deadline:
                continue
            until = min(now + nodes.settings.node_timeout, deadline)
            outcome = await nodes.send(index, self._request, waiter, until)
            if isinstance(outcome, Answer) and outcome.status == 200:
                with suppress(ValueError, RecursionError):
                    result = self._request.read(outcome)
                    nodes.current = index
                    return result
                self._causes[index] = "its answer makes no sense"
            elif isinstance(outcome, Answer):
                # Another node may have a newer token or release, or the tag's last IDs.
                if its_refusal := self._note_failure(index, outcome):
                    refusal = refusal or its_refusal
                    continue
            elif outcome is not None:
                self._causes[index] = str(outcome) or type(outcome).__name__
            if nodes.current == index:
                nodes.current = (index + 1) % len(nodes.all)
        if refusal:
            raise refusal
        return None

    def resting_until(self) -> float:
        """The time before which no node may be asked."""
        return min(self._rests)

    def next_round(self) -> float:
        """The time for the next round. The pause is random, and doubles from round to round."""
        pause = self._pause * _random.uniform(0.5, 1)
        self._pause = min(2 * self._pause, _MAX_PAUSE)
        return max(monotonic() + pause, self.resting_until())

    def unavailable(self) -> UnavailableError:
        """The error for a caller who can wait no longer."""
        pairs = zip(self._nodes.all, self._causes, strict=True)
        causes = "; ".join(f"{node.url.geturl()}: {cause}" for node, cause in pairs)
        code = "quota" if "quota" in self._codes else "store_unavailable"
        rest = self.resting_until() - monotonic()
        return UnavailableError(code, f"no node gave IDs: {causes}", rest if rest > 0 else None)

    def _note_failure(self, index: int, answer: Answer) -> RefusedError | None:
        """Records an answer other than 200, unless it is the node's own refusal."""
        code, cause = "", f"it answered {answer.status}"
        with suppress(ValueError, RecursionError):
            match json.loads(answer.body):
                case {"code": str(code), "detail": str(detail)}:
                    if 400 <= answer.status < 500 and answer.status != 429:
                        return RefusedError(code, detail)
                    cause = f"{detail} [{code}]"
        self._codes[index], self._causes[index] = code, cause
        with suppress(ValueError):
            seconds = int(answer.headers.get("Retry-After", ""))
            self._rests[index] = monotonic() + max(0, min(seconds, _MAX_RETRY_AFTER))
        return None
