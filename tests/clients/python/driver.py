"""Runs the commands that tests/it/clients/driver.rs describes, with `threads` or `asyncio`."""

import asyncio
import datetime
import inspect
import sys
from concurrent.futures import ThreadPoolExecutor

import idmint

USES_ASYNCIO = sys.argv[1] == "asyncio"
client = None
highest = 0


async def result(call):
    return await call if inspect.isawaitable(call) else call


async def close():
    if client:
        await result(client.aclose() if USES_ASYNCIO else client.close())


async def take_turns(tag, turns):
    global highest
    ids = []
    for call in range(10 * turns):
        before = highest
        taken = (
            [await result(client.next(tag))] if call % 10 else await result(client.batch(tag, 3))
        )
        highest = taken[-1]
        ids += [each if each > before else -each for each in taken]
    return ids


def race(tag, threads, turns):
    """Each thread has an event loop of its own."""
    sys.setswitchinterval(1e-6)
    with ThreadPoolExecutor(threads) as pool:
        runs = pool.map(lambda _: asyncio.run(take_turns(tag, turns)), range(threads))
        return [each for ids in runs for each in ids]


async def run(command):
    global client
    match command:
        case ["open", urls, token, tls_ca, step, window, timeout, node_timeout]:
            await close()
            client = (idmint.AsyncClient if USES_ASYNCIO else idmint.Client)(
                urls,
                token=token,
                tls_ca=tls_ca or None,
                step=int(step),
                buffer_window=int(window) / 1000,
                timeout=int(timeout) / 1000,
                node_timeout=int(node_timeout) / 1000,
            )
            return []
        case ["close"]:
            await close()
            return []
        case ["next", tag, times]:
            return [await result(client.next(tag)) for _ in range(int(times))]
        case ["batch", tag, count]:
            return await result(client.batch(tag, int(count)))
        case ["snowflake", tag]:
            return [await result(client.snowflake(tag or None))]
        case ["snowflakes", tag, count]:
            return await result(client.snowflakes(int(count), tag or None))
        case ["text", tag]:
            return [await result(client.next_text(tag))]
        case ["texts", tag, count]:
            return await result(client.batch_text(tag, int(count)))
        case ["sequence", tag, key]:
            return [await result(client.sequence(tag, key))]
        case ["number", tag, key, name, date]:
            day = datetime.date.fromisoformat(date) if date else None
            return [await result(client.number(tag, key, idempotency_key=name or None, date=day))]
        case ["race", tag, threads, turns]:
            return race(tag, int(threads), int(turns))


for line in sys.stdin:
    try:
        reply = ["ok", *asyncio.run(run(line.removesuffix("\n").split("\t")))]
    except idmint.IdmintError as error:
        is_transient = str(isinstance(error, idmint.UnavailableError)).lower()
        detail = " ".join(error.detail.splitlines())
        reply = ["error", error.code, is_transient, int(1000 * (error.retry_after or 0)), detail]
    except ValueError as error:
        reply = ["error", "bad_config", "false", 0, error]
    print("\t".join(map(str, reply)), flush=True)
