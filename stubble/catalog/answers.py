"""Answering the model's calls to stubble's own tools."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from offload.text import quote
from stubble.catalog import wording
from stubble.catalog.catalog import Catalog
from stubble.catalog.entries import Entry
from stubble.catalog.history import answer_key, unanswered
from stubble.catalog.request import CatalogRequest
from stubble.ledger.records import Injection
from stubble.notes import CALL_TOOL
from stubble.report import Injected

_TOOLS_PER_SEARCH = 5


class _Answer(NamedTuple):
    text: str
    reason: str
    entries: Sequence[Entry] = ()


def answer_own_tools(catalog: Catalog, work: CatalogRequest) -> None:
    """Whatever the caller's loop gave as the result of one of stubble's tools is replaced."""
    for result in (result for message in unanswered(work.history) for result in message.results):
        if not result.call or result.call.block.tool not in work.own_tools:
            continue
        key, call = answer_key(result), result.call.block
        if any(record.key == key for record in work.records):  # An answer never changes once it was sent.
            continue
        if call.tool == wording.LOAD_SKILL:
            answer = _load_skill(catalog, _asked(call.arguments, "name"))
        elif call.tool != CALL_TOOL:
            answer = _search_tools(catalog, _asked(call.arguments, "query"), loads_late=work.loads_late)
        elif catalog.unwrapped(call.tool, call.arguments):  # It is a good call, whose result is the caller's to give.
            continue
        else:
            answer = _Answer(wording.BAD_CALL, f"{call.tool} was called with a bad name or bad arguments")
        tools = tuple(dict(entry.definition) for entry in answer.entries if entry.kind == "tool")
        entries = tuple(Injected(entry.name, entry.kind, answer.reason) for entry in answer.entries)
        work.record(Injection(key=key, text=answer.text, tools=tools, entries=entries), answer.reason)


def _asked(arguments: Any, field: str) -> str:
    """A model may give the text itself in place of an object that holds it."""
    if isinstance(arguments, dict):
        arguments = arguments.get(field)
    return str(arguments or "").strip()


def _load_skill(catalog: Catalog, name: str) -> _Answer:
    skills = catalog.entries(["skill"])
    for skill in skills:
        if skill.name.casefold() == name.casefold():
            return _Answer(wording.skill_text(skill), "the model asked for it", [skill])
    return _Answer(wording.no_such_skill(name, skills), f"the model asked for the unknown skill {quote(name)}")


def _search_tools(catalog: Catalog, query: str, *, loads_late: bool) -> _Answer:
    if query in catalog.tools:
        found = [catalog.tools[query]]
    else:
        found = catalog.search(query, _TOOLS_PER_SEARCH, kinds=["tool"])
    reason = f"the model searched for {quote(query)}"
    if not found:
        return _Answer(wording.NO_TOOL_FOUND, f"{reason} and found no tool")
    if loads_late:
        return _Answer(wording.loaded_tools(found), reason, found)
    return _Answer(wording.found_tools(found), reason, found)
