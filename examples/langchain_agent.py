"""A LangChain agent whose tool gives a 5,000-line log. Needs langchain-anthropic and ANTHROPIC_API_KEY."""

from langchain.agents import create_agent
from langchain.messages import HumanMessage

from stubble import Config
from stubble.integrations.langchain import StubbleMiddleware


def run_tests() -> str:
    """Run the test suite and give its log."""
    return "\n".join(f"test_{number} {'FAILED' if number == 1717 else 'PASSED'}" for number in range(1, 5001))


def main() -> None:
    middleware = StubbleMiddleware(Config(budget=100_000))
    agent = create_agent("anthropic:claude-opus-5-6", [run_tests], middleware=[middleware])
    question = HumanMessage("Which test fails, and which ran just before it?")
    state = agent.invoke({"messages": [question]}, {"configurable": {"thread_id": "langchain-example"}})
    print(state["messages"][-1].text)


if __name__ == "__main__":
    main()
