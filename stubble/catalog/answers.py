"""Answering the model's calls to stubble's own tools."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from offload.text import quote
from stubble.catalog import wording
from stubble.catalog.catalog import Catalog
from stubble.catalog.entries import Entry, Kind
from stubble.catalog.files import text_of
from stubble.catalog.history import answer_key, unanswered
from stubble.catalog.matching import named_in
from stubble.catalog.request import CatalogRequest
from stubble.catalog.skills import resources
from stubble.errors import ConfigError
from stubble.ledger.records import Injection
from stubble.notes import CALL_TOOL
from stubble.report import Injected

_FOUND_PER_SEARCH = 5
# What load_skill gives is never offloaded, so it has to be small enough to send whole.
_LONGEST_FILE = 50_000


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
            answer = _search_tools(catalog, _asked(call.arguments, "query"), work)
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
    """`name` is a skill's, or a skill's with the path of one of its files. Anything else is searched for."""
    skills = catalog.entries(["skill"])
    for skill in skills:
        if skill.name.casefold() == name.casefold():
            return _Answer(wording.skill_text(skill, list(resources(skill))), "the model asked for it", [skill])
    for skill in skills:
        if name.startswith(f"{skill.name}/"):
            return _Answer(_file_text(skill, name.removeprefix(f"{skill.name}/")), f"the model asked for {quote(name)}")
    if found := _best(catalog, name, "skill"):
        return _Answer(wording.found_skills(found), f"the model searched for {quote(name)}", found)
    return _Answer(wording.no_such_skill(name, skills), f"the model asked for the unknown skill {quote(name)}")


def _file_text(skill: Entry, file: str) -> str:
    files = resources(skill)
    if file not in files:
        return wording.no_such_file(skill, file, list(files))
    try:
        return wording.file_text(skill, file, text_of(files[file], _LONGEST_FILE))
    except ConfigError as error:
        return wording.harmless(str(error))


def _search_tools(catalog: Catalog, query: str, work: CatalogRequest) -> _Answer:
    found = [catalog.tools[query]] if query in catalog.tools else _best(catalog, query, "tool")
    reason = f"the model searched for {quote(query)}"
    if not found:
        text = f"{wording.NO_TOOL_FOUND} {wording.servers(catalog.tools)}".strip()
    elif work.loads_late:
        text = wording.loaded_tools([work.as_sent(tool) for tool in found])
    else:
        text = wording.found_tools(found)
    # A model that was told of more skills may well look for them here.
    if any(wording.MORE_SKILLS in record.text for record in work.records):
        matches = catalog.matches(query, ["skill"], close=True)[:_FOUND_PER_SEARCH]
        if skills := [match.entry for match in matches]:
            return _Answer(f"{text}\n{wording.found_skills(skills)}", reason, [*found, *skills])
    return _Answer(text, reason if found else f"{reason} and found no tool", found)


def _best(catalog: Catalog, query: str, kind: Kind) -> list[Entry]:
    """All that the query names, however many, and otherwise the best few."""
    named = named_in(query, catalog.entries([kind]))
    return catalog.search(query, max(_FOUND_PER_SEARCH, len(named)), kinds=[kind])
