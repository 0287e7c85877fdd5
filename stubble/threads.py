"""Running stubble's blocking work off the event loop, and calling the user's sync or async code from that work."""

import asyncio
import inspect
import os
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextvars import ContextVar, copy_context
from functools import partial
from typing import Any, NamedTuple, ParamSpec, TypeVar
from weakref import WeakSet

P = ParamSpec("P")
T = TypeVar("T")


class Abandoned(BaseException):
    """The coroutine that wanted this work was cancelled. Like `CancelledError`, this passes `except Exception`."""


class _Caller(NamedTuple):
    """The coroutine that awaits `in_thread`."""

    loop: asyncio.AbstractEventLoop
    cancelled: Future[None]


_caller: ContextVar[_Caller | None] = ContextVar("stubble_caller", default=None)
_locks: "WeakSet[threading.Lock]" = WeakSet()


async def in_thread(work: Callable[P, T], *arguments: P.args, **keywords: P.kwargs) -> T:
    caller, context = _Caller(asyncio.get_running_loop(), Future()), copy_context()
    context.run(_caller.set, caller)
    try:
        return await asyncio.wrap_future(context.run(_start, partial(work, *arguments, **keywords)))
    except asyncio.CancelledError:
        caller.cancelled.set_result(None)
        raise


def wait_for(function: Callable[[], T | Awaitable[T]]) -> T:
    """Returns the result of a sync or async function. Within `in_thread`, a cancellation ends the wait at once.

    An async function is then cancelled too. A sync one cannot be, so it runs on and its result is dropped.
    """
    caller = _caller.get()
    if caller is None:
        result = function()
        # This thread may be running a loop already, so the new loop gets a thread of its own.
        return _start(partial(asyncio.run, _awaited(result))).result() if inspect.isawaitable(result) else result
    if caller.cancelled.done():
        raise Abandoned
    running = _start(partial(_call_for, caller, function))
    either: list[Future[Any]] = [running, caller.cancelled]
    wait(either, return_when=FIRST_COMPLETED)
    if caller.cancelled.done():
        raise Abandoned
    return running.result()


def fork_safe_lock() -> threading.Lock:
    """A lock that is free in a forked child, where the thread that held it no longer exists."""
    lock = threading.Lock()
    _locks.add(lock)
    return lock


def _start(work: Callable[[], T]) -> Future[T]:
    """Each piece of work gets a new thread. A pool would fill up with slow summaries, and would not survive a fork."""
    future: Future[T] = Future()

    def run() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(work())
            except BaseException as error:
                future.set_exception(error)

    # As a daemon, an abandoned summary does not keep the program from ending.
    threading.Thread(target=copy_context().run, args=(run,), name="stubble", daemon=True).start()
    return future


def _call_for(caller: _Caller, function: Callable[[], T | Awaitable[T]]) -> T:
    result = function()
    if not inspect.isawaitable(result):
        return result
    # An async client belongs to the loop that its owner runs.
    running: Future[T] = asyncio.run_coroutine_threadsafe(_awaited(result), caller.loop)
    caller.cancelled.add_done_callback(lambda _: running.cancel())
    return running.result()


async def _awaited(awaitable: Awaitable[T]) -> T:
    return await awaitable


def _free_locks() -> None:
    for lock in _locks:
        if lock.locked():
            lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_free_locks)
