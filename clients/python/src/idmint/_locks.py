"""Holding a lock in a way that no exception from a signal handler can leave it held."""

import functools
import threading
from collections.abc import Callable
from typing import Concatenate, ParamSpec, TypeVar

from ._errors import bad_request


class Guarded:
    """An object with `locked` methods."""

    def __init__(self) -> None:
        # An RLock, because it knows its owner. Nothing takes it twice.
        self._lock = threading.RLock()

    def check_not_held(self) -> None:
        """Refuses a call that has interrupted its own thread under the lock."""
        if self._lock._is_owned():  # type: ignore[attr-defined]
            raise bad_request("a signal handler or a finalizer has called a client during a call")


G = TypeVar("G", bound=Guarded)
P = ParamSpec("P")
T = TypeVar("T")


def locked(method: Callable[Concatenate[G, P], T]) -> Callable[Concatenate[G, P], T]:
    """Runs a method under its object's lock.

    `with` will not do for a caller's thread. Python 3.14 may run a signal handler after the lock
    has been taken, but before the block has begun.
    """

    @functools.wraps(method)
    def run(self: G, /, *args: P.args, **options: P.kwargs) -> T:
        self.check_not_held()
        try:
            self._lock.acquire()
            return method(self, *args, **options)
        finally:
            # No call may come before the release, since a handler may run in any call.
            try:
                self._lock.release()
            except RuntimeError:
                pass  # The exception came before the lock was taken.

    return run
