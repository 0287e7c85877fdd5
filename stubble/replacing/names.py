"""Keeping the names that only a replaced result held, since a path or an id is what a model most often needs again."""

from collections.abc import Collection, Iterable, Iterator

import masking
from masking.names import NAMES_LINE_OPENING, KnownNames
from stubble.formats.plain import flattened_text
from stubble.prompt.messages import PromptMessage, ToolResult
from stubble.prompt.prompt import Prompt

# A stub's names take at most this share of the result. Stubs add up, so in a smaller budget than this each gets less.
_SHARE_OF_RESULT = 0.2
_FULL_ALLOWANCE_FROM_BUDGET = 100_000
_FEWEST_UNITS = 15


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


def names_in_messages(messages: Iterable[PromptMessage], leaving: Collection[ToolResult] = ()) -> KnownNames:
    gone = {result.place for result in leaving}

    def texts() -> Iterator[str]:
        for message in messages:
            for index, block in enumerate(message.parsed.neutral.blocks):
                if block.kind == "thinking":  # An edit costs the thinking after it, so a name cannot be left to that.
                    continue
                if message.original and (message.position, index) in gone:
                    continue
                yield "\n".join([block.text, *flattened_text(block.arguments)])

    return KnownNames(texts())


def allowance(prompt: Prompt, result_units: float) -> float:
    """The units that the names of a result of this size may take."""
    tokens = prompt.config.keep_names * min(1, prompt.room.limits.budget / _FULL_ALLOWANCE_FROM_BUDGET)
    units = min(tokens / prompt.room.scale, _SHARE_OF_RESULT * result_units)
    if units < _FEWEST_UNITS:
        return 0
    return units


def without_fragments(stub: str) -> str:
    """A stub's header, and its names if it has any."""
    header, last = masking.without_fragments(stub), stub.rpartition("\n")[2]
    if last.startswith(NAMES_LINE_OPENING):
        return f"{header}\n{last}"
    return header
