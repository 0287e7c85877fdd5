"""Choosing what a note keeps. A trim, a summary and a fresh start all get their recap here."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import masking
from masking import Passage
from masking.passages import Sort, shown
from masking.recap import Choice, Cost, choose_written, squeezed
from masking.work import reads_after
from stubble.ledger.records import Cut
from stubble.notes import WORDS_LEFT_OUT
from stubble.prompt.cuts import Span
from stubble.prompt.messages import PromptMessage
from stubble.prompt.prompt import Prompt
from stubble.replacing.archive import cuts_noted_in
from stubble.replacing.names import names_for_recap
from stubble.replacing.record import carried_over, last_answered, record_of
from stubble.replacing.replacer import Replacer

_MUST_STAY = ("user", "in result", "plan", "to do", "instructions", "skill", "pinned", "system", "summary", "gap")
_GAP = Passage("gap", WORDS_LEFT_OUT)
_DIALOGUE: tuple[Sort, ...] = ("reply", "question", "remark")
_CALLS: tuple[Sort, ...] = ("step", "report", "notice")

# An agent that has lost its files and names has to read them again, so the claims ahead of those have only a share.
_SHARE_FOR_DIALOGUE, _SHARE_FOR_CALLS, _SHARE_FOR_NAMES = 0.4, 0.15, 0.3
# Every later call pays to read the note, so however large its room, these parts stop at so many units.
_CALL_UNITS, _LOOK_UNITS, _FILE_UNITS, _NAME_UNITS = 1500, 200, 15_500, 5000
# In the middle of a turn, a file that was read within this many exchanges may be about to be edited.
_RECENT_EXCHANGES = 20


class Recap(NamedTuple):
    """`lost_words` says that some of what must stay had to be shortened or left out."""

    passages: list[Passage]
    units: float
    has_all_dialogue: bool
    lost_words: bool


class _Taken(NamedTuple):
    """The `messages` that no recap covers yet, what the `earlier` recaps kept, and the messages that are `staying`."""

    messages: list[PromptMessage]
    earlier: list[Passage]
    staying: list[PromptMessage]


def recap_of(
    prompt: Prompt, replacer: Replacer, span: Span, summary_units: float, *, dialogue_first: bool = False
) -> Recap:
    """With `dialogue_first`, the dialogue may take all of the room."""
    taken, units_left = _taken_by(prompt, replacer, span), span.units_left + summary_units
    cost: Cost = cache(lambda passage: replacer.count(shown(passage)))
    whole_record = record_of(prompt, replacer, taken.messages, [*taken.earlier, *_pinned_in(prompt, span)])
    record = _with_room_for_what_must_stay(prompt, whole_record, cost, units_left)
    if lost_words := record != whole_record:
        record = [_GAP, *(each for each in record if each.of != "gap")]
    chosen = Choice(record, _must_stay(record), cost)

    whole = prompt.room.for_recap(prompt.config.recap, units_left + sum(map(cost, chosen.passages))) / prompt.room.scale
    if prompt.room.is_small and not _is_fresh_start(prompt, span):  # The next cut would come all the sooner.
        whole = 0
    free = whole - chosen.take(_DIALOGUE, whole if dialogue_first else _SHARE_FOR_DIALOGUE * whole)
    free -= chosen.take(["changed"], free)
    free -= chosen.take(_CALLS, min(free, _SHARE_FOR_CALLS * whole, _CALL_UNITS))
    free -= chosen.take(["look"], min(_SHARE_FOR_CALLS * free, _LOOK_UNITS))
    files = _files(prompt, replacer, taken, min(free - min(_SHARE_FOR_NAMES * free, _NAME_UNITS), _FILE_UNITS))
    free -= replacer.count(masking.recap_text(files))
    names = []
    if prompt.config.keep_names and free > 0:
        held = masking.recap_text([*chosen.passages, *files])
        candidates = names_for_recap(prompt, taken.messages, taken.earlier, taken.staying, held)
        names = masking.choose_names(candidates, replacer.count, min(free, _NAME_UNITS))
    chosen.take(_DIALOGUE, free - replacer.count(masking.recap_text(names)))

    passages = [*chosen.passages, *files, *names]
    return Recap(passages, replacer.count(masking.recap_text(passages)), chosen.has_all(_DIALOGUE), lost_words)


def _taken_by(prompt: Prompt, replacer: Replacer, span: Span) -> _Taken:
    """A recap builds on the last, since a history that is fed back no longer holds what that cut removed."""
    cuts = cuts_noted_in(prompt.messages[span.frozen : span.end], prompt.ledger)
    earlier = [passage for cut in cuts for passage in cut.recap]
    first = max(span.frozen, _first_not_recapped(prompt, span, cuts[-1] if cuts else None))
    messages = prompt.messages[first : span.end]
    staying = [*(prompt.messages[index] for index in span.kept), *prompt.messages[span.end :]]
    if not _is_fresh_start(prompt, span):
        return _Taken(messages, earlier, staying)
    # A cut leaves the user's first message where it is, but a fresh start has to carry it over.
    opening = next(each for each in prompt.messages if each.original and each.original.user_text is not None)
    passages = carried_over(prompt) or record_of(prompt, replacer, [opening], ())
    if cuts:  # They have made a later to-do list.
        passages = [each for each in passages if each.of != "to do"]
    return _Taken([message for message in messages if message is not opening], [*passages, *earlier], staying)


def _pinned_in(prompt: Prompt, span: Span) -> list[Passage]:
    """A trim leaves pinned results where they are. The provider's summary and a fresh start cannot."""
    going = (message for index, message in enumerate(prompt.messages[: span.end]) if index not in span.kept)
    pinned = prompt.pinned
    results = [result.value for message in going for result in message.results if result in pinned]
    return [Passage("pinned", result.text, masking.origin(result)) for result in results]


