"""The examples that run an agent with a `run_tests` tool. The others are run beside their own hosts' tests."""

import runpy

import pytest

from tests.cli.command import EXAMPLES
from tests.integrations.sdk_scripts import HIDDEN, reads_back


@pytest.mark.parametrize(
    ("name", "provider"),
    [
        ("anthropic_middleware.py", "anthropic_api"),
        ("anthropic_tool_runner.py", "anthropic_api"),
        ("langchain_agent.py", "anthropic_api"),
        ("pydantic_ai_agent.py", "anthropic_api"),
        ("openai_client.py", "responses_api"),
        ("openai_agents_run.py", "responses_api"),
    ],
)
def test_the_model_reads_back_a_line_of_the_log(name, provider, request, config, monkeypatch, capsys):
    api = request.getfixturevalue(provider)
    api.script = reads_back
    vendor = "ANTHROPIC" if api.format == "anthropic" else "OPENAI"
    monkeypatch.setenv(f"{vendor}_BASE_URL", api.base_url)
    monkeypatch.setenv(f"{vendor}_API_KEY", "unused")
    monkeypatch.setenv("STUBBLE_DIRECTORY", str(config.directory))
    monkeypatch.setenv("LANGSMITH_TRACING", "false")

    runpy.run_path(str(EXAMPLES / name), run_name="__main__")

    assert HIDDEN in capsys.readouterr().out
