"""Which messages a cut takes, and which it keeps. Trimming and compaction share this."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, takewhile

from stubble.ledger.records import Cut, Insert
from stubble.notes import FILLER
from stubble.prompt.fillers import fillers
from stubble.prompt.messages import PromptMessage, added_text
from stubble.prompt.prompt import Prompt, policy_of
from stubble.prompt.relocate import short_digests

NOTE_UNITS = 400
_FILLER_UNITS = 12


@dataclass(frozen=True)
class Span:
    """A cut removes the messages ahead of `end`. Those in `kept` stay whole, and those in `words` only in part."""

    end: int
    kept: frozenset[int] = frozenset()
    words: frozenset[int] = frozenset()
    freed: float = 0


def pinned(prompt: Prompt) -> set[int]:
    """What no cut takes: the opening instructions, the first and latest human message, state, and what is frozen."""
    messages, first, ends = prompt.messages, prompt.first_editable(forced=True), _ends(prompt)
    frozen = min((end for end in ends if end >= first), default=len(messages)) if first else 0
    speaking = (
        index for index, message in enumerate(messages) if message.role == "user" and _has_words(prompt, message)
    )
    # A reminder that the host adds to each request must not pass for the user's latest message.
    lasting = len(messages) - (prompt.state.passing_messages if prompt.unseen_results() else 0)
    humans = [index for index in speaking if index < lasting and not messages[index].parsed.neutral.holds_state]
    turns = [index for index in humans if not messages[index].results]
    instructions = takewhile(
        lambda n: messages[n].role == "system" or messages[n].parsed.neutral.holds_state, range(len(messages))
    )
    return {*range(frozen), *instructions, *_state(messages, ends), *humans[:1], *humans[-1:], *turns[-1:]}


def _state(messages: Sequence[PromptMessage], ends: Sequence[int]) -> set[int]:
    """The messages that hold state. One that is tied to calls, results or reasoning keeps its whole exchange."""
    state: set[int] = set()
    bounds = [0, *ends, len(messages)]
    for index, message in enumerate(messages):
        if (neutral := message.parsed.neutral).holds_state:
            exchange = range(bounds[bisect_right(ends, index)], bounds[bisect_right(ends, index) + 1])
            lacks_reasoning = neutral.needs == "thinking" and any(messages[n].thinks for n in exchange)
            is_tied = message.results or neutral.has("call") or neutral.needs == "call" or lacks_reasoning
            state.update(exchange if is_tied else [index])
    return state


def units_after_deepest_cut(prompt: Prompt) -> float:
    kept, end = pinned(prompt), max(_ends(prompt), default=0)
    going = sum(prompt.messages[index].units for index in range(prompt.view.start, end) if index not in kept)
    return prompt.room.units - max(0, going - NOTE_UNITS)


def choose_span(prompt: Prompt, target: float) -> Span | None:
    """The shortest span that brings the prompt to `target` tokens, or else the longest. The user's words go last."""
    messages, room, kept = prompt.messages, prompt.room, pinned(prompt)
    first_free = next(index for index in range(len(messages) + 1) if index not in kept)
    whole = _state(messages, _ends(prompt))
    whole |= {n for n in kept if added_text(messages[n].parsed.neutral) and not messages[n].results}
    # Any other message that stays loses the results in it, since their calls go, and what a catalog added to it.
    candidates = (n for n in range(first_free, len(messages)) if n in kept or _has_words(prompt, messages[n]))
    staying = {n: messages[n].units if n in whole else _word_units(messages[n]) for n in candidates}
    going = (0 if n < first_free else message.units - staying.get(n, 0) for n, message in enumerate(messages))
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
            for oldest in sorted(n for n in staying.keys() - kept if messages[n].role == role):
                if tokens_of(units) > enough:
                    units -= staying.pop(oldest)
    if units >= room.units:
        return None
    words = frozenset(n for n in staying if _has_more_than_words(messages[n]) and n not in whole)
    return Span(end, frozenset([*range(first_free), *staying]) - words, words, room.tokens - tokens_of(units))


def cut_of(prompt: Prompt, span: Span) -> Cut:
    """The cut has no note yet, since that can be written only once the removed messages are stored."""
    messages, earlier = prompt.messages, prompt.decisions.cut
    upto = messages[span.end].position
    was_words = set(earlier.words) if earlier else set()
    staying = {messages[n].position: n in span.words for n in span.kept | span.words if messages[n].original}
    return Cut(
        upto=upto,
        span=prompt.history.span(upto),
        digests=short_digests(prompt.history.messages[:upto]),
        kept=tuple(sorted(p for p, bare in staying.items() if not bare and p not in was_words)),
        words=tuple(sorted(p for p, bare in staying.items() if bare or p in was_words)),
    )


