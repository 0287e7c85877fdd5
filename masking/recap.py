"""A recap keeps some of an agent's work when its old messages go, since that is the text that later calls repeat."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence

from masking.work import Passage
from offload.references import defuse_in_code
from offload.text import fragment, quote

# Short calls and names are cheap and often needed, so each has a share of the room that long texts cannot take.
_SHORT_CALL_CHARS = 400
_SHARE_FOR_SHORT_CALLS = 0.15
_SHARE_FOR_NAMES = 0.15
_HEADING_CHARS = 200
_BACKTICKS = re.compile(r"`{3,}")


def choose_work(
    work: Sequence[Passage], paths_in_use: Collection[str], count: Callable[[str], float], room: float
) -> list[Passage]:
    """The newest that fits, in its order, with some room left for names. Files that are still in use come first."""
    work = list(dict.fromkeys(work))
    newest = sorted(work, key=lambda each: each.of == "file" and each.about in paths_in_use)[::-1]
    short = [each for each in newest if each.of != "file" and len(each.text) <= _SHORT_CALL_CHARS]
    chosen = set(_fitting(short, count, _SHARE_FOR_SHORT_CALLS * room))
    room = (1 - _SHARE_FOR_NAMES) * room - count(recap_text([each for each in work if each in chosen]))
    chosen.update(_fitting((each for each in newest if each not in chosen), count, room))
    return [each for each in work if each in chosen]


def choose_names(names: Iterable[str], count: Callable[[str], float], room: float) -> list[Passage]:
    return list(_fitting((Passage("name", name) for name in names), count, room))


def recap_text(passages: Iterable[Passage]) -> str:
    """Each text is fenced, so that it can be copied as it is and cannot pass for the words around it."""
    sections: dict[str, list[str]] = {}
    for passage in passages:
        sections.setdefault(_heading(passage), []).append(_shown(passage))
    return "\n".join(heading + "".join(texts) for heading, texts in sections.items())


def _fitting(passages: Iterable[Passage], count: Callable[[str], float], room: float) -> Iterator[Passage]:
    headings: set[str] = set()
    for passage in passages:
        heading = _heading(passage)
        cost = count(_shown(passage))
        if heading not in headings:  # The first passage under a heading pays for it.
            cost += count(f"\n{heading}")
        if cost <= room:
            room -= cost
            headings.add(heading)
            yield passage


def _heading(passage: Passage) -> str:
    match passage.of:
        case "file":
            return f"Text that it wrote to {quote(passage.about, _HEADING_CHARS)}:"
        case "name":
            return "Other names in them:"
    return f"Its {passage.of}s to {quote(passage.about, _HEADING_CHARS)}:"


def _shown(passage: Passage) -> str:
    if passage.of == "name":
        return f" {fragment(passage.text, _HEADING_CHARS)}"
    fence = max(_BACKTICKS.findall(passage.text), default="``") + "`"
    return f"\n{fence}\n{defuse_in_code(passage.text)}\n{fence}"
