"""The names in a text: the paths, identifiers, URLs and ids that a model must copy exactly and cannot guess."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator

from offload.text import defuse, printable, uncoloured

# How much a name of each sort is worth keeping, other things being equal.
_LOCATION_WEIGHT = 3.0
_ID_WEIGHT = 3.0
_IDENTIFIER_WEIGHT = 2.0
# A name counts for more up to this length, since a short one is easier to guess.
_FULL_LENGTH = 20
_SHORTEST, _LONGEST = 5, 200
_SAMPLES, _SAMPLE_CHARS = 50, 4000
_MOST_IN_A_LINE = 200

_WORD = re.compile(
    r"\b[a-z]{2,12}+://[^\s\"'`<>()\[\]{}|\\^]++"
    r"|\b[A-Z]:(?:\\{1,2}[\w.$-]++)++"
    r"|\\[nrt]"  # JSON's escapes are matched so that their letter does not stick to the next word.
    r"|[\w~./#@-]{5,}+\(?"
)
_SEPARATOR = re.compile(r"[./#@]")
_FILE_OR_HOST = re.compile(r"(?!(?:self|this|cls)\.)[\w.@-]*[^\W\d][\w-]+\.[a-z][a-z0-9]{0,3}")
_PATH = re.compile(r"[~.]{0,2}/.+/|.+/.+/|.*/.*[._-]|[~.]{1,2}/")
_LETTER = re.compile(r"[^\W\d_]")
_DATE_OR_AMOUNT = re.compile(r"\d{4}-\d\d-\d\d(?:T\d*)?|\d+(?:[A-Za-z]{1,3}|-[a-z]+)|\d{1,5}-\d{1,5}|\d+0000")
_ID = re.compile(r"#\d{4}|\d{6}|(?=.*\d{3}|.*\d\D+\d|[A-Z]+-\d|[A-Z\d]{6,}$)(?=.*\d).*[A-Za-z]|\d+-\d+-\d{3}")
_IDENTIFIER = re.compile(r"[^\W_]_+[^\W_]|[a-z\d][A-Z]|[A-Z]{2}[a-z]{2}|\w-\w+-\w|^--\w+-\w")
_DIGITS = re.compile(r"\d+")


def names(text: str) -> list[str]:
    """The distinct names, the most useful first. Of a huge text, only evenly spaced samples are read.

    A name ranks by its sort, its length and how often it occurs. Names that differ only in their digits take turns
    with the rest, so that one long series cannot crowd them out.
    """
    counts: Counter[str] = Counter()
    weights: dict[str, float] = {}
    for word, count in Counter(_words(text)).items():
        for name, weight in _names_in(word):
            counts[name] += count
            weights[name] = weight * min(1, len(name) / _FULL_LENGTH) ** 0.5
    series: Counter[str] = Counter()
    scores = {}
    for name, count in counts.most_common():
        series[pattern := _DIGITS.sub("0", name)] += 1
        scores[name] = weights[name] * (1 + math.log10(count)) / math.sqrt(series[pattern])
    return sorted(scores, key=scores.__getitem__, reverse=True)


def name_set(text: str) -> frozenset[str]:
    """Every name that the text shows, also as the end of a longer path or a part of one. It holds other words too."""
    held = set()
    for word in set(_words(text)):
        word = _trimmed(word)
        held.add(word)
        if len(parts := _SEPARATOR.split(word)) > 1:
            held.update(parts)
            held.update(word[at + 1 :] for at, character in enumerate(word) if character == "/")
    return frozenset(held)


def names_line(names: Iterable[str], count: Callable[[str], float], allowance: float) -> str:
    """One line with as many of the first names as fit `allowance` tokens by `count`. Empty if none fits."""
    shown: list[str] = []
    room = allowance - count(_line([]))
    for _, name in zip(range(_MOST_IN_A_LINE), names, strict=False):
        safe = defuse(" ".join(printable(name).split()))
        if (cost := count(f" {safe}")) <= room:
            shown.append(safe)
            room -= cost
    # The tokens of a line are not exactly the sum of those of its words.
    while shown and count(_line(shown)) > allowance:
        shown.pop()
    return _line(shown) if shown else ""


def _line(shown: Iterable[str]) -> str:
    return " ".join(["Names in it:", *shown])


def _words(text: str) -> list[str]:
    if len(text) > _SAMPLES * _SAMPLE_CHARS:
        step = (len(text) - _SAMPLE_CHARS) / (_SAMPLES - 1)
        samples = (text[round(n * step) : round(n * step) + _SAMPLE_CHARS] for n in range(_SAMPLES))
        # A sample can begin or end inside a name, and half of a name is worse than none.
        text = " ".join(word for sample in samples for word in re.split(r'[\s"]+', sample)[1:-1])
    return [word for word in _WORD.findall(uncoloured(text)) if len(word) <= _LONGEST]


def _trimmed(word: str) -> str:
    """Without the punctuation of the sentence or the diff around it."""
    word = word.rstrip("(.,;:!?-#@")
    return word if word.startswith("--") else word.lstrip("-").removeprefix("...").removeprefix("./")


def _names_in(word: str) -> Iterator[tuple[str, float]]:
    """A location is one name. Anything else, such as `order.line_items`, holds a name in each part."""
    is_called, word = word.endswith("("), _trimmed(word)
    if len(word) < _SHORTEST:
        return
    if ":" in word or (
        _LETTER.search(word) and (_PATH.match(word) or (_FILE_OR_HOST.fullmatch(word) and not is_called))
    ):
        yield word, _LOCATION_WEIGHT
        return
    for part in [word] if word[0] == "#" and word[1:].isalnum() else _SEPARATOR.split(word):
        if len(part) < _SHORTEST or _DATE_OR_AMOUNT.fullmatch(part) or (part.isdigit() and part != word):
            continue
        if _ID.match(part):
            yield part, _ID_WEIGHT
        elif _IDENTIFIER.search(part):
            yield part, _IDENTIFIER_WEIGHT
