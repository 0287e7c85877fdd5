import asyncio

import pytest

from stubble import Config
from tests.fakes import Call, Reply
from tests.integrations import framework_plays as plays
from tests.integrations.sdk_scripts import HIDDEN, reads_back

deepagents = pytest.importorskip("deepagents", reason="deepagents is not installed. `make test-hosts` installs it.")
from deepagents.backends import StateBackend  # noqa: E402
from deepagents.middleware import MemoryMiddleware  # noqa: E402

from stubble.integrations.langchain import DeepAgentsMiddleware  # noqa: E402


@pytest.mark.parametrize("subagent", ["general-purpose", "tester"])
def test_a_subagent_reads_back_a_line_of_the_log(subagent, anthropic_api, run_example):
    def script(request):
        if "task" not in request.tools:
            return reads_back(request)
        task = Call("task", {"description": "Run the tests.", "subagent_type": subagent})
        return Reply(request.results[-1]) if request.results else Reply(calls=[task])

    anthropic_api.script = script
    assert HIDDEN in run_example("deep_agent.py", anthropic_api)


@pytest.mark.parametrize("memory", ["none", "argument", "middleware"])
def test_a_long_run_is_masked_and_its_markers_are_accepted(anthropic_api, point_at, tmp_path, memory):
    def look(path: str) -> str:
        """Read a file."""
        return plays.read_file(path)

    point_at(anthropic_api)
    anthropic_api.script = [plays.calling("look", path=f"{number}.txt") for number in range(30)]
    middleware = [DeepAgentsMiddleware(Config(directory=tmp_path / "store", budget=20_000, ttl="1h"))]
    if memory == "middleware":
        middleware.insert(0, MemoryMiddleware(backend=StateBackend(), sources=["/AGENTS.md"]))
    extra = {"memory": ["/AGENTS.md"]} if memory == "argument" else {}
    agent = deepagents.create_deep_agent("anthropic:claude-opus-5-6", [look], middleware=middleware, **extra)
    agent.invoke({"messages": [("user", "Go.")]})
    assert "masked, ref=" in anthropic_api.requests[-1].results[0]
    assert not anthropic_api.rejections
    assert ("'1h'" in str(anthropic_api.requests[-1].body["messages"][-1])) == (memory != "argument")


@pytest.mark.parametrize("mode", ["shadow", "off"])
def test_shadow_and_off_leave_deepagents_own_caching_in_force(anthropic_api, point_at, config, mode):
    point_at(anthropic_api)
    middleware = [DeepAgentsMiddleware(config.replace(mode=mode))]
    agent = deepagents.create_deep_agent("anthropic:claude-opus-5-6", middleware=middleware)
    agent.invoke({"messages": [("user", "Go.")]})
    asyncio.run(agent.ainvoke({"messages": [("user", "Go on.")]}))
    assert anthropic_api.requests[1].cache_read
