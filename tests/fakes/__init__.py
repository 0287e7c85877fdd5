"""Strict local fakes of the provider APIs. They share no code with the product.

In process, a fake takes the keyword arguments of the SDK's create call:

    fake = FakeAnthropic([Reply(thinking="Look first.", calls=[Call("Bash", {"command": "ls"})]), "Done."])
    response = fake.send({"model": "claude-opus-5-6", "max_tokens": 100, "messages": history})  # or raises Rejected
    history += fake.turn(response, ["README.md"])  # the reply, then a result for each of its calls

Over HTTP, it answers the real clients:

    with serve(FakeResponses(lambda request: f"I saw {len(request.results)} results.")) as fake:
        openai.OpenAI(base_url=fake.base_url, api_key="unused").responses.create(model="gpt-6.2-sol", input="Hi")
    assert fake.requests[0].body["input"] == "Hi" and not fake.rejections
"""

from tests.fakes.anthropic_messages import FakeAnthropic
from tests.fakes.bedrock_converse import FakeBedrock
from tests.fakes.exchange import Call, Rejected, Reply, Request
from tests.fakes.gemini import FakeGemini
from tests.fakes.openai_chat import FakeChat
from tests.fakes.openai_responses import FakeResponses
from tests.fakes.provider import Clock, FakeProvider
from tests.fakes.server import serve

FAKES = {fake.format: fake for fake in (FakeAnthropic, FakeChat, FakeResponses, FakeBedrock, FakeGemini)}

__all__ = [
    "FAKES",
    "Call",
    "Clock",
    "FakeAnthropic",
    "FakeBedrock",
    "FakeChat",
    "FakeGemini",
    "FakeProvider",
    "FakeResponses",
    "Rejected",
    "Reply",
    "Request",
    "serve",
]
