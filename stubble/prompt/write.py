"""Writing a prompt out as a request that the provider accepts, still without stubble's cache markers."""

from itertools import takewhile

from cachestake import unmarked
from stubble.formats.plain import Json
from stubble.ledger.feedback import is_rejected
from stubble.prompt.prompt import Prompt


def assemble(prompt: Prompt, *, edited: bool, upto: int | None = None) -> Json:
    """`edited` says that this call made an edit. `upto` keeps only so many messages."""
    cache_key = prompt.cache_key if _needs_cache_key(prompt) else ""
    request = prompt.format.assemble(prompt.request, _outgoing_messages(prompt)[:upto], prompt.facts, cache_key)
    # The provider does not remember this setting, so it goes on every request from the first edit on.
    if (edited or prompt.state.edited) and prompt.rules.asks_to_drop and _may_hold_invalid_thinking(prompt):
        request = prompt.format.dropping_thinking(request)
    if (server := prompt.format.server_context) and has_signed_summary(prompt):
        request = server.with_signed_summary(request)
    return request


def with_notice(prompt: Prompt, request: Json, notice: str) -> Json:
    """It goes in after the markers, which count the messages, and so behind a marker on the system prompt."""
    if not notice:
        return request
    instructions = takewhile(lambda message: message.role == "system", prompt.messages)
    blocks = [*prompt.envelope.system, *(block for each in instructions for block in each.parsed.neutral.blocks)]
    if any(notice in block.text for block in blocks):  # The caller has fed the prepared request back.
        return request
    return prompt.format.with_instructions(request, notice)


def has_signed_summary(prompt: Prompt) -> bool:
    server = prompt.format.server_context
    if not server or not prompt.messages:
        return False
    first = prompt.messages[0]
    return first.compacts and server.is_signed_summary(first.parsed.snapshot)


def _needs_cache_key(prompt: Prompt) -> bool:
    state, sent = prompt.state, prompt.state.sent
    if prompt.config.ttl == "off" or is_rejected(state, "prompt_cache_key"):
        return False
    if prompt.facts.gains_from_cache_key:
        return True
    # A conversation that has a key would lose its cache with it. Every one that began with an earlier release has.
    if state.predates_search:
        return True
    return sent is not None and sent.model == prompt.envelope.model and "prompt_cache_key" in sent.added


def _outgoing_messages(prompt: Prompt) -> list[Json]:
    """Of the markers that the messages came with, only the caller's own stay, and only if this model takes them."""
    outgoing, own_markers = prompt.view.outgoing(), prompt.state.own_markers
    for index in prompt.view.marked:
        message = prompt.messages[index]
        own_ttl = own_markers.get(message.parsed.digest)
        # A message that was fed back with stubble's marker may have been masked since, which gave it a new digest.
        if not own_ttl and message.original:
            own_ttl = own_markers.get(message.original.parsed.digest)
        if own_ttl:
            outgoing[index] = unmarked(outgoing[index], own_ttl)
        outgoing[index] = prompt.format.without_foreign_markers(outgoing[index], prompt.facts)
    return outgoing


def _may_hold_invalid_thinking(prompt: Prompt) -> bool:
    if prompt.rules.preserves:
        return any(event.invalidated for event in prompt.ledger.events)
    return prompt.view.has_thinking
