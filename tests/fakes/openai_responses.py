"""OpenAI's Responses API."""

import json
from collections.abc import Iterator, Sequence
from functools import cached_property

from tests.fakes.binding import Binding, bind
from tests.fakes.exchange import Json, Rejected, Reply, Request
from tests.fakes.openai_rules import (
    WINDOW,
    OpenAIProvider,
    breakpoint_of,
    check_fields,
    gpt_version,
    refuse_markers,
    require,
)
from tests.fakes.prompt import Piece, parts_of, text_of, total, without

FIELDS = {
    *("input", "instructions", "access_programs", "background", "background_options", "context_management"),
    *("conversation", "image", "include", "max_output_tokens", "max_tool_calls", "previous_response_id", "prompt"),
    *("reasoning", "storage_routing", "text", "truncation"),
}
CALLS = ("function_call", "custom_tool_call", "shell_call", "local_shell_call", "apply_patch_call", "computer_call")
OUTPUTS = tuple(f"{call}_output" for call in CALLS)
OUTPUTS_IN_PARTS = ("function_call_output", "custom_tool_call_output")


class FakeResponses(OpenAIProvider):
    format = "openai-responses"
    model = "gpt-6.2-sol"
    route = "/v1/responses"

    @cached_property
    def _histories(self) -> dict[str, list[Json]]:
        """All items up to the end of a stored response, or of a conversation, by its id."""
        return {}

    @cached_property
    def _reasoning(self) -> dict[str, tuple[str, list[str]]]:
        """For each reasoning item given out: its signature, and the ids of the items that came after it."""
        return {}

    def respond(self, request: Request) -> Json:
        body = request.body
        check_fields(body, FIELDS, ttls=("30m", "12h"))
        items = self._items(body)
        _check_pairing(items)
        self._check_reasoning(items)
        pieces = list(self._pieces(body, items))
        binding = bind(pieces, accept_foreign=self.accept_foreign_signatures)
        if gpt_version(body["model"]) >= (6, 2):
            request.dropped_thinking = [piece.block["id"] for piece in binding.mismatched]
            dropped = {piece.path for piece in binding.mismatched}
            pieces = [piece for piece in pieces if piece.path not in dropped]
        if total(pieces) > (self.window or WINDOW):
            message = "Your input exceeds the context window of this model. Please adjust your input and try again."
            raise Rejected(message, code="context_length_exceeded", param="input")
        self.use_cache(request, pieces)
        request.tools = [tool.get("name", tool["type"]) for tool in body.get("tools") or []]
        request.results = [_result_text(item) for item in items if item.get("type") in OUTPUTS]

        response = self._response(request, self._output(self.next_reply(request), binding))
        if body.get("store") is not False:
            self._histories[_conversation_id(body) or response["id"]] = items + response["output"]
        return response

    def _items(self, body: Json) -> list[Json]:
        previous = body.get("previous_response_id")
        if previous and previous not in self._histories:
            message = f"Previous response with id '{previous}' not found."
            raise Rejected(message, code="previous_response_not_found", param="previous_response_id")
        new = body.get("input") or []
        new = [{"role": "user", "content": new}] if isinstance(new, str) else new
        items = self._histories.get(previous or _conversation_id(body), []) + new
        require({"input": items or None}, "", "input")
        ids: set[str] = set()
        for item in items:
            if item.get("id") in ids:
                raise Rejected(f"Duplicate item found with id {item['id']}.", param="input")
            if item.get("id") and item.get("type") not in OUTPUTS:
                ids.add(item["id"])
        return items

    def _check_reasoning(self, items: list[Json]) -> None:
        ids = [item.get("id") for item in items]
        present = set(ids)
        owners = {follower: owner for owner, (_, followers) in self._reasoning.items() for follower in followers}
        for index, item in enumerate(items):
            if (owner := owners.get(ids[index])) and owner not in present:
                raise Rejected(
                    f"Item '{item['id']}' of type '{item.get('type')}' was provided without its required 'reasoning' "
                    f"item: '{owner}'.",
                    param="input",
                )
            if item.get("type") != "reasoning":
                continue
            if ids[index] not in self._reasoning and not self.accept_foreign_signatures:
                raise Rejected(f"Item with id '{ids[index]}' not found.", 404, param="input")
            following = items[index + 1] if index + 1 < len(items) else {"role": "user"}
            if following.get("role", "assistant") != "assistant" or following.get("type") in OUTPUTS:
                message = f"Item '{ids[index]}' of type 'reasoning' was provided without its required following item."
                raise Rejected(message, param="input")

    def _pieces(self, body: Json, items: list[Json]) -> Iterator[Piece]:
        for index, tool in enumerate(body.get("tools") or []):
            path = f"tools[{index}]"
            require(tool, path, "type", *(["name"] if tool.get("type") in ("function", "custom") else []))
            refuse_markers(tool, path)
            yield self.meter.piece(path, "tools", tool)
        if instructions := body.get("instructions"):
            if not isinstance(instructions, str):
                raise Rejected("Invalid type for 'instructions': expected a string.", param="instructions")
            yield self.meter.piece("instructions", "instructions", {"type": "text", "text": instructions})
        for index, item in enumerate(items):
            path, kind = f"input[{index}]", item.get("type", "message")
            refuse_markers(item, path)
            if kind == "message":
                require(item, path, "role", "content")
                yield from self._parts(f"{path}.content", item["role"], item["content"], body["model"])
            elif kind in OUTPUTS_IN_PARTS:
                require(item, path, "output")
                yield from self._parts(f"{path}.output", "tool", item["output"], body["model"])
            elif kind == "reasoning":
                signature, _ = self._reasoning.get(item.get("id"), ("", []))
                block = {"type": kind, "id": item.get("id"), "summary": item.get("summary"), "signature": signature}
                yield self.meter.piece(path, "assistant", block)
            else:
                yield self.meter.piece(path, "tool" if kind in OUTPUTS else "assistant", without(item, "id", "status"))

    def _parts(self, path: str, role: str, content: str | list[Json], model: str) -> Iterator[Piece]:
        side = "output" if role == "assistant" else "input"
        for index, part in enumerate(parts_of(content, f"{side}_text")):
            kind = part.get("type", "")
            if not kind.startswith(f"{side}_") and (role, kind) != ("assistant", "refusal"):
                raise Rejected(f"Invalid value: {kind!r}.", code="invalid_value", param=f"{path}[{index}].type")
            block, marker = breakpoint_of(part, f"{path}[{index}]", model)
            block = {"type": "text", "text": block["text"]} if "text" in block else block
            yield self.meter.piece(f"{path}[{index}]", role, block, marker)

    def _output(self, reply: Reply, binding: Binding) -> list[Json]:
        output: list[Json] = []
        if reply.text:
            content = [{"type": "output_text", "text": reply.text, "annotations": []}]
            output.append({"type": "message", "id": self.new_id("msg"), "role": "assistant", "content": content})
        for call in reply.calls:
            fields = {"call_id": call.id, "name": call.name, "arguments": json.dumps(call.input)}
            output.append({"type": "function_call", "id": self.new_id("fc"), **fields})
        output = [item | {"status": "completed"} for item in output]
        if reply.thinking is None:
            return output
        reasoning_id, signature = self.new_id("rs"), binding.sign_thinking("")
        self._reasoning[reasoning_id] = (signature, [item["id"] for item in output])
        summary = [{"type": "summary_text", "text": reply.thinking}]
        return [{"type": "reasoning", "id": reasoning_id, "summary": summary, "encrypted_content": signature}, *output]

    def _response(self, request: Request, output: list[Json]) -> Json:
        body, output_tokens = request.body, self.meter.count(output)
        cached = {"cached_tokens": request.cache_read, "cache_write_tokens": request.cache_written}
        return {
            "id": self.new_id("resp"),
            "object": "response",
            "created_at": int(self.clock()),
            "status": "completed",
            "model": body["model"],
            "output": output,
            "parallel_tool_calls": True,
            "tool_choice": body.get("tool_choice", "auto"),
            "tools": body.get("tools") or [],
            "previous_response_id": body.get("previous_response_id"),
            "input_transformations": [
                {"type": "reasoning", "id": dropped, "action": "removed", "reason": "prefix_mismatch"}
                for dropped in request.dropped_thinking
            ],
            "usage": {
                "input_tokens": request.tokens,
                "input_tokens_details": cached,
                "output_tokens": output_tokens,
                "output_tokens_details": {"reasoning_tokens": 0},
                "total_tokens": request.tokens + output_tokens,
            },
        }

    def turn(self, response: Json, results: Sequence[str] = ()) -> list[Json]:
        calls = [item for item in response["output"] if item["type"] == "function_call"]
        return response["output"] + [
            {"type": "function_call_output", "call_id": call["call_id"], "output": result}
            for call, result in zip(calls, results, strict=True)
        ]

    def events(self, request: Request, response: Json) -> Iterator[Json]:
        opening = response | {"status": "in_progress", "output": [], "usage": None}
        events = [
            ("created", {"response": opening}),
            *(event for index, item in enumerate(response["output"]) for event in _item_events(index, item)),
            ("completed", {"response": response}),
        ]
        for number, (name, fields) in enumerate(events):
            yield {"type": f"response.{name}", "sequence_number": number, **fields}


