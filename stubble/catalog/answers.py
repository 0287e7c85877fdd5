"""Answering the model's calls to stubble's own tools."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from offload.text import quote
from stubble.catalog import wording
from stubble.catalog.catalog import Catalog
from stubble.catalog.entries import Entry
from stubble.notes import CALL_TOOL

_TOOLS_PER_SEARCH = 5


class Answer(NamedTuple):
    text: str
    reason: str
    entries: Sequence[Entry] = ()


def answer(catalog: Catalog, tool: str, arguments: Any, *, loads_late: bool) -> Answer | None:
    """None for a good call through `call_tool`, whose result is the caller's to give."""
    if tool == CALL_TOOL:
        is_good = catalog.unwrapped(tool, arguments)
        return None if is_good else Answer(wording.BAD_CALL, f"{tool} was called with a bad name or bad arguments")
    field = "name" if tool == wording.LOAD_SKILL else "query"
    asked = str(arguments.get(field) or "" if isinstance(arguments, dict) else arguments or "").strip()
    if tool == wording.LOAD_SKILL:
        skills = catalog.entries(["skill"])
        if skill := next((skill for skill in skills if skill.name.casefold() == asked.casefold()), None):
            return Answer(wording.skill_text(skill), "the model asked for it", [skill])
        return Answer(wording.no_such_skill(asked, skills), f"the model asked for the unknown skill {quote(asked)}")
    found = (
        [catalog.tools[asked]] if asked in catalog.tools else catalog.search(asked, _TOOLS_PER_SEARCH, kinds=["tool"])
    )
    if not found:
        return Answer(wording.NO_TOOL_FOUND, f"the model searched for {quote(asked)} and found no tool")
    text = wording.loaded_tools(found) if loads_late else wording.found_tools(found)
    return Answer(text, f"the model searched for {quote(asked)}", found)
