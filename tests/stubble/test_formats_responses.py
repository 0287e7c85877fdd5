"""The kinds of item that only the Responses API has."""

import pytest
from openai.types.responses import ResponseInputItem
from pydantic import TypeAdapter

from stubble import Conversation
from tests.fakes import FakeResponses
from tests.loop import Loop, comparable, dumped, lines_of, refs_in

FORMAT = "openai-responses"
KINDS = ["function", "custom_tool", "shell", "local_shell", "apply_patch"]
ITEMS = TypeAdapter(list[ResponseInputItem])


def exchange(kind, call_id, output, argument="make"):
    fields = {
        "function": {"name": "write_file", "arguments": dumped({"content": argument})},
        "custom_tool": {"name": "apply_patch", "input": argument},
        "shell": {"action": {"commands": [argument]}},
        "local_shell": {"id": f"ls_{call_id}", "action": {"type": "exec", "command": ["sh", argument], "env": {}}},
        "apply_patch": {"operation": {"type": "update_file", "path": f"{call_id}.py", "diff": argument}},
    }[kind]
    answer = {
        "shell": {"call_id": call_id, "output": [chunk(output)]},
        "local_shell": {"id": call_id, "output": output},
        "apply_patch": {"call_id": call_id, "status": "completed", "output": output},
    }.get(kind, {"call_id": call_id, "output": output})
    call = {"type": f"{kind}_call", "call_id": call_id, "status": "completed", **fields}
    return [call, {"type": f"{kind}_call_output", **answer}]


def chunk(stdout, stderr="", exit_code=0):
    return {"stdout": stdout, "stderr": stderr, "outcome": {"type": "exit", "exit_code": exit_code}}


def send(loop, items):
    loop.history += items
    report = loop.ask("")
    ITEMS.validate_python(loop.prepared.request["input"])
    return report


def send_until_masked(loop, make_exchange):
    for number in range(60):
        if send(loop, make_exchange(f"call{number}")).edited:
            return
    raise AssertionError("no batch came")


@pytest.mark.parametrize("kind", KINDS)
def test_an_output_is_offloaded(config, kind):
    loop = Loop(config, FORMAT)
    (ref,) = send(loop, exchange(kind, "call", lines_of(12_000))).offloaded
    assert refs_in(loop.seen[0]) == [ref]
    assert loop.conversation.original(ref) == lines_of(12_000)


@pytest.mark.parametrize("kind", KINDS)
def test_an_output_is_masked(config, kind):
    loop = Loop(config.replace(budget=20_000), FORMAT)
    send_until_masked(loop, lambda call: exchange(kind, call, lines_of(2000, call)))
    assert "| masked, ref=" in loop.seen[0]
    assert loop.conversation.original(refs_in(loop.seen[0])[0]) == lines_of(2000, "call0")


@pytest.mark.parametrize("kind", KINDS)
def test_a_large_argument_is_stubbed_into_a_valid_item(config, kind):
    loop = Loop(config.replace(budget=20_000), FORMAT)
    send_until_masked(loop, lambda call: exchange(kind, call, "Done.", lines_of(25_000, call)))
    call = loop.prepared.request["input"][1]
    (ref,) = refs_in(call)
    assert loop.conversation.original(ref) == lines_of(25_000, "call0")
    stub = f"[argument: {lines_of(25_000, 'call0').count(chr(10)) + 1} lines | masked, ref={ref}]"
    assert call == exchange(kind, "call0", "Done.", stub)[0]


def test_each_shell_command_keeps_its_outcome_and_the_preview_names_the_failure(config):
    loop = Loop(config, FORMAT)
    call, answer = exchange("shell", "call", "")
    timed_out = {"stdout": "Waiting.", "stderr": "", "outcome": {"type": "timeout"}}
    answer["output"] = [chunk("Fine."), chunk(lines_of(12_000), "No rule for the target.", 2), timed_out]
    (ref,) = send(loop, [call, answer]).offloaded
    sent = loop.prepared.request["input"][-1]["output"]
    assert [each["outcome"] for each in sent] == [each["outcome"] for each in answer["output"]]
    assert "exit=2" in loop.seen[0]
    assert loop.conversation.original(ref) == f"Fine.\n{lines_of(12_000)}\nNo rule for the target.\nWaiting."


def test_arguments_that_are_not_json_pass_through(config):
    loop = Loop(config, FORMAT)
    call, answer = exchange("function", "call", lines_of(12_000))
    call["arguments"] = '{"content": "cut o'
    assert send(loop, [call, answer]).offloaded
    assert loop.prepared.request["input"][1] == call


@pytest.mark.parametrize("model", ["gpt-6.2-sol", "gpt-5.4"])
def test_a_string_input_is_one_message(config, model):
    prepared = Conversation("string", config).prepare({"model": model, "input": lines_of(3000)}, FORMAT)
    assert comparable(prepared.request["input"]) == [{"role": "user", "content": lines_of(3000)}]
    assert FakeResponses().send(prepared.request)["output"]


def test_a_request_without_input_is_not_given_one(config):
    request = {"model": "gpt-6.2-sol", "prompt": {"id": "pmpt_1"}}
    assert "input" not in Conversation("template", config).prepare(request, FORMAT).request


@pytest.mark.parametrize(("model", "stripped"), [("anthropic/claude-opus-5.6", True), ("gpt-6.2-sol", False)])
def test_reasoning_after_an_edit_is_stripped_only_for_claude_behind_a_gateway(config, model, stripped):
    loop = Loop(config.replace(budget=20_000), FORMAT, model=model)
    loop.fake.accept_foreign_signatures = True

    def thoughtful(call):
        reasoning = {"type": "reasoning", "id": f"rs_{call}", "summary": [], "encrypted_content": call}
        return [reasoning, *exchange("function", call, lines_of(2000, call))]

    send_until_masked(loop, thoughtful)
    assert ("rs_call1" not in dumped(loop.prepared.request)) == stripped
    loop.restart()
    assert not send(loop, thoughtful("next")).edited
    assert "rs_next" in dumped(loop.prepared.request)
