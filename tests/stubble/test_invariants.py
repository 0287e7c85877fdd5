"""The invariants, over generated conversations. `Loop` checks the first four on every call."""

import re
import socket
import tempfile
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

from hypothesis import given, settings
from hypothesis import strategies as st

from stubble import Config
from tests.fakes import Call
from tests.loop import FORMATS, Loop, dumped, lines_of, reachable_text, refs_in

quickly = settings(max_examples=12, derandomize=True, deadline=None, database=None)

tools = st.sampled_from(["Read", "Grep", "Bash", "Write", "Agent", "other"])
calls = st.lists(st.tuples(tools, st.sampled_from([5, 300, 900, 1400, 5000])), min_size=1, max_size=4)
steps = st.lists(
    calls | calls | calls | st.sampled_from(["turn", "essay", "pause", "restart"]), min_size=12, max_size=30
)
options = st.fixed_dictionaries(
    {
        "format": st.sampled_from(FORMATS),
        "thinks": st.booleans(),
        "feed_back": st.booleans(),
        "has_tool": st.booleans(),
        "thinking": st.sampled_from(["drop", "strip"]),
        "keep": st.integers(0, 3),
    }
)


@contextmanager
def new_loop(options, directory_name="store"):
    options = dict(options)
    with tempfile.TemporaryDirectory() as scratch:
        (Path(scratch) / "file").touch()
        own = {name: options.pop(name) for name in ("thinking", "keep")}
        yield Loop(Config(directory=Path(scratch) / directory_name, budget=12_000, offload_over=2000, **own), **options)


def play(loop, steps):
    """After each call, gives the results that were new in it."""
    unseen = []
    for n, step in enumerate(steps):
        if step == "pause":
            loop.clock.advance(4000)
        elif step == "restart":
            loop.restart()
        elif step in ("turn", "essay"):
            loop.ask(loop.reply(text=lines_of(2500 if step == "essay" else 20, f"said{n}")))
            yield unseen
            loop.say(f"Request {n}.")
            unseen = []
        else:
            results = [lines_of(size, f"result{n}.{k}") for k, (_, size) in enumerate(step)]
            written = [{"content": lines_of(600, f"written{n}")} if tool == "Write" else {} for tool, _ in step]
            loop.parallel(
                [Call(tool, {"path": f"f{n % 5}", **more}) for (tool, _), more in zip(step, written, strict=True)],
                results,
            )
            yield unseen
            unseen = results


@settings(quickly, max_examples=40)
@given(options, steps)
def test_requests_are_valid_append_only_and_leave_the_caller_s_objects_alone(options, steps):
    with new_loop(options) as loop:
        for _ in play(loop, steps):
            assert not loop.reports[-1].warnings


@quickly
@given(options, steps, st.recursive(st.integers() | st.text("ab"), st.lists, max_leaves=3))
def test_unknown_fields_and_blocks_pass_through(options, steps, value):
    with new_loop({**options, "format": "anthropic", "feed_back": False}) as loop:
        list(play(loop, steps))
        request = loop.request()
        block = {"type": "from_the_future", "value": value}
        request["messages"][0] = {"role": "user", "content": [block], "unknown": value}
        for result in (b for m in request["messages"] for b in m["content"] if "tool_use_id" in b):
            result["unknown"] = value
        sent = loop.conversation.prepare({**request, "unknown": value}).request
        assert (sent["unknown"], sent["messages"][0]) == (value, request["messages"][0])
        assert all(b["unknown"] == value for m in sent["messages"] for b in m["content"] if "tool_use_id" in b)


@quickly
@given(options, steps)
def test_whatever_left_the_prompt_reads_back_exactly(options, steps):
    with new_loop(options) as loop:
        results = [result for new in play(loop, steps) for result in new]
        loop.restart()
        reachable = reachable_text(loop.conversation, loop.prepared.request) if results else ""
        assert all(result in loop.seen or result in reachable for result in results)


@quickly
@given(options, steps)
def test_the_model_sees_each_result_or_its_preview_before_any_stub(options, steps):
    with new_loop(options) as loop:
        for new in play(loop, steps):
            for result, seen in zip(reversed(new), reversed(loop.seen), strict=False):
                assert seen == result or "| offloaded, ref=" in seen


@quickly
@given(options, steps)
def test_a_stub_names_only_what_the_model_can_use(options, steps):
    with new_loop(options) as loop:
        for _ in play(loop, steps):
            assert loop.fake.requests[-1].tools == ["Bash", "read_output"][: 1 + loop.has_tool]
            assert loop.has_tool or "read_output" not in dumped(loop.prepared.request)
            for seen in filter(refs_in, loop.seen):
                path = re.search(r"/\S+\.txt", seen)
                assert not path if loop.has_tool else Path(path[0]).is_file()


@quickly
@given(options, steps)
def test_storage_that_fails_never_stops_the_agent(options, steps):
    with new_loop(options, "file/store") as loop:
        for new in play(loop, steps):
            assert loop.seen[len(loop.seen) - len(new) :] == new
            assert loop.reports[-1].warnings


@settings(quickly, max_examples=5)
@given(options, steps)
def test_no_socket_is_opened(options, steps):
    with new_loop(options) as loop, patch.object(socket.socket, "__init__") as opened:
        list(play(loop, steps))
    opened.assert_not_called()
