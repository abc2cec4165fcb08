"""Column defaults for SQLAlchemy 2.

    id: Mapped[int] = mapped_column(BigInteger, primary_key=True, default=next_id(client, "order"))

They take either client. Under an `AsyncSession` they wait without blocking the event loop.
"""

from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from sqlalchemy import Insert
from sqlalchemy.engine import ExecutionContext
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.util import await_only

from . import _requests
from ._client import AsyncClient, Client
from ._errors import bad_request
from ._waiters import TaskWaiter, ThreadWaiter, Waiter, finish

__all__ = ["next_id", "next_snowflake", "next_text"]

_T = TypeVar("_T")


def next_id(client: Client | AsyncClient, tag: str) -> Callable[[ExecutionContext], int]:
    """A default that gives the next ID of a segment tag, from the client's buffer."""
    return _default(lambda waiter: client._own_core().take(tag, 1, waiter))


def next_snowflake(
    client: Client | AsyncClient, tag: str | None = None
) -> Callable[[ExecutionContext], int]:
    """A default that gives a snowflake, by one request for each row."""
    request = _requests.snowflakes(tag, 1)
    return _default(lambda waiter: client._own_core().ask(request, waiter))


def next_text(client: Client | AsyncClient, tag: str) -> Callable[[ExecutionContext], str]:
    """A default that gives a business number, by one request for each row."""
    return _default(lambda waiter: client._own_core().ask(_requests.texts(tag, 1), waiter))


def _default(
    take: Callable[[Callable[[], Waiter]], Coroutine[Any, Any, list[_T]]],
) -> Callable[[ExecutionContext], _T]:
    def default(context: ExecutionContext) -> _T:
        if _would_share_one_value(context):
            fault = "every row of an INSERT from a SELECT, or of an UPDATE, would get the same ID"
            raise bad_request(f"{fault}; take a batch, and give each row its own")
        if context.dialect.is_async:
            return await_only(take(TaskWaiter))[0]
        return finish(take(ThreadWaiter))[0]

    return default


def _would_share_one_value(context: ExecutionContext) -> bool:
    """SQLAlchemy calls a default only once if the database chooses the rows."""
    compiled = context.compiled
    if not isinstance(compiled, SQLCompiler):
        return False
    statements: list[object] = [cte.element for cte in compiled.ctes or ()]
    if compiled.dml_compile_state:
        statements.append(compiled.dml_compile_state.statement)
    return bool(compiled.update_prefetch) or any(
        isinstance(it, Insert) and it.select is not None for it in statements
    )
