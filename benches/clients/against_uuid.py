"""The Python clients beside `uuid.uuid4()`, refills included."""

import asyncio
import sys
import uuid
from collections.abc import Callable
from time import perf_counter

import idmint

ROUNDS = 7
CALLS = range(10_000)

client = idmint.Client(sys.argv[1])
async_client = idmint.AsyncClient(sys.argv[1])


def take_uuids() -> None:
    for _ in CALLS:
        uuid.uuid4()


def take_ids() -> None:
    for _ in CALLS:
        client.next("order")


async def await_ids() -> None:
    for _ in CALLS:
        await async_client.next("order")


def rate(take: Callable[[], None]) -> float:
    began, calls = perf_counter(), 0
    while perf_counter() - began < 1:
        take()
        calls += len(CALLS)
    return calls / (perf_counter() - began)


loop = asyncio.new_event_loop()
for _ in range(ROUNDS):
    uuids = rate(take_uuids)
    print("Python, against uuid4", rate(take_ids), uuids, sep="\t")
    awaited = rate(lambda: loop.run_until_complete(await_ids()))
    print("Python with asyncio, against uuid4", awaited, uuids, sep="\t")
