"""Results and messages that are more than one string."""

import base64
import datetime
import json

import pytest

from stubble import Conversation
from tests.fakes import Call, FakeAnthropic
from tests.loop import (
    Loop,
    comparable,
    content_key,
    count_markers,
    dumped,
    image_part,
    lines_of,
    refs_in,
    text_part,
    user_message,
)

PDF = b"%PDF-1.7\n" + bytes(range(256)) * 8
RESULTS_WITH_MEDIA = ["anthropic", "openai-responses", "bedrock"]
# A result of Gemini's is a dict, which test_formats_gemini.py covers.
where_results_are_lists = pytest.mark.parametrize("format", [*RESULTS_WITH_MEDIA, "openai-chat"])


def document_part(format, data=PDF):
    encoded = base64.b64encode(data).decode()
    source = {"type": "base64", "media_type": "application/pdf", "data": encoded}
    file = {"filename": "spec.pdf", "file_data": f"data:application/pdf;base64,{encoded}"}
    return {
        "anthropic": {"type": "document", "source": source},
        "openai-chat": {"type": "file", "file": file},
        "openai-responses": {"type": "input_file", **file},
        "bedrock": {"document": {"format": "pdf", "name": "spec", "source": {"bytes": data}}},
        "gemini": {"inlineData": {"mimeType": "application/pdf", "data": encoded}},
    }[format]


def results_in(format, messages):
    """Each as the dict that holds its content, and the content's key."""
    if format == "openai-responses":
        return [(item, "output") for item in messages if item.get("type") == "function_call_output"]
    if format == "openai-chat":
        return [(message, "content") for message in messages if message["role"] == "tool"]
    if format == "gemini":
        return [(p["functionResponse"], "response") for m in messages for p in m["parts"] if "functionResponse" in p]
    blocks = [block for message in messages if isinstance(message["content"], list) for block in message["content"]]
    return [(b.get("toolResult", b), "content") for b in blocks if "toolResult" in b or "tool_use_id" in b]


def answered_with(config, format, parts):
    loop = Loop(config, format)
    loop.use("Read", {"file_path": "page"}, "To be replaced.")
    holder, key = results_in(format, loop.history)[0]
    holder[key] = parts
    loop.ask()
    loop.say("Go on.")
    return loop


def first_result(loop):
    holder, key = results_in(loop.format, loop.prepared.request[loop.key])[0]
    return comparable(holder[key])


@where_results_are_lists
def test_a_list_of_text_parts_is_offloaded_like_a_string(config, format):
    texts = [lines_of(6000, "first"), lines_of(6000, "second")]
    loop = answered_with(config, format, [text_part(format, text) for text in texts])
    assert len(loop.seen[0]) < 2000
    assert loop.conversation.original(refs_in(loop.seen[0])[0]) == "\n".join(texts)


@where_results_are_lists
def test_a_list_of_text_parts_is_masked_like_a_string(small, format):
    texts = [lines_of(800, "first"), lines_of(800, "second")]
    loop = answered_with(small, format, [text_part(format, text) for text in texts])
    loop.read_until_edit()
    assert "| masked, ref=" in loop.seen[0]
    assert loop.conversation.original(refs_in(loop.seen[0])[0]) == "\n".join(texts)


@pytest.mark.parametrize("format", RESULTS_WITH_MEDIA)
def test_offloading_leaves_the_image_and_the_document_beside_the_text(config, format):
    image, document = image_part(format), document_part(format)
    loop = answered_with(config, format, [image, text_part(format, lines_of(12_000)), document])
    assert "offloaded" in loop.seen[0]
    assert first_result(loop) == [image, text_part(format, loop.seen[0]), document]


@pytest.mark.parametrize("format", RESULTS_WITH_MEDIA)
def test_masking_stores_the_image_and_leaves_the_document(small, format):
    image, document = image_part(format), document_part(format)
    loop = answered_with(small, format, [text_part(format, lines_of(800)), image, document])
    loop.read_until_edit()
    assert first_result(loop) == [text_part(format, loop.seen[0]), document]
    assert loop.conversation.read_output_content({"ref": refs_in(loop.seen[0])[0]}, format)[1:] == [image]


@pytest.mark.parametrize(
    ("format", "part"),
    [
        ("anthropic", {"type": "tool_reference", "tool_name": "Bash"}),
        ("anthropic", {"type": "image", "source": {"type": "url", "url": "https://example.com/a.png"}}),
        ("openai-responses", {"type": "input_image", "file_id": "file_1"}),
        ("bedrock", {"image": {"format": "png", "source": {"s3Location": {"uri": "s3://shop/a.png"}}}}),
    ],
)
def test_a_part_that_points_elsewhere_is_never_masked(small, format, part):
    loop = answered_with(small, format, [part, text_part(format, lines_of(1500))])
    loop.read_until_edit()
    assert "masked" in loop.seen[0]
    assert first_result(loop)[0] == part


