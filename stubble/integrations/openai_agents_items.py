"""The Agents SDK's history, which is in the Responses format whatever the model."""

from collections.abc import Sequence

from stubble.conversation import Conversation
from stubble.formats import format_named
from stubble.formats.neutral import Change
from stubble.formats.plain import Json
from stubble.integrations import mirror
from stubble.integrations.mirror import Piece, Shown, Target
from stubble.report import Prepared

_RESPONSES = format_named("openai-responses")
# What the SDK puts on an item that came from a Chat Completions model.
_NO_ID = "__fake_id__"


def answers_absent_calls(history: Sequence[Json]) -> bool:
    """Results with no call before them show that the provider holds the history."""
    first = next((item for item in history if item.get("call_id")), {})
    return str(first.get("type")).endswith("_output")


def first_reply_id(history: Sequence[Json]) -> str | None:
    """It is unique, and stays with the history however that is kept. Only reasoning may lose its id."""
    replies = (item for item in history if item.get("role", "assistant") == "assistant")
    ids = (
        id_
        for item in replies
        if item.get("type") != "reasoning"
        for id_ in ((item.get("provider_data") or {}).get("response_id"), item.get("call_id"), item.get("id"))
    )
    return next((id_ for id_ in ids if id_ and id_ != _NO_ID), None)


def prepare_for_claude(conversation: Conversation, request: Json) -> tuple[Prepared, list[Json]]:
    """The Responses format leaves invalid reasoning to the provider. Claude rejects it, so a mirror strips it."""
    history = request["input"]
    instructions = [Piece(-1, "system", mirror.text(request["instructions"]))] if request["instructions"] else []
    pieces = [*instructions, *(_piece(number, item) for number, item in enumerate(history))]
    outcome = mirror.prepare(
        conversation, pieces, Target(request["model"], request["tools"], request["max_output_tokens"])
    )
    return outcome.prepared, [_item(history, each) for each in outcome.shown if each.source != -1]


def _piece(number: int, item: Json) -> Piece[int]:
    message = _RESPONSES.read(item)
    match message.blocks:
        case [block] if block.kind == "call":
            mirrored = mirror.call(block.call_id, block.tool, block.arguments)
        case [block] if block.kind == "result":
            others = [mirror.other({"parts": block.opaque})] if block.opaque else []
            mirrored = mirror.result(
                block.call_id, [mirror.text(block.text), *map(mirror.image, block.images), *others]
            )
        case [block] if block.kind == "thinking":
            mirrored = mirror.thinking(block.text, block.opaque)
        case [block] if block.kind == "text":
            mirrored = mirror.text(block.text)
        case _:
            mirrored = mirror.other({"item": item})
    return Piece(number, message.role, mirrored)


def _item(history: Sequence[Json], shown: Shown[int]) -> Json:
    if shown.source is None:
        return _RESPONSES.text_message(shown.role, shown.text or "")
    item = history[shown.source]
    if shown.text is not None:
        change = Change("text" if shown.keeps_images else "text and images", shown.text)
    elif shown.arguments is not None:
        change = Change("arguments", shown.arguments)
    else:
        return item
    return _RESPONSES.rewrite(item, {0: change}) or item
