"""A Google ADK agent on Gemini. Needs google-adk, GOOGLE_API_KEY and a running `stubble proxy`."""

import asyncio
import json
import os
from typing import Any
from urllib.request import urlopen
from uuid import uuid4

from google.adk import Agent
from google.adk.models import Gemini
from google.adk.runners import InMemoryRunner
from google.adk.tools import BaseTool
from google.genai.types import FunctionDeclaration

PROXY = os.environ.get("PROXY_URL", "http://127.0.0.1:8787")


def run_tests(suite: str) -> str:
    """Run one suite of tests and give its log."""
    return "\n".join(f"{suite}/test_{number} {'FAILED' if number == 1717 else 'PASSED'}" for number in range(1, 3001))


class ReadOutput(BaseTool):  # type: ignore[misc]
    def __init__(self) -> None:
        with urlopen(f"{PROXY}/stubble/tool?format=gemini") as response:
            self.declaration = FunctionDeclaration(**json.load(response)["functionDeclarations"][0])
        super().__init__(name=self.declaration.name, description=self.declaration.description)

    def _get_declaration(self) -> FunctionDeclaration:
        return self.declaration

    async def run_async(self, **_: Any) -> str:
        return ""  # The proxy fills in the answer.


async def main() -> None:
    # With a name, references stay readable even if ADK later compacts the history. Use one for each session.
    options = {"base_url": PROXY, "headers": {"stubble-conversation": str(uuid4())}}
    model = Gemini(model="gemini-3.5-flash", client_kwargs={"http_options": options})
    agent = Agent(name="tester", model=model, tools=[run_tests, ReadOutput()])
    await InMemoryRunner(agent).run_debug("Which test of the unit suite fails, and which ran just before it?")


if __name__ == "__main__":
    asyncio.run(main())
