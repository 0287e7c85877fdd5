"""A deep agent that hands a long log to a sub-agent. Needs deepagents and ANTHROPIC_API_KEY."""

from deepagents import create_deep_agent

from stubble import Config
from stubble.integrations.langchain import DeepAgentsMiddleware


def run_tests() -> str:
    """Run the test suite and give its log."""
    return "\n".join(f"test_{number} {'FAILED' if number == 1717 else 'PASSED'}" for number in range(1, 4001))


def main() -> None:
    stubble = DeepAgentsMiddleware(Config(budget=100_000))
    tester = {
        "name": "tester",
        "description": "Runs the tests and reports on them.",
        "system_prompt": "Run the tests, and answer from their log.",
        "middleware": [stubble],  # The built-in general-purpose sub-agent gets it unasked. Yours need this line.
    }
    agent = create_deep_agent("anthropic:claude-opus-5-6", [run_tests], middleware=[stubble], subagents=[tester])
    state = agent.invoke({"messages": [("user", "Have a sub-agent find the test that ran just before the failure.")]})
    print(state["messages"][-1].text)


if __name__ == "__main__":
    main()
