"""When to mask, and what. Every batch costs a cache rewrite, so batches are rare and large."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from masking.policy import Batch, Cache, Item, Part, Policy, Prompt

# A batch must earn back its rewrite, in cheaper cache reads, within this many calls.
_PAYBACK_CALLS = 50
# A cut takes more from the model, so it must do that sooner.
_CUT_PAYBACK_CALLS = 25
# How much earlier the bands open when the cache has expired, and the rewrite is free.
_EARLY_BY = 0.55
# Even a cheap rewrite loses thinking and detail, so it has to free this share of the prompt.
_SMALLEST_BATCH = 0.15
# What was too little to mask once is worth this many calls' reads before it is worth a rewrite.
_SETTLED_CALLS = 200
# A file is in use if a call named it within this many exchanges.
_RECENT_EXCHANGES = 50
# A result with less than this share of an earlier one's size is taken for a notice about it, such as "unchanged".
_NOTICE_SHARE = 0.2


class _Stage(NamedTuple):
    """A part of some items, given up if the prompt is still over `level` tokens."""

    level: float
    part: Part
    indices: Sequence[int]


def is_due(tokens: float, budget: float, cache: Cache, policy: Policy) -> bool:
    """Whether a batch may come. A caller can skip describing the prompt when none may."""
    opens_at = min([policy.bands.lowest, *policy.tool_bands.values()])
    if cache.expired:
        opens_at -= _EARLY_BY
    return tokens / budget >= opens_at


def plan_batch(prompt: Prompt, policy: Policy) -> Batch | None:
    """The batch that the open bands or an expired cache allow, if it is worth making."""
    if not is_due(prompt.tokens, prompt.budget, prompt.cache, policy):
        return None
    if prompt.cache.expired:
        return _batch_after_expiry(prompt, policy)
    items = prompt.items
    pressure = prompt.tokens / prompt.budget
    chosen = [i for i in _idle(prompt, policy) if items[i].saving and _band(items[i], policy) <= pressure]
    freed = _freed(items, chosen)
    if freed < _least(prompt, policy):
        return None
    # A user who sets `clear_at_least` has said what a rewrite is worth, so the prices are not asked.
    if policy.clear_at_least is None and not _batch_pays(prompt, chosen):
        return None
    band = max(_band(items[i], policy) for i in chosen)
    return Batch(f"pressure {pressure:.0%} is past the {band:.0%} band", freed, frozenset(chosen))


def _band(item: Item, policy: Policy) -> float:
    return policy.band_of(item.kind, item.tool)


def _batch_after_expiry(prompt: Prompt, policy: Policy) -> Batch | None:
    """The whole prompt has to be written again anyway, so the bands open early and every idle part goes."""
    pressure = prompt.tokens / prompt.budget
    opened = {i for i, item in enumerate(prompt.items) if _band(item, policy) <= pressure + _EARLY_BY}
    stages = []
    for stage in _idle_parts(prompt, policy, level=0):
        stages.append(stage._replace(indices=[i for i in stage.indices if i in opened]))
    batch = _take_in_order(prompt, stages, f"the cache had expired, at pressure {pressure:.0%}")
    if batch.freed < _least(prompt, policy):
        return None
    return batch


def plan_forced_batch(
    prompt: Prompt, policy: Policy, *, target: float, enough: float = math.inf, limit: float = math.inf
) -> Batch | None:
    """Mask toward `target` tokens, giving up the least useful first.

    What the agent is working with goes only until the prompt is down to `enough`. The results under `keep` go only if
    that brings it within `limit` and nothing else does.
    """
    items = prompt.items
    old = _old(prompt, policy.keep)
    in_use = paths_in_use(items)
    enough = min(enough, limit)
    stages = _idle_parts(prompt, policy, target)
    # What the agent wrote is the text that its next edit of that file will quote, however much later that comes.
    if not policy.keep_files:
        stages += [_Stage(enough, "arguments", [i]) for i in sorted(old, key=lambda i: items[i].path in in_use)]
    stages += [_Stage(enough, "results", [i]) for i in reversed(_spared(prompt, policy))]
    reason = f"pressure {prompt.tokens / prompt.budget:.0%} leaves no room"
    batch = _take_in_order(prompt, stages, reason)
    recent = _old(prompt, 0)[len(old) :]
    if 0 < prompt.tokens - batch.freed - limit <= _freed(items, recent):
        batch = _take_in_order(prompt, [*stages, _Stage(limit, "results", recent)], reason)
    if not batch.freed:
        return None
    return batch


def settled_prefix(prompt: Prompt) -> float:
    """The tokens at the start of the prompt that the next batch will do best to leave alone."""
    cache = prompt.cache
    best = best_value = passed_over = 0.0
    for item in prompt.items:
        value = item.start * (cache.write_price - cache.read_price) - passed_over * cache.read_price * _SETTLED_CALLS
        if value > best_value:
            best, best_value = item.start, value
        passed_over += item.saving
    return best


def _idle_parts(prompt: Prompt, policy: Policy, level: float) -> list[_Stage]:
    """All that the agent is not working with. Each stage goes whole, since the rewrite is paid for in any case."""
    idle = _idle(prompt, policy)
    return [
        _Stage(0, "results", idle),
        _Stage(level, "fragments", idle),
        _Stage(level, "replaced_text", _old(prompt, policy.keep)),
    ]


def _take_in_order(prompt: Prompt, stages: Iterable[_Stage], reason: str) -> Batch:
    taken: dict[Part, frozenset[int]] = {}
    freed = 0.0
    for level, part, indices in stages:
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
    """The old results that the agent is likeliest to need again, as many as fit in `spare`."""
    room = policy.spare * prompt.budget
    old = _old(prompt, policy.keep)
    spared = []
    for index in worth_sparing(prompt.items):
        if index in old and 0 < prompt.items[index].saving <= room:
            spared.append(index)
            room -= prompt.items[index].saving
    return spared


def _least(prompt: Prompt, policy: Policy) -> float:
    """The fewest tokens that a batch may free."""
    least = policy.clear_at_least
    if least is None:
        least = _SMALLEST_BATCH
    if least >= 1:  # It is a number of tokens, and not a share.
        return least
    if prompt.cache.expired:  # A larger share is meant to pay for a rewrite, and this one is free.
        least = min(least, _SMALLEST_BATCH)
    return max(1, least * prompt.tokens)


def _freed(items: Sequence[Item], chosen: Iterable[int]) -> float:
    return sum(items[i].saving for i in chosen)


def is_worth_a_cut(tokens: float, freed: float, cache: Cache, policy: Policy) -> bool:
    """A cut changes the start of the history, so only the first of the cache's entries outlasts it."""
    if policy.clear_at_least is not None:  # The user has said what a rewrite is worth.
        return freed >= _least(Prompt((), tokens, tokens, cache=cache), policy)
    return _pays(cache, freed, tokens - freed - min(cache.entries, default=0), _CUT_PAYBACK_CALLS)


