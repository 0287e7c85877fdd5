"""Which messages a cut takes, and which it keeps. Trimming and compaction share this.

A cut takes or keeps whole exchanges, each a reply with all the input that follows it. So the roles stay in a legal
order, and no message has to be made up.
"""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import masking
from masking import wordings
from offload.text import clip
from stubble.ledger.records import Cut, Insert
from stubble.notes import FILLER
from stubble.prompt.messages import PromptMessage, added_text, joined_note
from stubble.prompt.prompt import Prompt, policy_of
from stubble.prompt.relocate import short_digests
from stubble.prompt.view import takes_text

# A note's own words, without any recap.
NOTE_UNITS = 200
_OPENING_CHARS = 300


@dataclass(frozen=True)
class Span:
    """A cut removes the messages ahead of `end`, but for those in `kept`. It cannot touch the first `frozen`.

    `units_left` is the size of the prompt that it leaves, without the recap.
    """

    end: int
    kept: frozenset[int] = frozenset()
    frozen: int = 0
    units_left: float = 0


class _Exchanges:
    """`starts` are the replies that a cut may end at. A reply that answers an earlier call is not among them."""

    def __init__(self, prompt: Prompt) -> None:
        self._prompt = prompt
        messages = prompt.messages
        self.starts: list[int] = []
        earliest_call = len(prompt.history.messages)
        for index in reversed(range(1, len(messages))):
            message = messages[index]
            for result in message.results:
                if result.call and result.call.position >= 0:
                    earliest_call = min(earliest_call, result.call.position)
            if earliest_call < message.position or message.parsed.neutral.needs == "call":
                continue
            if message.role == "assistant" and messages[index - 1].role != "assistant":
                self.starts.append(index)
        self.starts.reverse()
        self._bounds = [0, *self.starts, len(messages)]

    def around(self, index: int) -> range:
        number = bisect_right(self.starts, index)
        return range(self._bounds[number], self._bounds[number + 1])

    def needed_by(self, index: int) -> Sequence[int]:
        """The message, and those that have to stay if it does."""
        messages, exchange = self._prompt.messages, self.around(index)
        message, neutral = messages[index], messages[index].parsed.neutral
        if message.results or neutral.has("call") or neutral.needs == "call":
            return exchange
        if neutral.needs == "thinking" and any(messages[n].thinks for n in exchange):
            return exchange
        if exchange.start == 0 or message.role in self._prompt.format.roles_in_any_order:
            return [index]
        return exchange


def choose_span(prompt: Prompt, *, by_choice: bool = False) -> Span | None:
    """All but the last few exchanges. A cut `by_choice` also leaves the results of the tools in `exclude_tools`."""
    exchanges = _Exchanges(prompt)
    frozen = _frozen(prompt, exchanges)
    ends = [end for end in _ends(prompt, exchanges) if end > frozen]
    if not ends:
        return None
    end = _best_end(prompt, ends, by_choice)
    staying = [*_never_cut(prompt, exchanges), *_system_messages(prompt, exchanges, end)]
    if by_choice:
        staying += _with_excluded_tools(prompt)
    return _span(prompt, exchanges, end, frozen, staying)


def units_after_deepest_cut(prompt: Prompt) -> float:
    exchanges = _Exchanges(prompt)
    end = max(_ends(prompt, exchanges), default=0)
    span = _span(prompt, exchanges, end, _frozen(prompt, exchanges), list(_never_cut(prompt, exchanges)))
    return span.units_left if span else prompt.room.units


def span_for_the_server(prompt: Prompt) -> Span | None:
    """The provider's summary stands for all that is ahead of a reply, so no message there is kept."""
    replies = [end for end in _ends(prompt, _Exchanges(prompt)) if prompt.messages[end].role == "assistant"]
    ends = [end for end in replies if end > prompt.view.start + 1]
    if not ends:
        return None
    end = _first_with_tail(prompt, ends, prompt.room.for_tail()) or ends[-1]
    return Span(end, units_left=prompt.room.head_units + _tail_units(prompt, end) + NOTE_UNITS)


def cut_of(prompt: Prompt, span: Span) -> Cut:
    """The cut has no note yet, since that can be written only once the removed messages are stored."""
    earlier = prompt.decisions.cut
    kept, words, old_note_in = [], [], None
    for index in sorted(span.kept):
        original = prompt.messages[index].original
        if not original:  # stubble's own messages stay as inserts.
            continue
        # What an earlier cut took out of a message must not come back.
        if earlier and original.position in earlier.words:
            words.append(original.position)
        else:
            kept.append(original.position)
        note = joined_note(original.parsed.neutral)
        if note and note.text in prompt.ledger.by_note and not _still_shows_note(prompt, span, index):
            old_note_in = original.position
    upto = prompt.messages[span.end].position
    return Cut(
        upto=upto,
        span=prompt.history.span(upto),
        digests=short_digests(prompt.history.messages[:upto]),
        kept=tuple(kept),
        words=tuple(words),
        old_note_in=old_note_in,
        recapped=1,  # `with_note` gives the true count.
    )


