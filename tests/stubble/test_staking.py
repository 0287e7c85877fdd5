import pytest

from stubble import Conversation
from tests.fakes import Call, FakeChat
from tests.loop import FORMATS, SYSTEM, Loop, count_markers, dumped

EPHEMERAL = {"type": "ephemeral"}


where_markers_are_taken = pytest.mark.parametrize("format", [name for name in FORMATS if name != "gemini"])


def assert_all_that_was_sent_is_read_back(loop):
    earlier, latest = loop.fake.requests[-2:]
    assert latest.cache_read >= earlier.tokens - 128


@pytest.mark.parametrize("feed_back", [False, True])
@where_markers_are_taken
def test_markers_keep_moving_forward(config, format, feed_back):
    loop = Loop(config, format, feed_back=feed_back)
    loop.read(50)
    for n in range(50):
        loop.read(50)
        assert_all_that_was_sent_is_read_back(loop)
        if n % 10 == 0:
            loop.ask()
            loop.say("And the next.")
            loop.restart()
    assert loop.reports[-1].cache_hit_rate > 0.9
    assert not any(report.warnings for report in loop.reports)


@where_markers_are_taken
def test_the_previous_entry_is_found_after_a_turn_of_30_blocks(config, format):
    loop = Loop(config, format)
    loop.read()
    loop.ask()
    for n in range(30):
        loop.say(f"Point {n}.")
    loop.ask()
    assert_all_that_was_sent_is_read_back(loop)


def test_a_message_of_three_results_gets_one_marker(config):
    loop = Loop(config)
    loop.parallel([Call("Bash")] * 3, ["one", "two", "three"])
    loop.ask()
    assert count_markers(loop.prepared.request["messages"][-1]) == 1


def test_the_end_of_the_previous_turn_is_staked(config):
    loop = Loop(config)
    loop.ask()
    loop.say("Next.")
    loop.read()
    markers = [(marker.reason, marker.index) for marker in loop.read().markers]
    assert markers[-3:] == [("system", 0), ("turn", 1), ("tail", 4)]


@pytest.mark.parametrize("ttl", ["5m", "1h"])
@pytest.mark.parametrize("own_ttl", ["5m", "1h"])
@pytest.mark.parametrize("where", ["system", "top level", "messages"])
def test_the_caller_s_markers_stay_and_the_request_stays_legal(config, where, own_ttl, ttl):
    marker = {**EPHEMERAL, "ttl": own_ttl}
    loop = Loop(config.replace(ttl=ttl), **({"cache_control": marker} if where == "top level" else {}))
    if where == "system":
        loop.system = [{"type": "text", "text": SYSTEM, "cache_control": marker}]
    for _ in range(7):
        loop.read(5000)
        if where == "messages":
            loop.history[-1]["content"][-1]["cache_control"] = marker
    assert "caller" in [marker.reason for marker in loop.ask().markers]
    assert_all_that_was_sent_is_read_back(loop)


@pytest.mark.parametrize("same_conversation", [True, False])
def test_no_marker_leaks_to_another_provider(config, same_conversation):
    loop = Loop(config, feed_back=True)
    loop.ask()
    loop.say("Again.")
    loop.ask()
    assert "cache_control" in dumped(loop.history)
    conversation = loop.conversation if same_conversation else Conversation("other", config)
    prepared = conversation.prepare({"model": "gpt-5.4", "messages": loop.history}, "openai-chat")
    assert count_markers(prepared.request) == 0
    assert FakeChat().send(prepared.request)["choices"]


def test_a_loop_with_no_pauses_stops_paying_for_an_hour_and_a_pause_starts_it(config):
    loop = Loop(config)
    for _ in range(60):
        loop.clock.advance(5)
        report = loop.read(20)
    assert report.markers[-1].ttl == "5m"
    loop.clock.advance(600)
    assert loop.read(20).markers[-1].ttl == "1h"
    loop.clock.advance(1800)
    loop.read(20)
    assert_all_that_was_sent_is_read_back(loop)


def test_a_second_batch_rewrites_only_what_follows_the_first(config):
    loop = Loop(config.replace(budget=60_000))
    loop.ask("An essay.\n" * 3000)
    loop.say("Now the code.")
    loop.read_until_edit()
    loop.read_until_edit()
    assert loop.fake.requests[-1].cache_read > 11_000


def test_staking_can_be_left_to_the_caller(config, format):
    loop = Loop(config.replace(ttl="off"), format)
    loop.read()
    assert loop.conversation.prepare(loop.request(), format).request == loop.request()


@pytest.mark.parametrize("format", ["openai-chat", "openai-responses"])
def test_newer_gpt_models_get_breakpoints_and_older_ones_a_stable_key(config, format):
    new, old = Loop(config, format), Loop(config.replace(directory=config.directory / "old"), format, model="gpt-5.4")
    for loop in (new, old, new, old):
        loop.read()
    assert len({request.body["prompt_cache_key"] for request in old.fake.requests}) == 1
    assert not any("prompt_cache_key" in request.body for request in new.fake.requests)
    assert count_markers(new.prepared.request)
    assert not count_markers(old.prepared.request)


def test_a_conversation_that_sends_a_cache_key_keeps_it(config):
    loop = Loop(config.replace(models={"gpt-6.2-sol": {"gains_from_cache_key": True}}), "openai-responses")
    for _ in range(3):
        loop.read()
        loop.config = config
        loop.restart()
    assert len({request.body["prompt_cache_key"] for request in loop.fake.requests}) == 1


def test_the_caller_s_own_cache_key_stays(config):
    loop = Loop(config, "openai-responses", prompt_cache_key="team")
    loop.read()
    assert loop.prepared.request["prompt_cache_key"] == "team"


def test_claude_behind_a_gateway_gets_cache_control(config):
    loop = Loop(config, "openai-chat", model="anthropic/claude-opus-5.6")
    for _ in range(3):
        loop.read()
    assert "prompt_cache_key" not in loop.prepared.request
    assert_all_that_was_sent_is_read_back(loop)


def test_a_timestamp_in_the_system_prompt_is_named(config):
    loop = Loop(config)
    for minute in (14, 15):
        loop.system = f"{SYSTEM}The time is 09:{minute}."
        report = loop.read()
    (warning,) = report.warnings
    assert "system prompt changed at character" in warning
    assert "The time is 09:15" in warning


def test_reordered_tools_and_a_message_edited_in_place_are_named(config):
    loop = Loop(config)
    loop.read()
    loop.read()
    request = loop.request()
    request["tools"].reverse()
    assert "tools were reordered" in loop.conversation.prepare(request).report.warnings[0]
    loop.history[2]["content"][0]["content"] = "Edited in place."
    prepared = loop.conversation.prepare(request)
    assert "message 2 (user)" in prepared.report.warnings[0]
    assert "Edited in place." in dumped(prepared.request)


def test_a_marker_that_was_fed_back_is_still_stubble_s_once_its_message_is_masked(small, format):
    loop = Loop(small.replace(keep=0, spare=0), format, feed_back=True)
    for _ in range(3):
        loop.read_until_edit()
    # Where the provider caches the end unasked, that counts as the caller's.
    assert not [marker for report in loop.reports for marker in report.markers[:-1] if marker.reason == "caller"]
