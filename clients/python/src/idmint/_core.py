"""All of a client that belongs to one process."""

from collections.abc import Callable
from typing import NoReturn, TypeVar

from ._buffer import Buffer
from ._errors import forked
from ._fork import new_mark
from ._nodes import Nodes
from ._requests import Request, check_count
from ._settings import MAX_RANGE, Settings
from ._waiters import Waiter
from ._workers import Workers

T = TypeVar("T")

_MAX_TAGS = 100_000
_MAX_REFILLS = 8


class Core:
    """Buffers, threads and connections. A child of `fork` drops them all, and touches no lock."""

    def __init__(self, settings: Settings) -> None:
        self.mark = new_mark()
        self._nodes = Nodes(settings, self.mark)
        self.buffers: dict[str, Buffer] = {}
        self._refillers = Workers("idmint-refill", _MAX_REFILLS)

    async def take(self, tag: str, count: int, new_waiter: Callable[[], Waiter]) -> list[int]:
        self._nodes.check_open()
        check_count(count, MAX_RANGE)
        # Another thread may be waiting for that lock while it holds a buffer's.
        self._refillers.check_not_held()
        buffer = self.buffers.get(tag)
        if buffer is None:
            if len(self.buffers) >= _MAX_TAGS:
                self.buffers = {}
            buffer = self.buffers.setdefault(tag, Buffer(tag, self._nodes, self._refillers))
        ids = buffer.take_now(count)
        if ids is None:
            self._nodes.check_room()
            waiter = new_waiter()
            with self._nodes.calling(waiter):
                ids = await buffer.take(count, waiter)
        return self._if_ours(ids)

    async def ask(self, request: Request[T], new_waiter: Callable[[], Waiter]) -> T:
        return self._if_ours(await self._nodes.ask(request, new_waiter()))

    def close(self) -> None:
        self._nodes.close()
        self._refillers.close()
        for buffer in self.buffers.copy().values():
            buffer.clear()

    def __reduce__(self) -> NoReturn:
        raise TypeError("a copy of an idmint client would hand out the same IDs; make a new client")

    def _if_ours(self, result: T) -> T:
        """A task that was waiting during a fork goes on in both processes."""
        if not self.mark[0]:
            raise forked()
        return result
