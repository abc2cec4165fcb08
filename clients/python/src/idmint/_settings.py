"""A client's settings, checked once."""

import os
import ssl
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import SplitResult, urlsplit

MAX_RANGE = 10_000_000
DAY = 24 * 3600


@dataclass(frozen=True)
class Settings:
    urls: list[SplitResult]
    token: str | None = field(repr=False)
    tls: ssl.SSLContext | None
    step: int
    buffer_window: float
    timeout: float
    node_timeout: float

    def __post_init__(self) -> None:
        if not self.urls:
            raise ValueError("a client needs the URL of at least one node")
        if self.token and not (self.token.isascii() and self.token.isprintable()):
            raise ValueError("the token has characters that a header cannot carry")
        if not isinstance(self.step, int) or not 1 <= self.step <= MAX_RANGE:
            raise ValueError(f"step must be from 1 to {MAX_RANGE}")
        if not 0 <= self.buffer_window <= DAY:
            raise ValueError("buffer_window must be from 0 seconds to a day")
        if not (0 < self.timeout <= DAY and 0 < self.node_timeout <= DAY):
            raise ValueError("timeout and node_timeout must be above 0 seconds, and at most a day")


def parse_urls(urls: str | Iterable[str]) -> list[SplitResult]:
    return [_parse_url(url) for url in (urls.split(",") if isinstance(urls, str) else urls)]


def _parse_url(text: str) -> SplitResult:
    # The message does not repeat the URL, which may hold a password.
    fault = ValueError("a node's URL must look like http://HOST:PORT, with no user and no query")
    try:
        url = urlsplit(text.strip())
        has_address = url.hostname and url.port != 0
    except ValueError:
        raise fault from None
    if url.scheme not in ("http", "https") or not has_address:
        raise fault
    if "@" in url.netloc or " " in url.geturl() or url.query or url.fragment:
        raise fault
    return url._replace(path=url.path.rstrip("/"))


def trust(tls_ca: str | os.PathLike[str] | None) -> ssl.SSLContext:
    """Trusts the authorities in this PEM file, or else the system's."""
    if tls_ca is None:
        return ssl.create_default_context()
    try:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        # Whatever is not ASCII, such as a byte order mark, is outside the certificates.
        context.load_verify_locations(cadata=Path(tls_ca).read_text("ascii", errors="ignore"))
    except (OSError, ValueError) as error:
        raise ValueError(
            f"tls_ca: cannot read certificates in PEM from {tls_ca}: {error}"
        ) from None
    return context
