"""Handing the clearing to Anthropic's server, which can shrink the window and keep bound thinking."""

import masking
from stubble.drafting.draft import SAFE, Draft
from stubble.formats.anthropic import Anthropic
from stubble.formats.anthropic_context import (
    LOWEST_COMPACTION_TRIGGER,
    ServerEditing,
    manages_own_context,
    with_server_editing,
)
from stubble.formats.plain import Json
from stubble.steps.assembly import has_signed_summary

# The server cannot weigh prices, so a batch has to free this share of the prompt unless the settings name one.
_CLEAR_AT_LEAST = 0.3


def clears_on_the_server(draft: Draft) -> bool:
    return "clearing" in draft.envelope.server_edits or _is_delegated(draft)


def server_makes_room(draft: Draft) -> bool:
    """Whether the prompt will fit once the server has cleared or compacted it."""
    if "compaction" in draft.envelope.server_edits or _compacts(draft):
        return draft.tokens + draft.limits.reserve <= draft.facts.window
    if not clears_on_the_server(draft):
        return False
    slots = [(row, slot) for row in draft.rows[draft.view.start :] for slot in row.slots]
    old = slots[: max(0, len(slots) - _keep(draft))]
    clearable = (row.form.block_units[slot.index] for row, slot in old if not _is_excluded(draft, slot.result.tool))
    return draft.scale * (draft.units - sum(clearable)) <= draft.level(SAFE)


def with_context_editing(draft: Draft, request: Json) -> Json:
    if not _is_delegated(draft):
        return request
    config, budget, tools = draft.config, draft.limits.budget, draft.envelope.tools
    trigger = round(config.bands.lowest * budget)
    least = _CLEAR_AT_LEAST if config.clear_at_least is None else config.clear_at_least
    edits = [name for name in tools if masking.classify(name, None, config.tool_kinds) == "edit"]
    editing = ServerEditing(
        trigger=trigger,
        keep=_keep(draft),
        clear_at_least=round(least * trigger if least < 1 else least),
        exclude_tools=[name for name in tools if _is_excluded(draft, name)],
        clear_tool_inputs=[name for name in edits if not _is_excluded(draft, name)],
        thinks=draft.envelope.thinking not in ("unset", "unavailable") or draft.facts.always_thinks,
        compact_at=round(draft.level(SAFE, budget)) if _compacts(draft) else None,
        instructions=config.summary_instructions,
    )
    return with_server_editing(request, editing)


def _is_delegated(draft: Draft) -> bool:
    """A caller's own `context_management` is left as it is, and a thread cannot take a new one."""
    wanted = draft.config.clearing == "server" and isinstance(draft.format, Anthropic)
    return wanted and not manages_own_context(draft.request) and not draft.envelope.server_history


def _compacts(draft: Draft) -> bool:
    """The API does not take a compaction edit beside a block that was made on demand."""
    can_trigger = draft.limits.hard >= LOWEST_COMPACTION_TRIGGER and not has_signed_summary(draft)
    return draft.config.server_compaction and _is_delegated(draft) and can_trigger


def _keep(draft: Draft) -> int:
    """The server must not clear a result that the model has yet to see."""
    return max(draft.config.keep, len(draft.unseen_slots()))


def _is_excluded(draft: Draft, tool: str) -> bool:
    return masking.matches(tool, draft.config.exclude_tools)
