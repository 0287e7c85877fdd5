"""The parts of a Gemini message.

Each field has two spellings, `functionCall` and `function_call`, and one request may mix them. This module reads both,
and writes a change under the spelling that the caller used.
"""

import base64
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from pydantic.alias_generators import to_camel

from stubble.formats.neutral import Block, Change
from stubble.formats.parts import split_data_url
from stubble.formats.plain import Json, dumps

# The API's documentation suggests the first two keys, and the SDK puts what a Python function returns under the third.
_TEXT_KEYS = ("output", "error", "result")
_THOUGHT_FIELDS = {"thought", "thoughtSignature"}
_TALK = {
    *("text", "inlineData", "fileData", "functionCall", "functionResponse"),
    *("executableCode", "codeExecutionResult", "toolCall", "toolResponse"),
}
_camel_case = lru_cache(maxsize=512)(to_camel)


def fields_of(value: Any) -> Json:
    """The fields that are set in a dict or an SDK object, by their camelCase names. Nested keys are left alone."""
    return {_camel_case(name): item for name, item in dict(value or {}).items() if item is not None}


def block_of(part: Json) -> Block:
    """A signature is no part of the block, so a client that drops old signatures keeps stubble's decisions."""
    fields = fields_of(part)
    if call := fields_of(fields.get("functionCall")):
        return Block("call", call_id=_id_of(call), tool=call["name"], arguments=call.get("args", {}))
    if result := fields_of(fields.get("functionResponse")):
        return _result(result)
    if "text" in fields or fields.keys() <= _THOUGHT_FIELDS:
        return Block("thinking" if fields.get("thought") else "text", fields.get("text", ""))
    if image := _image_of(part):
        return Block("other", images=(image,))
    return Block("other", opaque=_comparable(part))


def signed_thinking(part: Json) -> Block | None:
    """The thinking that a part's signature encrypts, which takes room in the prompt."""
    signature = fields_of(part).get("thoughtSignature")
    return Block("thinking", opaque=_base64(signature)) if signature else None


def is_unknown(part: Json) -> bool:
    names = fields_of(part).keys() - _THOUGHT_FIELDS
    return bool(names) and _TALK.isdisjoint(names)


def changed_part(part: Json, change: Change) -> Json:
    """The part's other fields stay as they are. Gemini rejects a call that has lost its signature."""
    if change.of == "arguments":
        key = _key_of(part, "functionCall")
        return {**part, key: {**part[key], "args": change.value}}
    if "functionResponse" in fields_of(part):
        key = _key_of(part, "functionResponse")
        return {**part, key: _changed_result(part[key], change)}
    return {**part, "text": change.value}


def media_part(url: str) -> Json:
    media_type, data = split_data_url(url)
    return {"inlineData": {"mimeType": media_type, "data": data}}


def _key_of(part: Json, name: str) -> str:
    return next(key for key, value in part.items() if _camel_case(key) == name and value is not None)


def _id_of(call_or_result: Json) -> str:
    """Ids are optional. Without one, the name says which call a result in an archive answers."""
    return str(call_or_result.get("id") or call_or_result["name"])


def _result(result: Json) -> Block:
    response, media = result.get("response", {}), result.get("parts", ())
    others = [_comparable(part) for part in media if not _image_of(part)]
    key = _text_key(response)
    return Block(
        "result",
        response[key] if key else dumps(response),
        call_id=_id_of(result),
        called=result["name"],
        images=tuple(filter(None, map(_image_of, media))),
        opaque=others or None,
        failed=bool(response.get("error")),
        failure_is_flagged=True,
        attachments=tuple(part for part in others if "inlineData" in part),
    )


def _text_key(response: Mapping[str, Any]) -> str | None:
    """The key of the text, if the response holds nothing else."""
    if len(response) != 1:
        return None
    return next((key for key in _TEXT_KEYS if isinstance(response.get(key), str)), None)


def _changed_result(result: Json, change: Change) -> Json:
    def was_stored(part: Json) -> bool:
        if _image_of(part):
            return "images" in change.of
        return "inlineData" in fields_of(part) and "attachments" in change.of

    response = result.get("response") or {}
    key = _text_key(response)
    if key is None:  # A result that failed must still read as one.
        key = "error" if response.get("error") else "output"
    changed = {**result, "response": {key: change.value}}
    changed["parts"] = [part for part in result.get("parts") or () if not was_stored(part)]
    if not changed["parts"]:
        del changed["parts"]
    return changed


def _image_of(part: Json) -> str | None:
    blob = fields_of(fields_of(part).get("inlineData"))
    if not blob.get("mimeType", "").startswith("image/"):
        return None
    return f"data:{blob['mimeType']};base64,{_base64(blob['data'])}"


def _comparable(part: Json) -> Json:
    """The part in one spelling, so that it has the same digest whether it came from the SDK or from a REST body."""
    fields = {name: fields_of(value) if isinstance(value, dict) else value for name, value in fields_of(part).items()}
    fields.pop("thoughtSignature", None)
    if "inlineData" in fields:
        fields["inlineData"]["data"] = _base64(fields["inlineData"]["data"])
    return fields


def _base64(data: bytes | str) -> str:
    """Standard base64 without line breaks. The SDK holds bytes, and writes them in the URL-safe alphabet."""
    if isinstance(data, bytes):
        return base64.b64encode(data).decode()
    return data.replace("-", "+").replace("_", "/").replace("\n", "")
