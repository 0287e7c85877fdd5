"""Turning ranked hints into as many legal markers as a request has room for."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from cachestake.adapters import FIRST_MESSAGE, SYSTEM, TOOLS, Adapter, Json
from cachestake.adapters.blocks import blocks_of, unmarked
from cachestake.hints import CacheHint, Marker, Reason, Ttl


@dataclass(frozen=True)
class Staked:
    request: Json
    markers: tuple[Marker, ...] = ()


def stake(
    request: Mapping[str, Any],
    hints: Iterable[CacheHint],
    adapter: Adapter,
    *,
    min_tokens: int = 0,
    marked_messages: Iterable[int] | None = None,
    unmarkable_messages: Collection[int] = (),
) -> Staked:
    """The caller's own markers stay and count. `request` holds plain dicts, and is not changed.

    A caller that knows which messages may hold a marker can name them, and spare the search through the rest.
    `unmarkable_messages` are those that the provider takes no marker on, for a reason that they do not show.
    """
    sites = adapter.sites(request)
    messages = range(len(sites) - FIRST_MESSAGE) if marked_messages is None else marked_messages
    searched = [TOOLS, SYSTEM, *(FIRST_MESSAGE + index for index in messages)]
    theirs = [(site, ttl) for site in searched for ttl in adapter.ttls(sites[site])]
    slots = adapter.slots(request)
    while len(theirs) > slots:
        # A loop that marks each new message and clears none runs over. Its oldest marker is worth the least.
        oldest = next((site for site, _ in theirs if site >= FIRST_MESSAGE), theirs[0][0])
        sites[oldest] = unmarked(sites[oldest])
        theirs = [(site, ttl) for site, ttl in theirs if site != oldest]
    free = slots - len(theirs)
    placed: list[tuple[int, Ttl, Reason]] = [(site, ttl, "caller") for site, ttl in theirs]
    if automatic := adapter.automatic_ttl(request):
        placed.append((_markable(sites, len(sites) - 1, adapter) or len(sites) - 1, automatic, "caller"))

    for hint in sorted(hints, key=lambda hint: hint.rank):
        if not free or hint.tokens < min_tokens:
            continue
        site = _markable(sites, _site_of(hint, sites, adapter), adapter, unmarkable_messages)
        if site is None or _is_served(site, hint, sites, [taken for taken, _, _ in placed], adapter):
            continue
        ttl = _legal_ttl(site, hint.ttl, placed)
        sites[site] = _marked(sites[site], ttl, hint.skip_blocks, adapter)
        placed.append((site, ttl, hint.reason))
        free -= 1
    return Staked(adapter.with_sites(request, sites), tuple(_marker(*place) for place in sorted(placed)))


def _site_of(hint: CacheHint, sites: list[Json], adapter: Adapter) -> int:
    if hint.section != "messages":
        return TOOLS if hint.section == "tools" else adapter.system_site(sites)
    return FIRST_MESSAGE + hint.index if hint.index >= 0 else max(FIRST_MESSAGE, len(sites) + hint.index)


def _markable(sites: list[Json], wanted: int, adapter: Adapter, barred: Collection[int] = ()) -> int | None:
    """The wanted site or, for a message that cannot take a marker, the nearest one before it that can."""
    candidates = range(min(wanted, len(sites) - 1), min(wanted, FIRST_MESSAGE) - 1, -1)
    return next((s for s in candidates if s - FIRST_MESSAGE not in barred and adapter.marked(sites[s], "5m")), None)


def _marked(site: Json, ttl: Ttl, skip_blocks: int, adapter: Adapter) -> Json:
    blocks = blocks_of(site)
    if skip_blocks and (start := adapter.marked({**site, "content": blocks[:-skip_blocks]}, ttl)):
        return {**start, "content": [*start["content"], *blocks[-skip_blocks:]]}
    return adapter.marked(site, ttl) or site


def _is_served(site: int, hint: CacheHint, sites: list[Json], taken: list[int], adapter: Adapter) -> bool:
    if hint.skip_blocks and not adapter.ttls(sites[site]):
        # The provider's automatic marker falls on the skipped blocks, and no later request will read that entry.
        return False
    if hint.reason != "previous":
        return site in taken
    return any(later >= site and adapter.reaches(sites[site + 1 : later + 1]) for later in taken)


def _legal_ttl(site: int, wanted: Ttl, placed: list[tuple[int, Ttl, Reason]]) -> Ttl:
    """Every 1h marker must come before every 5m one."""
    if any(other >= site and ttl == "1h" for other, ttl, _ in placed):
        return "1h"
    return "5m" if any(other <= site and ttl == "5m" for other, ttl, _ in placed) else wanted


def _marker(site: int, ttl: Ttl, reason: Reason) -> Marker:
    if site >= FIRST_MESSAGE:
        return Marker("messages", site - FIRST_MESSAGE, ttl, reason)
    return Marker("system" if site == SYSTEM else "tools", 0, ttl, reason)