def with_note(prompt: Prompt, span: Span, cut: Cut, note: str) -> Cut:
    """The note follows the last of the user's messages that stay, so that no older request comes after it."""
    messages, format = prompt.messages, prompt.format
    inserts = list(_own_messages_that_stay(prompt, span))
    users = [index for index in sorted(span.kept) if messages[index].role == "user"]
    holder = _holder_of_note(prompt, span, users)
    if holder is None:
        position = next(each.position for each in messages[span.frozen :] if each.role != "system")
    else:
        position = messages[holder].position + bool(messages[holder].original)
    inserts.append(Insert(position=position, message=format.text_message("user", note), joins=True))
    if opening := _opening_of_removed_reply(prompt, span):
        inserts.append(Insert(position=cut.upto, message=format.text_message("assistant", opening)))
    stands_alone = holder is None or not takes_text(format, messages[holder])
    inserts.sort(key=lambda insert: insert.position)
    return cut.model_copy(update={"note": note, "inserts": tuple(inserts), "recapped": len(users) + stands_alone})


def _holder_of_note(prompt: Prompt, span: Span, users: Sequence[int]) -> int | None:
    """None if the note has to open the dialogue, since no message of the user is left to do that."""
    messages = prompt.messages
    opening = next((messages[index] for index in sorted(span.kept) if messages[index].role != "system"), None)
    if not span.frozen and opening and opening.role == "assistant":
        return None
    speaking = [index for index in users if index >= span.frozen - 1 and _is_from_a_person(prompt, messages[index])]
    return max(speaking or [index for index in users if index < span.frozen], default=None)


def _span(prompt: Prompt, exchanges: _Exchanges, end: int, frozen: int, staying: Sequence[int]) -> Span | None:
    messages = prompt.messages
    kept = {each for index in staying for each in exchanges.needed_by(index) if each < end}
    kept = {index for index in kept if not _is_note(prompt, messages[index])} | set(range(min(frozen, end)))
    going = [message for index, message in enumerate(messages[:end]) if index not in kept]
    if not going:
        return None
    units = sum(message.units for message in going)
    for index in kept:  # The new note takes the place of one that was added to a message.
        neutral, note = messages[index].parsed.neutral, joined_note(messages[index].parsed.neutral)
        if note and index >= frozen and note.text in prompt.ledger.by_note:
            units += messages[index].parsed.block_units[neutral.blocks.index(note)]
    return Span(end, frozenset(kept), frozen, prompt.room.units - units + NOTE_UNITS)


def _frozen(prompt: Prompt, exchanges: _Exchanges) -> int:
    """How many messages must not be edited, with the rest of the exchange in which they end."""
    first = prompt.first_editable(forced=True)
    return exchanges.around(first - 1).stop if first else 0


def _never_cut(prompt: Prompt, exchanges: _Exchanges) -> Iterator[int]:
    """The opening instructions, the user's first message, state, pinned results, and what a note cannot hold."""
    messages, pinned = prompt.messages, prompt.pinned
    for index, message in enumerate(messages):
        is_opening = message.role == "system" and index in exchanges.around(0)
        if is_opening or message.parsed.neutral.holds_state or not pinned.isdisjoint(message.results):
            yield index
    # A reminder that the host adds to each request must not pass for the user's latest message.
    if prompt.unseen_results():
        messages = messages[: max(0, len(messages) - prompt.state.passing_messages)]
    people = [index for index, message in enumerate(messages) if _is_from_a_person(prompt, message)]
    if people and people[0] in exchanges.around(0):
        yield people[0]
    turns = [index for index in people if messages[index].starts_turn]
    yield from (index for index in (*people[-1:], *turns[-1:]) if _has_more_than_words(messages[index]))


def _system_messages(prompt: Prompt, exchanges: _Exchanges, end: int) -> Iterator[int]:
    """The newest keep their role, each text once. The recap has the others, and a client's passing notices."""
    units, seen = prompt.room.for_system_messages() / prompt.room.scale, set()
    for index in reversed(range(exchanges.around(0).stop, end)):
        message = prompt.messages[index]
        if message.role != "system" or message.parsed.digest in seen:
            continue
        if all(wordings.NOTICE_IN_MESSAGE.match(block.text) for block in message.parsed.neutral.blocks):
            continue
        seen.add(message.parsed.digest)
        size = sum(prompt.messages[each].units for each in exchanges.needed_by(index))
        if size <= units:
            units -= size
            yield index


