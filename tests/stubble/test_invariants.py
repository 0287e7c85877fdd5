"""The invariants, over generated conversations. `Loop` checks the first four on every call."""

import re
import shutil
import socket
import tempfile
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stubble import Config, ContextOverflow, Conversation
from tests.fakes import Call
from tests.host import Host, Summarizer
from tests.loop import FORMATS, Loop, dumped, lines_of, reachable_text, refs_in

INTERRUPTIONS = ("pause", "restart", "rewind", "wipe")

quickly = settings(max_examples=8, derandomize=True, deadline=None, database=None)
in_every_format = pytest.mark.parametrize("format", FORMATS)


def summarize(instructions, transcript):
    return "The build is still failing."


tools = st.sampled_from(["Read", "Grep", "Bash", "Write", "Agent", "other"])
calls = st.lists(st.tuples(tools, st.sampled_from([5, 300, 900, 1400, 5000])), min_size=1, max_size=4)
steps = st.lists(calls | st.sampled_from(["turn", "essay", *INTERRUPTIONS]), min_size=12, max_size=30)
options = st.fixed_dictionaries(
    {
        "thinks": st.booleans(),
        "feed_back": st.booleans(),
        "has_tool": st.booleans(),
        "summarizer": st.sampled_from([None, summarize]),
        "thinking": st.sampled_from(["drop", "strip", "preserve"]),
        "keep": st.integers(0, 3),
    }
)


@contextmanager
def new_loop(format, options, directory_name="store"):
    options = dict(options)
    with tempfile.TemporaryDirectory() as scratch:
        (Path(scratch) / "file").touch()
        own = {name: options.pop(name) for name in ("thinking", "keep")}
        config = Config(directory=Path(scratch) / directory_name, budget=12_000, offload_over=2000, **own)
        yield Loop(config, format, **options)


class Played(NamedTuple):
    """The results in the history of one request, those of them that were new, and whether a rewind led to it."""

    results: list[str]
    new: list[str]
    rewound: bool


def play(loop, steps):
    """Yields after each call of the model."""
    results, new, checkpoints, since_last_call = [], [], [], set()
    for n, step in enumerate(steps):
        if step in INTERRUPTIONS:
            since_last_call.add(step)
            continue
        if "rewind" in since_last_call and checkpoints:
            del checkpoints[max(1, len(checkpoints) - 2) :]
            (history, results), new = checkpoints.pop(), []
            loop.rewrite_history(history)
        interrupt(loop, since_last_call)
        checkpoints.append((list(loop.history), results))
        try:
            returned = call_the_model(loop, step, n)
        except ContextOverflow:
            # Only thinking that must be preserved can leave no way to make room.
            if loop.thinks and loop.config.thinking == "preserve":
                return
            raise
        yield Played(results, new, rewound="rewind" in since_last_call)
        results, new, since_last_call = [*results, *returned], returned, set()


def interrupt(loop, interruptions):
    if "pause" in interruptions:
        loop.clock.advance(4000)
    # A wiped store is refilled from the ledger in memory and the originals in the history. A restart loses the first,
    # and a history that is fed back lacks the second. test_trouble.py covers what happens then.
    if "restart" in interruptions:
        loop.restart()
    elif "wipe" in interruptions and not loop.feed_back:
        shutil.rmtree(loop.config.directory, ignore_errors=True)


def call_the_model(loop, step, n):
    """Gives the results of the tools that the model called."""
    if step in ("turn", "essay"):
        loop.ask(loop.reply(text=lines_of(2500 if step == "essay" else 20, f"said{n}")))
        loop.say(f"Request {n}.")
        return []
    results = [lines_of(size, f"result{n}.{k}") for k, (_, size) in enumerate(step)]
    written = [{"content": lines_of(600, f"written{n}")} if tool == "Write" else {} for tool, _ in step]
    loop.parallel(
        [Call(tool, {"path": f"f{n % 5}", **more}) for (tool, _), more in zip(step, written, strict=True)], results
    )
    return results


