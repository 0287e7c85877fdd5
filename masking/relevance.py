"""Which results the agent is likely to need again."""

from collections import Counter
from collections.abc import Sequence

from masking.policy import Item

_RECENT_EXCHANGES = 25
# A result with less than this share of an earlier one's size is taken for a notice about it, such as "unchanged".
_NOTICE_SHARE = 0.2


def worth_sparing(items: Sequence[Item]) -> list[int]:
    """Indices, the likeliest first: what was fetched again, and reads of the files that are being worked on.

    A result that a later one repeats or supersedes is never among them.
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
        in_use_at = last_touched[item.path] if item.kind == "read" and item.path else item.exchange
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
