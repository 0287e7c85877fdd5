"""Which entries go in with a message. This is pure: it reads no file and keeps nothing."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from stubble.catalog.entries import Entry

# An entry that scores far below the best one is seldom about the same thing.
_SHARE_OF_BEST_SCORE = 0.5


class Match(NamedTuple):
    entry: Entry
    score: float


def choose(
    matches: Sequence[Match],
    *,
    is_present: Callable[[Entry], bool],
    tokens_of: Callable[[Entry], float],
    allowance: float,
    max_entries: int,
) -> list[Match]:
    """Of the best few `matches`, those that the prompt lacks and the allowance has room for.

    An entry that is already present keeps its place among the few. Otherwise each further message on one subject would
    bring in worse and worse matches.
    """
    chosen: dict[str, Match] = {}
    for match in matches[:max_entries]:
        is_wanted = match.score >= _SHARE_OF_BEST_SCORE * matches[0].score and not is_present(match.entry)
        if is_wanted and match.entry.text not in chosen and (tokens := tokens_of(match.entry)) <= allowance:
            chosen[match.entry.text] = match
            allowance -= tokens
    return list(chosen.values())
