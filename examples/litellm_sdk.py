"""A tool loop of your own, on LiteLLM. Needs the `litellm` extra and ANTHROPIC_API_KEY."""

from typing import Any

import litellm

from stubble import Config
from stubble.integrations.litellm import StubbleCallback

RUN_TESTS = {"type": "function", "function": {"name": "run_tests", "description": "Run the tests."}}


def run_tests() -> str:
    return "\n".join(f"test_{number} {'FAILED' if number == 1717 else 'PASSED'}" for number in range(1, 5001))


def main() -> None:
    stubble = StubbleCallback(Config(budget=100_000))
    stubble.install()
    history: list[Any] = [{"role": "user", "content": "Which test fails, and which ran just before it?"}]

    while True:
        response = litellm.completion("anthropic/claude-opus-5-6", history, tools=[RUN_TESTS, stubble.tool()])
        history.append(reply := response.choices[0].message)
        if not reply.tool_calls:
            break
        for call in reply.tool_calls:
            reads_back = call.function.name == "read_output"
            output = stubble.read_output(response, call.function.arguments) if reads_back else run_tests()
            history.append({"role": "tool", "tool_call_id": call.id, "content": output})

    print(reply.content)


if __name__ == "__main__":
    main()
