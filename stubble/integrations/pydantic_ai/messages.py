"""pydantic-ai's messages as pieces that stubble can read, and the outcome as copies of those messages."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeGuard

from pydantic_ai.messages import (
    BinaryContent,
    CachePoint,
    CompactionPart,
    InstructionPart,
    ModelMessage,
    ModelRequest,
    ModelResponse,
    NativeToolCallPart,
    NativeToolReturnPart,
    RetryFeedbackPart,
    SpeechPart,
    SystemPromptPart,
    TextPart,
    ThinkingPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_core import to_jsonable_python

from cachestake.adapters.blocks import control
from stubble.formats.neutral import Role
from stubble.formats.openai_shared import read_arguments, write_arguments
from stubble.formats.plain import Json
from stubble.integrations.frameworks import pieces
from stubble.integrations.frameworks.pieces import Piece, Shown

_SAID = (UserPromptPart, ToolReturnPart, RetryFeedbackPart, SpeechPart)
_NOT_SENT = ("timestamp", "metadata")


class Place(NamedTuple):
    message: int
    part: int


_INSTRUCTIONS = Place(-1, 0)


def pieces_of(instructions: Iterable[InstructionPart], messages: Sequence[ModelMessage]) -> Iterator[Piece[Place]]:
    for instruction in instructions:
        yield Piece(_INSTRUCTIONS, "system", pieces.text(instruction.content))
    for number, message in enumerate(messages):
        if not message.parts:  # An empty message keeps its place.
            yield Piece(Place(number, 0), _speaker(message), pieces.text(""))
        for index, part in enumerate(message.parts):
            role = _speaker(message)
            # A request's other parts record its tools and instructions. As system messages they outlast any cut.
            if role == "user" and not isinstance(part, _SAID):
                role = "system"
            yield Piece(Place(number, index), role, _block(part))


def carried_back(
    messages: Sequence[ModelMessage], shown: Sequence[Shown[Place]], *, takes_markers: bool
) -> Iterator[ModelMessage]:
    history = (each for each in shown if each.source != _INSTRUCTIONS)
    for kept in pieces.by_message(history, lambda place: place.message):
        first = kept[0]
        message: Any = messages[first.source.message] if first.source else _own_message(first)
        if not message.parts:
            yield message
            continue
        parts: list[Any] = []
        for each in kept:
            if each.source:
                parts.append(_changed(message.parts[each.source.part], each))
            else:
                parts.append(message.parts[0])
            if takes_markers and each.marker and each.role == "user":
                parts.append(UserPromptPart([CachePoint(ttl=each.marker)]))
        if parts != message.parts:
            message = replace(message, parts=parts)
        yield message


def _speaker(message: ModelMessage) -> Role:
    if message.kind == "response":
        return "assistant"
    return "user"


def _own_message(shown: Shown[Place]) -> ModelMessage:
    text = shown.text or ""
    if shown.role == "assistant":
        return ModelResponse([TextPart(text)])
    return ModelRequest([UserPromptPart(text)])


def _block(part: Any) -> Json:
    match part:
        case ToolReturnPart():
            failed, refused = part.outcome != "success", part.outcome == "denied"
            return pieces.result(part.tool_call_id, _result_parts(part), failed=failed, refused=refused)
        case ToolCallPart():
            return pieces.call(part.tool_call_id, part.tool_name, read_arguments(part.args))
        case ThinkingPart():
            return pieces.thinking(part.content, part.signature or part.id)
        case TextPart() | SystemPromptPart() | UserPromptPart() if isinstance(part.content, str):
            return pieces.text(part.content)
        case UserPromptPart():
            markers = ({"cache_control": control(item.ttl)} for item in part.content if isinstance(item, CachePoint))
            return pieces.other({"content": [_item(item) for item in part.content]}) | next(markers, {})
        case CompactionPart() if part.content or part.encrypted_content:
            return pieces.compaction(part.content)
        case NativeToolCallPart():
            return _opaque(part) | {"id": part.tool_call_id}
        case NativeToolReturnPart():
            return _opaque(part) | {"tool_use_id": part.tool_call_id}
    return _opaque(part)


def _result_parts(part: ToolReturnPart[Any, Any]) -> list[Json]:
    # pydantic-ai reads the content of a typed result, such as that of its tool search, so that keeps its shape.
    if part.tool_kind:
        return [pieces.other({"content": [_item(item) for item in part.content_items()]})]
    blocks = [pieces.text(part.model_response_str(wrap_if_error=False))]
    for file in part.files:
        if _is_image(file):
            blocks.append(pieces.image(file.data_uri))
        else:
            blocks.append(pieces.other(_item(file)))
    return blocks


def _is_image(file: object) -> TypeGuard[BinaryContent]:
    return isinstance(file, BinaryContent) and file.is_image


def _item(item: Any) -> Any:
    """An image has a flat size, so its bytes need not be encoded to count it."""
    if _is_image(item):
        return {"type": "image", "identifier": item.identifier}
    return to_jsonable_python(item, bytes_mode="base64", serialize_unknown=True)


def _opaque(part: object) -> Json:
    return pieces.other({name: _item(value) for name, value in vars(part).items() if name not in _NOT_SENT})


def _changed(part: Any, shown: Shown[Place]) -> Any:
    if shown.tool:
        part = replace(part, tool_name=shown.tool)
    if shown.text is not None and isinstance(part, UserPromptPart):
        return replace(part, content=shown.text)
    if shown.text is not None and not part.tool_kind:
        files = [file for file in part.files if shown.keeps_images or not _is_image(file)]
        if files:
            return replace(part, content=[shown.text, *files])
        return replace(part, content=shown.text)
    if shown.arguments is not None and not part.tool_kind:
        if isinstance(part.args, str):  # Some models give their arguments as JSON text.
            return replace(part, args=write_arguments(shown.arguments))
        return replace(part, args=shown.arguments)
    return part
