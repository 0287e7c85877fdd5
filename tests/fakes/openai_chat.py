"""OpenAI's Chat Completions API. Asked for a Claude model, it acts as a gateway to one."""

import json
from collections.abc import Iterator, Sequence

from tests.fakes.binding import Binding
from tests.fakes.claude import Claude, check_markers, check_thinking, read_prompt, ttl_of
from tests.fakes.exchange import Json, Rejected, Reply, Request
from tests.fakes.openai_rules import WINDOW, OpenAIProvider, breakpoint_of, check_fields, refuse_markers, require
from tests.fakes.prompt import Piece, parts_of, text_of, total, without

FIELDS = {
    *("messages", "audio", "frequency_penalty", "function_call", "functions", "logit_bias", "logprobs", "n", "seed"),
    *("max_completion_tokens", "max_tokens", "modalities", "prediction", "presence_penalty", "reasoning_effort"),
    *("response_format", "stop", "verbosity", "web_search_options"),
}
GATEWAY_FIELDS = {"cache_control", "thinking", "reasoning"}
PART_TYPES = {
    "system": ("text",),
    "developer": ("text",),
    "user": ("text", "image_url", "input_audio", "file"),
    "assistant": ("text", "refusal"),
    "tool": ("text",),
}


class FakeChat(OpenAIProvider):
    format = "openai-chat"
    model = "gpt-5.6-sol"
    route = "/v1/chat/completions"

    def respond(self, request: Request) -> Json:
        body = request.body
        claude = Claude.named(body["model"]) if "claude" in body.get("model", "") else None
        check_fields(body, FIELDS | GATEWAY_FIELDS if claude else FIELDS, ttls=("30m",))
        _check_messages(body.get("messages"))
        pieces, binding = list(self._pieces(body, gateway=bool(claude))), None
        if claude:
            check_markers(pieces, body.get("cache_control"))
            pieces, binding = check_thinking(self, request, claude, pieces, body.get("thinking"), request.betas)
            read_prompt(self, request, claude, pieces, body)
        else:
            self._check_window(total(pieces))
            self.use_cache(request, pieces)
        request.tools = [tool[tool["type"]]["name"] for tool in body.get("tools") or []]
        request.results = [text_of(message["content"]) for message in body["messages"] if message["role"] == "tool"]

        reply = self.next_reply(request)
        message = _message(reply, binding)
        output_tokens = self.meter.count(message)
        finish_reason = reply.stop_reason or ("tool_calls" if reply.calls else "stop")
        cached = {"cached_tokens": request.cache_read, "cache_write_tokens": request.cache_written}
        return {
            "id": self.new_id("chatcmpl"),
            "object": "chat.completion",
            "created": int(self.clock()),
            "model": body["model"],
            "choices": [{"index": 0, "message": message, "finish_reason": finish_reason}],
            "usage": {
                "prompt_tokens": request.tokens,
                "completion_tokens": output_tokens,
                "total_tokens": request.tokens + output_tokens,
                "prompt_tokens_details": cached,
            },
        }

    def _pieces(self, body: Json, gateway: bool) -> Iterator[Piece]:
        def piece(path: str, role: str, block: Json, *, is_part: bool = False) -> Piece:
            if gateway:
                refuse_markers(block, path, but="cache_control")
                block, marker = without(block, "cache_control"), ttl_of(block.get("cache_control"), path)
            elif is_part:
                block, marker = breakpoint_of(block, path, body["model"])
            else:
                refuse_markers(block, path)
                block, marker = without(block), None
            return self.meter.piece(path, role, block, marker)

        for index, tool in enumerate(body.get("tools") or []):
            require(tool, f"tools[{index}]", "type", tool.get("type", "function"))
            yield piece(f"tools[{index}]", "tools", tool)
        for index, message in enumerate(body["messages"]):
            path, role = f"messages[{index}]", message["role"]
            refuse_markers(message, path)
            role = "instructions" if index == 0 and role in ("system", "developer") else role
            for position, block in enumerate(message.get("thinking_blocks") or []):
                yield piece(f"{path}.thinking_blocks[{position}]", role, block)
            for position, part in enumerate(parts_of(message.get("content") or None)):
                yield piece(f"{path}.content[{position}]", role, part, is_part=True)
            for position, call in enumerate(message.get("tool_calls") or []):
                yield piece(f"{path}.tool_calls[{position}]", role, without(call, "index"))

    def _check_window(self, tokens: int) -> None:
        if tokens > (window := self.window or WINDOW):
            raise Rejected(
                f"This model's maximum context length is {window} tokens. However, your messages resulted in {tokens} "
                "tokens. Please reduce the length of the messages.",
                code="context_length_exceeded",
                param="messages",
            )

    def turn(self, response: Json, results: Sequence[str] = ()) -> list[Json]:
        message = response["choices"][0]["message"]
        answers = zip(message.get("tool_calls", []), results, strict=True)
        return [message, *({"role": "tool", "tool_call_id": call["id"], "content": text} for call, text in answers)]

    def events(self, request: Request, response: Json) -> Iterator[Json | str]:
        chunk = without(response, "usage") | {"object": "chat.completion.chunk"}
        choice = response["choices"][0]
        calls = enumerate(choice["message"].get("tool_calls", []))
        deltas = [without(choice["message"], "tool_calls"), *({"tool_calls": [{"index": n, **c}]} for n, c in calls)]
        for delta in deltas:
            yield chunk | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
        yield chunk | {"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]}
        if (request.body.get("stream_options") or {}).get("include_usage"):
            yield chunk | {"choices": [], "usage": response["usage"]}
        yield "[DONE]"


def _message(reply: Reply, binding: Binding | None) -> Json:
    message: Json = {"role": "assistant", "content": reply.text or (None if reply.calls else "")}
    if reply.calls:
        message["tool_calls"] = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": json.dumps(call.input)}}
            for call in reply.calls
        ]
    if binding and reply.thinking is not None:
        signature = binding.sign_thinking(reply.thinking)
        message["thinking_blocks"] = [{"type": "thinking", "thinking": reply.thinking, "signature": signature}]
    return message


