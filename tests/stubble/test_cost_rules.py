"""Each rule that is there only to lower the bill, held to the exact calls and sizes that it brings about.

A request is valid with or without these rules, so no other test would notice if one were lost.
"""

import pytest

from tests.fakes import Call
from tests.host import Host
from tests.loop import Loop, lines_of


def edits_of(loop):
    """Each edit as the number of its call, its kind, and the tokens of the prompt that was sent."""
    return [(n, edit.kind, report.tokens) for n, report in enumerate(loop.reports) for edit in report.edits]


def work(loop, calls, *, said, read):
    """Masking can take what the agent reads, but only a cut can take what it says."""
    for _ in range(calls):
        n = len(loop.reports)
        reply = loop.reply([Call("Bash", {"command": f"step {n}"})], lines_of(said, f"said{n}"))
        loop.ask(reply, [lines_of(read, f"result{n}")])
    return loop


def write_and_read(loop, calls, *, written, read):
    """Only a cut can take what the agent writes."""
    for n in range(calls):
        call = Call("Bash", {"command": lines_of(written, f"script{n}")})
        loop.ask(loop.reply([call]), [lines_of(read, f"result{n}")])
    return loop


def test_a_batch_that_leaves_the_prompt_nearly_full_brings_the_cut_with_it(config):
    loop = write_and_read(
        Loop(config.replace(budget=60_000, bands={"shell": 0.85}, ttl="5m")), 40, written=600, read=800
    )
    assert edits_of(loop) == [(35, "mask", 8254), (35, "trim", 8254)]


def test_a_batch_that_leaves_room_brings_no_cut(config):
    loop = write_and_read(Loop(config.replace(budget=60_000, bands={"shell": 0.85})), 40, written=100, read=1300)
    assert edits_of(loop) == [(35, "mask", 17_664)]


def test_a_trim_leaves_a_short_tail_and_a_recap_of_its_share(config):
    loop = Loop(config.replace(budget=30_000, keep_files=True))
    for n in range(24):
        loop.use("Write", {"file_path": f"{n}.py", "content": lines_of(1200, f"file{n}")}, "Written.")
    assert edits_of(loop) == [(23, "trim", 10_992)]


@pytest.mark.parametrize(("read", "edits"), [(1000, []), (2600, [(23, "mask", 150_251)])])
def test_past_the_default_budget_a_batch_comes_only_if_it_frees_a_fifth(config, read, edits):
    loop = work(Loop(config.replace(clear_at_least=0.99)), 32, said=6000, read=read)
    assert edits_of(loop) == edits
    assert loop.reports[-1].tokens > 200_000


def test_in_a_small_window_a_batch_waits_until_it_is_needed(config):
    loop = work(Loop(config.replace(budget=16_000)), 20, said=20, read=800)
    assert edits_of(loop) == [(17, "mask", 6877)]


def test_a_result_that_its_stub_would_barely_shorten_stays(config):
    loop = Loop(config.replace(budget=30_000, spare=0))
    for tokens in (80, 120, 140, 160):
        loop.use("Read", {"file_path": f"{tokens}.txt"}, lines_of(tokens, f"short{tokens}"))
    loop.read_until_edit()
    assert ["| masked" in shown for shown in loop.seen[:4]] == [False, False, True, True]


@pytest.mark.parametrize(
    ("ttl", "said", "system_tokens", "call"), [("5m", 1200, 0, 18), ("1h", 1200, 0, 28), ("1h", 900, 15_000, 15)]
)
def test_a_batch_waits_while_caching_the_rest_again_costs_more_than_it_saves(config, ttl, said, system_tokens, call):
    """A longer TTL makes the rewrite dearer. The system prompt stays cached, so it is no part of the rewrite."""
    loop = Loop(config.replace(budget=80_000, ttl=ttl, spare=0, bands={"agent": 1}))
    loop.system += lines_of(system_tokens, "rule")
    while not loop.edits:
        n = len(loop.reports)
        reply = loop.reply([Call("Read", {"file_path": f"{n}.py"})], lines_of(said, f"said{n}"))
        loop.ask(reply, [lines_of(1500, f"file{n}")])
    assert len(loop.reports) == call


@pytest.mark.parametrize(("ttl", "call"), [("30m", 18), ("12h", 30)])
def test_a_batch_waits_longer_where_the_rewrite_is_kept_for_twelve_hours(config, ttl, call):
    config = config.replace(budget=80_000, spare=0, bands={"agent": 1})
    loop = Loop(config, "openai-responses", prompt_cache_options={"ttl": ttl})
    while not loop.edits:
        n = len(loop.reports)
        reply = loop.reply([Call("Read", {"file_path": f"{n}.py"})], lines_of(1200, f"said{n}"))
        loop.ask(reply, [lines_of(1500, f"file{n}")])
    assert len(loop.reports) == call


def test_the_last_marker_goes_ahead_of_a_reminder_that_the_host_takes_off_again(config):
    host = Host(config, reminder="message")
    for _ in range(4):
        host.read()
    assert len(host.prepared.request["messages"]) == 8
    assert [marker.index for marker in host.reports[-1].markers if marker.reason == "tail"] == [6]


@pytest.mark.parametrize(("callers_marker", "ttls"), [(None, {"1h"}), ({"type": "ephemeral"}, {"5m"})])
def test_markers_follow_the_ttl_that_the_caller_has_on_the_end_of_the_prompt(config, callers_marker, ttls):
    loop = Loop(config, **({"cache_control": callers_marker} if callers_marker else {}))
    loop.system += lines_of(5000, "rule")
    loop.ask()
    assert {marker.ttl for marker in loop.reports[-1].markers if marker.reason != "caller"} == ttls


@pytest.mark.parametrize(("keep", "tokens"), [(1, 5037), (3, 11_114), (5, 11_114)])
def test_a_forced_trim_spares_the_last_results_as_far_as_they_leave_room(config, keep, tokens):
    loop = work(Loop(config.replace(budget=30_000, keep=keep, recap=0)), 10, said=3000, read=20)
    assert edits_of(loop) == [(9, "trim", tokens)]
