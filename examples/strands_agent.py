"""A Strands agent, with stubble in its Anthropic client. Needs strands-agents and ANTHROPIC_API_KEY."""

from strands import Agent, tool
from strands.models.anthropic import AnthropicModel
from strands.tools import PythonAgentTool

from stubble.integrations.anthropic import StubbleMiddleware


def run_tests(suite: str) -> str:
    """Run one suite of tests and give its log."""
    return "\n".join(f"{suite}/test_{number} {'FAILED' if number == 1717 else 'PASSED'}" for number in range(1, 3001))


def main() -> None:
    stubble = StubbleMiddleware()
    model = AnthropicModel(model_id="claude-opus-5-6", max_tokens=4096, client_args={"middleware": [stubble]})
    definition = stubble.retrieval_tool()
    name = definition["name"]
    read_output = PythonAgentTool(
        name,
        {"name": name, "description": definition["description"], "inputSchema": {"json": definition["input_schema"]}},
        # stubble fills in the answer.
        lambda call, **_: {"toolUseId": call["toolUseId"], "status": "success", "content": [{"text": ""}]},
    )
    # By default Strands drops old messages. The rest would look like a new conversation, with no stored outputs.
    agent = Agent(model, tools=[tool(run_tests), read_output], context_manager=False, callback_handler=None)
    print(agent("Which test of the unit suite fails, and which ran just before it?"))


if __name__ == "__main__":
    main()
