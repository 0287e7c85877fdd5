"""Telling the caller when its own change broke the cached prefix, and where."""

from offload.text import quote
from stubble.drafting.draft import Draft
from stubble.sizing.measure import Head
from stubble.state.records import Sent

_QUOTED_CHARS = 24


def warn_of_drift(draft: Draft, last_head: Head | None) -> None:
    """`last_head` is known only in the process that saw the last request."""
    sent = draft.sent
    if not sent or sent.server_history or draft.envelope.server_history:
        return
    if (
        change := _model(draft, sent)
        or _tools(draft, sent)
        or _system(draft, sent, last_head)
        or _messages(draft, sent)
    ):
        draft.warn(f"The cached prefix was broken by the caller: {change}.")


def _model(draft: Draft, sent: Sent) -> str:
    model = draft.envelope.model
    return f"the model changed from {quote(sent.model)} to {quote(model)}" if model != sent.model else ""


def _tools(draft: Draft, sent: Sent) -> str:
    tools = draft.head.tools
    for name in {**sent.tools, **tools}:
        is_deferred = name in tools and draft.envelope.tools[name].get("defer_loading")
        if tools.get(name) != sent.tools.get(name) and not is_deferred:
            verb = "removed" if name not in tools else "changed" if name in sent.tools else "added"
            return f"the tool {quote(name)} was {verb}"
    return "the tools were reordered" if [name for name in tools if name in sent.tools] != list(sent.tools) else ""


def _system(draft: Draft, sent: Sent, last_head: Head | None) -> str:
    if draft.head.system == sent.system:
        return ""
    if not last_head or last_head.system != sent.system:
        return "the system prompt changed"
    old, new = ("\n".join(block.text for block in head.envelope.system) for head in (last_head, draft.head))
    at = next((n for n, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), min(len(old), len(new)))
    near = new[max(0, at - _QUOTED_CHARS) : at + _QUOTED_CHARS]
    return f"the system prompt changed at character {at}, near {quote(near)}"


def _messages(draft: Draft, sent: Sent) -> str:
    if draft.rows_sent >= min(len(sent.messages), len(draft.settled_rows)):
        return ""
    row = draft.rows[draft.rows_sent]
    return f"message {row.position} ({row.role}) is not what was sent before"
