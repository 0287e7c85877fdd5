"""stubble on Inspect's messages, for a provider whose real request it cannot see. The tasks hold only text."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from inspect_ai.model import (
    ChatMessage,
    ChatMessageAssistant,
    ChatMessageTool,
    ChatMessageUser,
    Content,
    ContentReasoning,
    ContentText,
    Model,
    ModelOutput,
)
from inspect_ai.tool import Tool, ToolCall, ToolDef

from stubble import Conversation
from stubble.formats.neutral import Usage
from stubble.formats.plain import Json
from stubble.integrations.frameworks import pieces
from stubble.integrations.frameworks.pieces import Piece, Shown, Target


class _Place(NamedTuple):
    """A message's index, and for a reply the part of it that is meant."""

    message: int
    part: Content | ToolCall | None = None


async def generate_on_shortened(
    model: Model, conversation: Conversation, messages: Sequence[ChatMessage], tools: list[Tool]
) -> ModelOutput:
    definitions = [
        pieces.tool(tool.name, tool.description, tool.parameters.model_dump(exclude_none=True))
        for tool in map(ToolDef, tools)
    ]
    outcome = pieces.prepare(conversation, list(_pieces(messages)), Target(model.name, definitions))
    kept = pieces.by_message(outcome.shown, lambda place: place.message)
    output = await model.generate([_message(messages, each) for each in kept], tools)
    if usage := output.usage:
        read, written = usage.input_tokens_cache_read or 0, usage.input_tokens_cache_write or 0
        size = usage.input_tokens + read + written  # Inspect counts cached tokens apart, for every provider.
        conversation.observe(Usage(size, size, read, written, usage.output_tokens))
    return output


def _pieces(messages: Sequence[ChatMessage]) -> Iterator[Piece[_Place]]:
    for index, message in enumerate(messages):
        if isinstance(message, ChatMessageAssistant):
            parts: list[Content | ToolCall] = [*message.content_list, *(message.tool_calls or ())]
            yield from (Piece(_Place(index, part), "assistant", _block(part)) for part in parts)
        elif isinstance(message, ChatMessageTool):
            text = message.error.message if message.error else message.text
            result = pieces.result(message.tool_call_id or "", [pieces.text(text)], failed=bool(message.error))
            yield Piece(_Place(index), "user", result)
        else:
            yield Piece(_Place(index), message.role, pieces.text(message.text))


def _block(part: Content | ToolCall) -> Json:
    if isinstance(part, ToolCall):
        return pieces.call(part.id, part.function, part.arguments)
    if isinstance(part, ContentReasoning):
        return pieces.thinking(part.reasoning, part.signature)
    if isinstance(part, ContentText):
        return pieces.text(part.text)
    return pieces.other(part.model_dump(mode="json"))


def _message(messages: Sequence[ChatMessage], kept: list[Shown[_Place]]) -> ChatMessage:
    first = kept[0]
    if first.source is None:  # stubble wrote it, for a cut.
        if first.role == "assistant":
            return ChatMessageAssistant(content=first.text or "")
        return ChatMessageUser(content=first.text or "")
    message = messages[first.source.message]
    if isinstance(message, ChatMessageAssistant):
        return _reply(message, kept)
    if first.text is None:
        return message
    # Inspect sends an error in place of the content, so that has to go too. A stub says that its call failed.
    return message.model_copy(update={"id": None, "content": first.text, "error": None})


def _reply(message: ChatMessageAssistant, kept: list[Shown[_Place]]) -> ChatMessageAssistant:
    """Stubble may have taken out its thinking, and stubbed large arguments."""
    content, calls = [], []
    for each in kept:
        assert each.source
        part = each.source.part
        if isinstance(part, ToolCall):
            calls.append(replace(part, arguments=each.arguments or part.arguments))
        else:
            content.append(part)
    return message.model_copy(update={"content": content, "tool_calls": calls or None})
