"""Forks, cancellations and slow summaries never hold up other work."""

import asyncio
import os
import subprocess
import sys
import threading

import pytest

from stubble import Conversation
from stubble.threads import in_thread

PATIENCE = 20


def long_chat():
    messages = [{"role": "user", "content": "Begin."}]
    for turn in range(20):
        reply = f"Part {turn}\n" + "The build reads a file and writes a line to its log.\n" * 40
        messages += [{"role": "assistant", "content": reply}, {"role": "user", "content": f"Go on from {turn}."}]
    return {"model": "claude-opus-5-6", "max_tokens": 500, "messages": messages}


@pytest.mark.parametrize("kind", ["sync", "async"])
def test_a_cancelled_prepare_commits_nothing_and_frees_the_conversation(config, kind):
    started, released, cancelled = threading.Event(), threading.Event(), threading.Event()

    def summarize(instructions, transcript):
        if started.is_set():
            return "The second summary."
        started.set()
        released.wait(2 * PATIENCE)
        return "The first summary."

    async def asummarize(instructions, transcript):
        if started.is_set():
            return "The second summary."
        started.set()
        try:
            await asyncio.Event().wait()
        finally:
            cancelled.set()

    summarizer = summarize if kind == "sync" else asummarize
    conversation = Conversation("c", config.replace(budget=6000), summarizer=summarizer)

    async def scenario():
        first = asyncio.ensure_future(conversation.aprepare(long_chat()))
        assert await asyncio.to_thread(started.wait, PATIENCE)
        first.cancel()
        second = await asyncio.wait_for(conversation.aprepare(long_chat()), PATIENCE)
        assert cancelled.is_set() == (kind == "async")
        return second

    try:
        assert "The second summary." in str(asyncio.run(scenario()).request)
    finally:
        released.set()
    assert [event.kind for event in conversation.log()] == ["compact"]


def test_work_that_waits_does_not_keep_other_work_from_starting():
    everyone = threading.Barrier(200, timeout=PATIENCE)

    async def scenario():
        return await asyncio.gather(*(in_thread(everyone.wait) for _ in range(200)))

    assert sorted(asyncio.run(scenario())) == list(range(200))


FORKING = """
import asyncio, os, signal
from stubble.threads import fork_safe_lock, in_thread

lock = fork_safe_lock()
asyncio.run(in_thread(lock.acquire))
if os.fork() == 0:
    signal.alarm(20)
    asyncio.run(in_thread(lock.acquire))
    os._exit(0)
assert os.wait()[1] == 0 and lock.locked()
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_has_threads_and_free_locks():
    subprocess.run([sys.executable, "-c", FORKING], check=True, timeout=60)
