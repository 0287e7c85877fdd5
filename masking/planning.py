"""When to mask, and what. Every batch costs a cache rewrite, so batches are rare and large."""

import math
from collections.abc import Iterable, Sequence
from typing import Literal

from masking.policy import Batch, Cache, Item, Policy, Prompt
from masking.relevance import paths_in_use, worth_sparing

# A batch must earn back its rewrite, in cheaper cache reads, within this many calls.
_PAYBACK_CALLS = 60
# How much earlier the bands open when the cache has expired, and the rewrite is free.
_EARLY_BY = 0.2
# Even a free rewrite loses thinking and detail, so it has to free this share of the prompt.
_SMALLEST_BATCH = 0.1
_LAST = 0.0
_LINDY = 0

_Part = Literal["saving", "fragments_saving", "arguments_saving"]


def is_due(tokens: float, budget: float, cache: Cache, policy: Policy) -> bool:
    """Whether any band is open. A caller can skip describing the prompt when none is."""
    return _reach(tokens, budget, cache) >= policy.bands.lowest


def plan_batch(prompt: Prompt, policy: Policy) -> Batch | None:
    """The batch that the open bands allow, if it is worth making."""
    items, cache = prompt.items, prompt.cache
    reach = _reach(prompt.tokens, prompt.budget, cache)
    spared = set(_spared(prompt, policy))
    chosen = [i for i in _old(prompt, policy.keep) if items[i].saving and policy.bands.of(items[i].kind) <= reach]
    chosen = [i for i in chosen if i not in spared]
    # Leaving the results ahead of a cache entry alone keeps that entry readable.
    options = [[i for i in chosen if items[i].start >= entry] for entry in (0, *cache.entries)]
    options = [option for option in options if _freed(items, option) >= _least(prompt, policy)]
    if not options:
        return None
    best = max(options, key=lambda option: _gain(prompt, option))
    if policy.clear_at_least is None and _gain(prompt, best) < 0:
        return None
    pressure = prompt.tokens / prompt.budget
    band = max(policy.bands.of(items[i].kind) for i in best)
    reason = f"pressure {pressure:.0%} is past the {band:.0%} band"
    if pressure < band:
        reason = f"the cache had expired at pressure {pressure:.0%}, near the {band:.0%} band"
    return Batch(reason, _freed(items, best), frozenset(best))


def plan_forced_batch(prompt: Prompt, policy: Policy, *, target: float, limit: float = math.inf) -> Batch | None:
    """Mask until the prompt is down to `target` tokens, giving up the least useful first.

    The results under `keep` go only if that brings the prompt within `limit` and nothing else does.
    """
    items = prompt.items
    old, spared, in_use = _old(prompt, policy.keep), _spared(prompt, policy), paths_in_use(prompt.items)
    unspared = [i for i in old if i not in spared]
    edits = [i for i in old if items[i].arguments_saving]
    recent = [i for i in _old(prompt, 0)[len(old) :] if items[i].saving]
    # Each rung is taken whole, if the prompt is still over its level: the rewrite is paid for in any case.
    ladder: list[tuple[float, _Part, Sequence[int]]] = [
        (0, "saving", unspared),
        (target, "fragments_saving", unspared),
        (target, "arguments_saving", [i for i in edits if items[i].path not in in_use]),
    ]
    last_resort = target + _LAST * (prompt.tokens - target)
    ladder += [(last_resort, "arguments_saving", [i]) for i in edits if items[i].path in in_use]
    ladder += [(last_resort, "saving", [i]) for i in reversed(spared)]
    taken: dict[_Part, set[int]] = {"saving": set(), "fragments_saving": set(), "arguments_saving": set()}
    left = prompt.tokens
    for level, part, indices in ladder:
        if left > level:
            taken[part].update(i for i in indices if getattr(items[i], part))
            left -= sum(getattr(items[i], part) for i in indices)
    if 0 < left - limit <= _freed(items, recent):
        taken["saving"].update(recent)
        left -= _freed(items, recent)
    if left == prompt.tokens:
        return None
    reason = f"pressure {prompt.tokens / prompt.budget:.0%} leaves no room"
    return Batch(reason, prompt.tokens - left, *map(frozenset, taken.values()))


def settled_prefix(prompt: Prompt) -> float:
    """The tokens at the start of the prompt that the next batch will do best to leave alone."""
    cache, best, best_value, passed_over = prompt.cache, 0.0, 0.0, 0.0
    for item in prompt.items:
        value = item.start * (cache.write_price - cache.read_price) - passed_over * _SETTLED_WEIGHT
        if value > best_value:
            best, best_value = item.start, value
        passed_over += item.saving
    return best


_SETTLED_WEIGHT = 10


def _reach(tokens: float, budget: float, cache: Cache) -> float:
    return tokens / budget + (_EARLY_BY if cache.expired else 0)


def _old(prompt: Prompt, keep: int) -> range:
    return range(max(0, len(prompt.items) - max(keep, prompt.unseen)))


def _spared(prompt: Prompt, policy: Policy) -> list[int]:
    room, old, spared = policy.spare * prompt.budget, _old(prompt, policy.keep), []
    for index in worth_sparing(prompt.items):
        if index in old and 0 < prompt.items[index].saving <= room:
            spared.append(index)
            room -= prompt.items[index].saving
    return spared


def _least(prompt: Prompt, policy: Policy) -> float:
    least = _SMALLEST_BATCH if policy.clear_at_least is None else policy.clear_at_least
    if prompt.cache.expired and least < 1:
        least = min(least, _SMALLEST_BATCH)
    return max(1, least * prompt.tokens if least < 1 else least)


def _freed(items: Sequence[Item], chosen: Iterable[int]) -> float:
    return sum(items[i].saving for i in chosen)


def _gain(prompt: Prompt, chosen: Sequence[int]) -> float:
    """What the batch saves in reads over the payback period, less what it costs in rewriting."""
    cache, freed = prompt.cache, _freed(prompt.items, chosen)
    still_cached = max((entry for entry in cache.entries if entry <= prompt.items[chosen[0]].start), default=0)
    rewritten = 0 if cache.cold else prompt.tokens - freed - still_cached
    return freed * cache.read_price * (_LINDY * prompt.items[-1].exchange or _PAYBACK_CALLS) - rewritten * (cache.write_price - cache.read_price)
