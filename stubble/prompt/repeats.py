"""Finding the runs of lines in a new result that an earlier result already shows."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from masking.fields import REPLACED_TEXT
from masking.files import first_line_asked_for, is_same_file
from offload.text import split_line_number, split_lines
from stubble.formats.neutral import Block
from stubble.prompt.messages import HistoryMessage, ToolResult

_SHORTEST_RUN = 8
# A longer result is offloaded under any usual setting, so it is neither searched nor a source.
_LONGEST_INDEXED_CHARS = 400_000
# Only every fourth group of four lines is indexed. A run of seven lines or more always holds one of those.
_GROUP = 4
_SOURCES_TRIED = 6


class Lines(NamedTuple):
    """A result's lines, parted from the numbers that a file-reading tool put before them."""

    numbers: Sequence[int | None]
    texts: Sequence[str]

    @classmethod
    def of(cls, text: str) -> "Lines":
        """The text must not be empty."""
        return cls(*zip(*map(split_line_number, split_lines(text)), strict=True))

    def runs_on(self, index: int) -> bool:
        """Whether this line's number follows from the one before, so that a range says exactly what each number is."""
        before, number = self.numbers[index - 1], self.numbers[index]
        if before is None:
            return number is None
        return number == before + 1

    def groups(self, step: int = 1) -> Iterator[int]:
        """A hash of the four lines that start at the first line, and at each `step` from there."""
        return map(hash, zip(*(self.texts[offset::step] for offset in range(_GROUP)), strict=False))


class Repeat(NamedTuple):
    """The `length` lines from index `start` are those of `source` from index `source_start`."""

    start: int
    length: int
    source: ToolResult
    source_lines: Lines
    source_start: int

    @property
    def end(self) -> int:
        return self.start + self.length

    @property
    def chars(self) -> int:
        return sum(map(len, self.source_lines.texts[self.source_start : self.source_start + self.length]))


class Sources:
    """The results of a history, which a later result may repeat.

    They are indexed only when a search needs them, so a history that gets no new result costs nothing. Adding one, or
    searching for its repeats, takes time in proportion to that result alone.
    """

    def __init__(self) -> None:
        self._places: dict[int, list[tuple[ToolResult, int]]] = {}
        self._unindexed: deque[ToolResult] = deque()
        self._removed_since_indexing = 0

    def add(self, message: HistoryMessage) -> None:
        self._unindexed += filter(can_hold_repeats, message.results)

    def truncate(self, remaining: Sequence[HistoryMessage], removed: int) -> None:
        """Removed results may stay in the index for a while, since none of them counts as shown."""
        self._unindexed = deque(result for result in self._unindexed if result.position < len(remaining))
        self._removed_since_indexing += removed
        if self._removed_since_indexing > len(remaining):
            self._places, self._unindexed, self._removed_since_indexing = {}, deque(), 0
            for message in remaining:
                self.add(message)

    def index_before(self, result: ToolResult, is_shown: Callable[[ToolResult], bool]) -> None:
        """One that has left the prompt by now is passed over, since nothing may point at it."""
        while self._unindexed and self._unindexed[0].place < result.place:
            source = self._unindexed.popleft()
            if is_shown(source):
                self._index(source, Lines.of(source.block.text))

    def repeats(
        self, result: ToolResult, lines: Lines, visible_lines: Callable[[ToolResult], Lines | None]
    ) -> Iterator[Repeat]:
        """The runs among a result's `lines`, in order and without overlap.

        `visible_lines` gives None for a source that must not be used.
        """
        free_from = 0
        for index, group in enumerate(lines.groups()):
            if index < free_from or group not in self._places:
                continue
            places = ((each, visible_lines(each), at) for each, at in reversed(self._places[group]))
            usable = islice(((each, theirs, at) for each, theirs, at in places if theirs), _SOURCES_TRIED)
            runs = (
                _run(lines, index, free_from, source, theirs, at, may_renumber=_may_renumber(result, lines, source))
                for source, theirs, at in usable
            )
            best = max(runs, key=lambda run: run.length, default=None)
            if best and best.length >= _SHORTEST_RUN:
                yield best
                free_from = best.end
        if self._unindexed and self._unindexed[0] is result:  # Its lines are at hand now.
            self._index(self._unindexed.popleft(), lines)

    def _index(self, source: ToolResult, lines: Lines) -> None:
        for number, group in enumerate(lines.groups(step=_GROUP)):
            places = self._places.setdefault(group, [])
            # Of a group that one result holds many times, such as blank lines, its first place will do.
            if not places or places[-1][0] is not source:
                places.append((source, number * _GROUP))


def can_hold_repeats(result: ToolResult) -> bool:
    text = result.block.text
    return len(text) <= _LONGEST_INDEXED_CHARS and text.count("\n") >= _SHORTEST_RUN - 1 and not result.by_program


def written_in(message: HistoryMessage) -> list[ToolResult]:
    """The long texts that a message's calls wrote, each in the shape of a result.

    No new pointer goes to one, but those of format version 2 did, and they hold only while their source is found.
    """
    written = []
    for call in message.calls:
        if call.block.by_program or not isinstance(call.block.arguments, dict):
            continue
        for name, text in call.block.arguments.items():
            # The text that an edit replaced is soon stubbed, so nothing should point at it.
            if isinstance(text, str) and "\n" in text and name not in REPLACED_TEXT:
                block, argument = Block("result", text, call.block.call_id), str(name)
                place = call.position, call.index, message.exchange
                written.append(ToolResult(call.key, argument, *place, block, call, argument=argument))
    return list(filter(can_hold_repeats, written))


def _may_renumber(result: ToolResult, lines: Lines, source: ToolResult) -> bool:
    """A number that leads a line may be an id. It is a line's number only if it agrees with what the call asked for."""
    value = result.value
    if not value.path or not any(
        is_same_file(value.path, path) for path in (*source.files_read, *source.files_changed)
    ):
        return False
    return lines.numbers[0] == first_line_asked_for(value)


def _run(
    ours: Lines, index: int, free_from: int, source: ToolResult, theirs: Lines, at: int, *, may_renumber: bool
) -> Repeat:
    """The longest run that holds our line `index` as their line `at`."""
    shift, start, end = at - index, index, index

    def is_same(line: int) -> bool:
        if not 0 <= line + shift < len(theirs.texts) or ours.texts[line] != theirs.texts[line + shift]:
            return False
        return may_renumber or ours.numbers[line] in (None, theirs.numbers[line + shift])

    def joins(line: int) -> bool:
        return ours.runs_on(line) and theirs.runs_on(line + shift)

    while end < len(ours.texts) and is_same(end) and (end == index or joins(end)):
        end += 1
    while end > index and start > free_from and is_same(start - 1) and joins(start):
        start -= 1
    return Repeat(start, end - start, source, theirs, start + shift)