def _is_fresh_start(prompt: Prompt, span: Span) -> bool:
    return span.end == len(prompt.messages)


def _first_not_recapped(prompt: Prompt, span: Span, last: Cut | None) -> int:
    """A message that stays is recapped too, so that the record is in order. Those that open the prompt need not be."""
    messages, applied = prompt.messages, prompt.decisions.cut
    # The provider's summary takes the place of all that its note covers, and older notes cover no dialogue.
    if not last or last.signed or not last.recapped:
        return next(index for index in range(span.end + 1) if index not in span.kept)
    if applied and applied.ref == last.ref:
        return next(index for index, each in enumerate(messages) if each.original and each.position >= applied.upto)
    # The cut was fed back, so the messages that it kept can only be counted.
    users = [index for index, message in enumerate(messages) if message.role == "user"]
    return users[: last.recapped][-1] + 1


def _must_stay(record: Sequence[Passage]) -> set[int]:
    answered = last_answered(record)
    return {index for index, each in enumerate(record) if each.of in _MUST_STAY or index == answered}


def _with_room_for_what_must_stay(
    prompt: Prompt, record: Sequence[Passage], cost: Cost, units_left: float
) -> list[Passage]:
    room = prompt.room
    # A tool's output can forge a client's wording, so what came in results must not crowd out the rest.
    from_results = [index for index, each in enumerate(record) if each.of == "in result"]
    record = squeezed(record, from_results, cost, room.for_kept_in_note() / room.scale)
    must, most = _must_stay(record), room.free_after_cut(units_left, room.safe()) / room.scale
    if sum(cost(record[index]) for index in must) <= most:
        return record
    # Any file can be read as a skill, so instructions give way first. The work in hand goes last.
    instructions = {index for index in must if record[index].of in ("skill", "instructions", "system")}
    others = sum(cost(record[index]) for index in must - instructions)
    record = squeezed(record, instructions, cost, max(most - others, room.for_oldest_words() / room.scale) / 2)
    must = _must_stay(record)
    if sum(cost(record[index]) for index in must) <= most:
        return record
    # If the reply that the user answered has to go, an older one must not take its place.
    record = [each for index, each in enumerate(record) if index in must or each.of != "reply"]
    must = _must_stay(record)
    latest = max((index for index in must if record[index].of == "user"), default=None)
    in_hand = {index for index in must if index == latest or record[index].of in ("plan", "to do", "pinned")}
    units = sum(cost(record[index]) for index in in_hand)
    if not room.fits(units_left + units + cost(_GAP)):
        return squeezed(record, must, cost, max(most, room.for_oldest_words(units_left) / room.scale))
    # The rest gets only half of what is left, or the next cut would be due at once.
    least = room.for_oldest_words(units_left + units + cost(_GAP)) / room.scale
    return squeezed(record, must - in_hand, cost, max(least, (most - units) / 2))


def _files(prompt: Prompt, replacer: Replacer, taken: _Taken, units: float) -> list[Passage]:
    """The text of the files that were touched last. What the agent wrote is what it is likeliest to edit again."""
    results = [result for message in taken.messages for result in message.results if not result.by_program]
    calls = [(result.value, replacer.kind(result.value)) for result in results]
    in_use = {result.value.path for message in taken.staying for result in message.results}
    edits = [(value, kind) for value, kind in calls if kind == "edit"]
    written = masking.work_after(taken.earlier, edits)
    read: list[Passage] = []
    if prompt.unseen_results():
        in_hand = {each.value.path for each in results if each.exchange > prompt.history.exchanges - _RECENT_EXCHANGES}
        calls = [(value, kind) for value, kind in calls if kind == "edit" or _shows_a_file(prompt, replacer, value)]
        read = [each for each in reads_after(taken.earlier, calls) if each.about in in_hand | in_use]
    read = masking.choose_work(read, in_use, replacer.count, units / 2)
    written = [each for each in written if not any(each.about == it.about and each.text in it.text for it in read)]
    # A patch is not a file's present text, so it is worth less room.
    patches = [each for each in written if each.of != "file"]
    chosen = [*read, *masking.choose_work(patches, in_use, replacer.count, min(units / 2, _FILE_UNITS / 3))]
    units -= replacer.count(masking.recap_text(chosen))
    return [*chosen, *choose_written([each for each in written if each.of == "file"], in_use, replacer.count, units)]


def _shows_a_file(prompt: Prompt, replacer: Replacer, read: masking.Result) -> bool:
    """A stub that was fed back is no file's text, a stored file is not the project's, and a skill is kept anyway."""
    return not (read.text in prompt.ledger.by_shown or replacer.reads_back(read) or masking.is_instructions(read))
