import copy
import itertools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cachestake import CacheHint, Marker, stake, unmarked
from tests.cachestake.wires import ANTHROPIC, BEDROCK, CHAT, CLAUDE_WIRES, GATEWAY, RESPONSES, WIRES
from tests.loop import comparable, count_markers

TAIL = CacheHint("messages", -1)
HOUR = {"type": "ephemeral", "ttl": "1h"}


def on(wires):
    return pytest.mark.parametrize("wire", wires, ids=lambda wire: wire.name)


def conversation(wire, exchanges, **options):
    fake, request = wire.fake(), wire.request()
    for _ in range(exchanges):
        request = wire.extend(fake, request, **options)
    return fake, request


def everywhere(wire, request, ttl="5m"):
    messages = [CacheHint("messages", index, ttl=ttl) for index in reversed(range(len(request[wire.key])))]
    return [*messages, CacheHint("system", ttl=ttl), CacheHint("tools", ttl=ttl)]


@on(WIRES)
def test_what_was_staked_is_read_back(wire):
    fake, request = wire.fake(), wire.request()
    request = wire.extend(fake, request, sent=stake(request, [TAIL], wire.adapter).request)
    fake.send(stake(request, [TAIL], wire.adapter).request)
    assert fake.requests[1].cache_read == fake.requests[0].tokens


@on(CLAUDE_WIRES)
def test_the_best_ranked_hints_get_the_slots(wire):
    _, request = conversation(wire, 6, calls=0)
    hints = [CacheHint("messages", index, rank=10 - index) for index in range(1, 8)]
    assert [marker.index for marker in stake(request, hints, wire.adapter).markers] == [4, 5, 6, 7]


@on(CLAUDE_WIRES)
def test_a_prefix_too_short_to_cache_takes_no_slot(wire):
    hints = [CacheHint("system", tokens=511), CacheHint("messages", -1, tokens=512)]
    assert [m.section for m in stake(wire.request(), hints, wire.adapter, min_tokens=512).markers] == ["messages"]


@on([ANTHROPIC, BEDROCK])
def test_hints_on_a_message_of_three_results_give_one_marker(wire):
    _, request = conversation(wire, 1, calls=3)
    assert count_markers(stake(request, [TAIL, CacheHint("messages", 2)], wire.adapter).request) == 1


@on(WIRES)
@pytest.mark.parametrize("blank", ["", " \n"])
def test_a_marker_moves_off_empty_text(wire, blank):
    request = wire.request()
    request[wire.key] = [wire.user("First.", blank), wire.user(blank), wire.user("Last.")]
    first, second, _ = stake(request, [CacheHint("messages", 1)], wire.adapter).request[wire.key]
    assert (count_markers(first), count_markers(second)) == (1, 0)
    assert first["content"][-1] == wire.text(blank)


@pytest.mark.parametrize(
    ("wire", "thinking"),
    [
        (ANTHROPIC, {"type": "thinking", "thinking": "Hmm.", "signature": "sealed"}),
        (ANTHROPIC, {"type": "redacted_thinking", "data": "sealed"}),
        (BEDROCK, {"reasoningContent": {"reasoningText": {"text": "Hmm.", "signature": "sealed"}}}),
    ],
)
@pytest.mark.parametrize("has_text", [True, False])
def test_a_marker_moves_off_thinking(wire, thinking, has_text):
    request = wire.request()
    request["messages"].append({"role": "assistant", "content": [wire.text("So.")] * has_text + [thinking]})
    staked = stake(request, [TAIL], wire.adapter)
    assert staked.markers == (Marker("messages", int(has_text), "5m", "tail"),)
    assert staked.request["messages"][-1]["content"][-1] == thinking
    assert wire.fake().send(staked.request)


def test_deferred_tools_and_messages_that_will_be_cleared_are_not_marked():
    request = ANTHROPIC.request(tools=2)
    request["tools"][1]["defer_loading"] = True
    request["messages"].append({"role": "system", "content": "Be brief.", "clear_at": "next_user_message"})
    staked = stake(request, [TAIL, CacheHint("tools")], ANTHROPIC.adapter).request
    assert list(map(count_markers, [*staked["tools"], *staked["messages"]])) == [1, 0, 1, 0]


@on([ANTHROPIC, BEDROCK])
def test_no_5m_marker_goes_ahead_of_the_caller_s_1h_one(wire):
    request = wire.request()
    wire.mark(wire.system(request), 0, "1h")
    staked = stake(request, [TAIL, CacheHint("tools")], wire.adapter)
    assert [(m.section, m.ttl) for m in staked.markers] == [("tools", "1h"), ("system", "1h"), ("messages", "5m")]
    assert wire.fake().send(staked.request)


