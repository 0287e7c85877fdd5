"""Staking the cache, and telling masking what the cache holds."""

from bisect import bisect_right

from cachestake import TTL_SECONDS, Adapter, Layout, Marker, Staked, Ttl, plan_hints, stake, unmarked
from cachestake.adapters import FIRST_MESSAGE, SYSTEM, TOOLS
from masking import Cache
from stubble.drafting.draft import Draft
from stubble.errors import reading
from stubble.formats.plain import Json

_MARKERS_REMEMBERED = 256


def ttl_of(draft: Draft) -> Ttl:
    wanted = draft.state.pace.ttl if draft.config.ttl == "auto" else draft.config.ttl
    return "1h" if wanted == "1h" and (draft.facts.cache_write_1h or draft.config.ttl == "1h") else "5m"


def cache_of(draft: Draft) -> Cache:
    facts, expired = draft.facts, draft.cache_expired
    write_price = (facts.cache_write_1h if ttl_of(draft) == "1h" else None) or facts.cache_write
    if expired or not _is_cached(draft, 0):
        return Cache(facts.cache_read, write_price, cold=True, expired=expired)
    entries = [draft.head_units]
    if (settled := live_settled(draft)) is not None:
        entries.append(draft.head_units + draft.view.ends[settled])
    return Cache(facts.cache_read, write_price, [units * draft.scale for units in entries])


def live_settled(draft: Draft) -> int | None:
    """The row that ends the entry kept for the next batch, unless this request loses that entry."""
    sent = draft.sent
    if not sent or sent.settled is None or draft.cache_expired:
        return None
    return sent.settled if _is_cached(draft, sent.settled) else None


def row_ending_by(draft: Draft, tokens: float) -> int | None:
    row = bisect_right(draft.view.ends, tokens / draft.scale - draft.head_units + 0.5) - 1
    return row if row >= 0 else None


def place_markers(draft: Draft, request: Json, settled: int | None = None) -> Staked:
    """`request` holds the draft's rows, or the first of them."""
    adapter = draft.format.adapter(draft.facts)
    if adapter is None or draft.envelope.server_history:
        return Staked(request)
    request = _without_own_markers(draft, request, adapter)
    messages = len(adapter.sites(request)) - FIRST_MESSAGE
    rows = draft.settled_rows[:messages]
    marked = draft.sent.marked if draft.sent else None
    scale, head = draft.scale, draft.head
    layout = Layout(
        tools=scale * head.tool_units,
        system=scale * head.system_units or (scale * rows[0].units if rows and rows[0].role == "system" else 0),
        ends=[scale * (head.units + end) for end in draft.view.ends[: len(rows)]],
        turn_start=draft.view.turn_start(len(rows)),
        previous=marked if marked is not None and marked < len(rows) and _is_cached(draft, marked) else None,
        settled=settled,
    )
    hints = [] if draft.config.ttl == "off" else plan_hints(layout, ttl_of(draft))
    with_markers = [index for index, row in enumerate(draft.rows[:messages]) if row.form.marked]
    with reading("A cache marker"):
        return stake(request, hints, adapter, min_tokens=draft.facts.min_cacheable, marked_messages=with_markers)


def lifetime(draft: Draft, markers: tuple[Marker, ...]) -> float:
    by_marker = TTL_SECONDS.get(markers[-1].ttl) if markers and draft.facts.family != "gpt" else None
    return by_marker or draft.facts.cache_seconds


def remember_markers(draft: Draft, markers: tuple[Marker, ...]) -> None:
    """A caller may feed the prepared request back, and stubble's markers must not then pass for the caller's."""
    own = dict(draft.state.own_markers)
    for marker in markers:
        site = draft.rows[marker.index].form.digest if marker.section == "messages" else marker.section
        own.pop(site, None)
        if marker.reason != "caller":
            own[site] = "5m" if draft.facts.family == "gpt" else marker.ttl
    draft.state.own_markers = dict(list(own.items())[-_MARKERS_REMEMBERED:])


def outgoing_messages(draft: Draft) -> list[Json]:
    """Of the markers that they came with, only the caller's own stay, and only if this model takes them."""
    messages = [row.form.outgoing() for row in draft.rows]
    for index in (index for index, row in enumerate(draft.rows) if row.form.marked):
        own_ttl = draft.state.own_markers.get(draft.rows[index].form.digest)
        message = unmarked(messages[index], own_ttl) if own_ttl else messages[index]
        messages[index] = draft.format.without_foreign_markers(message, draft.facts)
    return messages


def _without_own_markers(draft: Draft, request: Json, adapter: Adapter) -> Json:
    sites = adapter.sites(request)
    for site, section in ((TOOLS, "tools"), (SYSTEM, "system")):
        if ttl := draft.state.own_markers.get(section):
            sites[site] = unmarked(sites[site], ttl)
    return adapter.with_sites(request, sites)


def _is_cached(draft: Draft, row: int) -> bool:
    """Whether the last request had the same prefix, up to and including this row."""
    sent, head = draft.sent, draft.head
    same_head = sent and (sent.model, [*sent.tools.items()], sent.system) == (
        draft.envelope.model,
        [*head.tools.items()],
        head.system,
    )
    return bool(same_head) and row < (draft.shared_with_sent() if draft.events else draft.rows_sent)
