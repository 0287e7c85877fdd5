"""A pydantic-ai agent whose tool gives a 5,000-line log. Needs ANTHROPIC_API_KEY."""

import asyncio

from pydantic_ai import Agent

from stubble import Config
from stubble.integrations.pydantic_ai import StubbleCapability


def run_tests() -> str:
    """Run the test suite and give its log."""
    return "\n".join(f"test_{number} {'FAILED' if number == 1717 else 'PASSED'}" for number in range(1, 5001))


async def main() -> None:
    capability = StubbleCapability(Config(budget=100_000))
    agent = Agent("anthropic:claude-opus-5-6", tools=[run_tests], capabilities=[capability])
    result = await agent.run("Which test fails, and which ran just before it?")
    print(result.output)


if __name__ == "__main__":
    asyncio.run(main())