@on(CLAUDE_WIRES)
def test_no_1h_marker_goes_behind_the_caller_s_5m_one(wire):
    request = wire.request()
    wire.mark(wire.tools(request), 0)
    staked = stake(request, everywhere(wire, request, "1h"), wire.adapter)
    assert [marker.ttl for marker in staked.markers] == ["5m"] * 3
    assert wire.fake().send(staked.request)


@on([ANTHROPIC, GATEWAY])
@pytest.mark.parametrize("setting", [{"cache_control": HOUR}, {"extra_body": {"cache_control": HOUR}}])
def test_top_level_cache_control_takes_a_slot_and_the_tail(wire, setting):
    fake, request = conversation(wire, 4)
    staked = stake(request | setting, everywhere(wire, request), wire.adapter)
    assert [marker.reason for marker in staked.markers] == ["tail", "tail", "tail", "caller"]
    assert count_markers(staked.request["messages"][-1]) == 0
    assert fake.send(staked.request)


@on([CHAT, RESPONSES])
@pytest.mark.parametrize(("mode", "explicit"), [("implicit", 3), ("explicit", 4)])
def test_the_implicit_breakpoint_takes_a_slot(wire, mode, explicit):
    fake, request = conversation(wire, 5)
    staked = stake(request | {"prompt_cache_options": {"mode": mode}}, everywhere(wire, request), wire.adapter)
    assert count_markers(staked.request) == explicit
    assert fake.send(staked.request)


@on(WIRES)
def test_a_loop_that_never_clears_its_markers_loses_the_oldest(wire):
    fake, request = conversation(wire, 6, calls=0)
    asked = [message for message in request[wire.key] if message.get("role") == "user"]
    for message in asked:
        wire.mark(message["content"], 0)
    staked = stake(request, [TAIL], wire.adapter).request
    kept = [count_markers(message) for message in staked[wire.key] if message.get("role") == "user"]
    assert kept == sorted(kept)
    assert sum(kept) == (4 if wire.is_claude else 3)
    assert fake.send(staked)


def test_a_gateway_s_markers_on_calls_count():
    fake, request = conversation(GATEWAY, 4)
    for message in request["messages"][2:6:2]:
        GATEWAY.mark(message["tool_calls"], 0)
    staked = stake(request, everywhere(GATEWAY, request), GATEWAY.adapter)
    assert count_markers(staked.request) == 4
    assert fake.send(staked.request)


@on(WIRES)
@pytest.mark.parametrize("blocks", [1, 18, 19, 20, 30])
def test_the_previous_entry_is_found_however_many_blocks_a_turn_adds(wire, blocks):
    fake, request = wire.fake(), wire.request()
    previous = CacheHint("messages", len(request[wire.key]) - 1, rank=1, reason="previous")
    request = wire.extend(fake, request, calls=0, sent=stake(request, [TAIL], wire.adapter).request)
    request[wire.key][-1] = wire.user(*(f"Point {number}." for number in range(blocks)))
    staked = stake(request, [TAIL, previous], wire.adapter)
    fake.send(staked.request)
    assert fake.requests[1].cache_read == fake.requests[0].tokens
    if wire.is_claude and blocks == 1:
        assert len(staked.markers) == 1, "a slot was spent on an entry that the tail reaches"


def test_a_string_input_is_one_message():
    request = {"model": RESPONSES.model, "input": "Hello.", "prompt_cache_options": {"mode": "explicit"}}
    staked = stake(request, [TAIL], RESPONSES.adapter).request
    assert comparable(staked["input"]) == [{"role": "user", "content": "Hello."}]
    assert count_markers(staked) == 1


def test_markers_of_one_ttl_can_be_removed_but_never_a_call_s_argument():
    call = {"type": "tool_use", "id": "a", "name": "put", "input": {"cache_control": {"type": "private"}}}
    text = {"type": "text", "text": "So.", "cache_control": HOUR}
    message = {"role": "assistant", "content": [text, {**call, "cache_control": {"type": "ephemeral"}}]}
    assert unmarked(message, "5m")["content"] == [text, call]
    assert unmarked(message)["content"] == [{"type": "text", "text": "So."}, call]


HINTS = st.builds(
    CacheHint,
    section=st.sampled_from(["tools", "system", "messages", "messages"]),
    index=st.integers(-15, 15),
    ttl=st.sampled_from(["5m", "1h"]),
    rank=st.integers(0, 5),
    reason=st.sampled_from(["tail", "previous", "turn"]),
)


def places_for_markers(wire, request):
    """In the prompt's order."""
    lists = [wire.tools(request)] if wire.is_claude else []
    lists.append(request.get("system", []))
    lists += [m.get("content") for m in request[wire.key] if wire.is_claude or m.get("role") != "assistant"]
    return [
        (blocks, index)
        for blocks in lists
        if isinstance(blocks, list)
        for index, block in enumerate(blocks)
        if block.get("type") != "thinking" and "reasoningContent" not in block
    ]


