"""What is particular to Gemini: two spellings, the SDK's shorthands, results that are dicts, and signatures."""

import base64
import json

import pytest
from google import genai
from google.genai import errors, types

from stubble import Conversation, InvalidRequest
from stubble.formats import FORMATS
from stubble.formats.neutral import Change
from tests.fakes import Call, FakeGemini, Reply, serve
from tests.loop import PNG, SYSTEM, Loop, dumped, image_part, lines_of, reachable_text, refs_in, user_message
from tests.stubble.test_formats_content import PDF, document_part, results_in
from tests.stubble.test_formats_sdks import RESULTS, SCRIPT, assert_offloaded_then_masked

GEMINI = FORMATS["gemini"]
HUGE = lines_of(12_000)


@pytest.fixture
def api():
    with serve(FakeGemini()) as fake:
        yield fake


@pytest.fixture
def models(api):
    with genai.Client(api_key="unused", vertexai=False, http_options={"base_url": api.base_url}) as client:
        yield client.models


def answered_with(config, **fields):
    loop = Loop(config, "gemini")
    loop.use("Read", {"file_path": "page"}, "To be replaced.")
    results_in("gemini", loop.history)[0][0].update(fields)
    loop.ask()
    loop.say("Go on.")
    return loop


def first_result(loop):
    return results_in("gemini", loop.prepared.request["contents"])[0][0]


def signatures_by_call(contents):
    parts = (part for content in contents for part in content["parts"] if "functionCall" in part)
    return {part["functionCall"]["id"]: part.get("thoughtSignature") for part in parts}


@pytest.mark.parametrize("kept_as", [lambda content: content, types.Content.model_dump], ids=["objects", "snake_case"])
def test_a_history_of_the_sdk_s_own_contents(small, api, models, kept_as):
    api.script, api.gives_ids = SCRIPT, False
    conversation, history = Conversation("sdk", small), ["Fix the build."]
    config = types.GenerateContentConfig(system_instruction=SYSTEM, tools=[conversation.retrieval_tool("gemini")])
    for result in RESULTS:
        prepared = conversation.prepare({"model": api.model, "contents": history, "config": config}, "gemini")
        response = models.generate_content(**prepared.request)
        conversation.observe(response)
        answer = types.Part.from_function_response(name="Read", response={"result": result})
        history += [kept_as(response.candidates[0].content), kept_as(types.Content(role="tool", parts=[answer]))]
    assert_offloaded_then_masked(conversation, api)
    assert "1.py" in api.requests[-1].results[1]
    assert prepared.report.tokens == pytest.approx(api.requests[-1].tokens, rel=0.05)


def test_a_conversation_goes_on_unchanged_in_the_other_spelling(small):
    loop = Loop(small, "gemini", thinks=True)
    loop.rewrite_history([user_message("gemini", [image_part("gemini"), document_part("gemini")])])
    loop.read_until_edit()
    loop.ask()
    seen = loop.seen
    for respelled in (types.Content.model_validate, lambda each: types.Content.model_validate(each).model_dump()):
        request = loop.request() | {"contents": list(map(respelled, loop.history[:-1]))}
        prepared = loop.conversation.prepare(request, "gemini")
        loop.fake.send(prepared.request)
        assert (loop.seen, prepared.report.edits, prepared.report.warnings) == (seen, (), ())


@pytest.mark.parametrize(
    "contents",
    [
        "Hello.",
        types.Part.from_bytes(data=PNG, mime_type="image/png"),
        types.UserContent("Hello."),
        {"parts": [{"text": "Hello."}]},
        ["Compare these.", types.File(uri="files/a", mime_type="video/mp4")],
        [["One", "message."], types.ModelContent("Yes."), "Another."],
        [
            "List the files.",
            types.Part(function_call={"name": "ls", "args": {"dry_run": True}}),
            {"function_response": {"name": "ls", "response": {"file_names": ["a"], "nextPage": None}}},
        ],
    ],
)
def test_the_sdk_s_shorthands_reach_the_provider_as_they_would_have(config, api, models, contents):
    request = {"model": "gemini-2.5-pro", "contents": contents, "config": {"system_instruction": ["Be", "brief."]}}
    models.generate_content(**request)
    models.generate_content(**Conversation("sdk", config).prepare(request, "gemini").request)
    assert api.requests[1].body == api.requests[0].body


def test_a_part_that_only_the_sdk_could_encode_is_refused_by_name(config):
    with pytest.raises(InvalidRequest, match=r"type object; wrap an image in types\.Part"):
        Conversation("sdk", config).prepare({"model": FakeGemini.model, "contents": ["Look.", object()]}, "gemini")


