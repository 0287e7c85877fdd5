"""LangChain's messages as pieces that stubble can read, and the outcome as copies of those messages."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage, ToolMessage

from cachestake import Ttl
from stubble.formats.neutral import Role
from stubble.formats.openai_shared import inline_image, write_arguments
from stubble.formats.plain import Json, dumps
from stubble.integrations.frameworks import pieces
from stubble.integrations.frameworks.pieces import Piece, Shown

MarkerStyle = Callable[[Ttl], Json]

# Where the packages for LiteLLM and OpenRouter keep Claude's signed thinking.
_THINKING_FIELDS = ("thinking_blocks", "reasoning_details")
_THINKING = ("thinking", "redacted_thinking", "reasoning", "reasoning_content")
# A reply's content repeats its `tool_calls`, in the shape of its provider.
_ECHOES: dict[str, Callable[[Any], Json]] = {
    "tool_use": lambda arguments: {"input": arguments},
    "tool_call": lambda arguments: {"args": arguments},
    "function_call": lambda arguments: {"arguments": write_arguments(arguments)},
    "custom_tool_call": lambda arguments: {"input": arguments["__arg1"]},
}
_TEXT_FIELD = {"text": "text", "input_text": "text", "custom_tool_call_output": "output"}
_MARKERS = ("cache_control", "prompt_cache_breakpoint")


class Place(NamedTuple):
    """An item of one of a message's lists."""

    message: int
    field: str = "content"
    item: int = 0


def pieces_of(messages: Sequence[BaseMessage]) -> Iterator[Piece[Place]]:
    for number, message in enumerate(messages):
        role = _role(message)
        for field, item, block in list(_blocks(message)) or [("content", 0, pieces.text(""))]:
            yield Piece(Place(number, field, item), role, block)


def carried_back(
    messages: Sequence[BaseMessage], shown: Sequence[Shown[Place]], style: MarkerStyle | None
) -> Iterator[BaseMessage]:
    for kept in pieces.by_message(shown, lambda place: place.message):
        first = kept[0]
        if first.source:
            message = _changed(messages[first.source.message], kept)
        elif first.role == "assistant":
            message = AIMessage(first.text)
        else:
            message = HumanMessage(first.text)
        ttl = next((each.marker for each in kept if each.marker), None)
        if ttl and style:
            message = _marked(message, style(ttl))
        yield message


def _changed(message: BaseMessage, kept: Sequence[Shown[Place]]) -> BaseMessage:
    if isinstance(message, AIMessage):
        return _reply(message, {(each.source.field, each.source.item): each for each in kept if each.source})
    if not isinstance(message, ToolMessage):
        return _with_texts(message, {each.source.item: each.text for each in kept if each.source and each.text})
    result = kept[0]
    if result.text is not None:
        message = message.model_copy(update={"content": _replaced(message, result.text, result.keeps_images)})
    if result.tool:
        message = message.model_copy(update={"name": result.tool})
    return message


def _role(message: BaseMessage) -> Role:
    if isinstance(message, AIMessage):
        return "assistant"
    if isinstance(message, SystemMessage):
        return "system"
    return "user"


def _content(message: BaseMessage) -> list[Json]:
    if isinstance(message.content, str):
        return [pieces.text(message.content)]
    return [pieces.text(block) if isinstance(block, str) else block for block in message.content]


def _blocks(message: BaseMessage) -> Iterator[tuple[str, int, Json]]:
    content = _content(message)
    if isinstance(message, ToolMessage):
        result = pieces.result(message.tool_call_id, list(map(_result_part, content)), failed=message.status == "error")
        yield "content", 0, result | _callers_marker(content)
        return
    calls = []
    if isinstance(message, AIMessage):
        calls = message.tool_calls
    for field in _THINKING_FIELDS:
        for item, block in enumerate(message.additional_kwargs.get(field) or ()):
            yield field, item, _thinking(block)
    for item, block in enumerate(content):
        if not (calls and block.get("type") in _ECHOES):
            yield "content", item, _block(block) | _callers_marker([block])
    for item, call in enumerate(calls):
        caller = next((block.get("caller") for block in content if _is_echo(block, call["id"])), None)
        yield "tool_calls", item, pieces.call(call["id"], call["name"], call["args"]) | {"caller": caller}


