"""Recording a conversation's traffic, and reading it back for a replay."""

import json
import logging
import uuid

import pytest

from offload import Store
from stubble import Conversation
from stubble.formats import FORMATS
from stubble.replay import ReplayError, Stubble, compare, read_recordings, wire
from stubble.stores import backend_of
from tests.cli.command import run_stubble
from tests.redis_server import redis_url as redis_url
from tests.replay.recordings import message, messages_of, script_of
from tests.replay.test_logs import episode, requests


@pytest.fixture
def config(config):
    return config.replace(record=True, offload_over=2000, retrieval="tool")


def play(run, conversation, clock):
    """`conversation` gives the object that serves the next call."""
    for request, call in zip(requests(run), run.calls, strict=True):
        worker = conversation()
        prepared = worker.prepare(request, run.format)
        worker.observe(wire.response(run.format, call.reply, prompt=prepared.report.tokens, output=5))
        clock.advance(60)


def recordings(config):
    warnings = []
    transcripts = list(read_recordings(config, warnings.append))
    assert warnings == []
    return transcripts


def entries(config, conversation_id="talk"):
    def work(shelf, epoch):
        return list(iter((shelf.get(f"recording:{number}") for number in range(10_000)).__next__, None))

    return Store(backend_of(config, conversation_id)).transact(work)


@pytest.mark.parametrize("format", FORMATS)
def test_a_recording_holds_what_the_agent_would_have_sent_without_stubble(config, clock, format):
    run = episode(format)
    play(run, lambda: Conversation("talk", config, clock=clock), clock)
    (transcript,) = recordings(config)
    assert (transcript.name, transcript.format, transcript.head) == ("talk", format, run.head)
    assert messages_of(transcript) == messages_of(run)
    assert [call.at - transcript.calls[0].at for call in transcript.calls] == [0, 60, 120, 180, 240]


@pytest.mark.parametrize(("mode", "is_kept"), [("on", False), ("shadow", True)])
def test_usage_is_kept_only_where_it_is_that_of_the_recorded_request(config, clock, mode, is_kept):
    conversation = Conversation("talk", config.replace(mode=mode), clock=clock)
    play(episode(), lambda: conversation, clock)
    assert {bool(call.recorded_prompt) for call in recordings(config)[0].calls} == {is_kept}


@pytest.mark.parametrize("settings", [{"record": False}, {"mode": "off"}])
def test_nothing_is_recorded_unasked(config, clock, settings):
    play(episode(), lambda: Conversation("talk", config.replace(**settings), clock=clock), clock)
    Conversation("count", config).dry_run(requests(episode())[-1])
    with pytest.raises(ReplayError, match="Nothing is recorded"):
        recordings(config)


def test_a_history_that_is_fed_back_is_recorded_with_its_originals(config):
    run, conversation, history = episode(), Conversation("talk", config), []
    for call in run.calls:
        prepared = conversation.prepare(wire.request(run, call.model, [*history, *call.added]))
        history = [*prepared.request["messages"], *call.reply]
    (transcript,) = recordings(config)
    assert "ref=" in json.dumps(history)
    assert messages_of(transcript)[1:-1] == messages_of(run)[1:-1]
    assert not any(call.restarts for call in transcript.calls)


HOSTS = {
    "appends": lambda history: history,
    "slides a window": lambda history: history[-21:],
    "tells the time": lambda history: [message("openai-chat", "system", f"Turn {len(history):03}."), *history],
    "adds a reminder": lambda history: [*history, message("openai-chat", "user", f"Reminder {len(history):03}.")],
}


@pytest.mark.parametrize("host", HOSTS)
def test_a_late_request_takes_no_more_room_than_an_early_one(config, host):
    conversation, history = Conversation("talk", config), []
    for turn in range(40):
        history.append(message("openai-chat", "user", "Go on."))
        conversation.prepare({"model": "gpt-6.2-sol", "messages": HOSTS[host](history)}, "openai-chat")
        history.append(message("openai-chat", "assistant", f"Part {turn:03}. " * 20))
    sizes = list(map(len, entries(config)))
    assert len(sizes) == 40
    assert max(sizes[15:]) < 2 * sizes[3]


