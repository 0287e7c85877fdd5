"""Telling from a request alone which conversation it belongs to, the same way in every process."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from cachestake.adapters.blocks import blocks_of, setting
from stubble.errors import reading
from stubble.formats import FormatName, format_named
from stubble.formats.neutral import Message
from stubble.formats.plain import Json, digest, dumps, plain
from stubble.integrations.sdks.links import Links

# Until a chat has had this many turns, another user's may well be the same, word for word.
_TURNS_TO_SETTLE = 4


def identify(request: Mapping[str, Any], format_name: FormatName, links: Links, nonce: str) -> str:
    """`nonce` stands in for the model's first reply until there is one: many users open with the same words."""
    with reading("The request"):
        thread = setting(request, "thread") or {}
        if previous := thread.get("previous_message_id") or setting(request, "previous_response_id"):
            return links.conversation_id(previous)
        if held := setting(request, "conversation"):
            return str(held if isinstance(held, str) else held["id"])
        format = format_named(format_name)
        history = format.envelope(request).messages
        if history and (summary := summary_key(plain(history[0]))):
            return links.conversation_id(summary)
        messages = (format.read(plain(message)) for message in history)
        # A system prompt may hold the time, or anything else that changes from call to call.
        dialogue = (message for message in messages if message.role != "system")
        opening = next(dialogue, Message("user", ()))
        sequels = list(_sequels(opening, dialogue)) or [digest(nonce)]
    *earlier, latest = (f"{digest(*_texts([opening]))}~{sequel}" for sequel in sequels)
    return next(filter(links.is_pinned, earlier), latest)


def cache_key(conversation_id: str) -> str:
    """Made from the part of a derived id that is known from the first request on."""
    return f"stubble-{digest(conversation_id.partition('~')[0])}"


def summary_key(message: Json) -> str | None:
    """What identifies Anthropic's compaction in a response, and then in the message that takes the history's place."""
    summaries = (block for block in blocks_of(message) if block.get("type") == "compaction")
    return next(
        (each.get("signature") or each.get("encrypted_content") or each.get("content") for each in summaries), None
    )


def _sequels(opening: Message, rest: Iterator[Message]) -> Iterator[str]:
    """What told the conversation apart at each of its first turns, up to its first call, whose id is unique."""
    seen, turns = [opening], 0
    for message in rest:
        if call := next((block for block in message.blocks if block.kind == "call"), None):
            yield digest(call.call_id, call.tool, dumps(call.arguments, sort_keys=True))
            return
        seen.append(message)
        if (seen[-2].role, message.role) == ("assistant", "user"):
            yield digest(*_texts(seen))
            if (turns := turns + 1) == _TURNS_TO_SETTLE:
                return


def _texts(messages: Iterable[Message]) -> list[str]:
    return [block.text for message in messages for block in message.blocks if block.kind == "text"]
