"""The scripted model behind the strict fakes, which bill for it by their cache rules."""

import json

from tests.fakes import FakeAnthropic
from tests.tasks.scripted_model import call_line, reply_to


class CountingAnthropic(FakeAnthropic):
    """Inspect asks the provider for a prompt's size before it trims or summarises."""

    route = "/v1/messages(?P<counting>/count_tokens)?"

    def receive(self, request):
        if request.body.pop("counting"):
            return {"input_tokens": round(len(json.dumps(request.body)) / self.characters_per_token)}
        return super().receive(request)


def script(request):
    body = request.body
    history = body.get("messages") or body.get("input") or body["contents"]
    return reply_to("\n".join(lines_of(history)), request.tools)


def lines_of(value):
    """The texts and the calls in a history of any provider's."""
    match value:
        case str():
            yield value
        case list():
            for item in value:
                yield from lines_of(item)
        case {"name": tool, "arguments": arguments}:
            yield call_line(tool, json.loads(arguments))
        case {"name": tool, "input": arguments} | {"name": tool, "args": arguments}:
            yield call_line(tool, arguments)
        case dict():
            yield from lines_of([item for name, item in value.items() if name not in ("role", "type")])
