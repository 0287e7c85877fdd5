"""The results and written texts of a history that a later result may repeat."""

from collections import deque
from collections.abc import Iterator, Sequence

from masking.fields import REPLACED_TEXT
from stubble.formats.neutral import Block
from stubble.prompt.messages import HistoryMessage, ToolCall, ToolResult
from stubble.prompt.repeats import LONGEST_INDEXED_CHARS, SHORTEST_RUN, Lines, RepeatIndex


class Sources:
    """They are indexed only when a search needs them, so a history that gets no new result costs nothing."""

    def __init__(self) -> None:
        self.index = RepeatIndex[ToolResult]()
        self._unindexed: deque[ToolResult] = deque()
        self._removed_since_indexing = 0

    def add(self, message: HistoryMessage) -> None:
        self._unindexed += [*message.written, *filter(can_hold_repeats, message.results)]

    def truncate(self, remaining: Sequence[HistoryMessage], removed: int) -> None:
        """Removed results may stay in the index for a while, since none of them counts as shown."""
        self._unindexed = deque(result for result in self._unindexed if result.position < len(remaining))
        self._removed_since_indexing += removed
        if self._removed_since_indexing > len(remaining):
            self.index, self._unindexed, self._removed_since_indexing = RepeatIndex[ToolResult](), deque(), 0
            for message in remaining:
                self.add(message)

    def index_through(self, last: ToolResult) -> Lines:
        """Index the sources up to `last`, and give the lines of that one."""
        end = last.position, last.index
        while self._unindexed and (self._unindexed[0].position, self._unindexed[0].index) <= end:
            result = self._unindexed.popleft()
            lines = Lines.of(result.block.text)
            self.index.add(result, lines)
            if result is last:
                return lines
        return Lines.of(last.block.text)


def written_in(message: HistoryMessage) -> list[ToolResult]:
    return [result for call in message.calls for result in _written(call, message) if can_hold_repeats(result)]


def _written(call: ToolCall, message: HistoryMessage) -> Iterator[ToolResult]:
    """The long texts that a call wrote, such as a new file. The text that an edit replaced is soon stubbed."""
    arguments = call.block.arguments if isinstance(call.block.arguments, dict) and not call.block.by_program else {}
    for name, text in arguments.items():
        if isinstance(text, str) and "\n" in text and name not in REPLACED_TEXT:
            block = Block("result", text, call.block.call_id)
            yield ToolResult(
                call.key, str(name), call.position, call.index, message.exchange, block, call, argument=str(name)
            )


def can_hold_repeats(result: ToolResult) -> bool:
    text = result.block.text
    return len(text) <= LONGEST_INDEXED_CHARS and text.count("\n") >= SHORTEST_RUN - 1 and not result.by_program
