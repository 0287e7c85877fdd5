"""LiteLLM's real proxy server, started from the example's config with a model added for each other fake."""

import json
import os
import re
import sysconfig
from contextlib import ExitStack
from pathlib import Path

import anthropic
import pytest

from tests.cli.command import EXAMPLES
from tests.fakes import FakeAnthropic, FakeBedrock, FakeChat, FakeResponses, serve
from tests.hosts.routes import TOOLS, route
from tests.hosts.servers import free_port, running
from tests.integrations import framework_plays as plays

pytest.importorskip("fastapi_sso", reason="LiteLLM's proxy server is not installed. `make test-hosts` installs it.")
import openai
import yaml

KEY = "sk-only-for-this-test-0123456789abcdef"
CLIENTS_BETA = "interleaved-thinking-2025-05-14"


@pytest.fixture(scope="module")
def fakes():
    kinds = {"coder": FakeAnthropic, "chat": FakeChat, "bedrock": FakeBedrock, "responses": FakeResponses}
    with ExitStack() as stack:
        yield {alias: stack.enter_context(serve(kind())) for alias, kind in kinds.items()}


@pytest.fixture(scope="module")
def url(fakes, tmp_path_factory):
    home, port = tmp_path_factory.mktemp("proxy"), free_port()
    config = yaml.safe_load((EXAMPLES / "litellm_proxy.yaml").read_text(encoding="utf-8"))
    config["model_list"] += [{"model_name": alias, "litellm_params": route(fakes[alias])} for alias in list(fakes)[1:]]
    (home / "config.yaml").write_text(yaml.safe_dump(config), encoding="utf-8")
    environment = {name: value for name, value in os.environ.items() if name.startswith(("LITELLM_", "PYTHONPATH"))}
    environment |= {"HOME": str(home), "LITELLM_MASTER_KEY": KEY}
    environment |= {"ANTHROPIC_API_BASE": fakes["coder"].base_url, "ANTHROPIC_API_KEY": "unused"}
    environment |= {"STUBBLE_DIRECTORY": str(home / "store"), "STUBBLE_BUDGET": str(plays.BUDGET)}
    litellm = Path(sysconfig.get_path("scripts"), "litellm")
    command = [litellm, "--config", "config.yaml", "--host", "127.0.0.1", "--port", str(port)]
    with running(command, f"http://127.0.0.1:{port}/health/liveliness", home, environment):
        yield f"http://127.0.0.1:{port}"


@pytest.fixture
def api(fakes, alias):
    fake = fakes[alias]
    fake.requests.clear()
    fake.rejections.clear()
    fake.window = None
    return fake


def run_chat(url, alias, stream=False, history=None, **arguments):
    client = openai.OpenAI(base_url=url, api_key=KEY, max_retries=0)
    history = history or [{"role": "user", "content": "Go."}]
    arguments |= {"model": alias, "messages": history, "tools": TOOLS, "max_tokens": 1000}
    while True:
        if stream:
            with client.chat.completions.stream(**arguments) as chunks:
                reply = chunks.get_final_completion().choices[0].message
        else:
            reply = client.chat.completions.create(**arguments).choices[0].message
        if not reply.tool_calls:
            return
        calls = [{"id": c.id, "type": "function", "function": c.function.to_dict()} for c in reply.tool_calls]
        history.append({"role": "assistant", "tool_calls": calls})
        for call in reply.tool_calls:
            output = plays.run_tool(call.function.name, json.loads(call.function.arguments))
            history.append({"role": "tool", "tool_call_id": call.id, "content": output})


def run_messages(url, alias, stream):
    client = anthropic.Anthropic(base_url=url, api_key=KEY, default_headers={"anthropic-beta": CLIENTS_BETA})
    history = [{"role": "user", "content": "Go."}]
    tools = [{"name": "read_file", "input_schema": {"type": "object"}}]
    arguments = {"model": alias, "messages": history, "tools": tools, "max_tokens": 1000}
    while True:
        if stream:
            with client.messages.stream(**arguments) as events:
                reply = events.get_final_message()
        else:
            reply = client.messages.create(**arguments)
        calls = [block for block in reply.content if block.type == "tool_use"]
        if not calls:
            return
        results = [
            {"type": "tool_result", "tool_use_id": c.id, "content": plays.run_tool(c.name, c.input)} for c in calls
        ]
        history += [{"role": "assistant", "content": reply.content}, {"role": "user", "content": results}]


@pytest.mark.parametrize(
    ("alias", "stream"), [("coder", False), ("coder", True), ("chat", False), ("chat", True), ("bedrock", False)]
)
def test_a_long_chat_is_masked_and_cached(url, api, alias, stream):
    api.script = plays.reading_files()
    run_chat(url, alias, stream)
    plays.check_masked(api)


@pytest.mark.parametrize(("alias", "stream"), [("coder", False), ("coder", True), ("bedrock", False)])
def test_a_long_run_on_the_messages_endpoint(url, api, alias, stream):
    api.script = plays.reading_files()
    run_messages(url, alias, stream)
    plays.check_masked(api)
    if alias == "coder":
        assert api.requests[-1].betas >= {CLIENTS_BETA, plays.BINDING_BETA}


@pytest.mark.parametrize("alias", ["responses"])
def test_a_preview_names_a_file_with_the_whole_output(url, api, alias):
    api.script = ["Done."]
    call = {"type": "function_call", "call_id": "c1", "name": "read_file", "arguments": "{}"}
    result = {"type": "function_call_output", "call_id": "c1", "output": plays.read_file("huge.log")}
    history = [{"role": "user", "content": "Go."}, call, result]
    openai.OpenAI(base_url=url, api_key=KEY).responses.create(model=alias, input=history)
    path = re.search(r"/\S+\.txt", api.requests[0].results[0])[0]
    assert Path(path).read_text(encoding="utf-8") == result["output"]


@pytest.mark.parametrize("alias", ["coder"])
def test_the_try_after_a_refusal_fits(url, api, alias):
    api.script, api.window, history = plays.reading_files(), 6000, [{"role": "user", "content": "Go."}]
    name = {"extra_headers": {"stubble-conversation": "refused"}}
    with pytest.raises(openai.BadRequestError):
        run_chat(url, alias, history=history, **name)
    run_chat(url, alias, history=history, **name)
    assert len(api.rejections) == 1
    assert "stubble-conversation" not in api.requests[-1].headers
