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
        for name, least in ("buffer_window", 0), ("timeout", 0.001), ("node_timeout", 0.001):
            seconds = getattr(self, name)
            if not isinstance(seconds, int | float) or not least <= seconds <= DAY:
                raise ValueError(f"{name} must be a number of seconds, from {least} to {DAY}")


def parse_urls(urls: str | Iterable[str]) -> list[SplitResult]:
    texts = urls.split(",") if isinstance(urls, str) else urls
    return [_parse_url(text, place) for place, text in enumerate(texts, 1)]


def _parse_url(text: str, place: int) -> SplitResult:
    # The message does not repeat the URL, which may hold a password.
    form = "http://HOST:PORT, with no user and no query"
    fault = ValueError(f"node URL {place} must look like {form}")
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
