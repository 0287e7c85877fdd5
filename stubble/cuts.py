"""Which messages a cut takes, and which it keeps. Trimming and compaction share this."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate

from stubble.draft import SAFE, Draft
from stubble.notes import FILLER
from stubble.records import Cut, Insert
from stubble.view import Row

# A cut goes down to this share of the room for messages, so that the next is far off.
CUT_LEVEL = 0.4
NOTE_UNITS = 400
_FILLER_UNITS = 12


@dataclass(frozen=True)
class Span:
    """Rows ahead of `end` go, but for those `kept` whole and those whose `words` stay without their results."""

    end: int
    kept: frozenset[int] = frozenset()
    words: frozenset[int] = frozenset()


def pinned(draft: Draft) -> set[int]:
    """What no cut takes: the system prompt, the first and latest human message, and whatever may not be edited."""
    rows, first = draft.rows, draft.first_editable(forced=True)
    frozen = min((end for end in _ends(draft) if end >= first), default=len(rows)) if first else 0
    humans = [index for index, row in enumerate(rows) if row.role == "user" and _has_words(draft, row)]
    turns = [index for index in humans if not rows[index].slots]
    opening = next((index for index, row in enumerate(rows) if row.role != "system"), len(rows))
    # A system message that is more than text may add a tool which later calls use.
    structural = (index for index, row in enumerate(rows) if row.role == "system" and row.form.message.has("other"))
    return {*range(max(frozen, opening)), *structural, *humans[:1], *humans[-1:], *turns[-1:]}


def floor_units(draft: Draft) -> float:
    """The prompt after the deepest cut."""
    kept, end = pinned(draft), max(_ends(draft), default=0)
    going = sum(
        row.units for index, row in enumerate(draft.rows[:end]) if index not in kept and index >= draft.view.start
    )
    return draft.units - max(0, going - NOTE_UNITS)


def choose_span(draft: Draft, target: float) -> Span | None:
    """The shortest span that brings the prompt to `target` tokens, or else the longest. The user's words go last."""
    rows, kept = draft.rows, pinned(draft)
    frozen = next(index for index in range(len(rows) + 1) if index not in kept)
    words = {n: _word_units(row) for n, row in enumerate(rows) if n not in kept and _has_words(draft, row)}
    # What is pinned in the middle of an exchange stays without its results, which lose their calls.
    halves = {n: _word_units(rows[n]) for n in kept if n > frozen and rows[n].slots}
    staying = {**words, **halves}
    going = [row.units - staying.get(n, row.units if n in kept else 0) for n, row in enumerate(rows)]
    freed = [draft.scale * (units - NOTE_UNITS) for units in accumulate(going, initial=0)]
    ends = [end for end in _ends(draft) if end > frozen]
    if not ends:
        return None
    enough = [end for end in ends if draft.tokens - freed[end] <= target]
    end = next((end for end in enough if rows[end].form.message.needs is None), enough[0] if enough else ends[-1])
    tokens = draft.tokens - freed[end]
    words = {n: units for n, units in words.items() if n < end}
    if tokens > draft.level(SAFE) or not draft.fits(draft.units - freed[end] / draft.scale):
        while words and tokens > target:
            tokens -= draft.scale * words.pop(next(iter(words)))
    if tokens >= draft.tokens:
        return None
    bare = {n for n in (*words, *halves) if n < end and rows[n].slots}
    return Span(end, frozenset(n for n in (*kept, *words) if n < end) - bare, frozenset(bare))


def cut_of(draft: Draft, span: Span) -> Cut:
    """Without its note, which can be written only once the removed rows are stored."""
    rows, earlier = draft.rows, draft.view.cut
    upto = rows[span.end].position
    was_words = set(earlier.words) if earlier else set()
    staying = {rows[n].position: n in span.words for n in span.kept | span.words if rows[n].entry}
    return Cut(
        upto=upto,
        span=draft.history.span(upto),
        kept=tuple(sorted(p for p, bare in staying.items() if not bare and p not in was_words)),
        words=tuple(sorted(p for p, bare in staying.items() if bare or p in was_words)),
    )


def inserts_for(draft: Draft, span: Span, note: str) -> Iterator[Insert]:
    """The note where the first rows went, stubble's messages that stay, and any filler that the format needs."""
    rows = draft.rows
    staying = [*sorted(span.kept | span.words), *range(span.end, len(rows))]
    first_human = next((n for n in staying if rows[n].role != "system"), 0) if staying[0] < span.end else -1
    note_before = next((n for k, n in enumerate(staying) if n != k and (n > first_human or n == span.end)), span.end)
    previous = None
    for index in staying:
        row = rows[index]
        arriving = [(None, row)] if index != note_before else [(note, None), (None, row)]
        for text, kept in arriving:
            role = kept.role if kept else "user"
            needs_check = previous and note_before <= index <= span.end
            for filler in draft.format.fillers(previous, role) if previous and needs_check else ():
                yield Insert(position=row.position, message=draft.format.text_message(filler, FILLER))
            if text:
                yield Insert(position=row.position, message=draft.format.text_message("user", text))
            elif not row.entry:
                yield Insert(position=row.position, message=row.form.snapshot)
            previous = role


def _ends(draft: Draft) -> list[int]:
    """Rows before which a cut can end: where a reply or a turn starts, with no call on one side of its result."""
    rows, last_reply = draft.rows, draft.last_reply()
    ends, earliest_call = [], len(draft.history.entries)
    for index in reversed(range(1, len(rows))):
        row, message = rows[index], rows[index].form.message
        calls = [slot.call.position for slot in row.slots if slot.call and slot.call.position >= 0]
        earliest_call = min([earliest_call, *calls])
        starts = (
            rows[index - 1].role != "assistant" if row.role == "assistant" else row.role == "user" and not row.slots
        )
        is_clean = row.entry and earliest_call >= row.position and message.needs != "call"
        if starts and is_clean and (index <= last_reply or last_reply < 0):
            ends.append(index)
    return ends[::-1]


def _has_words(draft: Draft, row: Row) -> bool:
    """Whether the user or the system speaks in it. A note that was fed back is stubble's own."""
    if not row.entry or row.role == "assistant":
        return False
    said = [block for block in row.form.message.blocks if block.kind != "result"]
    return any(block.text != FILLER and block.text not in draft.ledger.by_note for block in said)


def _word_units(row: Row) -> int:
    blocks = zip(row.form.message.blocks, row.form.block_units, strict=True)
    return _FILLER_UNITS + sum(units for block, units in blocks if block.kind != "result")


def reply_starts(draft: Draft) -> list[int]:
    return [end for end in _ends(draft) if draft.rows[end].role == "assistant"]
