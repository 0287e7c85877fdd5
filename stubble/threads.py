"""Running stubble's blocking work off the event loop."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import partial
from typing import ParamSpec, TypeVar

from stubble.summarizers import callers_loop

P = ParamSpec("P")
T = TypeVar("T")

# Not the loop's own executor: a step may wait here for an async summariser that needs that one.
_WORKERS = ThreadPoolExecutor(32, thread_name_prefix="stubble")


async def in_thread(work: Callable[P, T], *arguments: P.args, **keywords: P.kwargs) -> T:
    loop, context = asyncio.get_running_loop(), copy_context()
    context.run(callers_loop.set, loop)
    return await loop.run_in_executor(_WORKERS, context.run, partial(work, *arguments, **keywords))
