"""The results and written texts of a history that a later result may repeat."""

from collections import deque
from collections.abc import Iterator, Sequence

from masking.fields import REPLACED_TEXT
from stubble.formats.neutral import Block
from stubble.prompt.entries import Call, Entry, Slot
from stubble.prompt.repeats import LONGEST_INDEXED_CHARS, SHORTEST_RUN, Lines, RepeatIndex


class Sources:
    """They are indexed only when a search needs them, so a history that gets no new result costs nothing."""

    def __init__(self) -> None:
        self.index = RepeatIndex[Slot]()
        self._unindexed: deque[Slot] = deque()
        self._removed_since_indexing = 0

    def add(self, entry: Entry) -> None:
        self._unindexed += [*entry.written, *filter(can_hold_repeats, entry.slots)]

    def truncate(self, remaining: Sequence[Entry], removed: int) -> None:
        """Removed results may stay in the index for a while, since none of them counts as shown."""
        self._unindexed = deque(slot for slot in self._unindexed if slot.position < len(remaining))
        self._removed_since_indexing += removed
        if self._removed_since_indexing > len(remaining):
            self.index, self._unindexed, self._removed_since_indexing = RepeatIndex[Slot](), deque(), 0
            for entry in remaining:
                self.add(entry)

    def index_through(self, last: Slot) -> Lines:
        """Index the sources up to `last`, and give the lines of that one."""
        end = last.position, last.index
        while self._unindexed and (self._unindexed[0].position, self._unindexed[0].index) <= end:
            slot = self._unindexed.popleft()
            lines = Lines.of(slot.block.text)
            self.index.add(slot, lines)
            if slot is last:
                return lines
        return Lines.of(last.block.text)


def written_in(entry: Entry) -> list[Slot]:
    return [slot for call in entry.calls for slot in _written(call, entry) if can_hold_repeats(slot)]


def _written(call: Call, entry: Entry) -> Iterator[Slot]:
    """The long texts that a call wrote, such as a new file. The text that an edit replaced is soon stubbed."""
    arguments = call.block.arguments if isinstance(call.block.arguments, dict) and not call.block.by_program else {}
    for name, text in arguments.items():
        if isinstance(text, str) and "\n" in text and name not in REPLACED_TEXT:
            block = Block("result", text, call.block.call_id)
            yield Slot(call.key, str(name), call.position, call.index, entry.exchange, block, call, argument=str(name))


def can_hold_repeats(slot: Slot) -> bool:
    text = slot.block.text
    return len(text) <= LONGEST_INDEXED_CHARS and text.count("\n") >= SHORTEST_RUN - 1 and not slot.by_program
