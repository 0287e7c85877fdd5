"""The real smolagents and mini-swe-agent, which send a tool's output as a user message."""

import re
from pathlib import Path

import pytest

from stubble.integrations.openai import StubbleWrapper
from tests.fakes import Call, Reply
from tests.integrations import framework_plays as plays
from tests.integrations.sdk_scripts import HIDDEN

smolagents = pytest.importorskip("smolagents", reason="smolagents is not installed. `make test-hosts` installs it.")

PATH = re.compile(r"/\S+\.txt")


def said_by_user(request):
    contents = [message["content"] for message in request.body["messages"] if message["role"] == "user"]
    return [each if isinstance(each, str) else "".join(part["text"] for part in each) for each in contents]


def read_file(path: str) -> str:
    """Read a file.

    Args:
        path: Where it is.
    """
    return plays.read_file(path)


def code(tool, argument):
    return f"Thought: go on.\n<code>\nprint({tool}({argument!r}))\n</code>"


def function_call(tool, argument):
    return Reply(calls=[Call(tool, {"answer" if tool == "final_answer" else "path": argument})])


@pytest.mark.parametrize(("kind", "action"), [("CodeAgent", code), ("ToolCallingAgent", function_call)])
def test_smolagents_outputs_are_masked_and_its_tasks_are_not(chat_api, config, kind, action):
    model = smolagents.OpenAIModel(chat_api.model, api_base=chat_api.base_url, api_key="unused")
    model.client = StubbleWrapper(config.replace(budget=plays.BUDGET)).wrap(model.client)
    agent = getattr(smolagents, kind)([smolagents.tool(read_file)], model, verbosity_level=0)

    # The first run ends on a long output, and smolagents joins the second task to that message.
    chat_api.script = [action("final_answer", plays.read_file("first.txt"))]
    agent.run("Read the first file.")
    chat_api.script = [*(action("read_file", f"{n}.txt") for n in range(18)), action("final_answer", "Read.")]
    assert agent.run("Never touch the vault.", reset=False) == "Read."

    first_task, joined, oldest, *_, newest = said_by_user(chat_api.requests[-1])
    assert first_task == "New task:\nRead the first file."
    assert "masked, ref=" in joined
    assert joined.endswith("\nNew task:\nNever touch the vault.")
    assert "0.txt" in oldest.partition("masked, ref=")[0]
    assert plays.read_file("0.txt") in Path(PATH.search(oldest)[0]).read_text(encoding="utf-8")
    assert plays.read_file("17.txt") in newest
    assert max(request.tokens for request in chat_api.requests) <= plays.BUDGET
    assert not chat_api.rejections


def test_the_smolagents_example_reads_back_a_line_of_the_log(chat_api, run_example):
    def script(request):
        if len(said := said_by_user(request)) == 1:
            return "<code>print(run_tests())</code>"
        assert HIDDEN not in said[-1]
        stored = f"read_stored({PATH.search(said[-1])[0]!r})"
        return f"<code>final_answer([line for line in {stored}.splitlines() if '1234' in line])</code>"

    chat_api.script = script
    assert HIDDEN in run_example("smolagents_agent.py", chat_api)


def test_the_mini_swe_agent_example_finds_a_masked_line_with_grep(anthropic_api, run_example):
    def script(request):
        said = said_by_user(request)
        command = f"seq -f 'step {len(said)} wrote line %g' 300"
        if len(said) > 20:
            assert re.match(r"\[bash: .*step 1 .*exit=0.*masked, ref=", said[1])
            assert "line 150" not in said[1]
            command = f"echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT; grep 'step 1 .* 150' {PATH.search(said[1])[0]}"
        return f"THOUGHT: go on.\n\n```mswea_bash_command\n{command}\n```"

    anthropic_api.script = script
    assert "step 1 wrote line 150" in run_example("mini_swe_agent.py", anthropic_api)
    assert "Change nothing." in said_by_user(anthropic_api.requests[-1])[0]
    assert max(request.tokens for request in anthropic_api.requests) <= 30_000
