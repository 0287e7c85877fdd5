"""Results of tools that the provider ran itself, which come inside the model's reply.

Each such tool has its own schema, which a replacement must keep. So only the long texts inside are replaced.
"""

from collections.abc import Callable
from typing import Any

from cachestake import unmarked
from stubble.formats.neutral import Block
from stubble.formats.plain import Json

_TEXT_FIELDS = ("text", "content", "output", "stdout", "stderr", "logs")


def server_result(part: Json, tool: str, identity: Block) -> Block:
    texts: list[str] = []

    def take(text: str) -> str:
        texts.append(text)
        return ""

    rest = _with_texts(unmarked(part), take)
    if not texts:  # There is nothing in it to replace.
        return identity
    return Block("result", "\n".join(texts), tool=tool, opaque=rest, identity=identity)


def with_result_text(part: Json, text: str) -> Json:
    """The first text becomes the new one. The others cannot be empty, so they point to it."""
    texts = iter([text])
    replaced: Json = _with_texts(part, lambda _: next(texts, "(see above)"))
    return replaced


def _with_texts(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, list):
        return [_with_texts(item, change) for item in value]
    if not isinstance(value, dict):
        return value
    fields: tuple[str, ...] = _TEXT_FIELDS
    if value.get("media_type") == "text/plain":  # This is a document's source. With any other type, `data` is base64.
        fields = ("data",)
    changed = {}
    for name, item in value.items():
        if name in fields and item and isinstance(item, str):
            changed[name] = change(item)
        else:
            changed[name] = _with_texts(item, change)
    return changed