def test_the_sdk_s_config_and_a_rest_body_say_the_same():
    tools = [{"functionDeclarations": [{"name": "ls"}, {"name": "cat"}], "googleSearch": {}}]
    rest = {"systemInstruction": {"parts": {"text": "Be brief."}}, "generationConfig": {"maxOutputTokens": 9}}
    config = types.GenerateContentConfig(system_instruction="Be brief.", max_output_tokens=9, tools=tools)
    envelope = GEMINI.envelope({"contents": "Hello.", "config": config})
    assert envelope == GEMINI.envelope({"contents": "Hello.", "tools": tools, **rest})
    assert (list(envelope.tools), envelope.max_output) == (["ls", "cat", "googleSearch"], 9)
    assert [block.text for block in envelope.system] == ["Be brief."]


def test_functions_that_the_sdk_runs_itself_do_not_skew_the_estimate(config, api, models):
    def read_log() -> str:
        """Gives the build's log."""
        return lines_of(1500)

    api.script = [Reply(calls=[Call("read_log")])]
    conversation = Conversation("sdk", config)
    request = {"model": api.model, "contents": "Why?", "config": types.GenerateContentConfig(tools=[read_log])}
    prepared = conversation.prepare(request, "gemini")
    conversation.observe(models.generate_content(**prepared.request))
    assert api.requests[-1].results == [read_log()]
    assert conversation.prepare(request, "gemini").report.tokens == prepared.report.tokens


def test_the_sdk_streams_counts_and_is_refused(config, api, models):
    conversation = Conversation("sdk", config)
    request = {"model": api.model, "contents": [types.UserContent("Hi."), types.ModelContent(HUGE), "Go on."]}
    counted = models.count_tokens(**conversation.dry_run(request, "gemini").request).total_tokens
    *_, last = models.generate_content_stream(**conversation.prepare(request, "gemini").request)
    conversation.observe(last)
    assert conversation.prepare(request, "gemini").report.tokens == counted == api.requests[-1].tokens
    api.window = 10_000
    with pytest.raises(errors.ClientError) as refused:
        models.generate_content(**conversation.prepare(request, "gemini").request)
    assert conversation.observe_error(refused.value)
    assert models.generate_content(**conversation.prepare(request, "gemini").request).text == "Done."


def test_a_stream_gives_an_error_at_once_and_its_last_usage_at_the_end():
    events = [{"usageMetadata": {"promptTokenCount": 9, "candidatesTokenCount": count}} for count in (1, 5)]
    events += [{"usageMetadata": {"trafficType": "ON_DEMAND"}}, {"error": {"code": 503}}]
    body = "".join(f"data: {json.dumps(event)}\r\n\r\n" for event in events).encode()
    reader = GEMINI.stream_reader()
    assert [each for start in range(0, len(body), 7) for each in reader.feed(body[start : start + 7])] == events[-1:]
    assert (reader.finish(), reader.finish()) == ([events[1]], [])


def test_usage_is_read_in_either_spelling_and_only_from_gemini():
    counts = {"prompt": 100, "cached_content": 60, "candidates": 5, "thoughts": 7, "tool_use_prompt": 30}
    response = types.GenerateContentResponse(usage_metadata={f"{name}_token_count": n for name, n in counts.items()})
    for usage in (GEMINI.usage(response.model_dump(by_alias=by_alias)) for by_alias in (True, False)):
        assert (usage.prompt_tokens, usage.billed_tokens, usage.cache_read, usage.output_tokens) == (100, 130, 60, 12)
    assert GEMINI.usage({"usage_metadata": {"input_tokens": 100, "total_tokens": 105}}) is None


@pytest.mark.parametrize(
    ("response", "stub_key", "is_text"),
    [
        ({"output": HUGE}, "output", True),
        ({"error": HUGE}, "error", True),
        ({"result": HUGE}, "result", True),
        ({"page_text": HUGE}, "output", False),
        ({"output": {"file_name": "a", "pageText": HUGE}}, "output", False),
        ({"output": HUGE, "error": "Timed out."}, "error", False),
    ],
    ids=lambda value: ",".join(value) if isinstance(value, dict) else None,
)
def test_a_response_is_stored_whole_and_its_preview_is_a_dict(config, response, stub_key, is_text):
    loop = answered_with(config, response=response)
    assert first_result(loop)["response"] == {stub_key: loop.seen[0]}
    original = loop.conversation.original(refs_in(loop.seen[0])[0])
    assert original == HUGE if is_text else json.loads(original) == response


