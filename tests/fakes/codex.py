"""OpenAI's Responses API, as Codex uses it."""

import json
from collections.abc import Iterator

from tests.fakes.binding import Binding
from tests.fakes.exchange import Json, Reply, Request
from tests.fakes.openai_responses import FakeResponses
from tests.fakes.prompt import Piece


class FakeForCodex(FakeResponses):
    """Takes Codex's extra field, and writes each call as a script for its `exec` tool.

    Where Codex asks for a compaction, the script's text is the summary.
    """

    def respond(self, request: Request) -> Json:
        request.body.pop("client_metadata", None)
        response = super().respond(request)
        if asks_to_compact(request):
            summary = response["output"][0]["content"][0]["text"]
            response["output"] = [{"type": "compaction", "id": self.new_id("cmp"), "encrypted_content": summary}]
        return response

    def _pieces(self, body: Json, items: list[Json]) -> Iterator[Piece]:
        return super()._pieces(body, [_as_the_model_reads_it(item) for item in items])

    def _output(self, reply: Reply, binding: Binding) -> list[Json]:
        output = super()._output(reply, binding)
        for item in (item for item in output if item["type"] == "function_call"):
            arguments = item.pop("arguments")
            if item["name"] == "apply_patch":
                script = f"text(await tools.apply_patch({json.dumps(json.loads(arguments)['patch'])}))"
            else:
                script = f"text((await tools.exec_command({arguments})).output)"
            item |= {"type": "custom_tool_call", "name": "exec", "input": script}
        return output

    def events(self, request: Request, response: Json) -> Iterator[Json]:
        yield {"type": "response.created", "response": {"id": response["id"]}}
        yield from ({"type": "response.output_item.done", "item": item} for item in response["output"])
        yield {"type": "response.completed", "response": response}


def asks_to_compact(request: Request) -> bool:
    return request.body["input"][-1].get("type") == "compaction_trigger"


def _as_the_model_reads_it(item: Json) -> Json:
    if item.get("type") == "compaction":
        return {"role": "user", "content": item["encrypted_content"]}
    return item
