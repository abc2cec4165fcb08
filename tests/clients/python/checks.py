"""Runs one check of what is particular to Python: checks.py NAME NODE_URL FROZEN_URL."""

import asyncio
import ctypes
import os
import sys
import threading
import time

import idmint
from idmint import _fork

_, NAME, NODE, FROZEN = sys.argv
PATIENT = {"timeout": 60, "node_timeout": 60}


def take_around(fork):
    """Prints the IDs that parent and child take. The child needs refills of its own."""
    client = idmint.Client(NODE, **PATIENT)
    first = client.next("order")
    client.snowflake()
    is_parent = fork()
    if is_parent:
        assert os.wait()[1] == 0
    ids = [client.next("order") for _ in range(2000)]
    assert (ids[0] == first + 1) == bool(is_parent), "the parent alone keeps the buffer"
    print(*ids, *client.batch("order", 10), client.snowflake(), flush=True)
    client.close()
    os._exit(0)


def fork_by_python():
    take_around(os.fork)


def fork_by_c():
    """As uWSGI forks, without Python's hooks."""
    # Python cannot hand the GIL to a thread that is gone, so none may be waiting for it.
    take_around(lambda: time.sleep(0.5) or ctypes.PyDLL(None).fork())


def fork_without_the_kernels_help():
    _fork._MADV_WIPEONFORK = 0
    fork_by_python()


def fork_on_another_system():
    _fork._MADV_WIPEONFORK = -1
    fork_by_c()


def fork_during_a_call():
    """The range arrives before the fork, and the call that waited for it goes on afterwards."""

    async def main():
        client = idmint.AsyncClient(NODE, **PATIENT)
        call = asyncio.create_task(client.batch("order", 5000))
        await asyncio.sleep(0)
        while client._core.buffers["order"]._held() < 5000:
            time.sleep(0.01)  # noqa: ASYNC251 (the call must not go on yet)
        time.sleep(0.2)  # noqa: ASYNC251
        if os.fork():
            os.waitpid(0, 0)  # noqa: ASYNC222
        try:
            print(*await call, flush=True)
        except idmint.UnavailableError:
            pass
        os._exit(0)

    asyncio.run(main())


def wait_for_a_frozen_node():
    async def main():
        client = idmint.AsyncClient(FROZEN, **PATIENT)
        blocking = idmint.Client(FROZEN, **PATIENT)
        calls = [
            client.next("order"),
            client.snowflake(),
            asyncio.to_thread(blocking.next, "order"),
        ]
        calls = [asyncio.ensure_future(call) for call in calls]
        cancelled = asyncio.create_task(client.next("order"))
        done, _ = await asyncio.wait([*calls, cancelled], timeout=0.3)
        assert not done
        cancelled.cancel()
        await client.aclose()
        blocking.close()
        errors = await asyncio.wait_for(asyncio.gather(*calls, return_exceptions=True), 30)
        print(*(error.code for error in errors))

    asyncio.run(main())


def outlive_the_main_thread():
    client = idmint.Client(NODE, **PATIENT)

    def later():
        threading.main_thread().join()
        print(client.next("order"))

    threading.Thread(target=later).start()


globals()[NAME]()