def test_offloading_leaves_media_and_masking_stores_only_the_image(small):
    image, linked = image_part("gemini"), {"fileData": {"fileUri": "files/a", "mimeType": "image/png"}}
    media = [image, document_part("gemini"), linked]
    loop = answered_with(small, response={"output": HUGE}, parts=media)
    assert "offloaded" in loop.seen[0]
    assert first_result(loop)["parts"] == media
    loop.read_until_edit()
    assert first_result(loop)["parts"] == media[1:]
    content = loop.conversation.read_output_content({"ref": refs_in(loop.seen[0])[0]}, "gemini")
    answer = types.Part.from_function_response(name="read_output", **content).function_response
    assert answer.parts[0].inline_data.data == PNG
    assert "file line 1 " in answer.response["output"]


def test_a_document_that_cannot_fit_is_stored_with_its_result(config):
    document = document_part("gemini", PDF * 300)
    loop = answered_with(config.replace(budget=9000), response={"output": "The manual."}, parts=[document])
    assert "parts" not in first_result(loop)
    assert base64.b64encode(PDF * 300).decode() in loop.conversation.original(refs_in(loop.seen[0])[0])


@pytest.mark.parametrize("calls_have_ids", [True, False])
@pytest.mark.parametrize("results_have_ids", [True, False])
def test_results_find_their_calls_by_id_or_else_by_name_and_order(config, calls_have_ids, results_have_ids):
    loop, names = Loop(config, "gemini"), ["one", "two", "three"]
    calls = [Call(tool, {"path": name}) for tool, name in zip(["Read", "view", "Read"], names, strict=True)]
    loop.parallel(calls, [lines_of(12_000, name) for name in names])
    asked, answered = (content["parts"] for content in loop.history[-2:])
    for parts, kind, have_ids in (
        (asked, "functionCall", calls_have_ids),
        (answered, "functionResponse", results_have_ids),
    ):
        for part in () if have_ids else parts:
            del part[kind]["id"]
    answered[:] = [answered[n] for n in ([2, 1, 0] if calls_have_ids and results_have_ids else [1, 0, 2])]
    loop.ask()
    for preview in loop.seen:
        assert loop.conversation.original(refs_in(preview)[0]).split()[0] in preview.partition("|")[0]


def test_signatures_stay_on_their_calls_through_stubbed_arguments_and_cuts(config):
    loop, stubbed_arguments = Loop(config.replace(budget=12_000), "gemini", thinks=True), False
    for number in range(14):
        content = lines_of(15_000 if number == 3 else 900)
        calls = [Call("write_file", {"file_path": f"{number}.py", "content": content}), Call("ls")]
        loop.ask(loop.reply(calls, lines_of(700, "said")), ["Written.", lines_of(300)])
        sent = loop.prepared.request["contents"]
        assert signatures_by_call(sent).items() <= signatures_by_call(loop.history).items()
        stubbed_arguments |= any(refs_in(part) for each in sent for part in each["parts"] if "functionCall" in part)
    assert stubbed_arguments
    assert any(edit.kind == "trim" for edit in loop.edits)


def test_a_cut_keeps_a_part_of_an_unknown_kind(config):
    loop, part = Loop(config.replace(budget=8000), "gemini"), {"toolDefinition": {"name": "deploy"}}
    for number in range(8):
        loop.history.append({"role": "model", "parts": [{"text": lines_of(2000, f"said{number}")}]})
        loop.say(f"Request {number}.")
    loop.history[3]["parts"].append(part)
    request = loop.conversation.prepare(loop.request(), "gemini").request
    assert dumped(part) in dumped(request)
    assert "said2" not in dumped(request)
    assert "said2" in reachable_text(loop.conversation, request)


def test_an_explicit_cache_counts_toward_the_budget_and_the_history_after_it_is_masked(small):
    loop = Loop(small, "gemini", cachedContent="cachedContents/manual", systemInstruction=None, tools=None)
    loop.fake.explicit_caches["cachedContents/manual"] = 15_000
    for _ in range(16):
        loop.read()
    assert "masked" in loop.seen[0]
    assert loop.reports[-1].tokens == pytest.approx(loop.fake.requests[-1].tokens, rel=0.05)


def test_the_text_of_a_user_s_message_can_be_replaced():
    message = user_message("gemini", [{"text": "Look."}, {"text": HUGE, "partMetadata": {"from": "shell"}}])
    rewritten = GEMINI.rewrite(message, {1: Change("text", "A stub.")})
    assert rewritten["parts"] == [{"text": "Look."}, {"text": "A stub.", "partMetadata": {"from": "shell"}}]
