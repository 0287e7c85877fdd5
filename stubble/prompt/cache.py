"""What the provider has cached of a prompt, and which change of the caller's broke that."""

from collections.abc import Iterator

from cachestake import Ttl
from masking import Cache
from offload.text import quote
from stubble.ledger.records import Sent
from stubble.models.facts import TWELVE_HOURS
from stubble.prompt.measure import Head
from stubble.prompt.prompt import Prompt

_QUOTED_CHARS = 24


def ttl_of(prompt: Prompt) -> Ttl:
    """The TTL of stubble's markers."""
    if not prompt.facts.takes_long_ttl:
        return "5m"
    if prompt.config.ttl == "1h":
        return "1h"
    if prompt.config.ttl != "auto" or not prompt.facts.cache_write_1h:
        return "5m"
    # Where the caller has the end of its prompt cached, a longer entry ahead of that would save little.
    for ttl, _ in callers_markers(prompt, since=prompt.view.last_reply):
        return ttl
    return prompt.state.pace.ttl


def callers_markers(prompt: Prompt, *, since: int = 0) -> Iterator[tuple[Ttl, int]]:
    """The caller's markers on the messages from `since` on, the last first. Each is a TTL and the units after it."""
    adapter = prompt.format.adapter(prompt.facts)
    if adapter is None or not prompt.facts.markers_carry_ttl:
        return
    if automatic := adapter.automatic_ttl(prompt.request):
        yield automatic, 0
    for index in reversed(prompt.view.marked):
        if index < since:
            return
        original = prompt.messages[index].original
        # Markers that came back in a history that was fed back are stubble's own.
        if not original or original.parsed.digest in prompt.state.own_markers:
            continue
        if ttls := adapter.ttls(original.parsed.snapshot):
            yield ttls[-1], prompt.history.units - original.units_so_far


def cache_of(prompt: Prompt) -> Cache:
    """The cache's prices and live entries, by which masking works out what a batch would cost."""
    facts, room, sent = prompt.facts, prompt.room, prompt.state.sent
    write_price = facts.cache_write
    if facts.cache_write_1h and ttl_of(prompt) == "1h":
        write_price = facts.cache_write_1h
    elif facts.cache_write_12h and prompt.envelope.cache_seconds == TWELVE_HOURS:
        write_price = facts.cache_write_12h
    expired = sent is not None and prompt.now - sent.at > sent.lifetime
    if expired or not prompt.messages_cached:
        return Cache(facts.cache_read, write_price, cold=True, expired=expired)
    # Only the entry at the end of the head is sure to outlast a batch.
    return Cache(facts.cache_read, write_price, [room.head_units * room.scale])


def callers_change(prompt: Prompt, last_head: Head | None) -> str:
    """Says where the caller changed what it sent before, if it did. Only the same process knows `last_head`."""
    sent, model = prompt.state.sent, prompt.envelope.model
    if not sent or sent.server_history or prompt.envelope.server_history:
        return ""
    goes_on = model == sent.model and prompt.messages_sent == len(sent.messages)
    # In a coding client this is a compaction, a rewind or a change of model, and there is nothing to mend.
    if prompt.envelope.single_user and not goes_on:
        return ""
    if model != sent.model:
        return f"the model changed from {quote(sent.model)} to {quote(model)}"
    return _tools_change(prompt, sent) or _system_change(prompt.head, sent, last_head) or _messages_change(prompt, sent)


def has_same_head(sent: Sent, head: Head) -> bool:
    tools = [(name, each) for name, each in sent.tools.items() if name in head.tools or name not in head.envelope.tools]
    return (sent.model, tools, sent.system) == (head.envelope.model, [*head.tools.items()], head.system)


def _tools_change(prompt: Prompt, sent: Sent) -> str:
    tools = prompt.head.tools
    for name in {**sent.tools, **tools}:
        if tools.get(name) == sent.tools.get(name) or name in prompt.envelope.deferred_tools:
            continue
        if name not in tools:
            return f"the tool {quote(name)} was removed"
        if name not in sent.tools:
            return f"the tool {quote(name)} was added"
        return f"the tool {quote(name)} was changed"
    if [name for name in tools if name in sent.tools] != list(sent.tools):
        return "the tools were reordered"
    return ""


def _system_change(head: Head, sent: Sent, last_head: Head | None) -> str:
    if head.system == sent.system:
        return ""
    if not last_head or last_head.system != sent.system:
        return "the system prompt changed"
    old, new = ("\n".join(block.text for block in each.envelope.system) for each in (last_head, head))
    at = next((n for n, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), min(len(old), len(new)))
    near = new[max(0, at - _QUOTED_CHARS) : at + _QUOTED_CHARS]
    return f"the system prompt changed at character {at}, near {quote(near)}"


def _messages_change(prompt: Prompt, sent: Sent) -> str:
    # If nothing that was sent after this point is still there, it is a fork or a new ending, and the rest is cached.
    later = set(sent.messages[prompt.messages_sent + 1 :])
    if not later or later.isdisjoint(message.parsed.digest for message in prompt.messages[prompt.messages_sent :]):
        return ""
    message = prompt.messages[prompt.messages_sent]
    return f"message {message.position} ({message.role}) is not what was sent before"
