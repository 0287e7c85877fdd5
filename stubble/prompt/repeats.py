"""Finding the runs of lines in a new result that an earlier result already shows."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Generic, NamedTuple, TypeVar

from offload.text import split_line_number, split_lines

Source = TypeVar("Source")

SHORTEST_RUN = 8
# A longer result is offloaded under any usual setting, so it is neither searched nor a source.
LONGEST_INDEXED_CHARS = 400_000
# Only every fourth group of four lines is indexed. A run of seven lines or more always holds one of those.
_GROUP = 4
_SOURCES_TRIED = 6


class Lines(NamedTuple):
    """A result's lines, parted from the numbers that a file-reading tool put before them."""

    numbers: Sequence[int | None]
    texts: Sequence[str]

    @classmethod
    def of(cls, text: str) -> "Lines":
        parted = [split_line_number(line) for line in split_lines(text)]
        return cls([number for number, _ in parted], [rest for _, rest in parted])

    def runs_on(self, index: int) -> bool:
        """Whether this line's number follows from the one before, so that a range says exactly what each number is."""
        before, number = self.numbers[index - 1], self.numbers[index]
        return number == (None if before is None else before + 1)

    def group(self, index: int) -> int:
        return hash(tuple(self.texts[index : index + _GROUP]))


class Repeat(NamedTuple, Generic[Source]):
    """The `length` lines from index `start` are those of `source` from index `source_start`."""

    start: int
    length: int
    source: Source
    source_lines: Lines
    source_start: int

    @property
    def end(self) -> int:
        return self.start + self.length

    @property
    def chars(self) -> int:
        return sum(map(len, self.source_lines.texts[self.source_start : self.source_start + self.length]))


class RepeatIndex(Generic[Source]):
    """Adding a result, or searching for one's repeats, takes time in proportion to that result alone."""

    def __init__(self) -> None:
        self._places: dict[int, list[tuple[Source, int]]] = {}

    def add(self, source: Source, lines: Lines) -> None:
        for index in range(0, len(lines.texts) - _GROUP + 1, _GROUP):
            places = self._places.setdefault(lines.group(index), [])
            # Of a group that one result holds many times, such as blank lines, its first place will do.
            if not places or places[-1][0] is not source:
                places.append((source, index))

    def repeats(self, lines: Lines, visible_lines: Callable[[Source], Lines | None]) -> Iterator[Repeat[Source]]:
        """The runs, in order and without overlap. `visible_lines` gives None for a source that must not be used."""
        index = free_from = 0
        while index + _GROUP <= len(lines.texts):
            if (group := lines.group(index)) not in self._places:
                index += 1
                continue
            places = ((each, visible_lines(each), at) for each, at in reversed(self._places[group]))
            usable = islice(((each, theirs, at) for each, theirs, at in places if theirs), _SOURCES_TRIED)
            runs = (_run(lines, index, free_from, *place) for place in usable)
            best = max(runs, key=lambda run: run.length, default=None)
            if best and best.length >= SHORTEST_RUN:
                yield best
                index = free_from = best.end
            else:
                index += 1


def _run(ours: Lines, index: int, free_from: int, source: Source, theirs: Lines, at: int) -> Repeat[Source]:
    """The longest run that holds our line `index` as their line `at`."""
    shift, start, end = at - index, index, index

    def is_same(line: int) -> bool:
        return 0 <= line + shift < len(theirs.texts) and ours.texts[line] == theirs.texts[line + shift]

    def joins(line: int) -> bool:
        return ours.runs_on(line) and theirs.runs_on(line + shift)

    while end < len(ours.texts) and is_same(end) and (end == index or joins(end)):
        end += 1
    while end > index and start > free_from and is_same(start - 1) and joins(start):
        start -= 1
    return Repeat(start, end - start, source, theirs, start + shift)