def inserts_for(prompt: Prompt, span: Span, note: str) -> Iterator[Insert]:
    """The note, stubble's earlier messages that stay, and the fillers that new neighbours need between them."""
    messages, text_message = prompt.messages, prompt.format.text_message
    staying = [*sorted(span.kept | span.words), *range(span.end, len(messages))]
    # The note goes at the first gap, but not ahead of a user's message that opens the dialogue.
    opening = min(span.end - 1, next((n for n in staying if messages[n].role != "system"), span.end))
    first_gone = min(set(range(span.end)) - span.kept - span.words, default=opening)
    note_before = next(n for n in staying if n > max(first_gone, opening if messages[opening].role == "user" else -1))
    for previous, index in zip([None, *staying], staying, strict=False):
        message, before = messages[index], None if previous is None else messages[previous].role
        if index == note_before:
            yield from fillers(prompt.format, before, "user", message.position)
            yield Insert(position=message.position, message=text_message("user", note))
            before = "user"
        if index == note_before or previous != index - 1:
            yield from fillers(prompt.format, before, message.role, message.position)
        if not message.original:
            yield Insert(position=message.position, message=message.parsed.snapshot, is_filler=_is_filler(message))


def _is_filler(message: PromptMessage) -> bool:
    return [block.text for block in message.parsed.neutral.blocks] == [FILLER]


def _best_end(prompt: Prompt, tokens_after: dict[int, float], target: float) -> int:
    """Prefer an end that spares the last `keep` results, and that does not part a message from its reasoning."""
    messages = prompt.messages
    results = [index for index, message in enumerate(messages) for _ in message.results]
    first_kept = min(results[max(0, len(results) - policy_of(prompt).keep) :], default=len(messages))
    sparing = [end for end, tokens in tokens_after.items() if end < first_kept and tokens <= prompt.room.safe()]
    ends = sparing or list(tokens_after)
    enough = [end for end in ends if tokens_after[end] <= target] or ends[-1:]
    return next((end for end in enough if messages[end].parsed.neutral.needs is None), enough[0])


def _ends(prompt: Prompt) -> list[int]:
    """A cut can end where a reply or a turn starts, unless that would part a call from its result."""
    messages, last_end = prompt.messages, _last_end(prompt)
    ends, earliest_call = [], len(prompt.history.messages)
    for index in reversed(range(1, len(messages))):
        message, neutral = messages[index], messages[index].parsed.neutral
        calls = [result.call.position for result in message.results if result.call and result.call.position >= 0]
        earliest_call = min([earliest_call, *calls])
        starts_turn = message.role == "user" and not message.results
        starts = messages[index - 1].role != "assistant" if message.role == "assistant" else starts_turn
        is_clean = message.original and earliest_call >= message.position and neutral.needs != "call"
        if starts and is_clean and index <= last_end:
            ends.append(index)
    return ends[::-1]


def _last_end(prompt: Prompt) -> int:
    """The latest exchange stays, unless it is a finished reply that is too large for any request to hold."""
    messages, room, last_reply = prompt.messages, prompt.room, prompt.view.last_reply
    is_finished = not prompt.unseen_results()
    is_too_large = not room.fits(room.head_units + NOTE_UNITS + sum(message.units for message in messages[last_reply:]))
    return len(messages) if last_reply < 0 or (is_finished and is_too_large) else last_reply


def _has_words(prompt: Prompt, message: PromptMessage) -> bool:
    """Whether the user or the system speaks in it. A note that was fed back is stubble's own."""
    if message.role == "assistant" or (not message.original and message.role == "user"):
        return False
    results = {result.index for result in message.results if not result.rest}
    said = [block for index, block in enumerate(message.parsed.neutral.blocks) if index not in results]
    # What comes beside an observation, such as a screenshot, is output too unless it is text.
    if message.results and not message.parsed.neutral.has("result"):
        said = [block for block in said if block.kind == "text"]
    return any(block.text != FILLER and block.text not in prompt.ledger.by_note for block in said)


def _has_more_than_words(message: PromptMessage) -> bool:
    return message.parsed.neutral.has("result") or added_text(message.parsed.neutral) is not None


def _word_units(message: PromptMessage) -> int:
    added = added_text(message.parsed.neutral)
    blocks = zip(message.parsed.neutral.blocks, message.parsed.block_units, strict=True)
    return _FILLER_UNITS + sum(units for block, units in blocks if block.kind != "result" and block is not added)


def reply_starts(prompt: Prompt) -> list[int]:
    return [end for end in _ends(prompt) if prompt.messages[end].role == "assistant"]