@in_every_format
@settings(quickly, max_examples=20)
@given(options=options, steps=steps, unknown=st.recursive(st.integers() | st.text("ab"), st.lists, max_leaves=3))
def test_every_invariant_holds(format, options, steps, unknown):
    """Playing a conversation is what takes the time, so each is played once for all the checks."""
    with new_loop(format, options) as loop, patch.object(socket.socket, "__init__") as open_socket:
        results = []
        for played in play(loop, steps):
            check_that_only_a_rewind_is_warned_of(loop, played)
            check_that_each_result_or_its_preview_is_seen_before_any_stub(loop, played)
            check_that_a_stub_names_only_what_the_model_can_use(loop)
            results = played.results
        if results:
            check_that_whatever_left_the_prompt_reads_back_exactly(loop, results)
        # Preserved thinking could leave no room for one more request.
        if format == "anthropic" and not loop.feed_back and loop.config.thinking != "preserve":
            check_that_unknown_fields_and_blocks_pass_through(loop, unknown)
    open_socket.assert_not_called()


def check_that_only_a_rewind_is_warned_of(loop, played):
    warnings = loop.reports[-1].warnings
    assert all(played.rewound and "broken by the caller" in warning for warning in warnings), warnings


def check_that_each_result_or_its_preview_is_seen_before_any_stub(loop, played):
    for result, seen in zip(reversed(played.new), reversed(loop.seen), strict=False):
        assert seen == result or "| offloaded, ref=" in seen


def check_that_a_stub_names_only_what_the_model_can_use(loop):
    paths = [re.search(r"/\S+\.txt", seen) for seen in loop.seen if refs_in(seen)]
    if loop.has_tool:
        assert loop.fake.requests[-1].tools == ["Bash", "read_output"]
        assert not any(paths)
    else:
        assert loop.fake.requests[-1].tools == ["Bash"]
        assert "read_output" not in dumped(loop.prepared.request)
        assert all(Path(path[0]).is_file() for path in paths)


def check_that_whatever_left_the_prompt_reads_back_exactly(loop, results):
    """A new `Conversation` reads them, so they must come from the store."""
    reachable = reachable_text(Conversation("loop", loop.config, clock=loop.clock), loop.prepared.request)
    assert all(result in loop.seen or result in reachable for result in results)


def check_that_unknown_fields_and_blocks_pass_through(loop, value):
    request = loop.request()
    block = {"type": "from_the_future", "value": value}
    request["messages"][0] = {"role": "user", "content": [block], "unknown": value}
    for result in (b for m in request["messages"] for b in m["content"] if "tool_use_id" in b):
        result["unknown"] = value
    sent = loop.conversation.prepare({**request, "unknown": value}).request
    assert (sent["unknown"], sent["messages"][0]) == (value, request["messages"][0])
    assert all(b["unknown"] == value for m in sent["messages"] for b in m["content"] if "tool_use_id" in b)


@in_every_format
@quickly
@given(options=options, steps=steps)
def test_storage_that_fails_never_stops_the_agent(format, options, steps):
    with new_loop(format, options, "file/store") as loop:
        for played in play(loop, steps):
            assert loop.seen[len(loop.seen) - len(played.new) :] == played.new
            assert loop.reports[-1].warnings


@in_every_format
@settings(quickly, max_examples=4)
@given(options=options.filter(lambda drawn: drawn["thinking"] != "preserve"), steps=steps, keep_files=st.booleans())
def test_the_invariants_hold_through_a_recap(format, options, steps, keep_files):
    with new_loop(format, {**options, "summarizer": None}) as loop:
        loop.config = loop.config.replace(budget=17_000, keep_files=keep_files)
        loop.restart()
        # Only a trim can make room for this much talk.
        for played in play(loop, [[("Write", 5)], *["essay"] * 8, *steps]):
            results = played.results
        assert any(event.cut and event.cut.recap for event in loop.conversation.log())
        check_that_whatever_left_the_prompt_reads_back_exactly(loop, results)


