"""What the provider has cached of a prompt, and which change of the caller's broke that."""

from bisect import bisect_right

from cachestake import Ttl
from masking import Cache
from offload.text import quote
from stubble.ledger.records import Sent
from stubble.prompt.measure import Head
from stubble.prompt.prompt import Prompt

_QUOTED_CHARS = 24


def ttl_of(prompt: Prompt) -> Ttl:
    if prompt.facts.family == "nova":
        return "5m"
    wanted = (_callers_ttl(prompt) or prompt.state.pace.ttl) if prompt.config.ttl == "auto" else prompt.config.ttl
    return "1h" if wanted == "1h" and (prompt.facts.cache_write_1h or prompt.config.ttl == "1h") else "5m"


def _callers_ttl(prompt: Prompt) -> Ttl | None:
    """How long the caller has the end of its prompt cached. A longer entry ahead of it would save little."""
    adapter = prompt.format.adapter(prompt.facts)
    if adapter is None or prompt.facts.family == "gpt":
        return None
    latest = (prompt.messages[index].parsed for index in prompt.view.marked[-1:] if index >= prompt.view.last_reply)
    theirs = (parsed for parsed in latest if parsed.digest not in prompt.state.own_markers)
    ttls = [ttl for parsed in theirs for ttl in adapter.ttls(parsed.snapshot)]
    return adapter.automatic_ttl(prompt.request) or (ttls[-1] if ttls else None)


def cache_of(prompt: Prompt) -> Cache:
    """The cache's prices and live entries, by which masking works out what a batch would cost."""
    facts, room, expired = prompt.facts, prompt.room, _has_expired(prompt)
    write_price = (facts.cache_write_1h if ttl_of(prompt) == "1h" else None) or facts.cache_write
    if expired or not prompt.messages_cached:
        return Cache(facts.cache_read, write_price, cold=True, expired=expired)
    messages = [room.head_units]
    if (settled := live_settled_row(prompt)) is not None:
        messages.append(room.head_units + prompt.view.ends[settled])
    return Cache(facts.cache_read, write_price, [units * room.scale for units in messages])


def live_settled_row(prompt: Prompt) -> int | None:
    """A batch leaves a cache entry at the end of what it masked, for the next batch. This is its message, if it lives."""
    settled = prompt.state.sent.settled if prompt.state.sent and not _has_expired(prompt) else None
    return settled if settled is not None and settled < prompt.messages_cached else None


def row_ending_by(prompt: Prompt, tokens: float) -> int | None:
    message = bisect_right(prompt.view.ends, tokens / prompt.room.scale - prompt.room.head_units + 0.5) - 1
    return message if message >= 0 else None


def callers_change(prompt: Prompt, last_head: Head | None) -> str:
    """Says where the caller changed what it sent before, if it did. Only the same process knows `last_head`."""
    sent, model = prompt.state.sent, prompt.envelope.model
    if not sent or sent.server_history or prompt.envelope.server_history:
        return ""
    if model != sent.model:
        return f"the model changed from {quote(sent.model)} to {quote(model)}"
    return _tools_change(prompt, sent) or _system_change(prompt.head, sent, last_head) or _messages_change(prompt, sent)


def has_same_head(sent: Sent, head: Head) -> bool:
    tools = [(name, each) for name, each in sent.tools.items() if name in head.tools or name not in head.envelope.tools]
    return (sent.model, tools, sent.system) == (head.envelope.model, [*head.tools.items()], head.system)


def _has_expired(prompt: Prompt) -> bool:
    return prompt.state.sent is not None and prompt.now - prompt.state.sent.at > prompt.state.sent.lifetime


def _tools_change(prompt: Prompt, sent: Sent) -> str:
    tools = prompt.head.tools
    for name in {**sent.tools, **tools}:
        if tools.get(name) != sent.tools.get(name) and name not in prompt.envelope.deferred_tools:
            verb = "removed" if name not in tools else "changed" if name in sent.tools else "added"
            return f"the tool {quote(name)} was {verb}"
    return "the tools were reordered" if [name for name in tools if name in sent.tools] != list(sent.tools) else ""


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
