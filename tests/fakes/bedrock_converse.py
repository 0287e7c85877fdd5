"""Bedrock's Converse API in front of a Claude model, without streaming."""

import json
import re
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import botocore.session
from botocore.model import Shape
from botocore.validate import ParamValidator

from tests.fakes.claude import Claude, check_markers, check_thinking, read_prompt
from tests.fakes.exchange import Json, Rejected, Request
from tests.fakes.prompt import Piece
from tests.fakes.provider import FakeProvider, as_sent

ERROR_TYPES = {400: "ValidationException", 404: "ResourceNotFoundException", 429: "ThrottlingException"}
CALL_ID = re.compile(r"[a-zA-Z0-9_.:-]{1,64}")


class FakeBedrock(FakeProvider):
    format = "bedrock"
    model = "us.anthropic.claude-opus-5-6"
    route = "/model/(?P<modelId>.+)/converse"

    def send(self, arguments: Mapping[str, Any]) -> Json:
        # botocore has no `extra_headers` or `extra_body`: its validator must get to see them.
        return as_sent(self.receive(Request(as_sent(arguments), {})))

    def respond(self, request: Request) -> Json:
        body = request.body
        if (report := ParamValidator().validate(body, _input_shape())).has_errors():
            raise Rejected(f"Parameter validation failed:\n{report.generate_report()}")
        claude, settings = Claude.named(body["modelId"]), body.get("additionalModelRequestFields") or {}
        _check_messages(body.get("messages") or [], has_tools="toolConfig" in body)
        pieces = self._pieces(body)
        check_markers(pieces)
        betas = set(settings.get("anthropic_beta", ()))
        pieces, binding = check_thinking(self, request, claude, pieces, settings.get("thinking"), betas)
        written = read_prompt(self, request, claude, pieces, settings)
        request.tools = [piece.block["toolSpec"]["name"] for piece in pieces if "toolSpec" in piece.block]
        request.results = [_result_text(piece.block["toolResult"]) for piece in pieces if "toolResult" in piece.block]

        reply = self.next_reply(request)
        content: list[Json] = []
        if reply.thinking is not None:
            reasoning = {"text": reply.thinking, "signature": binding.sign_thinking(reply.thinking)}
            content.append({"reasoningContent": {"reasoningText": reasoning}})
        if reply.text:
            content.append({"text": reply.text})
        content += [{"toolUse": {"toolUseId": call.id, "name": call.name, "input": call.input}} for call in reply.calls]
        output_tokens = self.meter.count(content)
        return {
            "output": {"message": {"role": "assistant", "content": content}},
            "stopReason": reply.stop_reason or ("tool_use" if reply.calls else "end_turn"),
            "usage": {
                "inputTokens": request.tokens - request.cache_read - request.cache_written,
                "outputTokens": output_tokens,
                "totalTokens": request.tokens + output_tokens,
                "cacheReadInputTokens": request.cache_read,
                "cacheWriteInputTokens": request.cache_written,
                "cacheDetails": [{"ttl": ttl, "inputTokens": tokens} for ttl, tokens in written.items()],
            },
            "metrics": {"latencyMs": 1},
        }

    def _pieces(self, body: Json) -> list[Piece]:
        sections = [
            ("toolConfig.tools", "tools", body.get("toolConfig", {}).get("tools", [])),
            ("system", "instructions", body.get("system", [])),
            *(
                (f"messages.{index}.content", message["role"], message["content"])
                for index, message in enumerate(body["messages"])
            ),
        ]
        pieces: list[Piece] = []
        for path, role, blocks in sections:
            for index, block in enumerate(blocks):
                if "cachePoint" not in block:
                    pieces.append(self.meter.piece(f"{path}.{index}", role, _as_claude_sees_it(block)))
                    continue
                point = block["cachePoint"]
                if index == 0 or pieces[-1].marker:
                    raise Rejected(f"{path}.{index}: There is nothing available to cache ahead of this cache point.")
                if point["type"] != "default" or point.get("ttl", "5m") not in ("5m", "1h"):
                    raise Rejected(f"{path}.{index}.cachePoint: Member must satisfy enum value set")
                pieces[-1].marker = point.get("ttl", "5m")
        return pieces

    def error_body(self, rejection: Rejected) -> Json:
        return {"__type": ERROR_TYPES.get(rejection.status, "InternalServerException"), "message": rejection.message}

    def turn(self, response: Json, results: Sequence[str] = ()) -> list[Json]:
        message = response["output"]["message"]
        answers = [
            {"toolResult": {"toolUseId": call_id, "content": [{"text": result}]}}
            for call_id, result in zip(_ids(message, "toolUse"), results, strict=True)
        ]
        return [message, {"role": "user", "content": answers}] if answers else [message]


@cache
def _input_shape() -> Shape:
    return botocore.session.get_session().get_service_model("bedrock-runtime").operation_model("Converse").input_shape


def _as_claude_sees_it(block: Json) -> Json:
    if "text" in block:
        return {"type": "text", "text": block["text"]}
    if "reasoningContent" in block:
        reasoning = block["reasoningContent"].get("reasoningText", {})
        return {"type": "thinking", "thinking": reasoning.get("text", ""), "signature": reasoning.get("signature")}
    return block


def _result_text(result: Json) -> str:
    parts = [part for part in result["content"] if "text" in part or "json" in part]
    return "\n".join(part["text"] if "text" in part else json.dumps(part["json"]) for part in parts)


def _ids(message: Json, kind: str) -> list[str]:
    return [block[kind]["toolUseId"] for block in message["content"] if kind in block]


def _check_messages(messages: list[Json], has_tools: bool) -> None:
    if not messages or messages[0]["role"] != "user":
        raise Rejected("A conversation must start with a user message.")
    previous_role, waiting = None, []
    for index, message in enumerate(messages):
        path = f"messages.{index}"
        if message["role"] == previous_role:
            raise Rejected("A conversation must alternate between user and assistant roles.")
        _check_content(message, path, has_tools)
        blocks = [block for block in message["content"] if "cachePoint" not in block]
        if len(_ids(message, "toolResult")) > len(waiting):
            raise Rejected(
                f"The number of toolResult blocks at {path}.content exceeds the number of toolUse blocks of previous "
                "turn."
            )
        _require_results(waiting, _ids({"content": blocks[: len(waiting)]}, "toolResult"), path)
        previous_role, waiting = message["role"], _ids(message, "toolUse")
    _require_results(waiting, [], f"messages.{len(messages)}")


def _require_results(calls: list[str], results: list[str], path: str) -> None:
    if missing := [call for call in calls if call not in results]:
        raise Rejected(f"Expected toolResult blocks at {path}.content for the following Ids: {', '.join(missing)}")


def _check_content(message: Json, path: str, has_tools: bool) -> None:
    if not message["content"]:
        raise Rejected(f"The content field in the Message object at {path} is empty.")
    for index, block in enumerate(message["content"]):
        if "text" in block and not block["text"].strip():
            raise Rejected(f"The text field in the ContentBlock object at {path}.content.{index} is blank.")
    calls = _ids(message, "toolUse")
    if calls and not has_tools:
        raise Rejected("The toolConfig field must be defined when using toolUse and toolResult content blocks.")
    if len(set(calls)) < len(calls) or not all(map(CALL_ID.fullmatch, calls)):
        raise Rejected(f"The toolUse blocks at {path}.content must have distinct Ids that match {CALL_ID.pattern}")
