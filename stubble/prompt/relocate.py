"""Finding a stored cut in a history that the host has changed since, so that it need not be made again.

Hosts put the time in a system message, and slide a window over their history. Neither touches most of what a cut took.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence

from stubble.ledger.records import Cut, Insert
from stubble.prompt.history import Entry, History

_DIGEST_CHARS = 10


def short_digests(entries: Sequence[Entry]) -> tuple[str, ...]:
    return tuple(entry.parsed.digest[:_DIGEST_CHARS] for entry in entries)


def locate(cut: Cut, history: History) -> Cut | None:
    """The cut with its positions in this history, or None if it does not apply. A message that is new to it stays."""
    entries = history.entries
    if cut.upto <= len(entries) and history.span(cut.upto) == cut.span:
        return cut
    old_positions = _old_positions(cut.digests, short_digests(entries))
    if old_positions is None:
        return None
    upto = len(old_positions)
    new = [entries[position] for position, old in enumerate(old_positions) if old is None]
    # A reply that the host has rewritten cannot stay, since the results of its calls are gone.
    if any(entry.parsed.message.role == "assistant" for entry in new):
        return None
    moved = {old: position for position, old in enumerate(old_positions) if old is not None}
    answers = [entry for entry in new if entry.parsed.message.has("result")]
    kept = [
        *(moved[old] for old in cut.kept if old in moved),
        *(entry.position for entry in new if entry not in answers),
    ]
    words = [*(moved[old] for old in cut.words if old in moved), *(entry.position for entry in answers)]
    # The host's window may have taken the call of a result that stays.
    if any(slot.call is None for position in kept for slot in entries[position].slots if not slot.block.tool):
        return None
    inserts = _moved_inserts(cut, moved, upto)
    # The dialogue has to open with the user, so a filler that has lost the message ahead of it goes too.
    opening = min(
        (position for position in [*kept, *words] if entries[position].parsed.message.role == "user"), default=upto
    )
    if inserts and not cut.signed and inserts[0].position <= opening and inserts[0].message.get("role") != "user":
        del inserts[0]
    return cut.model_copy(update={"upto": upto, "kept": tuple(kept), "words": tuple(words), "inserts": tuple(inserts)})


def _old_positions(old: Sequence[str], now: Sequence[str]) -> list[int | None] | None:
    """For each message up to the cut's end, its position when the cut was made. None if that end is not found."""
    times = Counter(old)
    # A message such as "Go on." comes many times, so the end is found by the last one that came only once.
    landmark = next((position for position in reversed(range(len(old))) if times[old[position]] == 1), None)
    if landmark is None or old[landmark] not in now:
        return None
    end = now.index(old[landmark]) + len(old) - landmark
    if now[end - len(old) + landmark : end] != old[landmark:]:
        return None
    positions: list[int | None] = []
    unmatched = len(old)
    for each in reversed(now[:end]):
        found = next((n for n in reversed(range(unmatched)) if old[n] == each), None) if each in times else None
        positions.append(found)
        unmatched = unmatched if found is None else found
    return positions[::-1]


def _moved_inserts(cut: Cut, moved: dict[int, int], upto: int) -> list[Insert]:
    """A filler goes with the message that it stood before, unless it leads up to the note or the summary."""
    survivors = sorted(moved)
    note = next((n for n, each in enumerate(cut.inserts) if not each.is_filler), 0)
    inserts = []
    for number, insert in enumerate(cut.inserts):
        old = insert.position
        if old >= cut.upto:
            inserts.append(insert.model_copy(update={"position": old - cut.upto + upto}))
        elif old in moved or number <= note or not insert.is_filler:
            position = moved[survivors[bisect_left(survivors, old)]] if old else 0
            inserts.append(insert.model_copy(update={"position": position}))
    return inserts