def _check_messages(messages: list[Json] | None) -> None:
    if not messages:
        raise Rejected("Invalid 'messages': empty array.", code="empty_array", param="messages")
    waiting: list[str] = []
    for index, message in enumerate(messages):
        path = f"messages[{index}]"
        _check_content(message, path)
        if message["role"] != "tool":
            _require_answered(waiting)
            waiting = [call["id"] for call in message.get("tool_calls") or []]
        elif message.get("tool_call_id") in waiting:
            waiting.remove(message["tool_call_id"])
        else:
            raise Rejected(
                "Invalid parameter: messages with role 'tool' must be a response to a preceding message with "
                "'tool_calls'.",
                param=f"{path}.role",
            )
    _require_answered(waiting)


def _check_content(message: Json, path: str) -> None:
    role = message.get("role")
    if role not in PART_TYPES:
        raise Rejected(f"Invalid value: {role!r}.", code="invalid_value", param=f"{path}.role")
    if not message.get("tool_calls"):
        require(message, path, "content")
    for name in ("content", "tool_calls"):
        if message.get(name) == []:
            raise Rejected(f"Invalid '{path}.{name}': empty array.", code="empty_array", param=f"{path}.{name}")
    for index, part in enumerate(parts_of(message.get("content"))):
        if part.get("type") not in PART_TYPES[role]:
            param = f"{path}.content[{index}].type"
            raise Rejected(f"Invalid value: {part.get('type')!r}.", code="invalid_value", param=param)


def _require_answered(waiting: list[str]) -> None:
    if waiting:
        raise Rejected(
            "An assistant message with 'tool_calls' must be followed by tool messages responding to each "
            f"'tool_call_id'. The following tool_call_ids did not have response messages: {', '.join(waiting)}",
            param="messages",
        )
