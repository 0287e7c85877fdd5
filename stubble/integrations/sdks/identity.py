"""Telling from a request alone which conversation it belongs to, the same way in every process."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from cachestake.adapters.blocks import blocks_of, setting
from stubble.errors import reading
from stubble.formats import FormatName, format_named
from stubble.formats.neutral import Message
from stubble.formats.plain import Json, digest, dumps, plain
from stubble.integrations.sdks.links import Links

# A new id starts a new ledger, so it must stop changing before there are edits to remember.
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
        return f"{digest(*_texts([opening]))}~{_sequel(opening, dialogue) or digest(nonce)}"


def cache_key(conversation_id: str) -> str:
    """Made from the part of a derived id that is known from the first request on."""
    return f"stubble-{digest(conversation_id.partition('~')[0])}"


def summary_key(message: Json) -> str | None:
    """What identifies Anthropic's compaction in a response, and then in the message that takes the history's place."""
    summaries = (block for block in blocks_of(message) if block.get("type") == "compaction")
    return next(
        (each.get("signature") or each.get("encrypted_content") or each.get("content") for each in summaries), None
    )


def _sequel(opening: Message, rest: Iterator[Message]) -> str | None:
    """The first call, whose id the provider made up. Failing that, the first turns."""
    seen = [opening]
    turn_starts = []
    for message in rest:
        if call := next((block for block in message.blocks if block.kind == "call"), None):
            return digest(call.call_id, call.tool, dumps(call.arguments, sort_keys=True))
        if (seen[-1].role, message.role) == ("assistant", "user"):
            turn_starts.append(len(seen))
        seen.append(message)
        if len(turn_starts) == _TURNS_TO_SETTLE:
            return digest(*_texts(seen))
    return digest(*_texts(seen[: turn_starts[0] + 1])) if turn_starts else None


def _texts(messages: Iterable[Message]) -> list[str]:
    return [block.text for message in messages for block in message.blocks if block.kind == "text"]
