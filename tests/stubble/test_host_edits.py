"""Hosts change their own history. That must not repeat a decision, or lose the cache of what did not change."""

import pytest

from stubble import Config, Conversation
from tests.fakes import Call
from tests.host import Host, Summarizer
from tests.loop import SYSTEM, comparable, dumped, lines_of, refs_in, user_message

HABITS = [{"window": 9}, {"window": 9, "pins_task": False}, {"timestamp": "system"}, {"timestamp": "task"}]


def cut_host(format, **habits):
    """A chat that has just been summarised."""
    host = Host(Config(budget=6000), format, summarizer=Summarizer(), **habits)
    while not host.chat(700).edited:
        pass
    return host


@pytest.mark.parametrize("habit", HABITS, ids=str)
def test_a_summary_outlasts_the_host_s_edits_and_a_restart(format, habit):
    host = cut_host(format, **habit)
    host.restart()
    for _ in range(4):
        host.chat(20)
        assert "The build is still failing." in dumped(host.prepared.request)
    assert host.summarizer.calls == 1


@pytest.mark.parametrize("pins_task", [True, False])
def test_a_sliding_window_has_each_result_replaced_once(format, pins_task):
    host = Host(Config(budget=7000, offload_over=2000), format, window=12, pins_task=pins_task)
    for n in range(20):
        host.restart() if n == 15 else host.chat(20) if n % 6 == 5 else host.read(3000 if n == 7 else 700)
    masked = [ref for report in host.reports for ref in report.masked]
    offloaded = [ref for report in host.reports for ref in report.offloaded]
    assert len(set(masked)) == len(masked) > 0
    assert len(set(offloaded)) == len(offloaded) > 0


def test_a_result_that_is_fetched_again_does_not_take_the_stub_of_one_that_slid_out():
    host = Host(Config(budget=20_000), "gemini")
    host.fake.gives_ids = False
    host.read(1500, "wanted")
    host.read_until_edit()
    assert refs_in(host.seen[0])
    host.window = len(host.reply_starts) - 2
    host.read(1500, "wanted")
    host.ask()
    assert host.seen[-1] == lines_of(1500, "wanted")


@pytest.mark.parametrize("reminder", ["message", "block", "result"])
@pytest.mark.parametrize("format", ["anthropic", "openai-chat", "openai-responses", "bedrock"])
def test_a_reminder_that_is_gone_on_the_next_call_keeps_the_cache(format, reminder):
    host = Host(Config(), format, reminder=reminder)
    for _ in range(5):
        host.read(1200)
    host.chat(1200)
    host.chat(1200)
    host.read(10)
    for earlier, later in zip(host.fake.requests[3:], host.fake.requests[4:], strict=False):
        # Only a result that held the reminder has changed, and a tool's message can hold nothing but its result.
        is_in_result = reminder == "result" or (reminder == "block" and "openai" in format)
        may_lose = 1400 if is_in_result and earlier.results != later.results[: len(earlier.results)] else 50
        assert later.cache_read >= earlier.tokens - may_lose
    assert not host.edits
    assert not any(report.warnings for report in host.reports)


def test_a_reminder_does_not_pass_for_the_user_s_latest_request(format):
    host = Host(Config(budget=4000), format, reminder="message")
    host.ask("Which build?")
    host.say(request := lines_of(2300, "request"))
    while len(host.edits) < 2:
        host.use("Bash", {"command": lines_of(250, len(host.reports))}, "ok")
    assert dumped(request)[1:-1] in dumped(host.prepared.request)


@pytest.mark.parametrize("position", range(-6, 0))
@pytest.mark.parametrize("format", ["bedrock", "gemini"])
def test_a_message_that_the_host_changes_inside_a_cut_is_shown_and_the_cut_holds(format, position):
    host = Host(Config(budget=6000), format, summarizer=Summarizer())
    for n in range(6):
        host.chat(300) if n % 2 else host.use("Bash", {"command": lines_of(200, f"command{n}")}, f"Exit {n}.")
    host.ask(prepare=host.conversation.compact)
    host.say("Go on.")
    position += host.conversation.log()[-1].cut.upto
    history = list(host.history)
    history[position] = with_texts_changed(history[position])
    host.rewrite_history(history)
    host.ask()
    sent = dumped(host.prepared.request)
    assert "(corrected)" in sent
    # A changed reply at the very end of a cut cannot be told from a fork.
    assert "The build is still failing." in sent or history[position]["role"] != "user"


