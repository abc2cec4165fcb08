"""The client's two faces: one that blocks, and one for asyncio."""

import datetime
import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, TypeVar

from . import _requests
from ._core import Core
from ._errors import closed
from ._requests import Request
from ._settings import Settings, parse_urls, trust
from ._waiters import TaskWaiter, ThreadWaiter, finish

if TYPE_CHECKING:
    from typing_extensions import Self

T = TypeVar("T")


class BaseClient:
    """The settings and the state of either client."""

    def __init__(
        self,
        urls: str | Iterable[str],
        *,
        token: str | None = None,
        tls_ca: str | os.PathLike[str] | None = None,
        step: int = 1_000,
        buffer_window: float = 600.0,
        timeout: float = 5.0,
        node_timeout: float = 1.0,
    ) -> None:
        """Checks the settings, or raises `ValueError`. Nothing connects until an ID is needed.

        Args:
            urls: The nodes, which must share one store. One string may name several, with commas.
            token: A token with the role `issue`, if the nodes need one.
            tls_ca: A PEM file of certificate authorities, to trust in place of the system's.
            step: The smallest range to ask for, from 1 to 10,000,000.
            buffer_window: The seconds that a range should last at the current demand.
            timeout: The seconds that a call may take, with all its retries.
            node_timeout: The seconds that one node may take before the next is asked.
        """
        nodes = parse_urls(urls)
        uses_tls = tls_ca is not None or any(url.scheme == "https" for url in nodes)
        self._settings = Settings(
            urls=nodes,
            token=token and token.strip(),
            tls=trust(tls_ca) if uses_tls else None,
            step=step,
            buffer_window=buffer_window,
            timeout=timeout,
            node_timeout=node_timeout,
        )
        self._core = Core(self._settings)
        self._is_closed = False

    def _own_core(self) -> Core:
        """The core of this process."""
        if self._is_closed:
            raise closed()
        if not self._core.mark[0]:
            self._core = Core(self._settings)
        return self._core

    def _close(self) -> None:
        self._is_closed = True
        if self._core.mark[0]:
            self._core.close()


class Client(BaseClient):
    """Takes IDs from idmint nodes. Threads may share it, and so may the children of `fork`.

    Each call raises `IdmintError` if it fails.
    """

    def next(self, tag: str) -> int:
        """The next ID of a segment tag, from the buffer. It waits only if that is empty."""
        core = self._core
        if core.mark[0]:
            try:
                return core.buffers[tag].ready.popleft()
            except LookupError:
                pass
        return self.batch(tag, 1)[0]

    def batch(self, tag: str, count: int) -> list[int]:
        """Exactly `count` IDs of a segment tag, from the buffer, or an error and none."""
        return finish(self._own_core().take(tag, count, ThreadWaiter))

    def snowflake(self, tag: str | None = None) -> int:
        """The next ID of a snowflake tag or, without a tag, of the layout `twitter`."""
        return self.snowflakes(1, tag)[0]

    def snowflakes(self, count: int, tag: str | None = None) -> list[int]:
        """Exactly `count` snowflakes, in one request."""
        return self._ask(_requests.snowflakes(tag, count))

    def next_text(self, tag: str) -> str:
        """The tag's next ID as it is printed, such as a business number."""
        return self.batch_text(tag, 1)[0]

    def batch_text(self, tag: str, count: int) -> list[str]:
        """Exactly `count` IDs as they are printed, in one request."""
        return self._ask(_requests.texts(tag, count))

    def sequence(self, tag: str, key: str) -> int:
        """The next value of a key of a sequence tag."""
        return self._ask(_requests.sequence(tag, key))

    def number(
        self,
        tag: str,
        key: str = "",
        *,
        idempotency_key: str | None = None,
        date: datetime.date | None = None,
    ) -> str:
        """The next number of an exact sequence. The key is empty if the tag's format shows none.

        Args:
            idempotency_key: A name for the document, such as its order's ID. Each call under it
                gets the same number. Without one, only this call's own retries do.
            date: The document's date, if that is not today.
        """
        return self._ask(_requests.number(tag, key, idempotency_key, date))

    def close(self) -> None:
        """Wastes the buffers, and ends the threads, the connections and the calls that wait."""
        self._close()

    def __enter__(self) -> "Self":
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _ask(self, request: Request[T]) -> T:
        return finish(self._own_core().ask(request, ThreadWaiter))


class AsyncClient(BaseClient):
    """`Client` for asyncio. It never blocks an event loop, and is not tied to one."""

    async def next(self, tag: str) -> int:
        """See `Client.next`."""
        core = self._core
        if core.mark[0]:
            try:
                return core.buffers[tag].ready.popleft()
            except LookupError:
                pass
        return (await self.batch(tag, 1))[0]

    async def batch(self, tag: str, count: int) -> list[int]:
        """See `Client.batch`."""
        return await self._own_core().take(tag, count, TaskWaiter)

    async def snowflake(self, tag: str | None = None) -> int:
        """See `Client.snowflake`."""
        return (await self.snowflakes(1, tag))[0]

    async def snowflakes(self, count: int, tag: str | None = None) -> list[int]:
        """See `Client.snowflakes`."""
        return await self._ask(_requests.snowflakes(tag, count))

    async def next_text(self, tag: str) -> str:
        """See `Client.next_text`."""
        return (await self.batch_text(tag, 1))[0]

    async def batch_text(self, tag: str, count: int) -> list[str]:
        """See `Client.batch_text`."""
        return await self._ask(_requests.texts(tag, count))

    async def sequence(self, tag: str, key: str) -> int:
        """See `Client.sequence`."""
        return await self._ask(_requests.sequence(tag, key))

    async def number(
        self,
        tag: str,
        key: str = "",
        *,
        idempotency_key: str | None = None,
        date: datetime.date | None = None,
    ) -> str:
        """See `Client.number`."""
        return await self._ask(_requests.number(tag, key, idempotency_key, date))

    async def aclose(self) -> None:
        """See `Client.close`."""
        self._close()

    async def __aenter__(self) -> "Self":
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.aclose()

    async def _ask(self, request: Request[T]) -> T:
        return await self._own_core().ask(request, TaskWaiter)
