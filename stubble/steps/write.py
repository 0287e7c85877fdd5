"""Writing a prompt out as a request that the provider accepts, with its cache markers."""

from cachestake import Layout, Staked, plan_hints, stake, unmarked
from cachestake.adapters import FIRST_MESSAGE, SYSTEM, TOOLS
from stubble.errors import reading
from stubble.formats.plain import Json
from stubble.prompt.cache import ttl_of
from stubble.prompt.prompt import Prompt


def assemble(prompt: Prompt, *, edited: bool, rows: int | None = None) -> Json:
    """The request without stubble's markers. `edited` says that this call made an edit; `rows` keeps only so many."""
    cache_key = "" if prompt.config.ttl == "off" else prompt.cache_key
    request = prompt.format.assemble(prompt.request, _outgoing_messages(prompt)[:rows], prompt.facts, cache_key)
    # The provider does not remember this setting, so it goes on every request from the first edit on.
    if (edited or prompt.state.edited) and prompt.rules.asks_to_drop and _may_hold_invalid_thinking(prompt):
        request = prompt.format.dropping_thinking(request)
    server = prompt.format.server_context
    return server.with_signed_summary(request) if server and has_signed_summary(prompt) else request


def place_markers(prompt: Prompt, request: Json, settled: int | None = None) -> Staked:
    """`request` holds the prompt's rows, or the first of them. `settled` is the row that the next batch will keep."""
    adapter = prompt.format.adapter(prompt.facts)
    if adapter is None or prompt.envelope.server_history:
        return Staked(request)
    sites = adapter.sites(request)
    for site, section in ((TOOLS, "tools"), (SYSTEM, "system")):
        if own_ttl := prompt.state.own_markers.get(section):
            sites[site] = unmarked(sites[site], own_ttl)
    request, messages = adapter.with_sites(request, sites), len(sites) - FIRST_MESSAGE
    rows = prompt.rows[: min(messages, prompt.view.finished)]
    marked = prompt.state.sent.marked if prompt.state.sent else None
    scale, head = prompt.room.scale, prompt.head
    layout = Layout(
        tools=scale * head.tool_units,
        system=scale * head.system_units or (scale * rows[0].units if rows and rows[0].role == "system" else 0),
        ends=[scale * (head.units + end) for end in prompt.view.ends[: len(rows)]],
        turn_start=prompt.view.turn_start(len(rows)),
        previous=marked if marked is not None and marked < min(len(rows), prompt.rows_cached) else None,
        settled=settled,
    )
    hints = [] if prompt.config.ttl == "off" else plan_hints(layout, ttl_of(prompt))
    with_markers = [index for index, row in enumerate(prompt.rows[:messages]) if row.parsed.marked]
    with reading("A cache marker"):
        return stake(request, hints, adapter, min_tokens=prompt.facts.min_cacheable, marked_messages=with_markers)


def has_signed_summary(prompt: Prompt) -> bool:
    server, rows = prompt.format.server_context, prompt.rows
    return bool(server and rows and rows[0].compacts and server.is_signed_summary(rows[0].parsed.snapshot))


def _outgoing_messages(prompt: Prompt) -> list[Json]:
    """Of the markers that the messages came with, only the caller's own stay, and only if this model takes them."""
    messages = [row.parsed.outgoing() for row in prompt.rows]
    for index in (index for index, row in enumerate(prompt.rows) if row.parsed.marked):
        own_ttl = prompt.state.own_markers.get(prompt.rows[index].parsed.digest)
        message = unmarked(messages[index], own_ttl) if own_ttl else messages[index]
        messages[index] = prompt.format.without_foreign_markers(message, prompt.facts)
    return messages


def _may_hold_invalid_thinking(prompt: Prompt) -> bool:
    if prompt.rules.preserves:
        return any(event.invalidated for event in prompt.ledger.events)
    return any(row.thinks for row in prompt.rows)
