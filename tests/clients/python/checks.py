"""Runs one check of what is particular to Python: checks.py NAME NODE_URL FROZEN_URL."""

import asyncio
import contextlib
import ctypes
import gc
import os
import random
import signal
import sys
import threading
import time

import idmint
from idmint import _buffer, _fork, _http, _locks, _nodes, _requests, _waiters, _workers

_, NAME, NODE, FROZEN = sys.argv
PATIENT = {"timeout": 60, "node_timeout": 60}


def wait_for_child():
    assert os.wait()[1] == 0


def hold_in_another_thread(guarded):
    holder = threading.Thread(target=lambda: [it._lock.acquire() for it in guarded])
    holder.start()
    holder.join()


def take_around(fork):
    """Prints the IDs that parent and child take. The child needs refills of its own."""
    client = idmint.Client(NODE, **PATIENT)
    first = client.next("order")
    client.snowflake()
    is_parent = fork()
    if is_parent:
        wait_for_child()
    ids = [client.next("order") for _ in range(2000)]
    assert (ids[0] == first + 1) == bool(is_parent), "the parent alone keeps the buffer"
    print(*ids, *client.batch("order", 10), client.snowflake(), flush=True)
    client.close()
    os._exit(0)


def fork_by_python():
    take_around(os.fork)


def fork_by_c():
    """As uWSGI forks, without Python's hooks."""
    # From 3.13, Python may crash if any thread was waiting at such a fork, as the README warns.
    must_end_workers = sys.version_info >= (3, 13)
    if must_end_workers:
        _workers._IDLE_SECONDS = 0.05

    def fork():
        for thread in threading.enumerate():
            if must_end_workers and thread.daemon:
                thread.join()
        # Python cannot hand the GIL to a thread that is gone, so none may be waiting for it.
        time.sleep(0.5)
        return ctypes.PyDLL(None).fork()

    take_around(fork)


def fork_without_the_kernels_help():
    _fork._MADV_WIPEONFORK = 0
    fork_by_python()


def fork_on_another_system():
    _fork._MADV_WIPEONFORK = -1
    fork_by_c()


def fork_during_a_call():
    """As a signal handler might: the range has arrived, and the call has yet to take its IDs."""
    wait = _waiters.ThreadWaiter.wait

    async def wait_and_fork(waiter, until):
        await wait(waiter, until)
        if threading.current_thread() is threading.main_thread():
            _waiters.ThreadWaiter.wait = wait
            with client._core.buffers["order"]._lock:
                is_parent = os.fork()
            if is_parent:
                wait_for_child()

    _waiters.ThreadWaiter.wait = wait_and_fork
    client = idmint.Client(NODE, step=100_000, **PATIENT)
    with contextlib.suppress(idmint.UnavailableError):
        print(*client.batch("order", 5000), flush=True)
    os._exit(0)


def fork_with_a_worker_that_lives_on():
    """As under gevent. The child would send on its parent's connection, and read no answer."""
    client = idmint.Client(NODE, **PATIENT)
    print(*client.snowflakes(1000), flush=True)
    idle_connection = _http.Node.idle_connection
    child_statuses = []

    def take_and_fork(node):
        _http.Node.idle_connection = idle_connection
        connection = idle_connection(node)
        if os.fork():
            child_statuses.append(os.wait()[1])
        else:
            connection.getresponse = lambda: os._exit(1)
            connection.close = lambda: os._exit(0)
        return connection

    _http.Node.idle_connection = take_and_fork
    numbers = [client.number("invoice", "acme") for _ in range(20)]
    assert numbers == [f"I-acme-{n:04}" for n in range(1, 21)], numbers
    assert child_statuses == [0], "the child has sent a request on its parent's connection"
    print(*client.snowflakes(4000))


def interrupt_each_line(client, handler):
    """Prints the IDs of calls in which `handler` runs before each line of the client in turn."""
    lines_left = 0
    # A worker that has missed its wake-up must not make up for that by itself.
    _workers._IDLE_SECONDS = 3600

    def trace(frame, event, _):
        nonlocal lines_left
        # Python does not look for signals just before a lock's release.
        module = frame.f_globals["__name__"]
        is_ours = module.startswith("idmint.") and module != "idmint._locks"
        if event == "line" and (is_ours or frame.f_code.co_name == "notify"):
            lines_left -= 1
            if lines_left == 0:
                handler()
        return trace

    for line in range(1, 200):
        for count in 1, 7, 50:
            lines_left = line
            sys.settrace(trace)
            with contextlib.suppress(KeyboardInterrupt):
                print(*client.batch("order", count))
            sys.settrace(None)
            print(*client.batch("order", 10), client.next("order"))