@pytest.mark.xfail(strict=True, raises=AssertionError, reason="the estimate fits, but the true count is just over")
def test_a_request_that_preserved_thinking_keeps_from_shrinking_is_not_sent_over_the_budget():
    drawn = {"thinks": True, "feed_back": True, "thinking": "preserve", "keep": 1}
    steps = [
        [("other", 5000), ("other", 1400)],
        [("Bash", 1400), ("other", 300), ("Grep", 300), ("Grep", 5)],
        *("restart", "turn", [("Agent", 5)], "restart", "turn"),
        [("Write", 5), ("other", 5), ("Read", 5000), ("Grep", 300)],
        [("Grep", 1400), ("Write", 900), ("Bash", 300), ("Bash", 900)],
        *([("Read", 5000)], "essay", [("Bash", 300)]),
    ]
    # Only a narrow range of sizes shows it, and that range moves with every change of wording.
    for first_size in range(600, 1000, 20):
        with new_loop("anthropic", drawn) as loop:
            for _ in play(loop, [[("Bash", first_size)], *steps]):
                assert loop.fake.requests[-1].tokens <= loop.config.budget


summarizers = st.none() | st.builds(Summarizer)
# A host that edits its history breaks the thinking in it, with stubble or without, so only the others get any.
habits = st.fixed_dictionaries(
    {
        "window": st.sampled_from([0, 5, 10]),
        "pins_task": st.booleans(),
        "timestamp": st.sampled_from([None, None, "system", "task"]),
        "reminder": st.sampled_from([None, "message", "block", "result"]),
        "summarizer": summarizers,
    }
) | st.fixed_dictionaries({"thinks": st.just(True), "feed_back": st.booleans(), "summarizer": summarizers})
WRONG_USAGE = {"far too low": 0.01, "too low": 0.4, "too high": 4, "far too high": 60}
REFUSALS = {
    "no figures": (400, "Input is too long for requested model."),
    "false figures": (400, "prompt is too long: 1400000 tokens > 1000000 maximum"),
    "bytes": (413, ""),
}
mishaps = st.sampled_from([None, None, None, "restart", "reply", "input", *WRONG_USAGE, *REFUSALS])
troubled_steps = st.lists(st.tuples(calls | st.sampled_from(["turn", "essay"]), mishaps), min_size=12, max_size=24)
_MOST_UNKNOWN_ITEMS = 3


@in_every_format
@settings(quickly, max_examples=6)
@given(habits=habits, steps=troubled_steps, window=st.sampled_from([None, 9000]), gives_ids=st.booleans())
def test_a_host_s_habits_and_a_provider_s_mishaps_lose_nothing(format, habits, steps, window, gives_ids):
    host = Host(Config(budget=12_000, offload_over=2000), format, **habits)
    host.fake.window, host.fake.gives_ids = window, gives_ids
    results, unknown, last_mishap = [], [], None
    for n, (step, mishap) in enumerate(steps):
        if mishap == "restart":
            host.restart()
        elif mishap in ("reply", "input") and n and len(unknown) < _MOST_UNKNOWN_ITEMS:
            unknown.append(host.add_state(mishap))
        # Two wrong figures in a row are believed, and then nothing can promise the budget.
        elif mishap in WRONG_USAGE and last_mishap not in WRONG_USAGE:
            host.misreports = [WRONG_USAGE[mishap]]
        elif mishap in REFUSALS:
            host.fake.fail_next(REFUSALS[mishap][0], message=REFUSALS[mishap][1])
        given_by_host, last_mishap = dumped(host.request()), mishap
        results += (new := call_the_model(host, step, n))
        sent = dumped(host.prepared.request)
        assert all(name in sent for name in unknown if not host.window or name in given_by_host), (
            "an unknown item was cut"
        )
    host.restart()
    reachable = reachable_text(host.conversation, host.prepared.request) + "".join(host.seen)
    owed = results[: len(results) - len(new)]
    assert all(result in reachable for result in owed if not host.window or dumped(result)[1:-1] in given_by_host)
