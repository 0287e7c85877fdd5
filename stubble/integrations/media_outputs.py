"""Tool outputs that hold images or other media, which a host must get as the tool gave them."""

from collections.abc import Callable, Mapping
from typing import Any

from pydantic import BaseModel

# PNG, JPEG, GIF and WebP, which are the images that models take.
_IMAGE_MAGIC = (b"\x89PNG\r\n\x1a\n", b"\xff\xd8\xff", b"GIF87a", b"GIF89a")
_LIBRARIES = ("PIL", "fastmcp", "mcp", "pydantic_ai")
_MEDIA_CLASSES = ("Image", "Audio", "File", "BinaryContent", "FileUrl")
_DEEPEST = 3


def holds_media(output: Any, depth: int = 0) -> bool:
    if _is_media(output):
        return True
    if depth == _DEEPEST or isinstance(output, str | bytes | int | float | None):
        return False
    inside = output if isinstance(output, list | tuple) else _fields(output).values()
    # Deeper down, bytes are the value of a row and not a part of the result.
    return any(holds_media(each, depth + 1) for each in inside if not depth or not isinstance(each, bytes))


def with_texts_shown(output: Any, show: Callable[[str], str]) -> Any:
    """The output in its own shape, with `show` applied to the texts beside its media."""
    if isinstance(output, str):
        return show(output)
    if _is_media(output):
        return output
    if type(output) in (list, tuple):
        return type(output)(with_texts_shown(each, show) for each in output)
    if isinstance(output, Mapping):
        return {name: with_texts_shown(each, show) for name, each in output.items()}
    if isinstance(output, BaseModel):
        given = {name: value for name, value in output if name in ("text", "content") and value}
        return output.model_copy(update=with_texts_shown(given, show))
    return output


def _fields(value: Any) -> Mapping[Any, Any]:
    if isinstance(value, Mapping):
        return value
    if isinstance(value, BaseModel) or type(value).__module__.startswith(_LIBRARIES):
        return getattr(value, "__dict__", {})
    return {}


def _is_media(value: Any) -> bool:
    if isinstance(value, bytes | bytearray):
        return value.startswith(_IMAGE_MAGIC) or (value.startswith(b"RIFF") and value[8:12] == b"WEBP")
    if isinstance(value, str | int | float | list | tuple | None):
        return False
    if not isinstance(value, dict) and any(map(_is_media_class, type(value).__mro__)):
        return True
    return _is_media_part(_fields(value))


def _is_media_class(kind: type) -> bool:
    return kind.__name__ in _MEDIA_CLASSES and kind.__module__.startswith(_LIBRARIES)


def _is_media_part(part: Mapping[Any, Any]) -> bool:
    """A record can have `"type": "image"` or a column named `image` too, so each part is known by what it carries."""
    match part:
        case {"type": "image" | "document", "source": {"type": _}}:  # Anthropic
            return True
        case {"type": "image_url" | "input_image" | "input_file" | "input_audio" | "video_url"}:  # OpenAI
            return True
        case {"type": "file", "file": {"file_data": _} | {"file_id": _}}:
            return True
        case {"image": {"source": {}}} | {"document": {"source": {}}} | {"video": {"source": {}}}:  # Bedrock
            return True
        case {"type": "resource", "resource": resource}:  # MCP
            return "blob" in _fields(resource)
        case {"type": "image" | "audio" | "video" | "file"}:  # MCP, LangChain and the OpenAI Agents SDK
            is_link = part["type"] == "image" and part.keys() <= {"type", "url", "file_id", "mime_type"}
            return is_link or any(map(part.get, ("data", "base64", "image_url", "file_data", "file_url")))
    return any(map(part.get, ("inlineData", "inline_data")))  # Gemini
