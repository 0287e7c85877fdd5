"""What Gemini's generateContent accepts."""

import base64
import binascii
import hashlib
import re
from functools import cache
from typing import Any

from tests.fakes.exchange import Json, Rejected

PART_KINDS = {
    *("text", "inlineData", "fileData", "functionCall", "functionResponse"),
    *("executableCode", "codeExecutionResult", "toolCall", "toolResponse"),
}
# For each kind of object, its fields and their kinds. A kind that is not listed here is taken as it is.
SCHEMA: dict[str, dict[str, str | None]] = {
    "request": {
        **dict.fromkeys(("model", "toolConfig", "safetySettings", "cachedContent", "labels", "serviceTier", "store")),
        "contents": "content",
        "systemInstruction": "content",
        "tools": "tool",
        "generationConfig": "struct",
    },
    "content": {"role": None, "parts": "part"},
    "part": {
        **dict.fromkeys((*PART_KINDS, "thought", "videoMetadata", "mediaResolution", "partMetadata")),
        "functionCall": "call",
        "functionResponse": "response",
        "inlineData": "blob",
        "thoughtSignature": "bytes",
    },
    "call": {"id": None, "name": None, "args": "struct"},
    "response": {**dict.fromkeys(("id", "name", "willContinue", "scheduling")), "response": "struct", "parts": "media"},
    "media": {"inlineData": "blob", "fileData": None},
    "blob": {"mimeType": None, "displayName": None, "data": "bytes"},
    "tool": {
        **dict.fromkeys(("googleSearch", "codeExecution", "urlContext", "fileSearch", "computerUse", "googleMaps")),
        "functionDeclarations": "declaration",
    },
    "declaration": dict.fromkeys(
        ("name", "description", "parameters", "parametersJsonSchema", "response", "responseJsonSchema", "behavior")
    ),
}
REPEATED = {"contents", "parts", "tools", "functionDeclarations"}
NO_SIGNATURE = b"skip_thought_signature_validator"


@cache
def camel_case(name: str) -> str:
    return re.sub(r"_([a-z])", lambda found: found[1].upper(), name)


def parsed(value: Any, kind: str | None = "request", path: str = "") -> Any:
    """The value as the server reads it: names in camelCase, no nulls, lists where they belong, and bytes decoded."""
    if kind is None:
        return value
    if kind == "bytes":
        return _decoded(value, path)
    if not isinstance(value, dict):
        raise Rejected(f"Invalid value at '{path}' ({kind}), {value!r:.40}")
    if kind == "struct":
        return value
    fields = {}
    for key, item in value.items():
        if item is None:
            continue
        name = camel_case(key)
        if name not in SCHEMA[kind]:
            raise Rejected(f"Invalid JSON payload received. Unknown name \"{key}\" at '{path}': Cannot find field.")
        if name in fields:
            raise Rejected(f"Invalid JSON payload received. '{path}.{key}' is set twice.")
        if name in REPEATED:
            items = enumerate(item if isinstance(item, list) else [item])
            fields[name] = [parsed(each, SCHEMA[kind][name], f"{path}.{name}[{index}]") for index, each in items]
        else:
            fields[name] = parsed(item, SCHEMA[kind][name], f"{path}.{name}")
    return fields


def _decoded(value: str | bytes, path: str) -> bytes:
    """Either alphabet of base64 will do. Bytes are what the SDK takes, and encodes on the way."""
    try:
        return value if isinstance(value, bytes) else base64.b64decode(value, "-_", validate=True)
    except binascii.Error:
        raise Rejected(f"Invalid value at '{path}' (TYPE_BYTES), Base64 decoding failed") from None


def check_request(body: Json) -> None:
    if not body.get("contents"):
        raise Rejected("* GenerateContentRequest.contents: contents is not specified")
    if "cachedContent" in body and body.keys() & {"systemInstruction", "tools", "toolConfig"}:
        raise Rejected(
            "CachedContent can not be used with GenerateContent request setting system_instruction, tools or "
            "tool_config."
        )
    names = [declaration["name"] for declaration in declarations(body)]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise Rejected(f"Duplicate function declaration found: {repeated[0]}")
    previous: Json = {"role": None, "parts": []}
    for index, content in enumerate(body["contents"]):
        _check_content(content, f"* GenerateContentRequest.contents[{index}]")
        _check_order(previous, content)
        previous = content
    _check_order(previous, {"parts": []})


def declarations(body: Json) -> list[Json]:
    return [each for tool in body.get("tools", ()) for each in tool.get("functionDeclarations", ())]


def of_kind(content: Json, kind: str) -> list[Json]:
    return [part[kind] for part in content["parts"] if kind in part]


def _check_content(content: Json, path: str) -> None:
    if content.get("role", "user") not in ("user", "model", "tool", "function"):
        raise Rejected("Please use a valid role: user, model.")
    if not content.get("parts"):
        raise Rejected(f"{path}.parts: contents.parts must not be empty.")
    for index, part in enumerate(content["parts"]):
        if len(PART_KINDS & part.keys()) != 1:
            raise Rejected(f"{path}.parts[{index}].data: required oneof field 'data' must have one initialized field")
        if any(kind in part and not part[kind].get("name") for kind in ("functionCall", "functionResponse")):
            raise Rejected(f"{path}.parts[{index}]: Name cannot be empty.")


def _check_order(previous: Json, content: Json) -> None:
    asked, answers = of_kind(previous, "functionCall"), of_kind(content, "functionResponse")
    follows_input = previous.get("role", "user") not in (None, "model")
    if of_kind(content, "functionCall") and not (content.get("role") == "model" and follows_input):
        raise Rejected(
            "Please ensure that function call turn comes immediately after a user turn or after a function response "
            "turn."
        )
    if answers and not asked:
        raise Rejected("Please ensure that function response turn comes immediately after a function call turn.")
    if sorted(call["name"] for call in asked) != sorted(answer["name"] for answer in answers):
        raise Rejected(
            "Please ensure that the number of function response parts is equal to the number of function call parts "
            "of the function call turn."
        )


def signature_for(part: Json, serial: bytes) -> bytes:
    """It fits only a part of the same kind, and a call only of the same function. It does not cover the history."""
    subject = f"call {part['functionCall']['name']}" if "functionCall" in part else "other"
    # The first bytes are written differently in the two alphabets of base64.
    return b"\xfb\xff\xfe" + hashlib.sha256(serial + subject.encode()).digest() + serial


def check_signatures(contents: list[Json], *, required: bool, accept_foreign: bool) -> None:
    """Any signature must be intact. Only in the current turn must each reply's first call have one."""
    inputs = (n for n, each in enumerate(contents) if each.get("role") != "model")
    turn_start = max((n for n in inputs if not of_kind(contents[n], "functionResponse")), default=0)
    for index, content in enumerate(contents):
        for part in () if accept_foreign else content["parts"]:
            signature = part.get("thoughtSignature")
            stand_ins = (None, NO_SIGNATURE, base64.urlsafe_b64decode(NO_SIGNATURE))
            if signature not in stand_ins and signature != signature_for(part, signature[35:]):
                raise Rejected("Corrupted thought signature.")
        first = next((part for part in content["parts"] if "functionCall" in part), None)
        if required and index > turn_start and first and "thoughtSignature" not in first:
            raise Rejected(
                "Function call is missing a thought_signature in functionCall parts. Additional data, function call "
                f"`default_api:{first['functionCall']['name']}` , position {index + 1}."
            )
