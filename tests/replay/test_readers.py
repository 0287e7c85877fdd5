import json

import pytest

from stubble.formats import FORMATS
from stubble.replay import wire
from tests.replay.recordings import (
    CLAUDE_CODE,
    agent_run,
    as_call_list,
    messages_of,
    read,
    reads,
    reply_row,
    stamp,
    text,
    tool_result,
    tool_use,
    user_row,
    write_lines,
)


def calls_in(tmp_path, rows):
    (transcript,), warnings = read(write_lines(tmp_path / "t.jsonl", rows))
    assert warnings == []
    return transcript.calls


def test_claude_code_rows_of_one_reply_merge_around_results_logged_anywhere(tmp_path):
    first, second = calls_in(
        tmp_path,
        [
            user_row(0, "Go."),
            reply_row(1, "m1", tool_use("a")),
            user_row(2, [tool_result("b")]),
            user_row(3, [tool_result("a")]),
            reply_row(4, "m1", tool_use("b")),
            reply_row(4, "m1", tool_use("b")),
            {"type": "progress", "data": {}},
            reply_row(5, "x", text("API error"), model="<synthetic>"),
            reply_row(9, "m2", text("Done.")),
        ],
    )
    assert first.reply[0]["content"] == [tool_use("a"), tool_use("b")]
    assert second.added[0]["content"] == [tool_result("a"), tool_result("b")]
    assert (first.recorded_prompt, second.at - first.at) == (20_006, 3)


def test_an_unanswered_call_gets_an_error_result_ahead_of_what_the_user_said(tmp_path):
    rows = [user_row(0, "Go."), reply_row(1, "m1", tool_use("a")), user_row(2, "Stop."), reply_row(3, "m2", text("Ok"))]
    result, said = calls_in(tmp_path, rows)[1].added[0]["content"]
    assert (result["tool_use_id"], result["is_error"], said) == ("a", True, text("Stop."))


def test_a_compaction_starts_a_new_history(tmp_path):
    boundary = {"type": "system", "subtype": "compact_boundary"}
    rows = [*CLAUDE_CODE[:4], boundary, user_row(8, "Summary."), reply_row(9, "m3", text("Ok"))]
    after = calls_in(tmp_path, rows)[-1]
    assert (after.restarts, after.added[0]["content"]) == (True, [text("Summary.")])


def test_a_sub_agent_is_a_transcript_of_its_own(tmp_path):
    aside = {"isSidechain": True, "agentId": "7"}
    rows = [
        *CLAUDE_CODE[:3],
        user_row(2, "Look.", **aside),
        reply_row(2, "s1", text("Seen."), **aside),
        *CLAUDE_CODE[3:],
    ]
    transcripts, _ = read(write_lines(tmp_path / "t.jsonl", rows))
    assert [len(each.calls) for each in transcripts] == [2, 1]


def codex_row(kind, second=0, **payload):
    return {"timestamp": stamp(second), "type": kind, "payload": payload}


def token_count(total, last):
    info = {"total_token_usage": {"input_tokens": total}, "last_token_usage": {"input_tokens": last}}
    return codex_row("event_msg", type="token_count", info=info)


def test_codex_items_group_into_calls_with_each_count_used_once(tmp_path):
    summary = {"type": "message", "role": "user", "content": "Summary."}
    rows = [
        codex_row("session_meta", base_instructions={"text": "Be brief."}),
        codex_row("turn_context", model="gpt-5.5"),
        codex_row("response_item", type="message", role="user", content="Go."),
        codex_row("event_msg", type="token_count", info=None),
        codex_row("response_item", type="reasoning", summary=[]),
        codex_row("response_item", type="custom_tool_call", call_id="a", name="apply_patch", input="+x"),
        codex_row("response_item", 7, type="custom_tool_call_output", call_id="a", output="ok"),
        token_count(900, 900),
        codex_row("response_item", 9, type="message", role="assistant", content="Done."),
        codex_row("event_msg", type="agent_message", message="Done."),
        token_count(900, 900),
        token_count(1850, 950),
        codex_row("compacted", replacement_history=[summary]),
        codex_row("response_item", 20, type="message", role="assistant", content="More."),
    ]
    (transcript,), warnings = read(write_lines(tmp_path / "t.jsonl", rows))
    assert (transcript.format, transcript.head, warnings) == ("openai-responses", {"instructions": "Be brief."}, [])
    first, second, third = transcript.calls
    assert [len(call.reply) for call in transcript.calls] == [2, 1, 1]
    assert (first.model, first.recorded_prompt, second.recorded_prompt, second.at - first.at) == (
        "gpt-5.5",
        900,
        950,
        7,
    )
    assert (third.restarts, third.added) == (True, [summary])


LAYOUTS = {
    "list": json.dumps,
    "indented list": lambda messages: json.dumps(messages, indent=2),
    "list, a message a line": lambda messages: "[" + ",\n".join(map(json.dumps, messages)) + "]",
    "indented request": lambda messages: json.dumps({"messages": messages}, indent=1),
    "a message a line": lambda messages: "\n".join(map(json.dumps, messages)),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("format", FORMATS)
def test_messages_are_read_in_every_layout(tmp_path, format, layout):
    messages = messages_of(agent_run(reads(2), format))
    (tmp_path / "t.json").write_text(LAYOUTS[layout](messages))
    (transcript,), warnings = read(tmp_path / "t.json")
    assert (transcript.format, len(transcript.calls), messages_of(transcript), warnings) == (format, 3, messages, [])


def test_each_line_of_requests_is_a_transcript_with_its_head_but_not_its_markers(tmp_path):
    marked = {**text("Be brief."), "cache_control": {"type": "ephemeral"}}
    request = {"model": "claude-opus-5", "system": [marked], "messages": messages_of(agent_run(reads(1)))}
    first, second = read(write_lines(tmp_path / "t.jsonl", [request, request]))[0]
    assert (first.head, first.calls[0].model) == ({"system": [text("Be brief.")]}, "claude-opus-5")
    assert second.name.endswith("t.jsonl:2")


@pytest.mark.parametrize("field", ["contents", "history"])
def test_a_gemini_request_is_read_with_its_model_instruction_and_tools(tmp_path, field):
    contents = messages_of(agent_run(reads(1), "gemini"))
    config = {"system_instruction": "Be brief.", "tools": [{"function_declarations": [{"name": "Read"}]}]}
    request = {"model": "gemini-2.5-flash", field: contents, "config": config}
    (transcript,), _ = read(write_lines(tmp_path / "t.json", [request]))
    envelope = FORMATS[transcript.format].envelope(wire.request(transcript, "", []))
    assert (messages_of(transcript), transcript.calls[1].model) == (contents, "gemini-2.5-flash")
    assert (envelope.system[0].text, list(envelope.tools)) == ("Be brief.", ["Read"])


def test_a_list_of_calls_keeps_its_times_and_sizes(tmp_path):
    entries = as_call_list(agent_run(reads(1), gap=400))
    entries[0]["recorded_prompt_tokens"], entries[1]["recorded_prompt_tokens"] = 30_000, None
    assert [(call.at, call.recorded_prompt) for call in calls_in(tmp_path, [entries])] == [(0, 30_000), (400, 0)]