def survive_exceptions_from_signals():
    """As from a time limit, or Ctrl-C."""
    client = idmint.Client(NODE, step=20, buffer_window=0, **PATIENT)
    interrupt_each_line(client, lambda: signal.default_int_handler(signal.SIGINT, None))


def survive_calls_from_signals():
    client = idmint.Client(NODE, step=200, buffer_window=0, **PATIENT)

    def take():
        with contextlib.suppress(idmint.RefusedError):
            print(*client.batch("order", 1), client.next("order"))

    interrupt_each_line(client, take)


def refuse_a_call_that_could_deadlock():
    """As from a signal handler, while another thread has a buffer's lock and needs the workers'."""
    client = idmint.Client(NODE, **PATIENT)
    client.next("order")
    hold_in_another_thread([client._core.buffers["order"]])
    signal.alarm(60)
    with client._core._refillers._lock:
        try:
            client.batch("order", 1)
        except idmint.RefusedError as error:
            print(error.code)


def survive_real_signals():
    """They also arrive within a line, where each version of Python has its own habits."""
    client = idmint.Client(NODE, step=20_000, buffer_window=0, **PATIENT)
    delays = random.Random(1)
    is_armed = False

    def interrupt(*_):
        if is_armed:
            raise KeyboardInterrupt

    def take_until_interrupted():
        nonlocal is_armed
        signal.setitimer(signal.ITIMER_REAL, delays.uniform(1e-5, 2e-4))
        is_armed = True
        for _ in range(100):
            client.batch("order", 3)
        is_armed = False

    signal.signal(signal.SIGALRM, interrupt)
    for _ in range(2000):
        with contextlib.suppress(KeyboardInterrupt):
            take_until_interrupted()
        is_armed = False
        print(client.next("order"))
    print(client.batch("order", 50_000)[-1])


def fork_while_other_threads_hold_the_locks():
    """The calls that are waiting must fail in the child, where those threads are gone."""

    class Suspending(_waiters.ThreadWaiter):
        """As under asyncio, which itself stops working in a child on Python 3.14."""

        async def wait(self, until):
            await asyncio.sleep(0)

    core = idmint.Client(FROZEN, **PATIENT)._core
    calls = [core.take("order", 1, Suspending), core.ask(_requests.snowflakes(None, 1), Suspending)]
    for call in calls:
        call.send(None)
    guarded = [it for it in gc.get_objects() if isinstance(it, _locks.Guarded)]
    hold_in_another_thread(guarded)
    if os.fork():
        os._exit(os.wait()[1] != 0)
    signal.alarm(60)
    for call in calls:
        try:
            call.send(None)
        except idmint.UnavailableError as error:
            print(error.detail, flush=True)
    os._exit(0)


def import_nothing_during_calls():
    """A child of fork would wait for ever for a module that another thread was importing."""
    working = idmint.Client(NODE, **PATIENT)
    failing = idmint.Client(NODE.replace("http:", "https:"), timeout=0.3)
    before = set(sys.modules)
    for client in working, failing:
        for tag in "order", "nothing":
            for call in client.next, client.next_text:
                with contextlib.suppress(idmint.IdmintError):
                    call(tag)
    print(working.number("invoice", "acme"), *sorted(set(sys.modules) - before))


def patch_with_gevent_late():
    client = idmint.Client(NODE, **PATIENT)
    import gevent.monkey

    gevent.monkey.patch_all()
    signal.alarm(60)
    print(*client.batch("order", 3))


def refill_for_a_full_queue():
    async def main():
        _nodes._MAX_CALLS = 3
        client = idmint.AsyncClient(NODE, **PATIENT)
        # The refill begins only once the queue is full.
        fetch, go = _buffer.Buffer._fetch, threading.Event()
        _buffer.Buffer._fetch = lambda *args, **options: go.wait() and fetch(*args, **options)
        calls = [asyncio.create_task(client.next("order")) for _ in range(4)]
        [error] = await asyncio.gather(calls.pop(), return_exceptions=True)
        go.set()
        print(error.code, *sorted(await asyncio.gather(*calls)))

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
