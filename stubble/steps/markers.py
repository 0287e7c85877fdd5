"""Writing a prompt out as a request that the provider accepts, with its cache markers."""

from cachestake import Layout, Staked, Ttl, plan_hints, stake, unmarked
from cachestake.adapters import FIRST_MESSAGE, SYSTEM, TOOLS
from cachestake.adapters.blocks import retimed, top_level_ttl
from stubble.errors import reading
from stubble.formats.plain import Json
from stubble.ledger.feedback import is_rejected
from stubble.prompt.cache import ttl_of
from stubble.prompt.prompt import Prompt

_MARKER_FIELDS = {"cache_control", "cachePoint", "prompt_cache_breakpoint"}


def assemble(prompt: Prompt, *, edited: bool, messages: int | None = None) -> Json:
    """The request without stubble's markers. `edited` says that this call made an edit; `messages` keeps only so many."""
    cache_key = "" if prompt.config.ttl == "off" or is_rejected(prompt.state, "prompt_cache_key") else prompt.cache_key
    request = prompt.format.assemble(prompt.request, _outgoing_messages(prompt)[:messages], prompt.facts, cache_key)
    # The provider does not remember this setting, so it goes on every request from the first edit on.
    if (edited or prompt.state.edited) and prompt.rules.asks_to_drop and _may_hold_invalid_thinking(prompt):
        request = prompt.format.dropping_thinking(request)
    server = prompt.format.server_context
    return server.with_signed_summary(request) if server and has_signed_summary(prompt) else request


def place_markers(prompt: Prompt, request: Json, settled: int | None = None) -> Staked:
    """`request` holds the prompt's messages, or the first of them. `settled` is the message that the next batch will keep."""
    adapter = prompt.format.adapter(prompt.facts)
    if adapter is None or prompt.envelope.server_history:
        return Staked(request)
    sites = adapter.sites(request)
    for site, section in ((TOOLS, "tools"), (SYSTEM, "system")):
        if own_ttl := prompt.state.own_markers.get(section):
            sites[site] = unmarked(sites[site], own_ttl)
    count = len(sites) - FIRST_MESSAGE
    with_markers = [index for index in prompt.view.marked if index < count]
    # A TTL that the user has set wins over the one in a client's own markers.
    if prompt.config.ttl in ("5m", "1h") and not prompt.envelope.from_framework:
        for site in (TOOLS, SYSTEM, *(FIRST_MESSAGE + index for index in with_markers)):
            sites[site] = retimed(sites[site], ttl_of(prompt))
        if top_level_ttl(request):
            request = request | _retimed_top_level(request, ttl_of(prompt))
    request = adapter.with_sites(request, sites)
    length, passing_blocks = _lasting_part(prompt, min(count, prompt.view.finished))
    messages = prompt.messages[:length]
    marked = prompt.state.sent.marked if prompt.state.sent else None
    scale, head, head_units = prompt.room.scale, prompt.head, prompt.head.units
    layout = Layout(
        tools=scale * head.tool_units,
        system=scale * head.system_units
        or (scale * messages[0].units if messages and messages[0].role == "system" else 0),
        ends=[scale * (head_units + end) for end in prompt.view.ends[: len(messages)]],
        turn_start=prompt.view.turn_start(len(messages)),
        previous=marked if marked is not None and marked < min(len(messages), prompt.messages_cached) else None,
        settled=settled,
        passing_blocks=passing_blocks,
    )
    is_off = prompt.config.ttl == "off" or any(is_rejected(prompt.state, field) for field in _MARKER_FIELDS)
    with reading("A cache marker"):
        return stake(
            request,
            [] if is_off else plan_hints(layout, ttl_of(prompt)),
            adapter,
            min_tokens=prompt.facts.min_cacheable,
            marked_messages=with_markers,
            unmarkable_messages=set(prompt.view.by_program),
        )


def _retimed_top_level(request: Json, ttl: Ttl) -> Json:
    if "cache_control" in (request.get("extra_body") or {}):
        return {"extra_body": retimed(request["extra_body"], ttl)}
    return retimed({"cache_control": request["cache_control"]}, ttl)


def _lasting_part(prompt: Prompt, messages: int) -> tuple[int, int]:
    """How many messages the next request is likely to repeat, and how many blocks of the last of them it will lack.

    A caller that took a reminder off the end of its last request will do so again. An entry behind one is never read.
    """
    state, least = prompt.state, min(messages, prompt.view.last_reply + 1)
    while (
        messages > least
        and prompt.view.finished - messages < state.passing_messages
        and not prompt.messages[messages - 1].results
    ):
        messages -= 1
    if not state.passing_blocks or messages <= least:
        return messages, 0
    blocks = prompt.messages[messages - 1].parsed.neutral.blocks
    return (messages, 1) if len(blocks) > 1 and blocks[-1].kind == "text" else (messages - 1, 0)


def added_fields(prompt: Prompt, staked: Staked) -> list[str]:
    """The optional fields that stubble put in a request. If a provider refuses one, it is left out from then on."""
    before, after = prompt.request, staked.request
    added = sorted(_MARKER_FIELDS) if any(marker.reason != "caller" for marker in staked.markers) else []
    if after.get("prompt_cache_key") != before.get("prompt_cache_key"):
        added.append("prompt_cache_key")
    if prompt.rules.asks_to_drop and prompt.format.dropping_thinking(after) == after:
        added.append("block_binding")
    return added


def has_signed_summary(prompt: Prompt) -> bool:
    server, messages = prompt.format.server_context, prompt.messages
    return bool(server and messages and messages[0].compacts and server.is_signed_summary(messages[0].parsed.snapshot))


def _outgoing_messages(prompt: Prompt) -> list[Json]:
    """Of the markers that the messages came with, only the caller's own stay, and only if this model takes them."""
    messages = prompt.view.outgoing()
    for index in prompt.view.marked:
        message, own = prompt.messages[index], prompt.state.own_markers
        # A message that was fed back with stubble's marker may have been masked since, which gave it a new digest.
        own_ttl = own.get(message.parsed.digest) or (
            own.get(message.original.parsed.digest) if message.original else None
        )
        neutral = unmarked(messages[index], own_ttl) if own_ttl else messages[index]
        messages[index] = prompt.format.without_foreign_markers(neutral, prompt.facts)
    return messages


def _may_hold_invalid_thinking(prompt: Prompt) -> bool:
    if prompt.rules.preserves:
        return any(event.invalidated for event in prompt.ledger.events)
    return any(message.thinks for message in prompt.messages)
