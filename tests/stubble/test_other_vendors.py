"""A provider's rules apply to that provider's models only, whichever format or alias carries the request."""

import pytest

from stubble import Config
from tests.host import Host
from tests.loop import count_markers, dumped

CLAUDE = "claude-opus-5-6"


def edited_request(format, model, **settings):
    """What is sent for a history with thinking that has just outgrown the budget."""
    host = Host(Config(mode="off"), format, thinks=True, model=CLAUDE)
    for _ in range(8):
        host.read(1000)
    host.config, host.model = Config(budget=6000, **settings), model
    host.restart()
    prepared = host.conversation.prepare(host.request(), format)
    assert prepared.report.edited
    return prepared.request


formats_of_claude = pytest.mark.parametrize("format", ["anthropic", "openai-chat", "bedrock"])


@formats_of_claude
@pytest.mark.parametrize("model", ["kimi-k2-thinking", "MiniMax-M2"])
def test_another_vendor_s_thinking_is_neither_stripped_nor_dropped(format, model):
    request = edited_request(format, model)
    assert "block_binding" not in dumped(request)
    assert "Step 7." in dumped(request)
    assert format == "anthropic" or not count_markers(request)


@formats_of_claude
@pytest.mark.parametrize("alias", ["night-shift", "arn:aws:bedrock:eu-west-1:1:application-inference-profile/a1b2"])
def test_an_alias_is_treated_as_the_model_that_it_is_said_to_be(format, alias):
    request = edited_request(format, alias, models={alias: {"same_as": CLAUDE}})
    assert dumped(request).replace(alias, CLAUDE) == dumped(edited_request(format, CLAUDE))


@pytest.mark.parametrize("format", ["anthropic", "bedrock"])
def test_an_alias_that_turns_out_to_bind_its_thinking_is_refused_only_once(format):
    host = Host(Config(budget=6000), format, thinks=True, model="night-shift")
    send, field = host.fake.send, "modelId" if format == "bedrock" else "model"
    host.fake.send = lambda request: send({**request, field: CLAUDE})
    for _ in range(20):
        host.chat(700)
    assert len(host.fake.rejections) == 1
    assert sum(report.edited for report in host.reports) > 1


def test_a_deferred_tool_that_is_added_leaves_the_cache_warm():
    host = Host(Config())
    host.read()
    request = host.request()
    request["tools"].append({"name": "weigh", "input_schema": {"type": "object"}, "defer_loading": True})
    assert not host.conversation.prepare(request).report.warnings
    request["tools"][-1] = {"name": "measure", "input_schema": {"type": "object"}}
    assert "was added" in host.conversation.prepare(request).report.warnings[0]
