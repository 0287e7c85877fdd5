"""An agent of the OpenAI Agents SDK whose tool gives a 5,000-line log. Needs OPENAI_API_KEY."""

import asyncio

from agents import Agent, RunConfig, Runner, function_tool

from stubble import Config
from stubble.integrations.openai_agents import StubbleFilter


@function_tool
def run_tests() -> str:
    """Run the test suite and give its log."""
    return "\n".join(f"test_{number} {'FAILED' if number == 1717 else 'PASSED'}" for number in range(1, 5001))


async def main() -> None:
    stubble = StubbleFilter(Config(budget=100_000))
    agent = Agent("Tester", model="gpt-6.2-sol", tools=[run_tests, stubble.tool])
    run_config = stubble.run_config(RunConfig(tracing_disabled=True))
    question = "Which test fails, and which ran just before it?"
    result = await Runner.run(agent, question, run_config=run_config, hooks=stubble)
    print(result.final_output)


if __name__ == "__main__":
    asyncio.run(main())
