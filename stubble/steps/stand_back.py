"""What the modes "shadow" and "off" send for a conversation that stubble has already edited.

The model's thinking since then is bound to the edited history, and the whole history may no longer fit its window. So
the caller's request cannot always go as it is.
"""

from stubble.formats.plain import Json
from stubble.prompt.prompt import Prompt
from stubble.prompt.room import limits

KEEPS_DECISIONS = "stubble makes no new edits in this mode. Its earlier ones stay, since the request needs them."


def unedited_request(prompt: Prompt) -> Json | None:
    """The caller's request, asking for invalid thinking to be dropped if need be. None if it would be refused."""
    request, rules, room = dict(prompt.request), prompt.rules, prompt.room
    is_replaced = prompt.view.cut or any(not row.entry or row.parsed is not row.entry.parsed for row in prompt.rows)
    if not is_replaced and not prompt.state.edited:
        return request
    unlimited = prompt.config.model_copy(update={"budget": None})
    window = limits(unlimited, prompt.facts, prompt.envelope, in_loop=True, learned=prompt.state.learned_limits).hard
    size_in_bytes = prompt.head.size_in_bytes + sum(entry.parsed.size_in_bytes for entry in prompt.history.entries)
    fits = room.at_most(prompt.whole_units) <= window and size_in_bytes <= room.limits.request_bytes
    if not fits or rules.strips or rules.preserves or rules.preserves_unless_forced:
        return None
    thinks = any(entry.parsed.message.has("thinking") for entry in prompt.history.entries)
    return prompt.format.dropping_thinking(request) if thinks and rules.asks_to_drop else request
