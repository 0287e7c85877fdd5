"""The names in a text: the paths, identifiers, URLs and ids that a model must copy exactly and cannot guess."""

import re
from collections.abc import Callable, Iterable, Iterator
from itertools import filterfalse

from offload.text import defuse, printable, uncoloured

NAMES_LINE_OPENING = "Names in it:"

_SHORTEST, _LONGEST = 5, 200
_SAMPLES, _SAMPLE_CHARS = 50, 4000
_MOST_IN_A_LINE = 200
# A line is taken to be full once this many names have not fitted.
_MOST_MISSES = 5

_WORD = re.compile(
    r"\b[a-z]{2,12}+://[^\s\"'`<>()\[\]{}|\\^]++"
    r"|\b[A-Z]:(?:\\{1,2}[\w.$-]++)++"
    r"|\\[nrt]"  # JSON's escapes are matched so that their letter does not stick to the next word.
    r"|[\w~./#@-]{5,}+\(?"
)
_PLAIN_WORD = re.compile(r"[A-Z]?[a-z]+")
_SEPARATOR = re.compile(r"[./#@]")
_FILE_OR_HOST = re.compile(r"(?!(?:self|this|cls)\.)[\w.@-]*[^\W\d][\w-]+\.[a-z][a-z0-9]{0,3}")
_PATH = re.compile(r"[~.]{0,2}/.+/|.+/.+/|.*/.*[._-]|[~.]{1,2}/")
_LETTER = re.compile(r"[^\W\d_]")
_DATE_OR_AMOUNT = re.compile(r"\d{4}-\d\d-\d\d(?:T\d*)?|\d+(?:[A-Za-z]{1,3}|-[a-z]+)|\d{1,5}-\d{1,5}|\d+0000")
_ID = re.compile(r"#\d{4}|\d{6}|(?=.*\d{3}|.*\d\D+\d|[A-Z]+-\d|[A-Z\d]{6,}$)(?=.*\d).*[A-Za-z]|\d+-\d+-\d{3}")
_IDENTIFIER = re.compile(r"[^\W_]_+[^\W_]|[a-z\d][A-Z]|[A-Z]{2}[a-z]{2}|\w-\w+-\w|^--\w+-\w")


def names(text: str) -> list[str]:
    """The distinct names, in order of appearance. Of a huge text, only evenly spaced samples are read."""
    return list(KnownNames().missing_in(text))


def name_set(text: str) -> frozenset[str]:
    """Every name that the text shows, also as the end of a longer path or a part of one. It holds other words too."""
    return frozenset(KnownNames([text]).words)


class KnownNames:
    """The names that some texts show.

    Texts are read in pieces, which are the runs between spaces. Most pieces come many times, and are searched once.
    """

    def __init__(self, texts: Iterable[str] = ()) -> None:
        self.words: set[str] = set()
        self._nothing_new: set[str] = set()  # Pieces and words whose names, if they have any, are all known.
        self.add(texts)

    def add(self, texts: Iterable[str]) -> None:
        pieces = set().union(*map(_pieces, texts))
        self._nothing_new |= pieces
        for word in set(_words(" ".join(pieces))):
            self._nothing_new.add(word)
            word = _trimmed(word)
            self.words.add(word)
            if not word.isidentifier():  # Most words are, and have no parts.
                self.words.update(_SEPARATOR.split(word))
            while "/" in word:
                word = word.partition("/")[2]
                self.words.add(word)

    def missing_in(self, text: str) -> Iterator[str]:
        """The text's other names. They are found one at a time, since a caller seldom needs more than the first few."""
        found = set()
        for piece in filterfalse(self._nothing_new.__contains__, dict.fromkeys(_pieces(text))):
            if len(piece) < _SHORTEST:
                continue
            missing = [name for word in _words(piece) for name in self._missing_in_word(word)]
            if not missing:
                self._nothing_new.add(piece)
            for name in missing:
                if name not in found:
                    found.add(name)
                    yield name

    def _missing_in_word(self, word: str) -> list[str]:
        if word in self._nothing_new:
            return []
        missing = [name for name in _names_in(word) if name not in self.words]
        if not missing:
            self._nothing_new.add(word)
        return missing


def names_line(names: Iterable[str], count: Callable[[str], float], allowance: float) -> str:
    """One line with as many of the first names as fit `allowance` tokens by `count`. Empty if none fits."""
    shown: list[str] = []
    room, misses = allowance - count(_line([])), 0
    for name in names:
        safe = defuse(" ".join(printable(name).split()))
        if (cost := count(f" {safe}")) <= room:
            shown.append(safe)
            room -= cost
        else:
            misses += 1
        if misses == _MOST_MISSES or len(shown) == _MOST_IN_A_LINE:
            break
    # The tokens of a line are not exactly the sum of those of its words.
    while shown and count(_line(shown)) > allowance:
        shown.pop()
    if not shown:
        return ""
    return _line(shown)


def _line(shown: Iterable[str]) -> str:
    return " ".join([NAMES_LINE_OPENING, *shown])


def _pieces(text: str) -> list[str]:
    if len(text) > _SAMPLES * _SAMPLE_CHARS:
        step = (len(text) - _SAMPLE_CHARS) / (_SAMPLES - 1)
        samples = (text[round(n * step) : round(n * step) + _SAMPLE_CHARS] for n in range(_SAMPLES))
        # A sample can begin or end inside a name, and half of a name is worse than none.
        text = " ".join(word for sample in samples for word in re.split(r'[\s"]+', sample)[1:-1])
    return uncoloured(text).split()


def _words(text: str) -> list[str]:
    return [word for word in _WORD.findall(text) if len(word) <= _LONGEST]


def _trimmed(word: str) -> str:
    """Without the punctuation of the sentence or the diff around it."""
    word = word.rstrip("(.,;:!?-#@")
    if word.startswith("--"):  # The dashes of a flag are part of it.
        return word
    return word.lstrip("-").removeprefix("...").removeprefix("./")


def _names_in(word: str) -> Iterator[str]:
    """A location is one name. Anything else, such as `order.line_items`, holds a name in each part."""
    is_called, word = word.endswith("("), _trimmed(word)
    if len(word) < _SHORTEST or _PLAIN_WORD.fullmatch(word):
        return
    if _is_location(word, is_called):
        yield word
        return
    parts = _SEPARATOR.split(word)
    if word[0] == "#" and word[1:].isalnum():  # An issue's number or a colour keeps its sign.
        parts = [word]
    for part in parts:
        if len(part) < _SHORTEST or _DATE_OR_AMOUNT.fullmatch(part):
            continue
        if part.isdigit() and part != word:  # These are the digits on one side of a decimal point.
            continue
        if _ID.match(part) or _IDENTIFIER.search(part):
            yield part


def _is_location(word: str, is_called: bool) -> bool:
    if ":" in word:  # Only a URL or a Windows path is matched with a colon in it.
        return True
    if word.isidentifier() or not _LETTER.search(word):
        return False
    if _PATH.match(word):
        return True
    # A method such as `json.load(` looks like a file's name.
    return bool(_FILE_OR_HOST.fullmatch(word)) and not is_called
