"""Storage that fails, and callers that rewrite their history."""

import copy
import os
import shutil
import sqlite3

import pytest

from offload.backends import folder
from stubble import Conversation, InvalidRequest, StorageError
from stubble.ledger.ledger import Ledger
from stubble.stores import store_of
from tests.fakes import Call, FakeResponses, Rejected, Reply
from tests.loop import FORMATS, Loop, dumped, lines_of, refs_in


def index_of(config):
    (index,) = config.directory.glob("c-*/index/*.db")
    return index


def test_with_an_unusable_directory_content_stays_inline(small, format, caplog):
    small.directory.write_text("a file, where the folder should be")
    loop = Loop(small, format)
    loop.read(40_000)
    report = loop.ask()
    assert loop.seen == [lines_of(40_000, "file0")]
    assert any("stays inline" in warning for warning in report.warnings)
    assert "stays inline" in caplog.text
    assert loop.conversation.on_tool_result("Bash", {}, loop.seen[0]) == loop.seen[0]


def test_a_result_sent_inline_on_a_full_disk_is_not_changed_afterwards(config, monkeypatch):
    loop = Loop(config, thinks=True)
    loop.read(20_000)
    with monkeypatch.context() as patch:
        patch.setattr(folder, "open_private", lambda path, flags: os.open("/dev/full", os.O_WRONLY))
        assert "No space left" in loop.read(20_000).warnings[0]
    assert len(loop.ask().offloaded) == 1
    assert loop.seen[0] == lines_of(20_000, "file0")


@pytest.mark.parametrize("feed_back", [False, True])
@pytest.mark.parametrize("damage", ["wiped", "corrupt index"])
def test_the_agent_goes_on_when_the_store_is_lost(small, format, damage, feed_back):
    loop = Loop(small, format, thinks=True, feed_back=feed_back)
    loop.read(20_000)
    loop.read_until_edit()
    loop.read(10)
    if damage == "wiped":
        shutil.rmtree(small.directory)
    else:
        index_of(small).write_bytes(b"not a database" * 1000)
    assert not loop.read(10).edited
    answers = [loop.conversation.retrieve(refs_in(seen)[0]) for seen in loop.seen[:2]]
    for n, answer in enumerate(answers):
        assert ("evicted" if feed_back and damage == "wiped" else f"file{n} line 1 ") in answer
    loop.restart()
    assert not loop.read(10).edited


@pytest.mark.parametrize("feed_back", [False, True])
def test_a_restart_on_a_wiped_store_is_still_accepted(small, feed_back):
    loop = Loop(small, thinks=True, feed_back=feed_back)
    loop.read_until_edit()
    loop.read(10)
    shutil.rmtree(small.directory)
    loop.restart()
    loop.rewrite_history(loop.history)
    loop.read(10)
    assert loop.fake.requests[-1].dropped_thinking


def test_a_file_changed_behind_stubble_s_back_is_never_returned(config):
    loop = Loop(config)
    loop.read(20_000)
    (ref,) = loop.ask().offloaded
    (file,) = config.directory.glob("c-*/*.txt")
    file.write_text("forged")
    assert "forged" not in Conversation("loop", config).retrieve(ref)
    assert loop.conversation.original(ref) == lines_of(20_000, "file0")


def test_a_newer_format_is_refused(config):
    loop = Loop(config)
    loop.read()
    with sqlite3.connect(index_of(config)) as index:
        index.execute("UPDATE Cache SET value = ? WHERE key = 'meta'", [b'{"version": 99}'])
    with pytest.raises(StorageError, match="format version 99"):
        loop.read()


def test_a_rewind_to_before_a_batch_shows_the_originals_again(small, format):
    loop = Loop(small, format, thinks=True)
    for _ in range(3):
        loop.read()
    early = list(loop.history)
    loop.read_until_edit()
    loop.rewrite_history(early)
    loop.read()
    assert loop.seen == [lines_of(1500, f"file{n}") for n in range(3)]


