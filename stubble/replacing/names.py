"""Keeping the names that only a replaced result held, since a path or an id is what a model most often needs again."""

from collections.abc import Collection, Iterable

import masking
from stubble.formats.plain import flattened_text
from stubble.prompt.messages import ToolResult
from stubble.prompt.prompt import Prompt
from stubble.prompt.view import PromptMessage

# A stub's names take at most this share of the result. Stubs add up, so in a smaller budget than this each gets less.
_SHARE_OF_RESULT = 0.2
_FULL_ALLOWANCE_FROM_BUDGET = 100_000
_FEWEST_UNITS = 15
_LINE_START = masking.names_line(["name"], len, 100).removesuffix("name")


class NameKeeper:
    """Knows the names in a prompt, apart from those in the results that are `leaving` it."""

    def __init__(self, prompt: Prompt, leaving: Collection[ToolResult]) -> None:
        self._prompt = prompt
        self._held = names_in_messages(
            prompt.messages[prompt.view.start :] if allowance(prompt, float("inf")) else (), leaving
        )

    def line(self, text: str, shown: str) -> str:
        """The names of `text` that neither the prompt nor `shown` holds. Each name is given only once."""
        count = self._prompt.history.meter.count
        if not (units := allowance(self._prompt, count(text))):
            return ""
        self._held |= masking.name_set(shown)
        line = masking.names_line((name for name in masking.names(text) if name not in self._held), count, units)
        self._held |= masking.name_set(line)
        return line


def names_in_messages(messages: Iterable[PromptMessage], leaving: Collection[ToolResult] = ()) -> set[str]:
    held: set[str] = set()
    gone = {(result.position, result.index) for result in leaving}
    for message in messages:
        known = message.parsed.names
        for index, block in enumerate(message.parsed.neutral.blocks):
            # An edit costs the thinking after it, so a name cannot be left to that.
            if block.kind != "thinking" and not (message.original and (message.position, index) in gone):
                if index not in known:
                    known[index] = masking.name_set("\n".join([block.text, *flattened_text(block.arguments)]))
                held |= known[index]
    return held


def allowance(prompt: Prompt, result_units: float) -> float:
    """The units that the names of a result of this size may take."""
    tokens = prompt.config.keep_names * min(1, prompt.room.limits.budget / _FULL_ALLOWANCE_FROM_BUDGET)
    units = min(tokens / prompt.room.scale, _SHARE_OF_RESULT * result_units)
    return units if units >= _FEWEST_UNITS else 0


def without_fragments(stub: str) -> str:
    """A stub's header, and its names if it has any."""
    header, last = masking.without_fragments(stub), stub.rpartition("\n")[2]
    return f"{header}\n{last}" if last.startswith(_LINE_START) else header
