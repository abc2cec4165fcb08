"""What to ask a node for, and how to read its answer."""

import datetime
import json
import re
import secrets
from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar
from urllib.parse import quote

from ._errors import RefusedError, bad_request
from ._http import Answer

T = TypeVar("T")

_MAX_ID = 2**63 - 1
_MAX_BATCH = 100_000


@dataclass(frozen=True)
class Request(Generic[T]):
    path: str
    # It raises ValueError for an answer that no node would give.
    read: Callable[[Answer], T]
    idempotency_key: bytes | None = None


def check_count(count: int, most: int) -> None:
    if not isinstance(count, int) or not 1 <= count <= most:
        raise bad_request(f"count must be from 1 to {most}")


def range_path(tag: str) -> str:
    return f"/range/{_escaped('tag', tag)}"


def id_range(path: str, most: int) -> Request[range]:
    def read(answer: Answer) -> range:
        match json.loads(answer.body):
            case {"start": str(start), "count": int(count), "stride": int(stride)}:
                ids = range(_id(start), _id(start) + count * stride, stride)
                if stride >= 1 and 1 <= count <= most and ids[-1] <= _MAX_ID:
                    return ids
        raise ValueError("not a range")

    return Request(f"{path}?count={most}", read)


def snowflakes(tag: str | None, count: int) -> Request[list[int]]:
    check_count(count, _MAX_BATCH)
    path = "/snowflake" if tag is None else f"/snowflake/{_escaped('tag', tag)}"
    return Request(f"{path}?count={count}", lambda answer: list(map(_id, _lines(answer, count))))


def texts(tag: str, count: int) -> Request[list[str]]:
    check_count(count, _MAX_BATCH)
    path = f"/segment/{_escaped('tag', tag)}?count={count}"
    return Request(path, lambda answer: _lines(answer, count), _fresh_key())


def sequence(tag: str, key: str) -> Request[int]:
    # It may be an exact sequence, which must not waste a number that is text.
    path = f"/sequence/{_escaped('tag', tag)}/{_escaped('key', key)}?count=1&integers=true"
    return Request(path, lambda answer: _id(_lines(answer, 1)[0]), _fresh_key())


def number(
    tag: str, key: str, idempotency_key: str | None, date: datetime.date | None
) -> Request[str]:
    def read(answer: Answer) -> str:
        [text] = _lines(answer, 1)
        if "Idmint-Replayed" not in answer.headers:
            raise RefusedError("wrong_mode", f"{tag!r} is not an exact sequence")
        return text

    name = _escaped("tag", tag)
    path = f"/segment/{name}" if key == "" else f"/sequence/{name}/{_escaped('key', key)}"
    query = "?count=1" if date is None else f"?count=1&date={date:%Y-%m-%d}"
    if idempotency_key is None:
        return Request(path + query, read, _fresh_key())
    if re.search(r"[\x00-\x1f\x7f]", idempotency_key):
        raise bad_request("the idempotency key has a control character")
    # The node drops one pair of quotes, and the key may have its own.
    return Request(path + query, read, b'"%b"' % _encoded("idempotency key", idempotency_key))


def _fresh_key() -> bytes:
    return secrets.token_hex(16).encode()


def _encoded(what: str, text: str) -> bytes:
    if not text:
        raise bad_request(f"the {what} is empty")
    try:
        return text.encode()
    except UnicodeError:
        raise bad_request(f"the {what} is not valid Unicode") from None


def _escaped(what: str, text: str) -> str:
    return quote(_encoded(what, text), safe="")


def _id(digits: str) -> int:
    if not (digits.isdigit() and 1 <= int(digits) <= _MAX_ID):
        raise ValueError("not an ID")
    return int(digits)


def _lines(answer: Answer, count: int) -> list[str]:
    """Each ID ends in a newline, so that one that was cut short is not taken for another."""
    *lines, rest = answer.body.decode().split("\n")
    if rest or len(lines) != count:
        raise ValueError("not as many IDs as were asked for")
    if "Idmint-Business-Numbers" not in answer.headers:
        for line in lines:
            _id(line)
    return lines
