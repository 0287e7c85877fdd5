"""Staking the prompt cache: placing markers where the next request will find them."""

from cachestake import CacheHint, Layout, Staked, plan_hints, stake, unmarked
from cachestake.adapters import FIRST_MESSAGE, SYSTEM, TOOLS
from cachestake.adapters.blocks import MARKER_FIELDS, retimed, with_top_level_ttl
from stubble.errors import reading
from stubble.formats.plain import Json
from stubble.ledger.feedback import is_rejected
from stubble.prompt.cache import ttl_of
from stubble.prompt.prompt import Prompt


def place_markers(prompt: Prompt, request: Json) -> Staked:
    """`request` holds the prompt's messages, or the first of them."""
    adapter = prompt.format.adapter(prompt.facts)
    if adapter is None or prompt.envelope.server_history:
        return Staked(request)
    sites = adapter.sites(request)
    # A request that was fed back has the markers that stubble placed last time.
    for site, section in ((TOOLS, "tools"), (SYSTEM, "system")):
        if own_ttl := prompt.state.own_markers.get(section):
            sites[site] = unmarked(sites[site], own_ttl)
    length = len(sites) - FIRST_MESSAGE
    with_markers = [index for index in prompt.view.marked if index < length]
    # A TTL that the user has set wins over the one in a client's own markers.
    if prompt.config.ttl in ("5m", "1h") and not prompt.envelope.from_framework:
        for site in (TOOLS, SYSTEM, *(FIRST_MESSAGE + index for index in with_markers)):
            sites[site] = retimed(sites[site], ttl_of(prompt))
        request = with_top_level_ttl(request, ttl_of(prompt))
    request = adapter.with_sites(request, sites)
    with reading("A cache marker"):
        return stake(
            request,
            _hints(prompt, length),
            adapter,
            min_tokens=prompt.facts.min_cacheable,
            marked_messages=with_markers,
            unmarkable_messages=set(prompt.view.by_program),
        )


def _hints(prompt: Prompt, length: int) -> list[CacheHint]:
    """Where markers would pay, in a request with the first `length` messages."""
    if prompt.config.ttl == "off" or any(is_rejected(prompt.state, field) for field in MARKER_FIELDS):
        return []
    length, passing_blocks = _lasting_part(prompt, min(length, prompt.view.finished))
    scale, head_units = prompt.room.scale, prompt.head.units
    system_units = prompt.head.system_units
    if not system_units and length and prompt.messages[0].role == "system":  # Some formats send it as a message.
        system_units = prompt.messages[0].units
    sent, cached = prompt.state.sent, range(min(length, prompt.messages_cached))
    layout = Layout(
        tools=scale * prompt.head.tool_units,
        system=scale * system_units,
        ends=[scale * (head_units + end) for end in prompt.view.ends[:length]],
        turn_start=prompt.view.turn_start(length),
        previous=sent.marked if sent and sent.marked in cached else None,
        # Only an earlier release starts this one. It is kept while it matches, so that an upgrade moves no marker.
        settled=sent.settled if sent and sent.settled in cached else None,
        passing_blocks=passing_blocks,
    )
    return plan_hints(layout, ttl_of(prompt))


def _lasting_part(prompt: Prompt, length: int) -> tuple[int, int]:
    """How many messages the next request is likely to repeat, and how many blocks of the last of them it will lack.

    A caller that took a reminder off the end of its last request will do so again. An entry behind one is never read.
    """
    state, up_to_reply = prompt.state, min(length, prompt.view.last_reply + 1)
    least = max(up_to_reply, prompt.view.finished - state.passing_messages)
    while length > least and not prompt.messages[length - 1].results:
        length -= 1
    if not state.passing_blocks or length <= up_to_reply:
        return length, 0
    blocks = prompt.messages[length - 1].parsed.neutral.blocks
    if len(blocks) > 1 and blocks[-1].kind == "text":  # The reminder is the last block of a message that stays.
        return length, 1
    return length - 1, 0


def added_fields(prompt: Prompt, staked: Staked) -> list[str]:
    """The optional fields that stubble put in a request. If a provider refuses one, it is left out from then on."""
    before, after, added = prompt.request, staked.request, []
    if any(marker.reason != "caller" for marker in staked.markers):
        added += sorted(MARKER_FIELDS)
    if after.get("prompt_cache_key") != before.get("prompt_cache_key"):
        added.append("prompt_cache_key")
    if prompt.rules.asks_to_drop and prompt.format.dropping_thinking(after) == after:
        added.append("block_binding")
    return added
