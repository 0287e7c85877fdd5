"""Telling from a request alone which conversation it belongs to, the same way in every process."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

from stubble.errors import reading
from stubble.formats import FormatName, format_named
from stubble.formats.neutral import Envelope, Message
from stubble.formats.plain import digest, dumps, plain
from stubble.integrations.intercept.links import Links

# Until a chat has had this many turns, another user's may well be the same, word for word.
_TURNS_TO_SETTLE = 4


def identify(request: Mapping[str, Any], format_name: FormatName, links: Links, nonce: str, owner: str = "") -> str:
    """`nonce` stands in for the model's first reply until there is one: many users open with the same words.

    The id starts with `owner`, so a request can never be traced to the conversation of another owner.
    """
    return chosen_id(ids_so_far(request, format_name, links, nonce, owner), links)


def chosen_id(ids: Sequence[str], links: Links) -> str:
    """The newest id, unless an older one has edits to remember."""
    for older in ids[:-1]:
        if links.is_pinned(older):
            return older
    # Only the old id's store knows that the conversation has to keep an earlier release's tool.
    if len(ids) > 1 and not links.is_stored(ids[-1]) and links.predates_search(ids[-2]):
        links.pin(ids[-2])
        return ids[-2]
    return ids[-1]


def opening_of(envelope: Envelope, format_name: FormatName) -> str:
    """A hash of the first message of the dialogue, and of the tools' names."""
    with reading("The request"):
        messages = (format_named(format_name).read(message) for message in envelope.messages)
        dialogue = (message for message in messages if (message.acts_as or message.role) != "system")
        return digest(*_texts(islice(dialogue, 1)), *envelope.tools)


def ids_so_far(
    request: Mapping[str, Any], format_name: FormatName, links: Links, nonce: str, owner: str = "", salt: str = ""
) -> list[str]:
    """The ids that the conversation has had since its first reply, oldest first. `salt` goes into derived ones."""
    with reading("The request"):
        format = format_named(format_name)
        envelope, server = format.envelope(request), format.server_context
        if envelope.previous_response:
            return [owner + links.conversation_id(envelope.previous_response).removeprefix(owner)]
        if envelope.server_conversation:
            return [owner + envelope.server_conversation]
        history = envelope.messages
        if history and server and (summary := server.summary_id(plain(history[0]))):
            return [owner + links.conversation_id(summary).removeprefix(owner)]
        messages = (format.read(plain(message)) for message in history)
        # A system prompt may hold the time, or anything else that changes from call to call.
        dialogue = (message for message in messages if message.role != "system")
        opening = next(dialogue, Message("user", ()))
        digests = list(_distinguishing_digests(opening, dialogue))
    if not digests:  # The model has yet to reply.
        digests = [digest(nonce)]
    return [f"{owner}{salt}{digest(*_texts([opening]))}~{each}" for each in digests]


def cache_key(conversation_id: str) -> str:
    """Made from the part of a derived id that is known from the first request on."""
    return f"stubble-{digest(conversation_id.partition('~')[0])}"


def _distinguishing_digests(opening: Message, rest: Iterator[Message]) -> Iterator[str]:
    """A digest for each of the first turns. It stops at the first tool call, whose id is unique."""
    seen, turns = [opening], 0
    for message in rest:
        if call := next((block for block in message.blocks if block.kind == "call"), None):
            call_id = [call.call_id]
            # A Gemini call may have no id, and then goes by its name. Its thought signature is unique instead.
            if call.call_id == call.tool:
                call_id += [dumps(each.opaque) for each in message.extras if each.kind == "thinking"]
            yield digest(*call_id, call.tool, dumps(call.arguments, sort_keys=True))
            return
        seen.append(message)
        if (seen[-2].role, message.role) == ("assistant", "user"):
            yield digest(*_texts(seen))
            turns += 1
            if turns == _TURNS_TO_SETTLE:
                return


def _texts(messages: Iterable[Message]) -> list[str]:
    return [block.text for message in messages for block in message.blocks if block.kind == "text"]