def with_texts_changed(value):
    if isinstance(value, list):
        return [with_texts_changed(item) for item in value]
    if not isinstance(value, dict):
        return value
    is_text = {key: key in ("text", "command", "output") and isinstance(item, str) for key, item in value.items()}
    return {key: f"{item} (corrected)" if is_text[key] else with_texts_changed(item) for key, item in value.items()}


@pytest.mark.parametrize("format", ["anthropic", "openai-responses"])
def test_a_summary_outlasts_the_host_dropping_old_thinking(format):
    host = cut_host(format, thinks=True)
    if format == "anthropic":
        bare = [{**m, "content": m["content"][1:]} if m["role"] == "assistant" else m for m in host.history]
    else:
        bare = [{**item, "id": None} for item in host.history if item.get("type") != "reasoning"]
    host.rewrite_history(bare)
    host.chat(20)
    assert host.summarizer.calls == 1


def test_the_host_s_own_summary_is_shown_and_what_it_left_stays_masked(format):
    host = Host(Config(budget=20_000), format)
    host.read_until_edit()
    stubs = [seen for seen in host.seen[2:] if refs_in(seen)]
    host.rewrite_history([user_message(format, "So far: two files read."), *host.history[host.reply_starts[2] :]])
    assert not host.read(10).edited
    assert host.seen[: len(stubs)] == stubs != []


@pytest.mark.parametrize("after_side_request", [False, True])
def test_a_fork_goes_on_from_its_parent_and_reads_its_references(config, format, after_side_request):
    host = Host(config.replace(budget=20_000), format)
    host.backend = None
    host.restart()
    ref = host.read_until_edit().masked[0]
    sent = comparable(host.prepared.request[host.key])
    if after_side_request:
        host.conversation.prepare({**host.request(), host.key: [user_message(format, "Give this a title.")]}, format)
    fork = Conversation("fork", host.config, clock=host.clock, parent="loop")
    prepared = fork.prepare(host.request(), format)
    assert not prepared.report.edited
    assert comparable(prepared.request[host.key])[: len(sent)] == sent
    assert fork.original(ref) == lines_of(1500, "file0")


def test_a_sub_agent_under_the_same_id_does_not_disturb_its_parent(format):
    parent, child = Host(Config(budget=20_000), format), Host(Config(budget=20_000), format)
    parent.read_until_edit()
    child.conversation, child.system = parent.conversation, "You look up one thing."
    child.rewrite_history([user_message(format, "Find the flag.")])
    for _ in range(3):
        child.parallel([Call("Grep", {"pattern": "flag"})], ["Nothing."])
        report = parent.read(300)
        assert (report.edits, report.warnings) == ((), ())
        assert report.tokens == pytest.approx(parent.tokens, rel=0.05)


@pytest.mark.parametrize("method", ["dry_run", "apply_decisions"])
def test_a_side_call_stores_nothing_and_changes_no_later_request(format, method):
    host, control = (Host(Config(budget=6000), format) for _ in range(2))
    for _ in range(8):
        stored = dict(host.backend._records), host.backend.file_names()
        pretended = getattr(host.conversation, method)(host.request(), format)
        assert (host.backend._records, host.backend.file_names()) == stored
        assert host.chat(1100).edits == control.chat(1100).edits
        assert host.prepared.request == control.prepared.request
        assert pretended.request == host.prepared.request or method == "apply_decisions"
        assert not pretended.report.edited or method == "dry_run"
    assert host.edits


@pytest.mark.parametrize("where", ["last message", "top level"])
@pytest.mark.parametrize("ttl", ["5m", "1h"])
def test_stubble_s_markers_last_as_long_as_the_one_that_ends_the_host_s_prompt(where, ttl):
    host, marker = Host(Config()), {"cache_control": {"type": "ephemeral", "ttl": ttl}}
    host.system = SYSTEM
    host.rewrite_history([user_message("anthropic", [{"type": "text", "text": "Begin.", **marker}])])
    if where == "top level":
        host.extra, host.history = marker, [user_message("anthropic", "Begin.")]
    markers = host.ask().markers
    assert len(markers) > 1
    assert {each.ttl for each in markers} == {ttl}
