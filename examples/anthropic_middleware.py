"""A tool loop of your own, on the Anthropic SDK. Needs ANTHROPIC_API_KEY.

Run with: python examples/anthropic_middleware.py
"""

from anthropic import Anthropic
from anthropic.types import MessageParam, ToolParam, ToolResultBlockParam

from stubble.integrations.anthropic import StubbleMiddleware

RUN_TESTS: ToolParam = {"name": "run_tests", "description": "Run the tests.", "input_schema": {"type": "object"}}


def run_tests() -> str:
    return "\n".join(f"test_{number} {'FAILED' if number == 2500 else 'PASSED'}" for number in range(1, 5001))


def main() -> None:
    stubble = StubbleMiddleware(on_report=lambda conversation_id, report: print(report))
    client = Anthropic(middleware=[stubble])
    history: list[MessageParam] = [{"role": "user", "content": "Which test fails, and what ran just after it?"}]

    while True:
        response = client.messages.create(
            model="claude-opus-5-6", max_tokens=4096, tools=[RUN_TESTS, stubble.retrieval_tool()], messages=history
        )
        results: list[ToolResultBlockParam] = [
            {
                "type": "tool_result",
                "tool_use_id": call.id,
                "content": stubble.read_output(response, call.input) if call.name == "read_output" else run_tests(),
            }
            for call in response.content
            if call.type == "tool_use"
        ]
        if not results:
            break
        history += [{"role": "assistant", "content": response.content}, {"role": "user", "content": results}]

    print(*(block.text for block in response.content if block.type == "text"))


if __name__ == "__main__":
    main()