def test_forks_that_share_an_id_each_stay_stable(small, format):
    loop = Loop(small, format)
    loop.read_until_edit()
    forks = [(list(loop.history), loop.last_sent)] * 2
    for turn in range(50):
        loop.history, loop.last_sent = forks[turn % 2]
        loop.read(name=f"fork{turn % 2}-{turn}")
        forks[turn % 2] = loop.history, loop.last_sent
        assert f"fork{1 - turn % 2}" not in dumped(loop.prepared.request)
    assert len(loop.edits) >= 3


def test_no_stale_stub_lands_on_different_content(small, format):
    loop = Loop(small, format)
    loop.read_until_edit()
    position = next(n for n, message in enumerate(loop.history) if "file0 line" in dumped(message))
    history = copy.deepcopy(loop.history)
    history[position] = loop.fake.turn(loop.fake.requests[0].response, ["Different content."])[-1]
    loop.rewrite_history(history)
    loop.read(10)
    assert loop.seen[0] == "Different content."
    assert "masked" in loop.seen[1]


def test_the_caller_s_own_compaction_starts_afresh(small, format):
    loop = Loop(small, format)
    while not loop.edits:
        loop.ask(lines_of(3000, "essay"))
        loop.say("Go on.")
    loop.rewrite_history([])
    loop.say("Here is a summary.")
    loop.read()
    assert refs_in(loop.prepared.request[loop.key]) == []


def test_after_a_switch_to_a_model_that_binds_thinking_the_request_is_accepted(small):
    loop = Loop(small, thinks=True, model="claude-opus-5")
    loop.read_until_edit()
    loop.model = "claude-opus-5-6"
    report = loop.read()
    assert "the model changed" in report.warnings[0]
    assert not report.edited


@pytest.mark.parametrize(("format", "store"), [*((name, "folder") for name in FORMATS), ("anthropic", "redis")])
def test_two_workers_that_alternate_send_what_one_would(small, format, store, request, tmp_path):
    url = request.getfixturevalue("redis_url") if store == "redis" else None
    loops = [Loop(small.replace(redis_url=url), format, thinks=True) for _ in range(2)]
    workers = {
        loop: [Conversation(f"{tmp_path} {count}", loop.config, clock=loop.clock) for _ in range(count)]
        for count, loop in enumerate(loops, 1)
    }
    for n in range(45):
        for loop, own in workers.items():
            loop.conversation = own[n % len(own)]
            loop.clock.advance(4000 if n == 30 else 5)
            loop.ask(
                loop.reply([Call("Read")], lines_of(1000, f"said{n}")),
                [lines_of(1500 if n % 9 else 12_000, f"file{n}")],
            )
        one, two = ({**loop.prepared.request, "prompt_cache_key": None} for loop in loops)
        assert one == two
    assert {edit.kind for edit in loops[1].edits} == {"mask", "trim"}


def test_a_store_without_files_needs_the_tool(config, redis_url):
    loop = Loop(config.replace(redis_url=redis_url), has_tool=False)
    loop.read(20_000)
    assert "retrieval tool" in loop.ask().warnings[0]
    assert loop.seen == [lines_of(20_000, "file0")]


@pytest.mark.parametrize(
    ("request_", "cause"),
    [
        ({}, "'messages' is missing"),
        ({"messages": None}, "The request"),
        ({"messages": ["hello"]}, "Message 0"),
        ({"messages": [{"role": "user", "content": "hi"}, {"role": "tool", "content": "x"}]}, "Message 1.*'tool'"),
        ({"messages": [{"role": "user", "content": [{"type": "text", "text": 7}]}]}, "Message 0"),
        ({"messages": [], "system": 7}, "The request"),
    ],
)
def test_a_malformed_request_gets_a_clear_error(config, request_, cause):
    with pytest.raises(InvalidRequest, match=cause):
        Conversation("bad", config).prepare(request_)


def test_a_prepared_request_that_the_caller_changes_does_not_taint_the_next(small):
    loop = Loop(small)
    loop.read_until_edit()
    loop.prepared.request["messages"][2]["content"][0]["content"] = "Tainted."
    loop.read(10)
    assert "masked" in loop.seen[0]


def test_a_restart_while_the_store_is_down_is_still_accepted(config):
    loop = Loop(config, thinks=True)
    loop.read(20_000)
    loop.read()
    loop.read()
    shutil.rmtree(config.directory)
    config.directory.write_text("a file, where the folder should be")
    loop.restart()
    loop.rewrite_history(loop.history)
    assert loop.read().warnings
    assert loop.fake.requests[-1].dropped_thinking