def _block(block: Json) -> Json:
    if (text := _text_of(block)) is not None:
        return pieces.text(text)
    if block.get("type") in _THINKING:
        return _thinking(block)
    if block.get("type") == "compaction" and (block.get("content") or block.get("encrypted_content")):
        return pieces.compaction(block.get("content"))
    return pieces.other(block)


def _thinking(block: Json) -> Json:
    """Each provider's package has its own shape, so the whole block stands for a seal that is not in plain view."""
    seal = block.get("signature") or block.get("encrypted_content") or dumps(block, sort_keys=True)
    return pieces.thinking(block.get("thinking") or block.get("reasoning"), seal)


def _result_part(block: Json) -> Json:
    if (text := _text_of(block)) is not None:
        return pieces.text(text)
    if url := _image_of(block):
        return pieces.image(url)
    return pieces.other(block)


def _text_of(block: Json) -> str | None:
    text = block.get(_TEXT_FIELD.get(block.get("type", ""), ""))
    if isinstance(text, str):
        return text
    return None


def _image_of(block: Json) -> str | None:
    match block:
        case {"type": "image_url", "image_url": {"url": url}}:
            return inline_image(url)
        case {"type": "image", "mime_type": kind, "base64": data} | {"source": {"media_type": kind, "data": data}}:
            if block.get("type") == "image":  # A document has such a source too.
                return f"data:{kind};base64,{data}"
    return None


def _callers_marker(blocks: Sequence[Json]) -> Json:
    for block in blocks:
        for holder in (block, block.get("extras") or {}):
            if holder.get("cache_control"):
                return {"cache_control": holder["cache_control"]}
    return {}


def _is_echo(block: Json, call_id: str | None) -> bool:
    return block.get("type") in _ECHOES and block.get("call_id", block.get("id")) == call_id


def _reply(message: AIMessage, kept: dict[tuple[str, int], Shown[Place]]) -> AIMessage:
    """With its masked arguments, and without the thinking that was stripped."""
    update: Json = {}
    for field in _THINKING_FIELDS:
        if blocks := message.additional_kwargs.get(field):
            staying = [block for item, block in enumerate(blocks) if (field, item) in kept]
            update["additional_kwargs"] = update.get("additional_kwargs", message.additional_kwargs) | {field: staying}
    content = _content(message)
    staying = [b for item, b in enumerate(content) if ("content", item) in kept or b.get("type") not in _THINKING]
    calls = list(message.tool_calls)
    for item, call in enumerate(message.tool_calls):
        shown = kept["tool_calls", item]
        if shown.arguments is None:
            continue
        name = shown.tool or call["name"]
        calls[item] = {**call, "name": name, "args": shown.arguments}
        update["tool_calls"] = calls
        for index, block in enumerate(staying):
            if _is_echo(block, call["id"]):
                staying[index] = block | {"name": name} | _ECHOES[block["type"]](shown.arguments)
    if staying != content:
        update["content"] = staying
    if not update:
        return message
    return message.model_copy(update=update)


def _with_texts(message: BaseMessage, texts: dict[int, str]) -> BaseMessage:
    """A user's message changes only where it holds an observation. `texts` is keyed by the block's index."""
    if not texts:
        return message
    if isinstance(message.content, str):
        return message.model_copy(update={"content": texts[0]})
    content = _content(message)
    for item, text in texts.items():
        content[item] = content[item] | {"text": text}
    return message.model_copy(update={"content": content})


def _replaced(message: BaseMessage, text: str, keeps_images: bool) -> str | list[Json]:
    """The new text takes the shape, and any marker, of what it stands for."""
    if isinstance(message.content, str):
        return text
    content = _content(message)
    going = [block for block in content if _text_of(block) is not None or (_image_of(block) and not keeps_images)]
    shape = next((block for block in going if _text_of(block) is not None), pieces.text(""))
    markers = {name: block[name] for block in going for name in _MARKERS if name in block}
    new = {**shape, _TEXT_FIELD[shape["type"]]: text, **markers}
    return [new, *(block for block in content if block not in going)]


def _marked(message: BaseMessage, marker: Json) -> BaseMessage:
    content = _content(message)
    texts = [item for item, block in enumerate(content) if block.get("type") == "text" and block["text"].strip()]
    # Beside a block that it does not know, a provider's package sends the whole list as JSON text, marker and all.
    is_plain = all(block.get("type") in ("text", "image", "image_url", "file", "document") for block in content)
    if not texts or not is_plain:
        return message
    content[texts[-1]] = marker | content[texts[-1]]
    return message.model_copy(update={"content": content})
