"""Which messages a cut takes, and which it keeps. Trimming and compaction share this."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, takewhile

from stubble.ledger.records import Cut, Insert
from stubble.notes import FILLER
from stubble.prompt.entries import added_text
from stubble.prompt.fillers import fillers
from stubble.prompt.prompt import Prompt, policy_of
from stubble.prompt.relocate import short_digests
from stubble.prompt.view import Row

NOTE_UNITS = 400
_FILLER_UNITS = 12


@dataclass(frozen=True)
class Span:
    """A cut removes the rows ahead of `end`. Those in `kept` stay whole, and those in `words` only in part."""

    end: int
    kept: frozenset[int] = frozenset()
    words: frozenset[int] = frozenset()
    freed: float = 0


def pinned(prompt: Prompt) -> set[int]:
    """What no cut takes: the opening instructions, the first and latest human message, state, and what is frozen."""
    rows, first, ends = prompt.rows, prompt.first_editable(forced=True), _ends(prompt)
    frozen = min((end for end in ends if end >= first), default=len(rows)) if first else 0
    speaking = (index for index, row in enumerate(rows) if row.role == "user" and _has_words(prompt, row))
    # A reminder that the host adds to each request must not pass for the user's latest message.
    lasting = len(rows) - (prompt.state.passing_messages if prompt.unseen_slots() else 0)
    humans = [index for index in speaking if index < lasting and not rows[index].parsed.message.holds_state]
    turns = [index for index in humans if not rows[index].slots]
    instructions = takewhile(lambda n: rows[n].role == "system" or rows[n].parsed.message.holds_state, range(len(rows)))
    return {*range(frozen), *instructions, *_state(rows, ends), *humans[:1], *humans[-1:], *turns[-1:]}


def _state(rows: Sequence[Row], ends: Sequence[int]) -> set[int]:
    """The rows that hold state. One that is tied to calls, results or reasoning keeps its whole exchange."""
    state: set[int] = set()
    bounds = [0, *ends, len(rows)]
    for index, row in enumerate(rows):
        if (message := row.parsed.message).holds_state:
            exchange = range(bounds[bisect_right(ends, index)], bounds[bisect_right(ends, index) + 1])
            lacks_reasoning = message.needs == "thinking" and any(rows[n].thinks for n in exchange)
            is_tied = row.slots or message.has("call") or message.needs == "call" or lacks_reasoning
            state.update(exchange if is_tied else [index])
    return state


def units_after_deepest_cut(prompt: Prompt) -> float:
    kept, end = pinned(prompt), max(_ends(prompt), default=0)
    going = sum(prompt.rows[index].units for index in range(prompt.view.start, end) if index not in kept)
    return prompt.room.units - max(0, going - NOTE_UNITS)


def choose_span(prompt: Prompt, target: float) -> Span | None:
    """The shortest span that brings the prompt to `target` tokens, or else the longest. The user's words go last."""
    rows, room, kept = prompt.rows, prompt.room, pinned(prompt)
    first_free = next(index for index in range(len(rows) + 1) if index not in kept)
    whole = _state(rows, _ends(prompt))
    whole |= {n for n in kept if added_text(rows[n].parsed.message) and not rows[n].slots}
    # Any other message that stays loses the results in it, since their calls go, and what a catalog added to it.
    candidates = (n for n in range(first_free, len(rows)) if n in kept or _has_words(prompt, rows[n]))
    staying = {n: rows[n].units if n in whole else _word_units(rows[n]) for n in candidates}
    going = (0 if n < first_free else row.units - staying.get(n, 0) for n, row in enumerate(rows))
    units_after = [room.units - units + NOTE_UNITS for units in accumulate(going, initial=0)]
    tokens_of = room.calibration.tokens
    ends = {end: tokens_of(units_after[end]) for end in _ends(prompt) if end > first_free}
    if not ends:
        return None
    end = _best_end(prompt, ends, target)
    units, staying = units_after[end], {n: units for n, units in staying.items() if n < end}
    # The user's older words go only if the request would not be safe with them, and instructions only after those.
    for role, enough in (("user", target), ("system", room.safe())):
        if tokens_of(units) > room.safe() or not room.fits(units):
            for oldest in sorted(n for n in staying.keys() - kept if rows[n].role == role):
                if tokens_of(units) > enough:
                    units -= staying.pop(oldest)
    if units >= room.units:
        return None
    words = frozenset(n for n in staying if _has_more_than_words(rows[n]) and n not in whole)
    return Span(end, frozenset([*range(first_free), *staying]) - words, words, room.tokens - tokens_of(units))


