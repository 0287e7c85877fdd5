"""The Anthropic SDK's tool runner. Needs ANTHROPIC_API_KEY.

Run with: python examples/anthropic_tool_runner.py
"""

from anthropic import Anthropic, beta_tool

from stubble.integrations.anthropic import StubbleMiddleware


@beta_tool
def run_tests() -> str:
    """Run the tests."""
    return "\n".join(f"test_{number} {'FAILED' if number == 2500 else 'PASSED'}" for number in range(1, 5001))


def main() -> None:
    stubble = StubbleMiddleware(on_report=lambda conversation_id, report: print(report))
    runner = Anthropic(middleware=[stubble]).beta.messages.tool_runner(
        model="claude-opus-5-6",
        max_tokens=4096,
        tools=[run_tests, stubble.runnable_tool()],
        messages=[{"role": "user", "content": "Which test fails, and what ran just after it?"}],
        thread=False,  # On a server-side thread, stubble can only offload.
    )
    print(*(block.text for block in runner.until_done().content if block.type == "text"))


if __name__ == "__main__":
    main()
