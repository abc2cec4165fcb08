"""A client of idmint, to copy into your project. It needs only Python 3.11's standard library."""

import json
import os
import random
import threading
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from urllib.parse import quote, urlsplit


class RefusedError(Exception):
    """An answer that another try would not change, such as `unknown_tag`."""

    def __init__(self, status: int, body: str) -> None:
        super().__init__(status, body)
        self.status = status
        try:
            self.code = str(json.loads(body)["code"])
        except (ValueError, KeyError, TypeError):
            self.code = ""  # A proxy's answer, not a node's.


class UnavailableError(Exception):
    """No node gave an ID before the deadline."""


class IdClient:
    """Takes IDs from any of several nodes. Threads and forked children may share it.

    `timeout` bounds each wait on one node, and `deadline` all the tries of a call, in seconds.
    """

    def __init__(
        self,
        urls: Sequence[str],
        token: str | None = None,
        timeout: float = 3.0,
        deadline: float = 10.0,
    ) -> None:
        self._nodes = [urlsplit(url) for url in urls]
        if not urls or any(n.scheme not in ("http", "https") or not n.netloc for n in self._nodes):
            raise ValueError("urls must be a list of one or more http:// or https:// URLs")
        self._headers = {} if token is None else {"Authorization": f"Bearer {token}"}
        self._timeout = timeout
        self._deadline = deadline
        self._preferred = 0

    def next_id(self, tag: str) -> int:
        """The next ID of a tag of any mode."""
        return int(self._call(f"/segment/{quote(tag, safe='')}"))

    def take_range(self, tag: str, at_most: int) -> range:
        """IDs of a segment tag. There may be fewer than were asked for, and not adjacent ones."""
        given = json.loads(self._call(f"/range/{quote(tag, safe='')}?count={at_most}"))
        start, count, stride = int(given["start"]), given["count"], given["stride"]
        return range(start, start + count * stride, stride)

    def _call(self, path: str) -> str:
        give_up = time.monotonic() + self._deadline
        first, tries, fault = self._preferred, 0, "no time to try"
        while (left := give_up - time.monotonic()) > 0:
            node = (first + tries) % len(self._nodes)
            try:
                status, body = self._send(node, path, min(self._timeout, left))
            except (OSError, HTTPException) as error:
                # The node may have taken an ID, which is then wasted and never repeated.
                fault = repr(error)
            else:
                if status == 200:
                    self._preferred = node
                    return body
                if status != 503:
                    raise RefusedError(status, body)
                fault = body
            tries += 1
            if tries % len(self._nodes) == 0:
                # At random, so that callers do not all come back at once.
                time.sleep(max(0.0, min(random.uniform(0.1, 0.5), give_up - time.monotonic())))
        raise UnavailableError(f"no ID within {self._deadline} s; the last fault was {fault}")

    def _send(self, node: int, path: str, timeout: float) -> tuple[int, str]:
        url = self._nodes[node]
        # One for each call: a kept connection would give a parent and its child each other's IDs.
        kind = HTTPSConnection if url.scheme == "https" else HTTPConnection
        connection = kind(url.netloc, timeout=timeout)
        try:
            connection.request("GET", url.path.rstrip("/") + path, headers=self._headers)
            answer = connection.getresponse()
            return answer.status, answer.read().decode(errors="replace")
        finally:
            connection.close()


# Each of the two sees a fork that the other misses. A process ID can come round again in a
# descendant, and a server that forks from C need not run Python's hooks.
_forks: list[None] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _forks.append(None))


def _this_process() -> tuple[int, int]:
    return os.getpid(), len(_forks)


@dataclass
class _Held:
    process: tuple[int, int] = field(default_factory=_this_process)
    lock: threading.Lock = field(default_factory=threading.Lock)
    ids: Iterator[int] = field(default_factory=lambda: iter(()))


class BufferedIds:
    """Hands out a segment tag's IDs from ranges. Threads and forked children may share it."""

    def __init__(self, client: IdClient, tag: str, size: int = 1000) -> None:
        self._client = client
        self._tag = tag
        self._size = size
        self._held = _Held()

    def next_id(self) -> int:
        held = self._held
        if held.process != _this_process():
            # The range is the parent's, and the lock may be held by a thread that was not copied.
            held = self._held = _Held()
        with held.lock:
            while (taken := next(held.ids, None)) is None:
                held.ids = iter(self._client.take_range(self._tag, self._size))
            return taken