def cut_of(prompt: Prompt, span: Span) -> Cut:
    """The cut has no note yet, since that can be written only once the removed rows are stored."""
    rows, earlier = prompt.rows, prompt.view.cut
    upto = rows[span.end].position
    was_words = set(earlier.words) if earlier else set()
    staying = {rows[n].position: n in span.words for n in span.kept | span.words if rows[n].entry}
    return Cut(
        upto=upto,
        span=prompt.history.span(upto),
        digests=short_digests(prompt.history.entries[:upto]),
        kept=tuple(sorted(p for p, bare in staying.items() if not bare and p not in was_words)),
        words=tuple(sorted(p for p, bare in staying.items() if bare or p in was_words)),
    )


def inserts_for(prompt: Prompt, span: Span, note: str) -> Iterator[Insert]:
    """The note, stubble's earlier messages that stay, and the fillers that new neighbours need between them."""
    rows, text_message = prompt.rows, prompt.format.text_message
    staying = [*sorted(span.kept | span.words), *range(span.end, len(rows))]
    # The note goes at the first gap, but not ahead of a user's message that opens the dialogue.
    opening = min(span.end - 1, next((n for n in staying if rows[n].role != "system"), span.end))
    first_gone = min(set(range(span.end)) - span.kept - span.words, default=opening)
    note_before = next(n for n in staying if n > max(first_gone, opening if rows[opening].role == "user" else -1))
    for previous, index in zip([None, *staying], staying, strict=False):
        row, before = rows[index], None if previous is None else rows[previous].role
        if index == note_before:
            yield from fillers(prompt.format, before, "user", row.position)
            yield Insert(position=row.position, message=text_message("user", note))
            before = "user"
        if index == note_before or previous != index - 1:
            yield from fillers(prompt.format, before, row.role, row.position)
        if not row.entry:
            yield Insert(position=row.position, message=row.parsed.snapshot, is_filler=_is_filler(row))


def _is_filler(row: Row) -> bool:
    return [block.text for block in row.parsed.message.blocks] == [FILLER]


def _best_end(prompt: Prompt, tokens_after: dict[int, float], target: float) -> int:
    """Prefer an end that spares the last `keep` results, and that does not part a message from its reasoning."""
    rows = prompt.rows
    results = [index for index, row in enumerate(rows) for _ in row.slots]
    first_kept = min(results[max(0, len(results) - policy_of(prompt).keep) :], default=len(rows))
    sparing = [end for end, tokens in tokens_after.items() if end < first_kept and tokens <= prompt.room.safe()]
    ends = sparing or list(tokens_after)
    enough = [end for end in ends if tokens_after[end] <= target] or ends[-1:]
    return next((end for end in enough if rows[end].parsed.message.needs is None), enough[0])


def _ends(prompt: Prompt) -> list[int]:
    """A cut can end where a reply or a turn starts, unless that would part a call from its result."""
    rows, last_end = prompt.rows, _last_end(prompt)
    ends, earliest_call = [], len(prompt.history.entries)
    for index in reversed(range(1, len(rows))):
        row, message = rows[index], rows[index].parsed.message
        calls = [slot.call.position for slot in row.slots if slot.call and slot.call.position >= 0]
        earliest_call = min([earliest_call, *calls])
        starts_turn = row.role == "user" and not row.slots
        starts = rows[index - 1].role != "assistant" if row.role == "assistant" else starts_turn
        is_clean = row.entry and earliest_call >= row.position and message.needs != "call"
        if starts and is_clean and index <= last_end:
            ends.append(index)
    return ends[::-1]


def _last_end(prompt: Prompt) -> int:
    """The latest exchange stays, unless it is a finished reply that is too large for any request to hold."""
    rows, room, last_reply = prompt.rows, prompt.room, prompt.view.last_reply
    is_finished = not prompt.unseen_slots()
    is_too_large = not room.fits(room.head_units + NOTE_UNITS + sum(row.units for row in rows[last_reply:]))
    return len(rows) if last_reply < 0 or (is_finished and is_too_large) else last_reply


def _has_words(prompt: Prompt, row: Row) -> bool:
    """Whether the user or the system speaks in it. A note that was fed back is stubble's own."""
    if row.role == "assistant" or (not row.entry and row.role == "user"):
        return False
    results = {slot.index for slot in row.slots if not slot.rest}
    said = [block for index, block in enumerate(row.parsed.message.blocks) if index not in results]
    # What comes beside an observation, such as a screenshot, is output too unless it is text.
    if row.slots and not row.parsed.message.has("result"):
        said = [block for block in said if block.kind == "text"]
    return any(block.text != FILLER and block.text not in prompt.ledger.by_note for block in said)


def _has_more_than_words(row: Row) -> bool:
    return row.parsed.message.has("result") or added_text(row.parsed.message) is not None


def _word_units(row: Row) -> int:
    added = added_text(row.parsed.message)
    blocks = zip(row.parsed.message.blocks, row.parsed.block_units, strict=True)
    return _FILLER_UNITS + sum(units for block, units in blocks if block.kind != "result" and block is not added)


def reply_starts(prompt: Prompt) -> list[int]:
    return [end for end in _ends(prompt) if prompt.rows[end].role == "assistant"]
