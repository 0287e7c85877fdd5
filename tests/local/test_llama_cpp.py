"""A scripted loop against a real llama.cpp server with a small window. `make test-local` prints the figures."""

import json
import os
import re
import shutil
from contextlib import ExitStack
from urllib.request import urlopen

import anthropic
import openai
import pytest

from stubble.integrations.anthropic import StubbleMiddleware
from stubble.integrations.openai import StubbleWrapper
from tests.cli.command import run_example
from tests.hosts.servers import free_port, running
from tests.integrations.sdk_scripts import Reports

CALLS, WINDOW, REPLY_TOKENS = 24, 4096, 16
FORMATS = ["openai-chat", "openai-responses", "anthropic"]
TASK = [{"role": "user", "content": "Find out why the nightly build fails. Read each step's log in turn."}]
REFUSALS = (openai.BadRequestError, anthropic.BadRequestError)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    if not shutil.which("llama-server"):
        pytest.skip("llama-server is not installed. `make test-local` installs it.")
    path = tmp_path_factory.mktemp("model") / "tiny.gguf"
    pytest.importorskip("tests.local.tiny_model", reason="The `local` group is not installed.").write_tiny_model(path)
    return path


@pytest.fixture
def start(model, tmp_path):
    """Gives a function that starts a server with an empty cache, and returns its address."""
    with ExitStack() as servers:

        def start(window=WINDOW):
            port = free_port()
            command = ["llama-server", "--model", model, "--host", "127.0.0.1", "--port", str(port), "--offline"]
            command += ["--ctx-size", str(window), "--parallel", "1", "--threads", "1", "--temp", "0", "--metrics"]
            servers.enter_context(running(command, f"http://127.0.0.1:{port}/health", tmp_path))
            return f"http://127.0.0.1:{port}"

        yield start


def exchange(format, step):
    """A call and its result. The logs are of 10 to 34 lines, or about 200 to 700 tokens."""
    id_, arguments = f"call_{step}", {"command": f"cat logs/step_{step}.log"}
    log = "\n".join(f"[step {step}] compiled src/unit_{line}.c with no warnings" for line in range(10 + step * 7 % 25))
    function = {"name": "bash", "arguments": json.dumps(arguments)}
    if format == "openai-chat":
        reply = {"role": "assistant", "tool_calls": [{"id": id_, "type": "function", "function": function}]}
        return [reply, {"role": "tool", "tool_call_id": id_, "content": log}]
    if format == "openai-responses":
        call = {"type": "function_call", "call_id": id_, **function}
        return [call, {"type": "function_call_output", "call_id": id_, "output": log}]
    reply = {"role": "assistant", "content": [{"type": "tool_use", "id": id_, "name": "bash", "input": arguments}]}
    return [reply, {"role": "user", "content": [{"type": "tool_result", "tool_use_id": id_, "content": log}]}]


def sender(url, format, config=None, on_report=None):
    """A function that sends a history, through stubble if there is a `config`."""
    if format == "anthropic":
        middleware = [StubbleMiddleware(config, on_report=on_report)] if config else []
        claude = anthropic.Anthropic(base_url=url, api_key="unused", max_retries=0, middleware=middleware)
        return lambda history: claude.messages.create(model="tiny", messages=history, max_tokens=REPLY_TOKENS)
    client = openai.OpenAI(base_url=f"{url}/v1", api_key="unused", max_retries=0)
    client = StubbleWrapper(config, on_report=on_report).wrap(client) if config else client
    if format == "openai-chat":
        return lambda history: client.chat.completions.create(model="tiny", messages=history, max_tokens=REPLY_TOKENS)
    return lambda history: client.responses.create(model="tiny", input=history, max_output_tokens=REPLY_TOKENS)


def loop(send, format, drop_on_refusal=None):
    """Returns how many calls were answered. `drop_on_refusal` says how many of the old exchanges then go."""
    exchanges = []
    for step in range(CALLS):
        while True:
            try:
                send([*TASK, *(message for each in exchanges for message in each)])
                break
            except REFUSALS as error:
                if "exceeds the available context size" not in str(error):
                    raise
                if not drop_on_refusal:
                    return step
                del exchanges[: drop_on_refusal(len(exchanges))]
        exchanges.append(exchange(format, step))
    return CALLS


def processed(url):
    """The prompt tokens that the server had to compute, by its own count. It got the others from its cache."""
    with urlopen(f"{url}/metrics") as response:
        return int(re.search(r"(?m)^llamacpp:prompt_tokens_total (\d+)", response.read().decode())[1])


@pytest.mark.parametrize("budget", [None, 4000])
@pytest.mark.parametrize("format", FORMATS)
def test_every_call_is_answered_and_few_edit_the_history(start, config, format, budget):
    url, reports = start(), Reports()
    answered = loop(sender(url, format, config.replace(budget=budget), reports), format)
    edits, refused = sum(report.edited for _, report in reports), len(reports) - answered
    offloaded = sum(len(report.offloaded) for _, report in reports)
    print(f"\n{format}, budget {budget}: {processed(url):,} tokens processed, {edits} edits,", end=" ")
    print(f"{offloaded} results offloaded, {refused} calls sent again")
    assert answered == CALLS
    assert 0 < edits <= CALLS / 4
    # Without a budget, it takes one refusal to learn the window.
    assert refused == (0 if budget else 1)


@pytest.mark.parametrize(
    ("name", "window", "drop", "finishes"),
    [
        ("the whole history", WINDOW, None, False),
        ("dropping the oldest exchange", WINDOW, lambda held: 1, True),
        ("dropping the older half", WINDOW, lambda held: held // 2, True),
        ("the whole history in a larger window", 4 * WINDOW, None, True),
    ],
)
def test_the_loop_without_stubble(start, name, window, drop, finishes):
    url = start(window)
    answered = loop(sender(url, "openai-chat"), "openai-chat", drop)
    print(f"\nWithout stubble, {name}: {processed(url):,} tokens processed, {answered} calls answered")
    assert (answered == CALLS) == finishes


def test_the_example(start, config):
    environment = os.environ | {"LLAMA_URL": start(), "STUBBLE_DIRECTORY": str(config.directory)}
    done = run_example("llama_cpp_server.py", env=environment)
    assert done.returncode == 0, done.stderr
    assert "mask" in done.stdout
