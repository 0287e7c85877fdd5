"""When to mask, and what. Every batch costs a cache rewrite, so batches are rare and large."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from masking.policy import Batch, Cache, Item, Part, Policy, Prompt
from masking.relevance import paths_in_use, worth_sparing

# A batch must earn back its rewrite, in cheaper cache reads, within this many calls.
_PAYBACK_CALLS = 50
# How much earlier the bands open when the cache has expired, and the rewrite is free.
_EARLY_BY = 0.55
# Even a cheap rewrite loses thinking and detail, so it has to free this share of the prompt.
_SMALLEST_BATCH = 0.15
# What was too little to mask once is worth this many calls' reads before it is worth a rewrite.
_SETTLED_CALLS = 200


class _Rung(NamedTuple):
    """A part of some items, given up if the prompt is still over `level` tokens."""

    level: float
    part: Part
    indices: Sequence[int]


def is_due(tokens: float, budget: float, cache: Cache, policy: Policy) -> bool:
    """Whether a batch may come. A caller can skip describing the prompt when none may."""
    return tokens / budget >= policy.bands.lowest - (_EARLY_BY if cache.expired else 0)


def plan_batch(prompt: Prompt, policy: Policy) -> Batch | None:
    """The batch that the open bands or an expired cache allow, if it is worth making."""
    items, cache, pressure = prompt.items, prompt.cache, prompt.tokens / prompt.budget
    if not is_due(prompt.tokens, prompt.budget, cache, policy):
        return None
    if cache.expired:
        opened = {i for i, item in enumerate(items) if policy.band_of(item.kind) <= pressure + _EARLY_BY}
        ladder = [_Rung(0, part, [i for i in some if i in opened]) for _, part, some in _idle_parts(prompt, policy, 0)]
        batch = _climb(prompt, ladder, f"the cache had expired, at pressure {pressure:.0%}")
        return batch if batch.freed >= _least(prompt, policy) else None
    chosen = [i for i in _idle(prompt, policy) if items[i].saving and policy.band_of(items[i].kind) <= pressure]
    # Leaving the results ahead of a cache entry alone keeps that entry readable.
    options = [[i for i in chosen if items[i].start >= entry] for entry in (0, *cache.entries)]
    options = [option for option in options if _freed(items, option) >= _least(prompt, policy)]
    best = max(options, key=lambda option: _gain(prompt, option), default=None)
    if best is None or (policy.clear_at_least is None and _gain(prompt, best) < 0):
        return None
    band = max(policy.band_of(items[i].kind) for i in best)
    return Batch(f"pressure {pressure:.0%} is past the {band:.0%} band", _freed(items, best), frozenset(best))


def plan_forced_batch(
    prompt: Prompt, policy: Policy, *, target: float, enough: float = math.inf, limit: float = math.inf
) -> Batch | None:
    """Mask toward `target` tokens, giving up the least useful first.

    What the agent is working with goes only until the prompt is down to `enough`. The results under `keep` go only if
    that brings it within `limit` and nothing else does.
    """
    items, old, in_use = prompt.items, _old(prompt, policy.keep), paths_in_use(prompt.items)
    enough = min(enough, limit)
    ladder = _idle_parts(prompt, policy, target)
    # What the agent wrote is the text that its next edit of that file will quote, however much later that comes.
    if not policy.keep_files:
        ladder += [_Rung(enough, "arguments", [i]) for i in sorted(old, key=lambda i: items[i].path in in_use)]
    ladder += [_Rung(enough, "results", [i]) for i in reversed(_spared(prompt, policy))]
    reason = f"pressure {prompt.tokens / prompt.budget:.0%} leaves no room"
    batch = _climb(prompt, ladder, reason)
    recent = _old(prompt, 0)[len(old) :]
    if 0 < prompt.tokens - batch.freed - limit <= _freed(items, recent):
        batch = _climb(prompt, [*ladder, _Rung(limit, "results", recent)], reason)
    return batch if batch.freed else None


def settled_prefix(prompt: Prompt) -> float:
    """The tokens at the start of the prompt that the next batch will do best to leave alone."""
    cache, best, best_value, passed_over = prompt.cache, 0.0, 0.0, 0.0
    for item in prompt.items:
        value = item.start * (cache.write_price - cache.read_price) - passed_over * cache.read_price * _SETTLED_CALLS
        if value > best_value:
            best, best_value = item.start, value
        passed_over += item.saving
    return best


def _idle_parts(prompt: Prompt, policy: Policy, level: float) -> list[_Rung]:
    """All that the agent is not working with. Each rung goes whole, since the rewrite is paid for in any case."""
    idle, old = _idle(prompt, policy), _old(prompt, policy.keep)
    return [
        _Rung(0, "results", idle),
        _Rung(level, "fragments", idle),
        _Rung(level, "replaced_text", old),
    ]


def _climb(prompt: Prompt, ladder: Iterable[_Rung], reason: str) -> Batch:
    taken: dict[Part, frozenset[int]] = {}
    freed = 0.0
    for level, part, indices in ladder:
        if prompt.tokens - freed > level:
            savings = {i: saving for i in indices if (saving := prompt.items[i].saving_of(part))}
            taken[part] = taken.get(part, frozenset()) | savings.keys()
            freed += sum(savings.values())
    return Batch(reason, freed, **{str(part): frozenset(indices) for part, indices in taken.items()})


def _old(prompt: Prompt, keep: int) -> range:
    return range(max(0, len(prompt.items) - max(keep, prompt.unseen)))


def _idle(prompt: Prompt, policy: Policy) -> list[int]:
    spared = set(_spared(prompt, policy))
    return [i for i in _old(prompt, policy.keep) if i not in spared]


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
    return freed * cache.read_price * _PAYBACK_CALLS - rewritten * (cache.write_price - cache.read_price)