@pytest.mark.parametrize("thinking", ["drop", "strip"])
def test_an_edit_whose_every_trace_was_lost_is_mended_after_one_refusal(small, thinking):
    loop = Loop(small.replace(thinking=thinking), thinks=True)
    while loop.read().pressure < 0.35:
        pass
    loop.ask()
    loop.say("Go on.")
    loop.clock.advance(7200)
    assert loop.read(10).edited
    shutil.rmtree(small.directory)
    loop.restart()
    loop.rewrite_history(loop.history)
    with pytest.raises(Rejected) as refusal:
        loop.read(10)
    assert loop.conversation.observe_error(refusal.value)
    assert [edit.kind for edit in loop.read(10).edits] == ["thinking"]


def test_a_refusal_of_thinking_that_the_caller_broke_is_left_to_the_caller(config):
    loop = Loop(config, thinks=True)
    for _ in range(3):
        loop.read()
    loop.system = "Another system prompt."
    with pytest.raises(Rejected) as refusal:
        loop.read()
    assert not loop.conversation.observe_error(refusal.value)


def test_a_worker_with_stale_state_cannot_undo_drop_block(small):
    loop = Loop(small, thinks=True)
    loop.read()
    stale = Ledger(store_of(small, "loop"))
    stale.sync()
    loop.read_until_edit()
    stale.add(state=stale.state)
    stale.sync()
    loop.rewrite_history(loop.history)
    loop.read(10)
    assert loop.fake.requests[-1].dropped_thinking


def test_stubbed_arguments_stay_with_their_call_when_the_caller_strips_thinking(small):
    loop = Loop(small, thinks=True)
    while not loop.edits:
        names = [f"{letter}{len(loop.reports)}" for letter in "ab"]
        loop.parallel([Call("Write", {"path": n, "content": lines_of(18_000, n)}) for n in names], ["ok", "ok"])
    for reply in loop.history[1::2]:
        del reply["content"][0]
    loop.rewrite_history(loop.history)
    loop.ask()
    assert [call["input"]["path"] for call in loop.prepared.request["messages"][1]["content"]] == ["a0", "b0"]


def test_thinking_that_a_rewind_makes_valid_again_is_counted(small):
    loop = Loop(small)
    for n in range(4):
        loop.ask(Reply(thinking=lines_of(2000), calls=[Call("Read", {"path": n})]), [lines_of(1500, f"early{n}")])
    early = list(loop.history)
    loop.read_until_edit()
    loop.rewrite_history(early)
    assert loop.ask().tokens == pytest.approx(loop.fake.requests[-1].tokens, rel=0.15)


def test_a_reply_that_the_caller_has_begun_is_not_taken_for_one_that_was_seen(small):
    loop = Loop(small, model="claude-haiku-4-5")

    def with_prefill(request, format):
        begun = {"role": "assistant", "content": "Next I"}
        prepared = loop.conversation.prepare({**request, "messages": [*request["messages"], begun]}, format)
        assert prepared.request["messages"].pop() == begun
        return prepared

    for n in range(40):
        results = [lines_of(400, f"part{n}.{k}") for k in range(5)]
        report = loop.ask(
            loop.reply([Call("Read", {"path": f"{n}.{k}"}) for k in range(5)]), results, prepare=with_prefill
        )
        assert not any("masked" in seen for seen in loop.seen[-5:])
        assert not report.warnings
    assert 1 <= len(loop.edits) <= 10
    assert report.cache_hit_rate > 0.6


def test_a_history_on_the_server_that_outgrows_the_budget_gets_one_warning(config):
    conversation, fake = Conversation("held", config.replace(budget=5000)), FakeResponses()
    request, warned = {"model": fake.model}, []
    for number in range(5):
        prepared = conversation.prepare(request | {"input": lines_of(2000, f"part {number}")}, "openai-responses")
        response = fake.send(prepared.request)
        conversation.observe(response)
        request["previous_response_id"] = response["id"]
        warned.append(any("over the budget" in warning for warning in prepared.report.warnings))
    assert warned == [False, False, True, False, False]
