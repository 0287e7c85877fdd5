"""Leaving the clearing to the provider's server, which can shrink the prompt without invalidating thinking."""

import masking
from masking import wordings
from stubble.formats.neutral import ServerEditing
from stubble.formats.plain import Json
from stubble.prompt.prompt import Prompt
from stubble.prompt.write import has_signed_summary

# The server cannot weigh prices, so a batch has to free this share of the prompt unless the settings name one.
_CLEAR_AT_LEAST = 0.3


def clears_on_the_server(prompt: Prompt) -> bool:
    return "clearing" in prompt.envelope.server_edits or _is_delegated(prompt)


def server_makes_room(prompt: Prompt) -> bool:
    """Whether the prompt will fit once the server has cleared or compacted it."""
    room = prompt.room
    if "compaction" in prompt.envelope.server_edits or _compacts(prompt):
        return room.tokens + room.limits.reserve <= prompt.facts.window
    if not clears_on_the_server(prompt):
        return False
    results = [(message, result) for message in prompt.messages[prompt.view.start :] for result in message.results]
    old = results[: max(0, len(results) - _keep(prompt))]
    clearable = (
        message.parsed.block_units[result.index]
        for message, result in old
        if not _is_excluded(prompt, result.value.tool)
    )
    return room.scale * (room.units - sum(clearable)) <= room.safe()


def with_context_editing(prompt: Prompt, request: Json) -> Json:
    if not (server := prompt.format.server_context) or not _is_delegated(prompt):
        return request
    config, budget, tools = prompt.config, prompt.room.limits.budget, prompt.envelope.tools
    trigger = round(config.bands.lowest * budget)
    least = _CLEAR_AT_LEAST if config.clear_at_least is None else config.clear_at_least
    if least < 1:  # It is a share, and the server wants tokens.
        least *= trigger
    edits = [name for name in tools if masking.classify(name, None, config.tool_kinds) == "edit"]
    editing = ServerEditing(
        trigger=trigger,
        keep=_keep(prompt),
        clear_at_least=round(least),
        exclude_tools=[name for name in tools if _is_excluded(prompt, name)],
        clear_tool_inputs=[name for name in edits if not _is_excluded(prompt, name)],
        thinks=prompt.envelope.thinking not in ("unset", "unavailable") or prompt.facts.always_thinks,
        compact_at=round(prompt.room.safe(budget)) if _compacts(prompt) else None,
        instructions=config.summary_instructions,
    )
    return server.with_editing(request, editing)


def _is_delegated(prompt: Prompt) -> bool:
    return prompt.config.clearing == "server" and prompt.envelope.takes_server_edits


def _compacts(prompt: Prompt) -> bool:
    """The API does not take a compaction edit beside a summary that was made on demand."""
    server, is_wanted = prompt.format.server_context, prompt.config.server_compaction and _is_delegated(prompt)
    can_trigger = server is not None and prompt.room.limits.hard >= server.lowest_compaction_trigger
    return is_wanted and can_trigger and not has_signed_summary(prompt)


def _keep(prompt: Prompt) -> int:
    """The server must not clear a result that the model has yet to see."""
    return max(prompt.config.keep, len(prompt.unseen_results()))


def _is_excluded(prompt: Prompt, tool: str) -> bool:
    """The server spares results only by their tool's name, so that is all it can keep of what must stay."""
    config = prompt.config
    patterns = (*config.exclude_tools, *config.pin, *wordings.QUESTION_TOOLS, *wordings.PLAN_TOOLS)
    return masking.matches(tool, patterns) or masking.is_instructions(masking.Result(tool, None, ""))