def _item_events(index: int, item: Json) -> Iterator[tuple[str, Json]]:
    blanks = {"message": {"content": []}, "function_call": {"arguments": ""}, "reasoning": {"summary": []}}
    yield "output_item.added", {"output_index": index, "item": item | blanks[item["type"]]}
    place = {"output_index": index, "item_id": item["id"]}
    if item["type"] == "function_call":
        yield "function_call_arguments.delta", place | {"delta": item["arguments"]}
        yield "function_call_arguments.done", place | {"arguments": item["arguments"], "name": item["name"]}
    else:
        if item["type"] == "message":
            part, part_event, text_event = item["content"][0], "content_part", "output_text"
            place |= {"content_index": 0, "logprobs": []}
        else:
            part, part_event, text_event = item["summary"][0], "reasoning_summary_part", "reasoning_summary_text"
            place |= {"summary_index": 0}
        yield f"{part_event}.added", place | {"part": part | {"text": ""}}
        yield f"{text_event}.delta", place | {"delta": part["text"]}
        yield f"{text_event}.done", place | {"text": part["text"]}
        yield f"{part_event}.done", place | {"part": part}
    yield "output_item.done", {"output_index": index, "item": item}


def _conversation_id(body: Json) -> str | None:
    conversation = body.get("conversation")
    return conversation["id"] if isinstance(conversation, dict) else conversation


def _result_text(item: Json) -> str:
    output = item.get("output")
    if item["type"] == "shell_call_output":
        return "\n".join(chunk["stdout"] + chunk["stderr"] for chunk in output)
    return "" if isinstance(output, dict) else text_of(output)


def _check_pairing(items: list[Json]) -> None:
    waiting: list[tuple[str, str]] = []
    for item in items:
        kind, call_id = item.get("type"), item.get("call_id", item.get("id"))
        if kind in CALLS:
            waiting.append((kind, call_id))
        elif kind in OUTPUTS:
            if (call := (kind.removesuffix("_output"), call_id)) not in waiting:
                message = f"No tool call found for {kind.replace('_', ' ')} with call_id {call_id}."
                raise Rejected(message, param="input")
            waiting.remove(call)
    if waiting:
        kind, call_id = waiting[0]
        raise Rejected(f"No tool output found for {kind.replace('_', ' ')} {call_id}.", param="input")
