import anthropic
import pytest
from anthropic.types.beta.beta_context_management_config_param import Edit
from pydantic import TypeAdapter

from tests.fakes import Call
from tests.loop import Loop, lines_of

EDIT = TypeAdapter(Edit)


@pytest.fixture
def delegating(config):
    return config.replace(budget=30_000, clearing="server")


def edits_asked_for(loop):
    management = loop.fake.requests[-1].body["context_management"]
    for edit in management["edits"]:
        # Validation drops a field that the SDK's type lacks.
        assert EDIT.validate_python(edit, strict=True) == edit
    return management["edits"]


def test_the_server_clears_while_stubble_offloads_stakes_and_logs(delegating):
    loop = Loop(delegating.replace(keep=2, clear_at_least=5000, exclude_tools=["ba*"]), thinks=True)
    loop.read(20_000)
    for _ in range(40):
        loop.read()
    thinking, clearing = edits_asked_for(loop)
    assert thinking["type"] == "clear_thinking_20251015"
    assert clearing == {
        "type": "clear_tool_uses_20250919",
        "trigger": {"type": "input_tokens", "value": 18_000},
        "keep": {"type": "tool_uses", "value": 2},
        "clear_at_least": {"type": "input_tokens", "value": 5000},
        "exclude_tools": ["Bash"],
        "clear_tool_inputs": False,
    }
    assert not loop.edits
    assert loop.reports[1].offloaded
    assert loop.reports[-1].markers
    assert not any(request.dropped_thinking for request in loop.fake.requests)
    assert "cleared_tool_uses" in loop.conversation.log()[-1].reason


def test_the_server_is_told_to_keep_what_the_model_has_not_seen(delegating):
    loop = Loop(delegating)
    loop.parallel([Call("Read")] * 8, [lines_of(100)] * 8)
    loop.ask()
    assert edits_asked_for(loop)[-1]["keep"]["value"] == 8


def test_history_before_a_compaction_block_is_no_pressure(delegating):
    loop = Loop(delegating.replace(budget=80_000, server_compaction=True))
    for n in range(16):
        report = loop.ask(lines_of(8000, f"essay{n}"))
        loop.say("Go on.")
    assert edits_asked_for(loop)[-1]["type"] == "compact_20260112"
    assert not loop.edits
    assert report.tokens == pytest.approx(loop.fake.requests[-1].tokens, rel=0.05)


@pytest.mark.parametrize("clearing", ["client", "server"])
def test_the_caller_s_own_context_management_is_respected(small, clearing):
    own = {"edits": [{"type": "clear_tool_uses_20250919", "trigger": {"type": "input_tokens", "value": 25_000}}]}
    loop = Loop(small.replace(clearing=clearing), context_management=own, betas=["context-management-2025-06-27"])
    for _ in range(30):
        loop.read()
    assert edits_asked_for(loop) == own["edits"]
    assert not loop.edits


def test_trimming_remains_for_what_the_server_cannot_clear(delegating):
    loop = Loop(delegating)
    for n in range(20):
        loop.ask(lines_of(2000, f"essay{n}"))
        loop.say("Go on.")
    assert {edit.kind for edit in loop.edits} == {"trim"}


@pytest.mark.parametrize("api", ["messages", "beta"])
def test_the_real_sdk_takes_the_request_on_either_method(delegating, anthropic_api, api):
    loop = Loop(delegating)
    with anthropic.Anthropic(base_url=anthropic_api.base_url, api_key="unused") as client:
        messages = client.beta.messages if api == "beta" else client.messages
        messages.create(**loop.conversation.prepare(loop.request()).request)
    assert "context_management" in anthropic_api.requests[0].body


def test_the_server_is_told_to_spare_the_tools_whose_results_must_stay(delegating):
    names = ["Read", "AskUserQuestion", "ExitPlanMode", "Skill", "get_schema"]
    tools = [{"name": name, "input_schema": {"type": "object"}} for name in names]
    loop = Loop(delegating.replace(pin=["get_*"]), tools=tools)
    loop.ask()
    assert edits_asked_for(loop)[-1]["exclude_tools"] == names[1:]
