"""A smolagents CodeAgent, which gets its outputs as user messages. Needs smolagents[openai] and OPENAI_API_KEY."""

from pathlib import Path

from smolagents import CodeAgent, OpenAIModel, tool

from stubble import Config
from stubble.integrations.openai import StubbleWrapper

STORE = Path(".stubble").resolve()


def run_tests() -> str:
    """Run the test suite and give its log."""
    return "\n".join(f"test_{number} {'FAILED' if number == 1717 else 'PASSED'}" for number in range(1, 2501))


def read_stored(path: str) -> str:
    """Give the text of a file that a shortened or masked output names. Print only the part that you need.

    Args:
        path: The path of the file.
    """
    if not Path(path).resolve().is_relative_to(STORE):
        raise ValueError(f"Only files in {STORE} can be read.")
    return Path(path).read_text(encoding="utf-8")


def main() -> None:
    model = OpenAIModel("gpt-5.6-sol")
    model.client = StubbleWrapper(Config(directory=STORE, budget=100_000)).wrap(model.client)
    # A CodeAgent's code may not open files, so it needs a tool to read back what stubble stored.
    agent = CodeAgent([tool(run_tests), tool(read_stored)], model, verbosity_level=0)
    print(agent.run("Which test fails, and which ran just before it?"))


if __name__ == "__main__":
    main()
