"""Noticing a fork, after which parent and child would hold the same IDs."""

import mmap
import os
import sys
import weakref
from contextlib import suppress
from typing import Protocol

# Linux's number for it. Python has no name for it.
_MADV_WIPEONFORK = 18


class Mark(Protocol):
    """`mark[0]` is 1 in the process that made the mark, and 0 in its children."""

    def __getitem__(self, index: int, /) -> int: ...

    def __setitem__(self, index: int, value: int, /) -> None: ...


class _ProcessIdMark:
    """A mark that costs a system call to read."""

    def __init__(self) -> None:
        self._process_id: int | None = None

    def __getitem__(self, index: int, /) -> int:
        return self._process_id == os.getpid()

    def __setitem__(self, index: int, value: int, /) -> None:
        self._process_id = os.getpid() if value else None


_marks: weakref.WeakSet[Mark] = weakref.WeakSet()


def new_mark() -> Mark:
    """A mark that also works when a server in C, such as uWSGI, forks without telling Python."""
    mark: Mark = _ProcessIdMark()
    if sys.platform == "linux":
        # Kernels before 4.14 refuse the advice.
        with suppress(OSError):
            page = mmap.mmap(-1, 1, mmap.MAP_PRIVATE)
            page.madvise(_MADV_WIPEONFORK)
            mark = page
    mark[0] = 1
    _marks.add(mark)
    return mark


def _clear_marks() -> None:
    """An emulator may ignore the advice, and a descendant may get a process ID again."""
    for mark in _marks:
        mark[0] = 0


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_clear_marks)