def _with_excluded_tools(prompt: Prompt) -> Iterator[int]:
    for index, message in enumerate(prompt.messages):
        if any(masking.is_excluded(result.value, prompt.config.exclude_tools) for result in message.results):
            yield index


def _ends(prompt: Prompt, exchanges: _Exchanges) -> list[int]:
    """The latest exchange stays, unless its reply is finished and is too large for any request to hold."""
    messages, room, last_reply = prompt.messages, prompt.room, prompt.view.last_reply
    ends = [start for start in exchanges.starts if start <= last_reply and messages[start].original]
    if last_reply >= 0 and prompt.unseen_results():
        return ends
    if last_reply >= 0 and room.fits(room.head_units + NOTE_UNITS + prompt.view.latest_units):
        return ends
    return ends + [index for index in range(max(1, last_reply), len(messages)) if messages[index].starts_turn]


def _best_end(prompt: Prompt, ends: Sequence[int], by_choice: bool) -> int:
    """The earliest that leaves a short tail. The last `keep` results stay too, unless they crowd a forced cut."""
    results = [index for index, message in enumerate(prompt.messages) for _ in message.results]
    first_kept = min(results[max(0, len(results) - policy_of(prompt).keep) :], default=len(prompt.messages))
    short = _first_with_tail(prompt, ends, prompt.room.for_tail()) or ends[-1]
    sparing = max((end for end in ends if end < first_kept), default=short)
    if not by_choice:
        sparing = max(sparing, _first_with_tail(prompt, ends, prompt.room.for_longest_tail()) or short)
    return min(sparing, short)


def _first_with_tail(prompt: Prompt, ends: Sequence[int], tokens: float) -> int | None:
    """The first of the ends after which the messages take no more than so many tokens."""
    return next((end for end in ends if prompt.room.scale * _tail_units(prompt, end) <= tokens), None)


def _tail_units(prompt: Prompt, end: int) -> int:
    return prompt.view.units - prompt.view.ends[end - 1]


def _own_messages_that_stay(prompt: Prompt, span: Span) -> Iterator[Insert]:
    """Earlier inserts: those that are frozen, and the fillers of format version 2 in an exchange that stays."""
    for index in (*sorted(span.kept), *range(span.end, len(prompt.messages))):
        message, note = prompt.messages[index], joined_note(prompt.messages[index].parsed.neutral)
        if not message.original:
            yield Insert(position=message.position, message=message.parsed.snapshot)
        elif note and index < span.frozen and note not in message.original.parsed.neutral.blocks:
            joined = prompt.format.text_message("user", note.text)
            yield Insert(position=message.position + 1, message=joined, joins=True)


def _still_shows_note(prompt: Prompt, span: Span, index: int) -> bool:
    return index < span.frozen and joined_note(prompt.messages[index].parsed.neutral) is not None


def _opening_of_removed_reply(prompt: Prompt, span: Span) -> str:
    """Where the cut takes the last reply, its own first words stand between the user's messages."""
    messages = prompt.messages
    before = messages[max(span.kept)].role if span.kept else "user"
    if "assistant" in (before, messages[span.end].role):
        return ""
    replies = [each.parsed.neutral.blocks for each in reversed(messages[: span.end]) if each.role == "assistant"]
    if not replies:
        return ""
    said = (block.text for blocks in replies for block in blocks if block.kind == "text" and block.text.strip())
    return clip(next(said, "…").strip(), _OPENING_CHARS)


def _is_note(prompt: Prompt, message: PromptMessage) -> bool:
    blocks = message.parsed.neutral.blocks
    return len(blocks) == 1 and blocks[0].kind == "text" and blocks[0].text in prompt.ledger.by_note


def _is_from_a_person(prompt: Prompt, message: PromptMessage) -> bool:
    neutral = message.parsed.neutral
    if message.role != "user" or neutral.holds_state or not message.original or _is_note(prompt, message):
        return False
    results = {result.index for result in message.results if not result.rest}
    said = [block for index, block in enumerate(neutral.blocks) if index not in results]
    # What comes beside an observation, such as a screenshot, is output too unless it is text.
    if message.results and not neutral.has("result"):
        said = [block for block in said if block.kind == "text"]
    return any(block.text != FILLER for block in said)


def _has_more_than_words(message: PromptMessage) -> bool:
    """An image or a document, or text that a catalog added and that the model is still working from."""
    return message.parsed.neutral.has("other") or added_text(message.parsed.neutral) is not None
