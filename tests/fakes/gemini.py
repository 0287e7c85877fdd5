"""Gemini's generateContent, streamGenerateContent and countTokens."""

import base64
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from tests.fakes.exchange import Json, Rejected, Reply, Request
from tests.fakes.gemini_rules import (
    SCHEMA,
    camel_case,
    check_request,
    check_signatures,
    declarations,
    of_kind,
    parsed,
    signature_for,
)
from tests.fakes.prompt import Piece, total, without
from tests.fakes.provider import FakeProvider, as_sent

WINDOW = 1_048_576
MINIMUM_CACHED = 4096
STATUSES = {400: "INVALID_ARGUMENT", 403: "PERMISSION_DENIED", 404: "NOT_FOUND", 429: "RESOURCE_EXHAUSTED"}


class FakeGemini(FakeProvider):
    """`request.body` is the REST body, with the `model` from the path, and `stream` if the path asks for one."""

    format = "gemini"
    model = "gemini-3.5-flash"
    route = (
        "/v1(?:beta)?/models/(?P<model>[^:]+):"
        "(?:generateContent|(?P<stream>streamGenerateContent)|(?P<count>countTokens))"
    )

    def __init__(self, *args: Any, gives_ids: bool = True, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.gives_ids = gives_ids
        self.counted: list[Request] = []  # Calls of countTokens, which are not among the `requests`.
        self.explicit_caches: dict[str, int] = {}  # The tokens in each `cachedContent`, by its name.

    def send(self, arguments: Mapping[str, Any]) -> Json:
        """Takes a REST body with a `model`, or the SDK's arguments without their shorthands."""
        body = as_sent(arguments)
        for name, value in (body.pop("config", None) or {}).items():
            (body if camel_case(name) in SCHEMA["request"] else body.setdefault("generationConfig", {}))[name] = value
        return as_sent(self.receive(Request(body, {})))

    def receive(self, request: Request) -> Json:
        request.body = without(request.body)
        with self._lock:
            response = super().receive(request)
            if "count" in request.body:
                self.counted.append(self.requests.pop())
            return response

    def respond(self, request: Request) -> Json:
        body = without(request.body, "stream", "count")
        if "count" in request.body:
            request.tokens = total(self._pieces(parsed(body.get("generateContentRequest", body))))
            return {"totalTokens": request.tokens}
        body = parsed(body)
        if not (version := re.match(r"(?:models/)?gemini-(\d+)", body.get("model", ""))):
            raise Rejected(f"models/{body.get('model')} is not found for API version v1beta.", 404)
        check_request(body)
        check_signatures(body["contents"], required=int(version[1]) >= 3, accept_foreign=self.accept_foreign_signatures)
        self._read_prompt(request, body)
        request.tools = [declaration["name"] for declaration in declarations(body)]
        results = (result for content in body["contents"] for result in of_kind(content, "functionResponse"))
        request.results = [_result_text(result.get("response", {})) for result in results]

        reply = self.next_reply(request)
        parts = self._parts(reply)
        counts = {
            "promptTokenCount": request.tokens,
            "candidatesTokenCount": self.meter.count([reply.text, *([c.name, c.input] for c in reply.calls)]),
            "thoughtsTokenCount": self.meter.count(reply.thinking),
        }
        counts |= {"totalTokenCount": sum(counts.values()), "cachedContentTokenCount": request.cache_read}
        return {
            "candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": reply.stop_reason or "STOP"}],
            "usageMetadata": {name: count for name, count in counts.items() if count},
            "modelVersion": body["model"],
            "responseId": self.new_id("response"),
        }

    def _read_prompt(self, request: Request, body: Json) -> None:
        """Check the window, and go through the cache, which keeps every prefix unasked and reports no writes."""
        name = body.get("cachedContent")
        if name and name not in self.explicit_caches:
            raise Rejected("CachedContent not found (or permission denied)", 403)
        pieces, explicit = list(self._pieces(body)), self.explicit_caches.get(name, 0)
        request.tokens = explicit + total(pieces)
        if request.tokens > (window := self.window or WINDOW):
            raise Rejected(
                f"The input token count ({request.tokens}) exceeds the maximum number of tokens allowed ({window})."
            )
        everywhere = dict.fromkeys(range(len(pieces)), "1h")
        read, _ = self.cache.use(
            pieces, lookups=everywhere, writes=everywhere, minimum=MINIMUM_CACHED, scope=f"{body['model']} {name}"
        )
        request.cache_read = explicit + read

    def _pieces(self, body: Json) -> Iterator[Piece]:
        for tool in body.get("tools", ()):
            yield self.meter.piece("tools", "tools", tool)
        sections = [("instructions", body.get("systemInstruction", {}))]
        sections += [(content.get("role", "user"), content) for content in body.get("contents", ())]
        for index, (role, content) in enumerate(sections, -1):
            for part in content.get("parts", ()):
                yield self.meter.piece(f"contents[{index}]", role, _as_the_model_sees_it(part))

    def _parts(self, reply: Reply) -> list[Json]:
        """The first call is signed, or the last part of a reply that makes no call."""
        parts: list[Json] = [] if reply.thinking is None else [{"text": reply.thinking, "thought": True}]
        if reply.text or not reply.calls:
            parts.append({"text": reply.text})
        calls = [
            {"functionCall": {**({"id": call.id} if self.gives_ids else {}), "name": call.name, "args": call.input}}
            for call in reply.calls
        ]
        signed = calls[0] if calls else parts[-1]
        signed["thoughtSignature"] = base64.b64encode(signature_for(signed, self.new_id("step").encode())).decode()
        return parts + calls

    def error_body(self, rejection: Rejected) -> Json:
        status = STATUSES.get(rejection.status, "INTERNAL")
        return {"error": {"code": rejection.status, "message": rejection.message, "status": status}}

    def turn(self, response: Json, results: Sequence[str] = ()) -> list[Json]:
        content = response["candidates"][0]["content"]
        answers = [
            {"functionResponse": {**without(call, "args"), "response": {"output": result}}}
            for call, result in zip(of_kind(content, "functionCall"), results, strict=True)
        ]
        return [content, {"role": "user", "parts": answers}] if answers else [content]

    def events(self, request: Request, response: Json) -> Iterator[Json | str]:
        """Calls come together in one event. The signature of a text comes late, on an empty part."""
        candidate, usage = response["candidates"][0], response["usageMetadata"]
        parts = candidate["content"]["parts"]
        last = [part for part in parts if "functionCall" in part] or [parts[-1] | {"text": ""}]
        so_far = dict.fromkeys(("promptTokenCount", "totalTokenCount"), request.tokens)
        for part in (part for part in parts if part.get("text")):
            content = {"role": "model", "parts": [without(part, "thoughtSignature")]}
            yield response | {"candidates": [{"content": content}], "usageMetadata": so_far}
        content = {"role": "model", "parts": last}
        yield response | {"candidates": [candidate | {"content": content}], "usageMetadata": usage}


def _as_the_model_sees_it(part: Json) -> Json:
    if "text" in part:
        return {"type": "text", "text": part["text"]}
    if result := part.get("functionResponse"):
        return {**result, "parts": [_as_the_model_sees_it(each) for each in result.get("parts", ())]}
    block = without(part, "thoughtSignature")
    return {"type": "file", **block} if block.keys() & {"inlineData", "fileData"} else block


def _result_text(response: Json) -> str:
    text, *others = response.values() or [None]
    return text if isinstance(text, str) and not others else json.dumps(response)
