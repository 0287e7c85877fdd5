"""A text as numbered lines, and fitting lines into a number of characters."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

from offload.text import fragment, split_line_number, split_lines, uncoloured

LINE_CHARS = 160
_SAMPLED_LINES = 200


class Lines:
    """Lines are indexed from 0. `first` is the number of the first one, where the text is part of a larger output."""

    def __init__(self, text: str, first: int = 1) -> None:
        self.text = text
        self.first = first
        self.raw = split_lines(text)

    def __len__(self) -> int:
        return len(self.raw)

    @cached_property
    def content(self) -> list[str]:
        """The lines without colours, and without the numbers that a file-reading tool put before them."""
        lines = uncoloured(self.text).split("\n")[: len(self)] if "\x1b" in self.text or "\r" in self.text else self.raw
        return [split_line_number(line)[1] for line in lines] if self._is_numbered else lines

    @property
    def sample(self) -> list[str]:
        """Short runs of lines from all over the text, which tell its kind without a look at every line."""
        step = max(5, 5 * len(self) // _SAMPLED_LINES)
        return [line for start in range(0, len(self), step) for line in self.content[start : start + 5]]

    def label(self, index: int) -> str:
        """The line's number in the output, then its number in the file if a read from mid-file makes those differ."""
        number = self.first + index
        own = split_line_number(self.raw[index])[0] if self._is_numbered else None
        return str(number) if own in (None, number) else f"{number} (file {own})"

    def numbered(self, indices: Iterable[int], width: int = LINE_CHARS) -> Iterator[str]:
        for index in indices:
            yield f"{self.label(index)}: {fragment(self.content[index], width)}"

    @cached_property
    def _is_numbered(self) -> bool:
        middle = self.raw[len(self) // 2 :][:3]
        numbers = [split_line_number(line)[0] for line in middle]
        if not numbers or numbers[0] is None or numbers != list(range(numbers[0], numbers[0] + len(numbers))):
            return False
        # A bare column of numbers is content, and so is the first column of a table that has a header.
        has_header = "\t" in self.raw[0] and split_line_number(self.raw[0])[0] is None
        return not has_header and not all(line.lstrip().isdigit() for line in middle)


def within(room: int, lines: Iterable[str]) -> list[str]:
    """The first lines that fit in `room` characters."""
    taken = []
    for line in lines:
        room -= len(line) + 1
        if room < 0:
            break
        taken.append(line)
    return taken


def size(lines: Iterable[str]) -> int:
    return sum(len(line) + 1 for line in lines)


def spread(room: int, labels: Sequence[str]) -> list[int]:
    """The indices of about as many labels as fit, evenly spaced so that they cover the whole."""
    fitting = min(len(labels), len(labels) * max(0, room) // max(1, size(labels)))
    return [n * len(labels) // fitting for n in range(fitting)]
