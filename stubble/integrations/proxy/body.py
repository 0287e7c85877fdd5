"""Reading a request's body as the arguments of `prepare`, and writing the prepared one back."""

import json
from collections.abc import Mapping

from pydantic_core import PydanticSerializationError, to_json

from stubble.formats.anthropic_options import BETA_HEADER
from stubble.formats.plain import Json
from stubble.integrations.proxy.compression import Decoder

# `prepare` takes these for arguments of an SDK. In a body they are ordinary fields, so they are kept away from it.
_SDK_ARGUMENTS = ("extra_headers", "extra_body", "betas")
# Gemini's countTokens may hold the whole request in this field.
_WRAPPER = "generateContentRequest"


class Body:
    """An HTTP body as the arguments that `Conversation.prepare` takes. `model` is the one that the path names."""

    def __init__(self, content: bytes, headers: Mapping[str, str], model: str | None) -> None:
        fields = json.loads(Decoder(headers.get("content-encoding")).decode(content))
        self._outer: Json | None = None
        self.arguments: Json = fields
        if model and _WRAPPER in fields:
            self._outer, self.arguments = fields, fields[_WRAPPER]
        self._set_aside = {name: self.arguments.pop(name) for name in _SDK_ARGUMENTS if name in self.arguments}
        self._adds_model = bool(model) and "model" not in self.arguments
        if self._adds_model:
            self.arguments["model"] = model
        if betas := headers.get(BETA_HEADER):
            self.arguments["extra_headers"] = {BETA_HEADER: betas}

    def is_same(self, fields: Json, headers: Mapping[str, str]) -> bool:
        """Whether these prepared fields and headers are what the client sent."""
        if headers:
            fields = {**fields, "extra_headers": headers}
        return fields == self.arguments

    def encode(self, fields: Json) -> bytes:
        fields = fields | self._set_aside
        if self._adds_model:
            del fields["model"]
        if self._outer:
            fields = self._outer | {_WRAPPER: fields}
        try:
            return to_json(fields)
        except PydanticSerializationError:
            # The json module takes five times as long, but can write an emoji that a client has cut in half.
            return json.dumps(fields).encode()