def _batch_pays(prompt: Prompt, chosen: Sequence[int]) -> bool:
    freed, first_change = _freed(prompt.items, chosen), prompt.items[chosen[0]].start
    still_cached = max((entry for entry in prompt.cache.entries if entry <= first_change), default=0)
    return _pays(prompt.cache, freed, prompt.tokens - freed - still_cached, _PAYBACK_CALLS)


def _pays(cache: Cache, freed: float, rewritten: float, calls: int) -> bool:
    """Whether the cheaper reads of so many calls repay the rewrite."""
    if cache.cold:  # The prompt is written whole, with or without the edit.
        return True
    return freed * cache.read_price * calls >= rewritten * (cache.write_price - cache.read_price)


def worth_sparing(items: Sequence[Item]) -> list[int]:
    """The indices of the results that the agent is likely to need again, the likeliest first.

    They are what it fetched again, and reads of the files that it is working on. A result that a later one repeats or
    supersedes is never among them.
    """
    if not items:
        return []
    last_touched = {item.path: item.exchange for item in items if item.path}
    superseded = _superseded(items)
    last_copy = {item.content: index for index, item in enumerate(items)}
    times_called = Counter(item.call for item in items)
    horizon = items[-1].exchange - _RECENT_EXCHANGES
    ranked = []
    for index, item in enumerate(items):
        if index in superseded or (item.content and last_copy[item.content] > index):
            continue
        fetched_again = item.retrieved or (item.kind == "read" and bool(item.call) and times_called[item.call] > 1)
        in_use_at = item.exchange
        if item.kind == "read" and item.path:  # A read is of use for as long as calls name its file.
            in_use_at = last_touched[item.path]
        if in_use_at >= horizon and (fetched_again or in_use_at > item.exchange):
            ranked.append((in_use_at, fetched_again, index))
    return [index for *_, index in sorted(ranked, reverse=True)]


def _superseded(items: Sequence[Item]) -> set[int]:
    """The results whose call was made again and answered in full. What masking would save stands for their size."""
    largest_later: dict[str, float] = {}
    superseded = set()
    for index, item in reversed(list(enumerate(items))):
        if item.call:
            if largest_later.get(item.call, -1) >= _NOTICE_SHARE * item.saving:
                superseded.add(index)
            largest_later[item.call] = max(item.saving, largest_later.get(item.call, 0))
    return superseded


def paths_in_use(items: Sequence[Item]) -> set[str]:
    """The files that recent calls named. The arguments of edits to them hold those files' current text."""
    return {item.path for item in items if item.path and item.exchange >= items[-1].exchange - _RECENT_EXCHANGES}
