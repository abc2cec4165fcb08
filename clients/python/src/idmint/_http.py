"""One request to one node, over kept connections."""

# The first lookup of a name would import this, and a fork meanwhile would leave it locked.
import encodings.idna  # noqa: F401
import os
import socket
from contextlib import suppress
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPMessage, HTTPResponse, HTTPSConnection
from time import monotonic
from urllib.parse import SplitResult

from ._fork import Mark
from ._locks import Guarded, locked
from ._settings import Settings

# A node sends this header back, which shows that its answer is to this request and no other.
_ECHO = "Idmint-Echo"
_MAX_ANSWER_BYTES = 32 << 20
# Under the idle timeouts of usual proxies.
_IDLE_SECONDS = 50.0


@dataclass(frozen=True)
class Answer:
    status: int
    headers: HTTPMessage
    body: bytes


class _FinalResponse(HTTPResponse):
    """The standard class would take an interim answer, such as 103 Early Hints, for the last."""

    def begin(self) -> None:
        super().begin()
        while self.status < 200:
            self.headers = None  # type: ignore[assignment]
            super().begin()


class Node(Guarded):
    """A node's address, and the idle connections to it. There is one at most for each worker."""

    def __init__(self, url: SplitResult, settings: Settings, mark: Mark) -> None:
        super().__init__()
        self.url = url
        self.mark = mark
        self._settings = settings
        # Each with the time since which it is idle, oldest first.
        self._idle: list[tuple[HTTPConnection, float]] = []
        self._is_closed = False

    def new_connection(self) -> HTTPConnection:
        timeout = self._settings.node_timeout
        if self.url.scheme == "https":
            return HTTPSConnection(self.url.netloc, timeout=timeout, context=self._settings.tls)
        return HTTPConnection(self.url.netloc, timeout=timeout)

    @locked
    def idle_connection(self) -> HTTPConnection | None:
        while self._idle and monotonic() - self._idle[0][1] > _IDLE_SECONDS:
            self._idle.pop(0)[0].close()
        return self._idle.pop()[0] if self._idle else None

    @locked
    def keep(self, connection: HTTPConnection) -> None:
        if self._is_closed:
            connection.close()
        else:
            self._idle.append((connection, monotonic()))

    @locked
    def close(self) -> None:
        self._is_closed = True
        while self._idle:
            self._idle.pop()[0].close()


class Exchange(Guarded):
    """A request that a worker sends, and that its caller may abandon.

    A socket's timeout covers neither the lookup of a name nor an answer that comes byte by byte. So
    the caller keeps the time.
    """

    def __init__(self, node: Node, path: str, headers: dict[str, bytes]) -> None:
        super().__init__()
        self.outcome: Answer | Exception | None = None
        self._node = node
        self._path = path
        self._headers = headers
        self._socket: socket.socket | None = None
        self._is_abandoned = False

    def send(self) -> None:
        """Sets `outcome`, unless the exchange has been abandoned."""
        if self._is_abandoned:
            return
        try:
            if connection := self._node.idle_connection():
                # The node may have closed it meanwhile.
                with suppress(ConnectionError):
                    self.outcome = self._send_on(connection)
                    return
            self.outcome = self._send_on(self._node.new_connection())
        except Exception as error:  # noqa: BLE001 (the caller reports it)
            self.outcome = error

    def abandon(self) -> None:
        """Frees the worker, if it is still waiting for the answer."""
        # In a child of fork, the lock and the socket are the parent's.
        if self._node.mark[0]:
            self._hang_up()

    @locked
    def _hang_up(self) -> None:
        self._is_abandoned = True
        if self._socket:
            # Beneath TLS, whose state belongs to the worker.
            with suppress(OSError):
                socket.socket.shutdown(self._socket, socket.SHUT_RDWR)

    def _send_on(self, connection: HTTPConnection) -> Answer:
        try:
            if connection.sock is None:
                connection.connect()
            self._watch(connection.sock)
            # Under gevent, workers go on in a child of fork. If one wrote to its parent's socket,
            # the parent would read each later answer for the wrong request.
            if not self._node.mark[0]:
                raise RuntimeError("the process has forked")
            echo = os.urandom(8).hex()
            headers = {**self._headers, _ECHO: echo.encode()}
            # A POST to a new URL, so that no cache on the way can give one answer twice.
            path = f"{self._node.url.path}{self._path}&_={echo}"
            connection.request("POST", path, b"", headers)
            connection.response_class = _FinalResponse
            with connection.getresponse() as response:
                if response.headers.get(_ECHO, echo) != echo:
                    raise ValueError("its answer is to another request")
                answer = Answer(response.status, response.headers, response.read(_MAX_ANSWER_BYTES))
                if response.length or response.read(1):
                    raise ValueError("its answer is cut short, or too long")
            self._watch(None)
        except BaseException:
            with self._lock:
                self._socket = None
            connection.close()
            raise
        self._node.keep(connection)
        return answer

    def _watch(self, watched: socket.socket | None) -> None:
        with self._lock:
            if self._is_abandoned:
                raise TimeoutError("abandoned")
            self._socket = watched
