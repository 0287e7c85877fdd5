"""A prompt as a flat list of pieces, each with a fingerprint and a size."""

import json
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from xxhash import xxh3_64_hexdigest

from tests.fakes.exchange import Json, Rejected

MEDIA_TOKENS = 1_500
MEDIA_TYPES = ("image", "image_url", "input_image", "computer_screenshot", "base64", "input_file", "file")
UNCOUNTED_FIELDS = {"type", "id", "tool_use_id", "call_id", "toolUseId", "signature", "encrypted_content"}

_encode = json.JSONEncoder(sort_keys=True, ensure_ascii=False, check_circular=False, default=bytes.hex).encode


@dataclass(slots=True)
class Piece:
    path: str
    role: str  # "tools" and "instructions" come ahead of the roles of messages.
    block: Json
    digest: str
    tokens: int
    marker: str | None = None  # The TTL that a cache marker here asks for.

    @property
    def kind(self) -> str | None:
        return self.block.get("type")

    @property
    def in_messages(self) -> bool:
        return self.role not in ("tools", "instructions")


class Meter:
    def __init__(self, characters_per_token: Callable[[], float]) -> None:
        self._characters_per_token = characters_per_token
        self._sizes: dict[str, tuple[int, int]] = {}

    def piece(self, path: str, role: str, block: Json, marker: str | None = None) -> Piece:
        is_text = block.get("type") == "text"
        digest = fingerprint([role, block["text"].strip() if is_text else block])
        if is_text:
            size = (len(block["text"]), 0)
        elif (size := self._sizes.get(digest)) is None:
            size = self._sizes[digest] = _size(block)
        return Piece(path, role, block, digest, self._tokens(*size), marker)

    def count(self, value: Any) -> int:
        return self._tokens(*_size(value))

    def _tokens(self, characters: int, media: int) -> int:
        return math.ceil(characters / self._characters_per_token()) + media * MEDIA_TOKENS


def _size(value: Any) -> tuple[int, int]:
    """Characters, and the number of images and files."""
    if isinstance(value, dict):
        if value.get("type") in MEDIA_TYPES or {"format", "source"} <= value.keys():
            return 0, 1
        value = [item for key, item in value.items() if key not in UNCOUNTED_FIELDS]
    if isinstance(value, list):
        sizes = [_size(item) for item in value]
        return sum(characters for characters, _ in sizes), sum(media for _, media in sizes)
    return (0 if value is None else len(str(value))), 0


def fingerprint(value: Any) -> str:
    try:
        return xxh3_64_hexdigest(_encode(value).encode())
    except UnicodeEncodeError:
        raise Rejected("The request body is not valid JSON: no low surrogate in string") from None


def extend(prefix: str, digest: str) -> str:
    return xxh3_64_hexdigest((prefix + digest).encode())


def total(pieces: Iterable[Piece]) -> int:
    return sum(piece.tokens for piece in pieces)


def parts_of(content: str | list[Json] | None, text_type: str = "text") -> list[Json]:
    """Providers treat a string and a single text block alike."""
    return [{"type": text_type, "text": content}] if isinstance(content, str) else content or []


def text_of(content: str | list[Json] | None) -> str:
    return "\n".join(part["text"] for part in parts_of(content) if "text" in part)


def without(block: Json, *keys: str) -> Json:
    return {key: value for key, value in block.items() if key not in keys and value is not None}
