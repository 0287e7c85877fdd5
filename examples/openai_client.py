"""A tool loop of your own, on OpenAI's Responses API. Needs OPENAI_API_KEY and the `openai` extra.

Run with: python examples/openai_client.py
"""

from typing import Any

from openai import OpenAI
from openai.types.responses import FunctionToolParam

from stubble.integrations.openai import StubbleWrapper

RUN_TESTS: FunctionToolParam = {
    "type": "function",
    "name": "run_tests",
    "description": "Run the tests.",
    "parameters": {"type": "object", "properties": {}},
    "strict": False,
}


def run_tests() -> str:
    return "\n".join(f"test_{number} {'FAILED' if number == 2500 else 'PASSED'}" for number in range(1, 5001))


def main() -> None:
    stubble = StubbleWrapper(on_report=lambda conversation_id, report: print(report))
    client = stubble.wrap(OpenAI())
    history: list[Any] = [{"role": "user", "content": "Which test fails, and what ran just after it?"}]

    while True:
        response = client.responses.create(
            model="gpt-6.2-sol", tools=[RUN_TESTS, stubble.responses_tool()], input=history
        )
        results = [
            {
                "type": "function_call_output",
                "call_id": call.call_id,
                "output": stubble.read_output(response, call.arguments) if call.name == "read_output" else run_tests(),
            }
            for call in response.output
            if call.type == "function_call"
        ]
        if not results:
            break
        history += [*response.output, *results]

    print(response.output_text)


if __name__ == "__main__":
    main()