@on(WIRES)
@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(
    replies=st.lists(st.tuples(st.integers(0, 3), st.booleans()), max_size=4),
    hints=st.lists(HINTS, max_size=8),
    data=st.data(),
)
def test_any_request_with_any_caller_s_markers_stays_legal(wire, replies, hints, data):
    fake, request = wire.fake(), wire.request(tools=data.draw(st.integers(1, 6)))
    for calls, thinks in replies:
        request = wire.extend(fake, request, calls=calls, thinks=thinks)
    request = copy.deepcopy(request)
    places = places_for_markers(wire, request)
    chosen = sorted(data.draw(st.sets(st.sampled_from(range(len(places))), max_size=6)))
    hours = data.draw(st.integers(0, len(chosen)))
    for order, place in reversed(list(enumerate(chosen))):
        wire.mark(*places[place], "1h" if order < hours else "5m")
    if wire in (ANTHROPIC, GATEWAY) and data.draw(st.booleans()):
        request["cache_control"] = HOUR if hours == len(chosen) else {"type": "ephemeral"}
    untouched = copy.deepcopy(request)

    staked = stake(request, hints, wire.adapter)

    fake.send(staked.request)
    assert request == untouched
    assert comparable(staked.request) == comparable(request)
    assert count_markers(staked.request) <= 4
    if count_markers(request) <= 3:
        assert sum(marker.reason == "caller" for marker in staked.markers) >= count_markers(request)


def texts(*block_counts):
    """A Messages request with this many blocks of text in each message."""
    block = {"type": "text", "text": "words"}
    roles = itertools.cycle(["user", "assistant"])
    return {"messages": [{"role": next(roles), "content": [block] * count} for count in block_counts]}


def marked_blocks(staked):
    return ["cache_control" in block for block in staked.request["messages"][-1]["content"]]


@pytest.mark.parametrize(("skipped", "marked"), [(1, [False, True, False]), (3, [False, False, True])])
def test_a_marker_goes_ahead_of_the_skipped_blocks_if_any_block_is_left(skipped, marked):
    hint = CacheHint("messages", -1, skip_blocks=skipped)
    assert marked_blocks(stake(texts(3), [hint], ANTHROPIC.adapter)) == marked


def test_the_automatic_marker_does_not_serve_a_hint_that_skips_blocks_but_an_explicit_one_does():
    request = {**texts(3), "cache_control": {"type": "ephemeral"}}
    hints = [CacheHint("messages", -1, skip_blocks=1), CacheHint("messages", -1, skip_blocks=2, rank=1)]
    assert marked_blocks(stake(request, hints, ANTHROPIC.adapter)) == [False, True, False]


def test_the_automatic_marker_falls_on_the_last_message_that_can_take_one():
    request = {**texts(1, 1, 0), "cache_control": {"type": "ephemeral"}}
    assert stake(request, [], ANTHROPIC.adapter).markers == (Marker("messages", 1, "5m", "caller"),)


@pytest.mark.parametrize(("index", "unmarkable", "marked"), [(-2, (), 1), (9, (), 2), (2, [2], 1), (2, [1, 2], 0)])
def test_a_hint_falls_on_the_nearest_message_at_or_before_it_that_may_be_marked(index, unmarkable, marked):
    staked = stake(texts(1, 1, 1), [CacheHint("messages", index)], ANTHROPIC.adapter, unmarkable_messages=unmarkable)
    assert [marker.index for marker in staked.markers] == [marked]


@pytest.mark.parametrize(
    ("first", "blocks", "marked"), [(2, 18, [2]), (2, 19, [0, 2]), (0, 1, [0])], ids=["19 on", "20 on", "on it"]
)
def test_the_previous_entry_takes_a_slot_only_if_no_marker_is_within_19_blocks_after_it(first, blocks, marked):
    hints = [CacheHint("messages", first), CacheHint("messages", 0, rank=1, reason="previous")]
    assert [marker.index for marker in stake(texts(1, 1, blocks), hints, ANTHROPIC.adapter).markers] == marked


def test_a_marker_ahead_of_the_previous_entry_does_not_find_it():
    hints = [CacheHint("messages", 0), CacheHint("messages", 1, rank=1, reason="previous")]
    assert [marker.index for marker in stake(texts(1, 1, 1), hints, ANTHROPIC.adapter).markers] == [0, 1]


@pytest.mark.parametrize(("first", "ttls"), [(("5m", 2), ["1h", "5m"]), (("1h", 0), ["1h", "1h"])])
def test_a_hint_keeps_its_hour_where_that_is_legal(first, ttls):
    ttl, index = first
    hints = [CacheHint("messages", index, ttl=ttl), CacheHint("messages", 1, ttl="1h", rank=1)]
    assert [marker.ttl for marker in stake(texts(1, 1, 1), hints, ANTHROPIC.adapter).markers] == ttls
