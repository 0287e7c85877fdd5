"""Choosing what a trim's note keeps of the messages that it removes."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice

import masking
from masking import Passage
from masking.names import KnownNames
from stubble.formats.plain import flattened_text
from stubble.prompt.cuts import Span
from stubble.prompt.messages import PromptMessage
from stubble.prompt.prompt import Prompt
from stubble.replacing.archive import cut_noted_in
from stubble.replacing.names import names_in_messages
from stubble.replacing.replacer import Replacer

_NAMES_OF_EACH_RESULT = 25
# More than any recap has room for. It bounds the work on a huge history.
_MOST_NAMES = 10_000


def recap_of(prompt: Prompt, replacer: Replacer, span: Span) -> list[Passage]:
    """It builds on the last trim's recap, since a history that is fed back no longer holds what that one removed."""
    going = [message for index, message in enumerate(prompt.messages[: span.end]) if index not in span.kept]
    staying = [*(prompt.messages[index] for index in span.kept), *prompt.messages[span.end :]]
    cut, room = cut_noted_in(going, prompt.ledger), prompt.room
    # The new note carries the last one's summary over as well.
    earlier, summary = (cut.recap, cut.summary) if cut else ((), "")
    freed = span.freed - room.scale * replacer.count(summary)
    if not (units := room.for_recap(prompt.config.recap, freed) / room.scale):
        return []
    results = [result.value for message in going for result in message.results if not result.by_program]
    in_use = {result.value.path for message in staying for result in message.results}
    work = masking.work_after(earlier, ((value, replacer.kind(value)) for value in results))
    work = masking.choose_work(work, in_use, replacer.count, units)
    if not prompt.config.keep_names:
        return work
    text = masking.recap_text(work)
    held = names_in_messages(staying).words | masking.name_set(text)
    names = dict.fromkeys(islice((name for name in _names(going, results, earlier) if name not in held), _MOST_NAMES))
    return work + masking.choose_names(names, replacer.count, units - replacer.count(text))


def _names(
    messages: Sequence[PromptMessage], results: Sequence[masking.Result], earlier: Sequence[Passage]
) -> Iterator[str]:
    """The names that the agent used come before those that it only saw, and of each sort the newest first."""
    replies = (message.parsed.neutral.blocks for message in reversed(messages) if message.role == "assistant")
    said = (block.text for blocks in replies for block in blocks if block.kind == "text")
    for text in chain(("\n".join(flattened_text(result.arguments)) for result in reversed(results)), said):
        yield from masking.names(text)
    for passage in earlier:
        yield from [passage.text] if passage.of == "name" else masking.names(f"{passage.about}\n{passage.text}")
    none_known = KnownNames()
    for result in reversed(results):
        yield from islice(none_known.missing_in(result.text), _NAMES_OF_EACH_RESULT)
