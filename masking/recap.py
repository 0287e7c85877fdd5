"""What an agent wrote and ran, kept when its old messages go: that is the text that its later calls repeat."""

import json
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from masking.fields import COMMAND, WRITTEN_TEXT, edits_in
from masking.kinds import Kind
from masking.result import Result
from masking.stubs import is_argument_stub
from offload.text import defuse, fragment, quote, serialisable

# Short calls and names are cheap and often needed, so each has a share of the room that long texts cannot take.
_SHORT_CALL_CHARS = 400
_SHARE_FOR_SHORT_CALLS = 0.15
_SHARE_FOR_NAMES = 0.15
_HEADING_CHARS = 200
_BACKTICKS = re.compile(r"`{3,}")


@dataclass(frozen=True)
class Passage:
    """Text that was written to the file `about`, the arguments of a call to the tool `about`, or a name."""

    of: Literal["file", "call", "failed call", "name"]
    text: str
    about: str = ""

    def __post_init__(self) -> None:
        # A lone surrogate could be neither sent nor stored as JSON.
        object.__setattr__(self, "text", serialisable(self.text))
        object.__setattr__(self, "about", serialisable(self.about))


def work_after(earlier: Iterable[Passage], calls: Iterable[tuple[Result, Kind]]) -> list[Passage]:
    """Oldest first. A file's text is as the last edit left it, and a call that was repeated is given once.

    Calls that only look something up are left out, since they changed nothing.
    """
    groups: dict[str | tuple[str, str], list[Passage]] = {}
    for passage in earlier:
        if passage.of != "name":
            groups.setdefault(passage.about if passage.of == "file" else (passage.about, passage.text), []).append(
                passage
            )
    for result, kind in calls:
        if kind == "edit" and result.failed:
            continue
        # Taking a group out and putting it back makes it the newest.
        if kind == "edit" and result.path and (result.argument(*WRITTEN_TEXT) is not None or edits_in(result)):
            groups[result.path] = _after_writing(groups.pop(result.path, []), result)
        elif kind in ("edit", "shell", "other") and result.arguments:
            call = _call(result)
            groups.pop((call.about, call.text), None)
            groups[call.about, call.text] = [call]
    return [
        each for group in groups.values() for each in group if each.text.strip() and not is_argument_stub(each.text)
    ]


def choose_work(
    work: Sequence[Passage], paths_in_use: Collection[str], count: Callable[[str], float], room: float
) -> list[Passage]:
    """The newest that fits, in its order, with some room left for names. Files that are still in use come first."""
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


def _after_writing(passages: list[Passage], result: Result) -> list[Passage]:
    """`passages` are those of the file that the call wrote to."""
    if (written := result.argument(*WRITTEN_TEXT)) is not None:
        is_insertion = result.argument("insert_line") is not None
        return [*(passages if is_insertion else ()), Passage("file", _as_text(written), result.path)]
    for old, new, everywhere in edits_in(result):
        holders = [each for each in passages if old and old in each.text]
        edited = [replace(each, text=each.text.replace(old, new, -1 if everywhere else 1)) for each in holders]
        # A passage that lies inside the replaced text is no longer in the file.
        passages = [each for each in passages if each not in holders and each.text not in old]
        passages += edited or [Passage("file", new, result.path)]
    return passages


def _call(result: Result) -> Passage:
    command = result.argument(*COMMAND)
    text = _as_text(command if isinstance(command, str) and not result.path else result.arguments)
    return Passage("failed call" if result.failed else "call", text, result.tool)


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def _fitting(passages: Iterable[Passage], count: Callable[[str], float], room: float) -> Iterator[Passage]:
    headings: set[str] = set()
    for passage in passages:
        heading = _heading(passage)
        cost = count(_shown(passage)) + (0 if heading in headings else count(f"\n{heading}"))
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
    return f"\n{fence}\n{defuse(passage.text)}\n{fence}"
