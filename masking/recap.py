"""Fitting the passages of a recap into its room."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace

from masking.passages import Passage, Sort, heading, recap_text, shown
from offload.text import shortened

# Short calls and names are cheap and often needed, so each has a share of the room that long texts cannot take.
_SHORT_CALL_CHARS = 400
_SHARE_FOR_SHORT_CALLS = 0.15
_SHARE_FOR_NAMES = 0.15
_FILE_TEXTS = ("file", "read")
# What must stay and does not fit is shortened to these lengths in turn, before any of it is left out.
_SHORTER_CHARS = (8000, 2000, 600)

Cost = Callable[[Passage], float]


class Choice:
    """The passages of a record that are chosen so far, starting with those at `indices`."""

    def __init__(self, record: Sequence[Passage], indices: Iterable[int], cost: Cost) -> None:
        self._record, self._chosen, self._cost = record, set(indices), cost

    @property
    def passages(self) -> list[Passage]:
        return [self._record[index] for index in sorted(self._chosen)]

    def take(self, sorts: Sequence[Sort], room: float) -> float:
        """Of each sort in turn, choose the newest that fit. Returns the room that they took."""
        taken = 0.0
        for sort in sorts:
            for index, passage in reversed(list(enumerate(self._record))):
                if passage.of == sort and index not in self._chosen and taken + self._cost(passage) <= room:
                    self._chosen.add(index)
                    taken += self._cost(passage)
        return taken

    def has_all(self, sorts: Collection[Sort]) -> bool:
        return all(index in self._chosen for index, passage in enumerate(self._record) if passage.of in sorts)


def squeezed(record: Sequence[Passage], indices: Collection[int], cost: Cost, room: float) -> list[Passage]:
    """The record, with the passages at `indices` made to fit. A paste loses its middle before a short rule goes."""
    fitted = dict(enumerate(record))
    excess = sum(cost(record[index]) for index in indices) - room
    for chars in _SHORTER_CHARS:
        for index in sorted(indices):
            if excess > 0:
                excess -= cost(fitted[index])
                fitted[index] = replace(record[index], text=shortened(record[index].text, chars))
                excess += cost(fitted[index])
    for oldest in sorted(indices):
        if excess > 0:
            excess -= cost(fitted.pop(oldest))
    return list(fitted.values())


def choose_written(
    written: Sequence[Passage], paths_in_use: Collection[str], count: Callable[[str], float], room: float
) -> list[Passage]:
    """The files that were touched last come first. Short texts are spared longer, since many fit for one long one."""
    written = list(dict.fromkeys(written))
    paths = dict.fromkeys(each.about for each in reversed(written))
    age = {path: 0 if path in paths_in_use else number for number, path in enumerate(paths)}
    ranked = sorted(written, key=lambda each: len(shown(each)) * (age[each.about] + 1))
    chosen = set(_fitting(ranked, count, room))
    return [each for each in written if each in chosen]


def choose_work(
    work: Sequence[Passage], paths_in_use: Collection[str], count: Callable[[str], float], room: float
) -> list[Passage]:
    """The newest that fits, in its order, with some room left for names. Files that are still in use come first."""
    work = list(dict.fromkeys(work))
    newest = sorted(work, key=lambda each: each.of in _FILE_TEXTS and each.about in paths_in_use)[::-1]
    short = [each for each in newest if each.of not in _FILE_TEXTS and len(each.text) <= _SHORT_CALL_CHARS]
    chosen = set(_fitting(short, count, _SHARE_FOR_SHORT_CALLS * room))
    room = (1 - _SHARE_FOR_NAMES) * room - count(recap_text([each for each in work if each in chosen]))
    chosen.update(_fitting((each for each in newest if each not in chosen), count, room))
    return [each for each in work if each in chosen]


def choose_names(names: Iterable[str], count: Callable[[str], float], room: float) -> list[Passage]:
    return list(_fitting((Passage("name", name) for name in names), count, room))


def _fitting(passages: Iterable[Passage], count: Callable[[str], float], room: float) -> Iterator[Passage]:
    headings: set[str] = set()
    for passage in passages:
        title = heading(passage)
        cost = count(shown(passage))
        if title not in headings:  # The first passage under a heading pays for it.
            cost += count(f"\n{title}")
        if cost <= room:
            room -= cost
            headings.add(title)
            yield passage
