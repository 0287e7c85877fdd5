"""Anthropic's Messages API."""

import json
from collections.abc import Iterator, Sequence
from functools import cached_property

from tests.fakes.anthropic_edits import COMPACT, amount, apply_edits, edits_of, from_last_compaction
from tests.fakes.anthropic_rules import check_fields, check_prompt
from tests.fakes.anthropic_threads import Threads
from tests.fakes.binding import Binding, bind
from tests.fakes.claude import BINDING_BETA, Claude, check_markers, check_thinking, read_prompt, ttl_of
from tests.fakes.exchange import Json, Rejected, Reply, Request
from tests.fakes.prompt import Piece, parts_of, text_of, total, without
from tests.fakes.provider import FakeProvider

ERROR_TYPES = {400: "invalid_request_error", 404: "not_found_error", 429: "rate_limit_error", 529: "overloaded_error"}


class FakeAnthropic(FakeProvider):
    format = "anthropic"
    model = "claude-opus-5-6"
    route = "/v1/messages"

    # What a compaction writes, without using up the script. A `stop_reason` makes an on-demand one fail.
    summary = Reply("Summary of the conversation so far.")

    @cached_property
    def _threads(self) -> Threads:
        return Threads()

    def respond(self, request: Request) -> Json:
        check_fields(request)
        body = self._threads.whole_body(request)
        claude = Claude.named(body["model"])
        check_prompt(body, claude)
        edits = edits_of(request)
        pieces = self._pieces(body)
        check_markers(pieces, body.get("cache_control"))
        pieces = from_last_compaction(pieces, request.betas)
        pieces, binding = check_thinking(self, request, claude, pieces, body.get("thinking"), request.betas)
        pieces, applied = apply_edits(pieces, edits, self.meter)

        if body.get("compaction"):
            outcome = self._compact_on_demand(request, claude, pieces, binding)
        elif COMPACT in edits and total(pieces) > amount(edits[COMPACT], "trigger", 150_000):
            outcome = self._compact_at_trigger(request, claude, pieces, edits[COMPACT])
        else:
            outcome = self._sample(request, claude, pieces, binding)

        response = {"id": self.new_id("msg"), "type": "message", "role": "assistant", "model": body["model"]}
        response |= {"stop_sequence": None, **outcome}
        if body.get("context_management"):
            response["context_management"] = {"applied_edits": applied}
        if BINDING_BETA in request.betas:
            response["input_transformations"] = [
                {"type": "thinking_dropped", "path": path, "reason": "prefix_binding_mismatch"}
                for path in request.dropped_thinking
            ]
        self._threads.hold(request, body, response)
        return response

    def _pieces(self, body: Json) -> list[Piece]:
        sections = [
            ("tools", "tools", body.get("tools") or []),
            ("system", "instructions", parts_of(body.get("system") or None)),
            *(
                (f"messages.{index}.content", message["role"], parts_of(message["content"] or None))
                for index, message in enumerate(body["messages"])
            ),
        ]
        return [
            self.meter.piece(f"{path}.{index}", role, _canonical(block), ttl_of(block.get("cache_control"), path))
            for path, role, blocks in sections
            for index, block in enumerate(blocks)
        ]

    def _read(self, request: Request, claude: Claude, pieces: list[Piece]) -> Json:
        written = read_prompt(self, request, claude, pieces, request.body)
        request.tools = [piece.block.get("name", piece.kind) for piece in pieces if piece.role == "tools"]
        request.results = [text_of(piece.block.get("content")) for piece in pieces if piece.kind == "tool_result"]
        return {
            "input_tokens": request.tokens - request.cache_read - request.cache_written,
            "cache_read_input_tokens": request.cache_read,
            "cache_creation_input_tokens": request.cache_written,
            "cache_creation": {f"ephemeral_{ttl}_input_tokens": written.get(ttl, 0) for ttl in ("5m", "1h")},
        }

    def _sample(self, request: Request, claude: Claude, pieces: list[Piece], binding: Binding) -> Json:
        usage = self._read(request, claude, pieces)
        reply = self.next_reply(request) if request.body["max_tokens"] else Reply(stop_reason="max_tokens")
        content: list[Json] = []
        if reply.thinking is not None:
            signature = binding.sign_thinking(reply.thinking)
            content.append({"type": "thinking", "thinking": reply.thinking, "signature": signature})
        if reply.text:
            content.append({"type": "text", "text": reply.text})
        content += [{"type": "tool_use", "id": call.id, "name": call.name, "input": call.input} for call in reply.calls]
        return {
            "content": content,
            "stop_reason": reply.stop_reason or ("tool_use" if reply.calls else "end_turn"),
            "usage": usage | {"output_tokens": self.meter.count(content)},
        }

    def _summarize(self, request: Request, claude: Claude, pieces: list[Piece]) -> Json:
        """Only `iterations` tells what a compaction cost."""
        usage = self._read(request, claude, pieces) | {"output_tokens": self.meter.count(self.summary.text)}
        counts = ("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
        return dict.fromkeys(counts, 0) | {"iterations": [{"type": "compaction", **usage}]}

    def _compact_on_demand(self, request: Request, claude: Claude, pieces: list[Piece], binding: Binding) -> Json:
        usage, text = self._summarize(request, claude, pieces), self.summary.text
        if self.summary.stop_reason:
            return {"content": [], "stop_reason": self.summary.stop_reason, "usage": usage}
        block = {"type": "compaction", "content": text, "signature": binding.sign_summary(text)}
        return {"content": [block], "stop_reason": "compaction", "usage": usage}

    def _compact_at_trigger(self, request: Request, claude: Claude, pieces: list[Piece], edit: Json) -> Json:
        usage = self._summarize(request, claude, pieces)
        block = {"type": "compaction", "content": self.summary.text}
        if edit.get("pause_after_compaction"):
            return {"content": [block], "stop_reason": "compaction", "usage": usage}
        pieces = [*(piece for piece in pieces if not piece.in_messages), self.meter.piece("", "assistant", block)]
        outcome = self._sample(request, claude, pieces, bind(pieces, accept_foreign=False))
        iterations = [*usage["iterations"], {"type": "message", **outcome["usage"]}]
        return outcome | {
            "content": [block, *outcome["content"]],
            "usage": outcome["usage"] | {"iterations": iterations},
        }

    def error_body(self, rejection: Rejected) -> Json:
        error: Json = {"type": ERROR_TYPES.get(rejection.status, "api_error"), "message": rejection.message}
        if rejection.code:
            error["details"] = {"error_code": rejection.code}
        return {"type": "error", "error": error, "request_id": self.new_id("req")}

    def turn(self, response: Json, results: Sequence[str] = ()) -> list[Json]:
        calls = [block for block in response["content"] if block["type"] == "tool_use"]
        answers = [
            {"type": "tool_result", "tool_use_id": call["id"], "content": result}
            for call, result in zip(calls, results, strict=True)
        ]
        reply = {"role": "assistant", "content": response["content"]}
        return [reply, {"role": "user", "content": answers}] if answers else [reply]

    def events(self, request: Request, response: Json) -> Iterator[Json]:
        usage = response["usage"]
        opening = {"content": [], "stop_reason": None, "usage": without(usage, "iterations") | {"output_tokens": 1}}
        yield {"type": "message_start", "message": without(response, "context_management") | opening}
        for index, block in enumerate(response["content"]):
            blanks, deltas = _in_deltas(block)
            yield {"type": "content_block_start", "index": index, "content_block": block | blanks}
            yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
            yield {"type": "content_block_stop", "index": index}
        yield {
            "type": "message_delta",
            "delta": {"stop_reason": response["stop_reason"], "stop_sequence": None},
            "usage": without(usage, "cache_creation"),
            "context_management": response.get("context_management"),
        }
        yield {"type": "message_stop"}


def _canonical(block: Json) -> Json:
    """The block without the differences that the API ignores."""
    block = without(block, "cache_control", "caller")
    if block.get("type") == "tool_result":
        block["content"] = [without(part) for part in parts_of(block.get("content") or None)]
        block["is_error"] = block.get("is_error") or None
    return block


def _in_deltas(block: Json) -> tuple[Json, list[Json]]:
    """The fields that a streamed block starts without, and the deltas that fill them."""
    match block["type"]:
        case "text":
            return {"text": ""}, [{"type": "text_delta", "text": block["text"]}]
        case "thinking":
            fields = ("thinking", "signature")
            return dict.fromkeys(fields, ""), [{"type": f"{name}_delta", name: block[name]} for name in fields]
        case "tool_use":
            return {"input": {}}, [{"type": "input_json_delta", "partial_json": json.dumps(block["input"])}]
        case _:
            return {"content": None}, [{"type": "compaction_delta", "content": block["content"]}]