@pytest.mark.parametrize(("make", "most_tokens"), [(image_part, 2000), (document_part, 120_000)])
def test_4_mb_of_base64_is_not_counted_as_text(config, format, make, most_tokens):
    loop = Loop(config, format)
    part = make(format, bytes(range(256)) * 12_000)
    before = loop.conversation.prepare(loop.request(), format).report.tokens
    loop.rewrite_history([user_message(format, [text_part(format, "Look."), part])])
    assert 1000 < loop.ask().tokens - before < most_tokens
    assert comparable(loop.prepared.request[loop.key])[-1][content_key(format)][1] == part


def test_79_000_chinese_characters_are_counted_near_their_size_and_offloaded(config):
    loop = answered_with(config, "anthropic", "今天的测试全部通过。" * 7900)
    assert "offloaded" in loop.seen[0]
    assert 40_000 < loop.reports[-1].withheld < 120_000


def test_bedrock_s_json_part_is_offloaded_and_can_be_queried(config):
    orders = {"orders": [{"id": number, "total": 3 * number} for number in range(3000)]}
    loop = answered_with(config, "bedrock", [{"json": orders}])
    (ref,) = refs_in(loop.seen[0])
    assert json.loads(loop.conversation.original(ref)) == orders
    assert loop.conversation.retrieve(ref, query="orders[7].total").endswith("21")


def test_bedrock_s_cache_points_keep_their_places_among_replaced_results(small):
    point = {"cachePoint": {"type": "default"}}
    loop = Loop(small, "bedrock")
    loop.parallel([Call("Read"), Call("Read")], [lines_of(1500, "short"), lines_of(12_000, "long")])
    loop.history[-1]["content"].insert(1, point)
    loop.ask()
    assert loop.seen[0] == lines_of(1500, "short")
    assert "offloaded" in loop.seen[1]
    loop.say("Go on.")
    loop.read_until_edit()
    assert "masked" in loop.seen[0]
    assert loop.prepared.request["messages"][2]["content"][1] == point


def test_several_results_for_one_call_each_keep_their_content_and_status(config):
    loop = Loop(config)
    texts = {"running": lines_of(12_000, "early"), "completed": lines_of(12_000, "late")}
    loop.use("Bash", {"command": "make"}, texts["running"], "job")
    loop.history[-1]["content"][0]["status"] = "running"
    loop.use("wait", {}, "Finished.")
    finished = {"type": "tool_result", "tool_use_id": "job", "status": "completed", "content": texts["completed"]}
    loop.history[-1]["content"].append(finished)
    loop.ask()
    sent = [block for block, _ in results_in("anthropic", loop.prepared.request["messages"]) if "status" in block]
    assert {block["status"]: loop.conversation.original(refs_in(block)[0]) for block in sent} == texts
    assert all(block["content"].startswith("[Bash: 'make'") for block in sent)


def test_unknown_fields_and_parts_pass_through(config, format):
    loop = Loop(config, format)
    loop.use("Bash", {}, lines_of(12_000))
    loop.history[-1]["future_message_field"] = 1
    results_in(format, loop.history)[0][0]["future_result_field"] = 2
    part = {"type": "hologram", "frames": [3]}
    loop.history[0] = user_message(format, [text_part(format, "Look."), part])
    prepared = loop.conversation.prepare(loop.request() | {"future_argument": 4}, format)
    messages = prepared.request[loop.key]
    assert prepared.report.offloaded
    assert prepared.request["future_argument"] == 4
    assert messages[-1]["future_message_field"] == 1
    assert results_in(format, messages)[0][0]["future_result_field"] == 2
    assert dumped(part) in dumped(messages)


@pytest.mark.parametrize(
    ("format", "model"),
    [("anthropic", "claude-opus-5-6"), ("openai-chat", "anthropic/claude-opus-5.6"), ("openai-chat", "gpt-5.4")],
)
def test_openai_s_breakpoints_do_not_leak_to_a_model_that_rejects_them(config, format, model):
    first = Loop(config, "openai-chat", feed_back=True)
    for _ in range(2):
        first.ask()
        first.say("Again.")
    assert count_markers(first.history)
    second = Loop(config.replace(directory=config.directory / "second"), format, model=model)
    second.rewrite_history(first.history)
    second.ask()
    assert "prompt_cache_breakpoint" not in dumped(second.prepared.request)


def test_a_gateway_s_markers_on_tools_do_not_leak_to_openai(config):
    loop = Loop(config, "openai-chat")
    request = loop.request()
    request["tools"][-1]["cache_control"] = {"type": "ephemeral"}
    assert loop.fake.send(loop.conversation.prepare(request, "openai-chat").request)["choices"]


def test_a_tool_s_output_that_json_cannot_hold_is_still_shown(config):
    text = Conversation("dates", config).on_tool_result("sales", {}, {datetime.date(2026, 1, 2): 30})
    assert "2026" in text
    assert "30" in text


def test_an_empty_result_stays_valid(config):
    loop = Loop(config)
    loop.use("Bash", {}, "")
    del loop.history[-1]["content"][0]["content"]
    assert FakeAnthropic().send(loop.conversation.prepare(loop.request()).request)["content"]
