"""Which messages a cut takes, and which it keeps. Trimming and compaction share this."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from stubble.formats.neutral import Role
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


def _pinned(prompt: Prompt, ends: Sequence[int]) -> set[int]:
    """What no cut takes: the opening instructions, the first and latest human message, state, and what is frozen."""
    return {*_frozen(prompt, ends), *_instructions(prompt), *_state(prompt.messages, ends), *_first_and_latest(prompt)}


def _frozen(prompt: Prompt, ends: Sequence[int]) -> range:
    """The messages that must not be edited, and the rest of the exchange in which they end."""
    first = prompt.first_editable(forced=True)
    if not first:
        return range(0)
    return range(min((end for end in ends if end >= first), default=len(prompt.messages)))


def _instructions(prompt: Prompt) -> Iterator[int]:
    for index, message in enumerate(prompt.messages):
        if message.role != "system" and not message.parsed.neutral.holds_state:
            return
        yield index


def _first_and_latest(prompt: Prompt) -> list[int]:
    """The first and last messages in which the user speaks, and the last that starts a turn."""
    messages = prompt.messages
    # A reminder that the host adds to each request must not pass for the user's latest message.
    if prompt.unseen_results():
        messages = messages[: max(0, len(messages) - prompt.state.passing_messages)]
    humans = [
        index
        for index, message in enumerate(messages)
        if message.role == "user" and not message.parsed.neutral.holds_state and _has_words(prompt, message)
    ]
    turns = [index for index in humans if messages[index].starts_turn]
    return [*humans[:1], *humans[-1:], *turns[-1:]]


def _state(messages: Sequence[PromptMessage], ends: Sequence[int]) -> set[int]:
    """The messages that hold state. One that is tied to calls, results or reasoning keeps its whole exchange."""
    state: set[int] = set()
    bounds = [0, *ends, len(messages)]
    for index, message in enumerate(messages):
        neutral = message.parsed.neutral
        if not neutral.holds_state:
            continue
        number = bisect_right(ends, index)
        exchange = range(bounds[number], bounds[number + 1])
        needs_reasoning = neutral.needs == "thinking" and any(messages[n].thinks for n in exchange)
        if message.results or neutral.has("call") or neutral.needs == "call" or needs_reasoning:
            state.update(exchange)
        else:
            state.add(index)
    return state


def units_after_deepest_cut(prompt: Prompt) -> float:
    ends = _ends(prompt)
    kept, end = _pinned(prompt, ends), max(ends, default=0)
    going = sum(prompt.messages[index].units for index in range(prompt.view.start, end) if index not in kept)
    return prompt.room.units - max(0, going - NOTE_UNITS)


def choose_span(prompt: Prompt, target: float) -> Span | None:
    """The shortest span that brings the prompt to `target` tokens, or else the longest. The user's words go last."""
    messages, room, all_ends = prompt.messages, prompt.room, _ends(prompt)
    kept = _pinned(prompt, all_ends)
    tokens_of = room.calibration.tokens
    first_free = next(index for index in range(len(messages) + 1) if index not in kept)
    ends = [end for end in all_ends if end > first_free]
    if not ends:
        return None
    whole = _staying_whole(prompt, kept, all_ends)
    staying: dict[int, int] = {}  # The units that are left of each message that stays.
    units_after = [room.units + NOTE_UNITS] * (first_free + 1)  # By the end of the span.
    for index, message in enumerate(messages[first_free:], first_free):
        if index in whole:
            staying[index] = message.units
        elif index in kept or _has_words(prompt, message):
            # It loses the results in it, since their calls go, and what a catalog added to it.
            staying[index] = _word_units(message)
        units_after.append(units_after[-1] - message.units + staying.get(index, 0))
    end = _best_end(prompt, {end: tokens_of(units_after[end]) for end in ends}, target)
    units = units_after[end]
    staying = {index: left for index, left in staying.items() if index < end}
    # The user's older words go only if the request would not be safe with them, and instructions only after those.
    for role, enough in (("user", target), ("system", room.safe())):
        if tokens_of(units) <= room.safe() and room.fits(units):
            break
        for oldest in sorted(staying.keys() - kept):
            if messages[oldest].role == role and tokens_of(units) > enough:
                units -= staying.pop(oldest)
    if units >= room.units:
        return None
    words = frozenset(index for index in staying.keys() - whole if _has_more_than_words(messages[index]))
    return Span(end, frozenset([*range(first_free), *staying]) - words, words, room.tokens - tokens_of(units))


