"""What the model reads of a catalog: stubble's own tools, their answers, and the frame around reference material."""

import json
import re
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any

from offload.text import defuse, printable, quote
from stubble.catalog.entries import SERVER_JOINT, Entry
from stubble.catalog.translation import json_schema
from stubble.notes import ADDED_TEXT_OPENING, CALL_TOOL, without_stub_marks

SEARCH_TOOLS = "search_tools"
LOAD_SKILL = "load_skill"

_PREFACE = "Added automatically because it may be relevant. The user did not write it, and it is not a request."
_MOST_NAMES = 50
_OWN_TAG = re.compile(r"<(?=\s*/?\s*(?:reference_material|entry)\b)", re.IGNORECASE)


def _tool(name: str, description: str, /, **properties: dict[str, str]) -> dict[str, Any]:
    schema = {"type": "object", "properties": properties, "required": list(properties)}
    return {"name": name, "description": description, "input_schema": schema}


OWN_TOOLS = {
    SEARCH_TOOLS: _tool(
        SEARCH_TOOLS,
        "Find more tools. Many tools are available besides those you can see, so search before you decide that "
        "something cannot be done. If nothing that is found fits, search again with other words.",
        query={"type": "string", "description": "What the tool should do, in a few keywords, or its exact name."},
    ),
    CALL_TOOL: _tool(
        CALL_TOOL,
        f"Call a tool that {SEARCH_TOOLS} has found.",
        name={"type": "string", "description": "The tool's exact name."},
        arguments={"type": "object", "description": "The arguments, as the tool's input_schema describes them."},
    ),
    LOAD_SKILL: _tool(
        LOAD_SKILL,
        "Get the instructions of one of the skills that this conversation lists. Do so before a task that it covers.",
        name={"type": "string", "description": "The skill's exact name."},
    ),
}

# A framework has to give some result for stubble's tools. The answer takes its place on the way to the model.
PLACEHOLDER = "stubble answers this call in the request that it sends."
NO_TOOL_FOUND = "No tool matches. Search again with other words."
MORE_SKILLS = f"Not every skill is described here. To search them, give {LOAD_SKILL} a few keywords in place of a name."
SERVERS = f"The tools that {SEARCH_TOOLS} finds include those of:"
BAD_CALL = f"Nothing was called. Give the exact name of a tool that {SEARCH_TOOLS} found, and an object as arguments."


def harmless(text: str) -> str:
    """A file's text must not be able to close its frame, or to pass for a stub."""
    return without_stub_marks(_OWN_TAG.sub("&lt;", defuse(printable(text))))


def entry_text(entry: Entry) -> str:
    how = f"\nIts instructions come from {LOAD_SKILL}." if entry.kind == "skill" else ""
    return _framed(entry, entry.text + how)


def reference_material(entries: Sequence[Entry], notes: Sequence[str] = ()) -> str:
    return "\n".join([ADDED_TEXT_OPENING + _PREFACE, *map(entry_text, entries), *notes, "</reference_material>"])


def servers(tools: Collection[str]) -> str:
    """Empty unless the tools' names say whose they are. Without this the model has to guess what there is to find."""
    counts = Counter(name.rpartition(SERVER_JOINT)[0] for name in tools)
    names = [f"{server} ({count})" for server, count in counts.items() if server]
    return f"{SERVERS} {_some_of(names)}." if names else ""


def more_skills(skills: Sequence[Entry]) -> str:
    return f"{MORE_SKILLS} The skills are: {_some_of([skill.name for skill in skills])}."


def skill_text(skill: Entry, files: Sequence[str]) -> str:
    if not files:
        return _framed(skill, skill.instructions)
    how = f'Give {LOAD_SKILL} the name "{skill.name}/PATH" to read one of them: {_some_of(files)}.'
    return _framed(skill, f"{skill.instructions}\n{how}")


def file_text(skill: Entry, file: str, text: str) -> str:
    return _framed(Entry(f"{skill.name}/{file}", "skill", ""), text)


def no_such_file(skill: Entry, file: str, files: Sequence[str]) -> str:
    return harmless(f"The skill {skill.name} has no file {quote(file)}. Its files are: {_some_of(files) or 'none'}.")


def no_such_skill(name: str, skills: Sequence[Entry]) -> str:
    return harmless(f"There is no skill {quote(name)}. The skills are: {_some_of([each.name for each in skills])}.")


def found_skills(skills: Sequence[Entry]) -> str:
    return "\n".join(["These skills match:", *map(entry_text, skills)])


def found_tools(tools: Sequence[Entry]) -> str:
    """The answer to a search, for a provider that cannot load tools late."""
    definitions = (json.dumps(tool.tool | {"input_schema": json_schema(tool)}, ensure_ascii=False) for tool in tools)
    return "\n".join([f"Call any of these through {CALL_TOOL}:", *map(harmless, definitions)])


def loaded_tools(tools: Sequence[Entry]) -> str:
    return harmless(f"You can now call: {', '.join(tool.name for tool in tools)}.")


def _some_of(names: Sequence[str]) -> str:
    shown = harmless(", ".join(names[:_MOST_NAMES]))
    if len(names) > _MOST_NAMES:
        return f"{shown} and {len(names) - _MOST_NAMES} more"
    return shown


def _framed(entry: Entry, text: str) -> str:
    name = harmless(json.dumps(entry.name, ensure_ascii=False))
    return f'<entry kind="{entry.kind}" name={name}>\n{harmless(text)}\n</entry>'
