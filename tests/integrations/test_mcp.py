import asyncio

import pytest

from stubble import Conversation
from tests.cli.command import STUBBLE, run_example
from tests.fakes import Call, FakeAnthropic, Reply
from tests.loop import lines_of, refs_in

mcp = pytest.importorskip("mcp")

from stubble.integrations.mcp import retrieval_server  # noqa: E402


@pytest.fixture
def refs(config):
    """Of one output in each of two conversations."""
    previews = {name: Conversation(name, config).on_tool_result("Bash", {}, lines_of(30_000, name)) for name in "ab"}
    return {name: refs_in(preview)[0] for name, preview in previews.items()}


def over_stdio(config, *options, **environment):
    arguments = ["mcp", "--directory", str(config.directory), *options]
    return mcp.StdioServerParameters(command=STUBBLE, args=arguments, env=environment)


def answers(server, *calls):
    async def ask():
        async with mcp.Client(server) as client:
            return [(await client.call_tool("read_output", arguments)).content[0].text for arguments in calls]

    return asyncio.run(ask())


def test_a_model_reads_back_through_the_server(config):
    conversation, api = Conversation("loop", config), FakeAnthropic([Reply(calls=[Call("Bash")])])
    history = [{"role": "user", "content": "Why did the build fail?"}]

    def send(tools):
        request = {"model": api.model, "max_tokens": 100, "tools": tools, "messages": history}
        return api.send(conversation.prepare(request).request)

    def read_back(request):
        return Reply(calls=[Call("read_output", {"ref": refs_in(request.results)[0], "lines": "700"})])

    async def loop():
        async with mcp.Client(over_stdio(config, "--conversation", "loop", CLAUDE_CODE_SESSION_ID="other")) as client:
            (tool,) = (await client.list_tools()).tools
            tools = [{"name": tool.name, "description": tool.description, "input_schema": tool.input_schema}]
            assert tools == [conversation.retrieval_tool()]
            history.extend(api.turn(send(tools), [lines_of(30_000)]))
            api.script = read_back
            response = send(tools)
            page = await client.call_tool(tool.name, response["content"][0]["input"])
            history.extend(api.turn(response, [page.content[0].text]))
            send(tools)

    asyncio.run(loop())
    preview, page = api.requests[-1].results
    assert "offloaded" in preview
    assert "700: file line 700 " in page


def test_the_hosts_session_is_the_conversation(config, refs):
    foreign, own = answers(over_stdio(config, CLAUDE_CODE_SESSION_ID="a"), {"ref": refs["b"]}, {"ref": refs["a"]})
    assert foreign.startswith("[No output has")
    assert "1: a line 1 " in own


def test_the_start_of_an_id_is_enough_unless_it_is_shared(config):
    def offload(name):
        return refs_in(Conversation(name, config).on_tool_result("Bash", {}, lines_of(30_000, name)))[0]

    call = {"ref": offload("ticket-12")}
    assert "1: ticket-12 line 1 " in answers(over_stdio(config, "--conversation", "tick"), call)[0]
    offload("ticket-1")
    assert answers(retrieval_server("ticket-1", config, by_prefix=True), call)[0].startswith("[No output has")
    assert "cannot tell which" in answers(retrieval_server("tick", config, by_prefix=True), call)[0]


def test_without_an_id_the_first_reference_found_binds_it(config, refs):
    calls = {}, {"ref": "0" * 12}, {"ref": refs["b"]}, {"ref": refs["a"]}, {"ref": refs["b"], "grep": "("}
    no_ref, unknown, own, foreign, bad_pattern = answers(retrieval_server(config=config), *calls)
    assert no_ref.startswith("[Bad arguments")
    assert unknown.startswith("[No conversation")
    assert "1: b line 1 " in own
    assert foreign.startswith("[No output has")
    assert "regular expression" in bad_pattern


def test_another_tools_name_is_an_error(config):
    async def call():
        async with mcp.Client(retrieval_server("a", config)) as client:
            with pytest.raises(mcp.MCPError, match="read_output"):
                await client.call_tool("write_output", {})

    asyncio.run(call())


def test_the_example(config):
    done = run_example("mcp_client.py", env={"STUBBLE_DIRECTORY": str(config.directory)})
    assert "4711: order 4711: refunded" in done.stdout, done.stderr


def test_a_search_covers_the_servers_conversation_and_no_other(config, refs):
    own, foreign = answers(retrieval_server("a", config), {"search": "a line 700"}, {"grep": "^b line"})
    assert "700: a line 700 " in own
    assert foreign.startswith("[No match")


def test_a_server_with_no_id_searches_only_once_a_reference_has_shown_whose_it_is(config, refs):
    search = {"grep": " line 700 "}
    before, _, after = answers(retrieval_server(config=config), search, {"ref": refs["b"]}, search)
    assert "Read any ref first" in before
    assert refs_in(after) == [refs["b"]]