def _staying_whole(prompt: Prompt, kept: set[int], ends: Sequence[int]) -> set[int]:
    """State, and the pinned messages with text that a catalog added, which the model is still working from."""
    whole = _state(prompt.messages, ends)
    for index in kept:
        message = prompt.messages[index]
        if added_text(message.parsed.neutral) and not message.results:
            whole.add(index)
    return whole


def cut_of(prompt: Prompt, span: Span) -> Cut:
    """The cut has no note yet, since that can be written only once the removed messages are stored."""
    earlier = prompt.decisions.cut
    kept, words = [], []
    for index in sorted(span.kept | span.words):
        message = prompt.messages[index]
        if not message.original:  # stubble's own messages stay as inserts.
            continue
        # What an earlier cut took out of a message must not come back.
        if index in span.words or (earlier and message.position in earlier.words):
            words.append(message.position)
        else:
            kept.append(message.position)
    upto = prompt.messages[span.end].position
    digests = short_digests(prompt.history.messages[:upto])
    return Cut(upto=upto, span=prompt.history.span(upto), digests=digests, kept=tuple(kept), words=tuple(words))


def inserts_for(prompt: Prompt, span: Span, note: str) -> Iterator[Insert]:
    """The note, stubble's earlier messages that stay, and the fillers that new neighbours need between them."""
    messages, format = prompt.messages, prompt.format
    staying = [*sorted(span.kept | span.words), *range(span.end, len(messages))]
    note_before = _place_of_note(messages, span, staying)
    last_role: Role | None = None
    for previous, index in pairwise([-1, *staying]):
        message = messages[index]
        if index == note_before:
            yield from fillers(format, last_role, "user", message.position)
            yield Insert(position=message.position, message=format.text_message("user", note))
            yield from fillers(format, "user", message.role, message.position)
        elif previous != index - 1:
            yield from fillers(format, last_role, message.role, message.position)
        if not message.original:
            yield Insert(position=message.position, message=message.parsed.snapshot, is_filler=_is_filler(message))
        last_role = message.role


def reply_starts(prompt: Prompt) -> list[int]:
    return [end for end in _ends(prompt) if prompt.messages[end].role == "assistant"]


def _place_of_note(messages: Sequence[PromptMessage], span: Span, staying: Sequence[int]) -> int:
    """The message that the note goes ahead of, which is the one after the first gap."""
    opening = min(span.end - 1, next((n for n in staying if messages[n].role != "system"), span.end))
    gap = min(set(range(span.end)) - span.kept - span.words, default=opening)
    if messages[opening].role == "user":  # A user's message that opens the dialogue stays first.
        gap = max(gap, opening)
    return next(index for index in staying if index > gap)


def _is_filler(message: PromptMessage) -> bool:
    return [block.text for block in message.parsed.neutral.blocks] == [FILLER]


def _best_end(prompt: Prompt, tokens_after: dict[int, float], target: float) -> int:
    """Prefer an end that spares the last `keep` results, and that does not part a message from its reasoning."""
    messages = prompt.messages
    results = [index for index, message in enumerate(messages) for _ in message.results]
    first_kept = min(results[max(0, len(results) - policy_of(prompt).keep) :], default=len(messages))
    sparing = [end for end, tokens in tokens_after.items() if end < first_kept and tokens <= prompt.room.safe()]
    ends = sparing or list(tokens_after)
    enough = [end for end in ends if tokens_after[end] <= target]
    if not enough:
        return ends[-1]
    return next((end for end in enough if messages[end].parsed.neutral.needs is None), enough[0])


def _ends(prompt: Prompt) -> list[int]:
    """A cut can end where a reply or a turn starts, unless that would part a call from its result."""
    messages, last_end = prompt.messages, _last_end(prompt)
    ends, earliest_call = [], len(prompt.history.messages)
    for index in reversed(range(1, len(messages))):
        message = messages[index]
        for result in message.results:
            if result.call and result.call.position >= 0:
                earliest_call = min(earliest_call, result.call.position)
        if index > last_end or not message.original:
            continue
        if earliest_call < message.position or message.parsed.neutral.needs == "call":
            continue
        starts_reply = message.role == "assistant" and messages[index - 1].role != "assistant"
        if starts_reply or message.starts_turn:
            ends.append(index)
    return ends[::-1]


def _last_end(prompt: Prompt) -> int:
    """The latest exchange stays, unless it is a finished reply that is too large for any request to hold."""
    room, last_reply = prompt.room, prompt.view.last_reply
    if last_reply < 0:
        return len(prompt.messages)
    if prompt.unseen_results() or room.fits(room.head_units + NOTE_UNITS + prompt.view.latest_units):
        return last_reply
    return len(prompt.messages)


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
