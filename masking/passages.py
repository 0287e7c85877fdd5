"""The items of a recap, and how they are written. What is written can be read again, for a later recap to build on."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from offload.references import defuse_in_code
from offload.text import fragment, quote, serialisable

Sort = Literal[
    "user",
    "reply",
    "question",
    "remark",
    "system",
    "summary",
    "notice",
    "instructions",
    "skill",
    "pinned",
    "in result",
    "plan",
    "step",
    "report",
    "look",
    "gap",
    "to do",
    "changed",
    "file",
    "read",
    "call",
    "failed call",
    "name",
]

_HEADING_CHARS = 200
_BACKTICKS = re.compile(r"`{3,}")

# These texts are fenced, so that they can be copied as they are and cannot pass for the words around them.
_LABELS: dict[Sort, str] = {
    "user": "The user wrote",
    "reply": "The assistant replied",
    "question": "The assistant asked the user",
    "system": "A system message said",
    "summary": "A model summarised what came earlier",
    "notice": "The client added",
    "instructions": "The client gave these instructions",
    "skill": "A skill, in the result of ",
    "pinned": "The pinned result of ",
    "in result": "In the result of ",
    "report": "The report of ",
    "plan": "The plan that was approved, by ",
}
# These take one line each.
_OPENINGS: dict[Sort, str] = {
    "remark": "Assistant: ",
    "look": "- Looked at ",
    "gap": "! ",
    "to do": "* ",
    "changed": "+ ",
    "step": "- ",
}

_WRITTEN = re.compile(
    r"^(?:(?P<label>[^\n]*):\n)?(?P<fence>`{3,})\n(?P<text>.*?)\n(?P=fence)$|^(?P<line>[^\n]+)$",
    re.MULTILINE | re.DOTALL,
)


@dataclass(frozen=True)
class Passage:
    """One item of a recap. `about` is the path for a file's text, and names the call for what came with one."""

    of: Sort
    text: str
    about: str = ""

    def __post_init__(self) -> None:
        # A lone surrogate could be neither sent nor stored as JSON.
        object.__setattr__(self, "text", serialisable(self.text))
        object.__setattr__(self, "about", serialisable(self.about))


def recap_text(passages: Iterable[Passage]) -> str:
    sections: dict[str, list[str]] = {}
    for passage in passages:
        sections.setdefault(heading(passage), []).append(shown(passage))
    return "\n".join(title + "".join(texts) for title, texts in sections.items())


def passages_in(recap: str) -> Iterator[Passage]:
    """All of a recap but its files' text and its names."""
    for match in _WRITTEN.finditer(recap):
        label, line = match["label"] or "", match["line"] or ""
        if sort := next((sort for sort, start in _LABELS.items() if label.startswith(start)), None):
            yield Passage(sort, match["text"], label.removeprefix(_LABELS[sort]))
        elif sort := next((sort for sort, start in _OPENINGS.items() if line.startswith(start)), None):
            yield Passage(sort, line.removeprefix(_OPENINGS[sort]))


def heading(passage: Passage) -> str:
    about = quote(passage.about, _HEADING_CHARS)
    match passage.of:
        case "file":
            return f"Text that it wrote to {about}:"
        case "read":
            return f"Text that it read in {about}, with its later edits applied:"
        case "call" | "failed call":
            return f"Its {passage.of}s to {about}:"
        case "name":
            return "Other names in them:"
        case "to do":
            return "The open items of the to-do list:"
        case "changed":
            return "The files that it changed, the latest last:"
    return "What was said and done, in order:"


def shown(passage: Passage) -> str:
    if passage.of == "name":
        return f" {fragment(passage.text, _HEADING_CHARS)}"
    text = defuse_in_code(passage.text)
    if passage.of in _OPENINGS:
        return f"\n{_OPENINGS[passage.of]}{' '.join(text.split())}"
    fence = max(_BACKTICKS.findall(text), default="``") + "`"
    if passage.of in _LABELS:
        return f"\n{_LABELS[passage.of]}{passage.about}:\n{fence}\n{text}\n{fence}"
    return f"\n{fence}\n{text}\n{fence}"
