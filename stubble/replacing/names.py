"""Keeping the names that only a replaced result held, since a path or an id is what a model most often needs again."""

from collections import Counter
from collections.abc import Collection, Container, Iterable, Iterator, Sequence

import masking
from masking.kept import without_attachments
from masking.names import KnownNames
from stubble.formats.neutral import Block
from stubble.formats.plain import flattened_text
from stubble.prompt.messages import PromptMessage, ToolResult
from stubble.prompt.prompt import Prompt

# A stub's names take at most this share of the result. Stubs add up, so in a smaller budget than this each gets less.
_SHARE_OF_RESULT = 0.2
_FULL_ALLOWANCE_FROM_BUDGET = 100_000
_FEWEST_UNITS = 15
# A name that the agent wrote itself counts for this many that it only saw.
_WORTH_OF_A_USE = 4
_USUAL_NAME_CHARS = 30
# More than any recap has room for. It bounds the work on a huge history.
_MOST_IN_A_RECAP = 10_000


class NameKeeper:
    """Knows the names in a prompt, apart from those in the results that are `leaving` it."""

    def __init__(self, prompt: Prompt, leaving: Collection[ToolResult]) -> None:
        self._prompt = prompt
        self._held = KnownNames()
        if allowance(prompt, float("inf")):  # Reading the whole prompt is of no use where no name can be kept.
            self._held = names_in_messages(prompt.messages[prompt.view.start :], leaving)

    def line(self, text: str, text_units: int, shown: str) -> str:
        """The names of `text` that neither the prompt nor `shown` holds. Each name is given only once."""
        units = allowance(self._prompt, text_units)
        if not units:
            return ""
        self._held.add([shown])
        line = masking.names_line(self._held.missing_in(text), self._prompt.history.meter.count, units)
        self._held.add([line])
        return line


def names_in_messages(
    messages: Iterable[PromptMessage], leaving: Collection[ToolResult] = (), without: Container[str] = ()
) -> KnownNames:
    """`leaving` are results, and `without` texts, that are about to leave the prompt."""
    gone = {result.place for result in leaving}

    def texts() -> Iterator[str]:
        for message in messages:
            for index, block in enumerate(message.parsed.neutral.blocks):
                if block.kind == "thinking":  # An edit costs the thinking after it, so a name cannot be left to that.
                    continue
                if block.text in without or (message.original and (message.position, index) in gone):
                    continue
                yield _all_text(block)

    return KnownNames(texts())


def names_for_recap(
    prompt: Prompt,
    going: Sequence[PromptMessage],
    earlier: Sequence[masking.Passage],
    staying: Sequence[PromptMessage],
    recap: str,
) -> list[str]:
    """The names that a cut would leave nowhere. Those that came up most often for their length are first."""
    worth: Counter[str] = Counter()
    for message in reversed(going):
        blocks = message.original.parsed.neutral.blocks if message.original else ()
        weight = _WORTH_OF_A_USE if message.role == "assistant" else 1
        for block in (each for each in blocks if each.kind != "thinking"):
            worth.update(dict.fromkeys(masking.names(without_attachments(_all_text(block)).output), weight))
    for passage in earlier:
        worth.update(dict.fromkeys(masking.names(f"{passage.about}\n{passage.text}"), _WORTH_OF_A_USE // 2))
    held = names_in_messages(staying, without=prompt.ledger.by_note).words | masking.name_set(recap)
    missing = [name for name in worth if name not in held]
    return sorted(missing, key=lambda name: -worth[name] / (len(name) + _USUAL_NAME_CHARS))[:_MOST_IN_A_RECAP]


def _all_text(block: Block) -> str:
    return "\n".join([block.text, *flattened_text(block.arguments)])


def allowance(prompt: Prompt, result_units: float) -> float:
    """The units that the names of a result of this size may take."""
    tokens = prompt.config.keep_names * min(1, prompt.room.limits.budget / _FULL_ALLOWANCE_FROM_BUDGET)
    units = min(tokens / prompt.room.scale, _SHARE_OF_RESULT * result_units)
    if units < _FEWEST_UNITS:
        return 0
    return units