def test_no_key_is_recorded(config):
    server = {"type": "mcp", "server_label": "crm", "server_url": "https://crm.example/?key=SECRET"}
    server |= {"authorization": "SECRET", "headers": {"x-key": "SECRET"}}
    late = {"type": "additional_tools", "role": "developer", "tools": [server]}
    request = {"model": "gpt-6.2-sol", "tools": [server], "input": [{"role": "user", "content": "Hello."}, late]}
    request |= {"api_key": "SECRET", "extra_headers": {"authorization": "SECRET"}, "extra_query": {"key": "SECRET"}}
    conversation = Conversation("talk", config)
    conversation.prepare(request, "openai-responses")
    usage = {"input_tokens": 9, "input_tokens_details": {}}
    conversation.observe({"output": [{"role": "assistant", "content": "Hi."}], "tools": [server], "usage": usage})
    asked, answered = entries(config)
    assert (b"Hello." in asked, b"Hi." in answered, b"SECRET" in asked + answered) == (True, True, False)


@pytest.mark.parametrize("store", ["folder", "redis"])
def test_a_recording_goes_with_its_conversation(config, clock, store, request):
    if store == "redis":
        config = config.replace(redis_url=request.getfixturevalue("redis_url"))
    name = f"talk-{uuid.uuid4()}"
    worker = Conversation(name, config, clock=clock)
    play(episode(), lambda: worker, clock)
    assert [len(each.calls) for each in recordings(config)] == [5]
    assert backend_of(config, name).remove()
    worker.observe(
        wire.response("anthropic", [FORMATS["anthropic"].text_message("assistant", "Late.")], prompt=9, output=1)
    )
    with pytest.raises(ReplayError, match="Nothing is recorded"):
        recordings(config)
    play(episode(owner="bob"), lambda: worker, clock)
    assert [messages_of(each) for each in recordings(config)] == [messages_of(episode(owner="bob"))]


def test_a_recording_ends_at_the_stores_cap_and_the_agent_goes_on(config, clock, caplog):
    conversation = Conversation("talk", config.replace(max_bytes=15_000, offload_over=50_000), clock=clock)
    with caplog.at_level(logging.WARNING, "stubble"):
        play(episode(), lambda: conversation, clock)
    assert (len(recordings(config)[0].calls), caplog.text.count("has reached max_bytes")) == (3, 1)


def test_a_store_that_cannot_be_written_costs_only_the_recording(config, caplog):
    config.directory.write_text("This is a file.")
    request = requests(episode())[0]
    assert Conversation("talk", config).prepare(request).request["messages"]
    assert "A call was not recorded" in caplog.text


def test_a_damaged_recording_is_named_and_the_others_are_read(config, clock):
    for name in ("talk", "other"):
        play(episode(owner=name), lambda name=name: Conversation(name, config, clock=clock), clock)
    Store(backend_of(config, "talk")).transact(lambda shelf, epoch: shelf.set("recording:0", b"{"))
    warnings = []
    assert [each.name for each in read_recordings(config, warnings.append)] == ["other"]
    assert warnings == ["The recording of talk is damaged, and is left out."]


def test_a_frameworks_calls_are_priced_as_their_own_model(config):
    run = episode()
    for request in requests(run):
        Conversation("talk", config).prepare({**request, "model": "gpt-6.2-sol"})
    (transcript,) = recordings(config)
    result = compare(script_of(transcript, config), Stubble(transcript, config))
    assert (result.models, result.with_stubble.offloaded) == (("gpt-6.2-sol",), 2)


def test_a_path_and_the_store_are_not_read_together(tmp_path):
    done = run_stubble("replay", "--recorded", tmp_path)
    assert (done.returncode, "either a PATH or --recorded" in done.stderr) == (1, True)
