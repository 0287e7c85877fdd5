"""When the agent would have had to read something again: its next call quotes text that the prompt no longer holds."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from stubble.formats import FORMATS
from stubble.formats.neutral import Block
from stubble.observations import observed_call
from stubble.replay.meter import Segment, text_of
from stubble.replay.short_ids import position_of, short_ids
from stubble.replay.transcript import Transcript

# Apart from ids, shorter lines and names are ones that a model could well write without having seen them.
_SHORTEST_LINE = 30
_NAME = re.compile(r"\w[\w./-]{18,}\w")
# What file readers, grep and diffs put ahead of a line.
_LINE_PREFIX = re.compile(r"^(?: {0,8}(?:[\w./-]{1,200}:)?\d{1,9}[:\t→]|[+-])", re.MULTILINE)
_CHARS_AROUND_A_QUOTE = 1000
_PAGE_CHARS = 12_000


class Need(NamedTuple):
    """Text that a call repeats, and the latest block of the history to hold it."""

    quote: str
    source: Block
    is_id: bool = False

    def position_in(self, text: str) -> int:
        """-1 if the text lacks it."""
        if self.is_id:
            return position_of(self.quote, text)
        return text.find(self.quote)


class _History:
    """What the agent has seen and said so far."""

    def __init__(self) -> None:
        self._holders: dict[str, Block] = {}
        self._texts: list[tuple[str, Block]] = []

    def add(self, blocks: Sequence[Block]) -> None:
        for block in blocks:
            self._holders |= dict.fromkeys(_quotable(block), block)
            self._texts.append((text_of(block), block))

    def needs_of(self, actions: Sequence[Block]) -> list[Need]:
        quotes = dict.fromkeys(quote for action in actions for quote in _quotable(action))
        needs = [Need(quote, self._holders[quote]) for quote in quotes if quote in self._holders]
        # Any word of a result could turn out to be an id, so these are searched for and not indexed.
        for id_ in dict.fromkeys(short_ids([action.arguments for action in actions])):
            holders = (block for text, block in reversed(self._texts) if position_of(id_, text) >= 0)
            if source := next(holders, None):
                needs.append(Need(id_, source, is_id=True))
        return needs


def find_needs(transcript: Transcript, observation_pattern: str | None = None) -> list[list[Need]]:
    """For each call, what the arguments of its reply take from the unedited history."""
    read = FORMATS[transcript.format].read
    added = [[block for message in call.added for block in read(message).blocks] for call in transcript.calls]
    history = _History()
    needs = []
    for call, heard, answer in zip(transcript.calls, added, [*added[1:], []], strict=False):
        if call.restarts:
            history = _History()
        history.add(heard)
        reply = [block for message in call.reply for block in read(message).blocks]
        actions = [block for block in reply if block.kind == "call"]
        if not actions:
            actions = _written_calls(reply, answer, observation_pattern)
        needs.append(history.needs_of(actions))
        history.add(reply)
    return needs


def _written_calls(reply: Sequence[Block], answer: Sequence[Block], pattern: str | None) -> list[Block]:
    """An agent without tool calls writes its command in the reply, and gets the output as a user message."""
    if not answer:
        return []
    written = "\n".join(block.text for block in reply if block.kind == "text")
    observed = observed_call(answer[0].text, written, pattern)
    if not observed:
        return []
    return [Block("call", arguments=observed.arguments)]


def reread(needs: Sequence[Need], prompt: Sequence[Segment]) -> str:
    """The text around each quote that the prompt lacks, up to a page. Empty if it lacks none.

    A quote may be anywhere in the prompt, so lines that were replaced by a pointer to an earlier copy are not lacking.
    """
    lost = [need for need in needs if not any(need.position_in(segment.text) >= 0 for segment in reversed(prompt))]
    passages = ""
    for need in lost:
        if need.position_in(passages) < 0 and len(passages) < _PAGE_CHARS:
            text = text_of(need.source)
            start = need.position_in(text)
            end = start + len(need.quote)
            passages += text[max(0, start - _CHARS_AROUND_A_QUOTE) : end + _CHARS_AROUND_A_QUOTE] + "\n"
    return passages[:_PAGE_CHARS]


def _quotable(block: Block) -> Iterator[str]:
    text = text_of(block)
    lines = map(str.strip, _LINE_PREFIX.sub("", text).split("\n"))
    yield from (line for line in lines if len(line) >= _SHORTEST_LINE)
    yield from _NAME.findall(text)
