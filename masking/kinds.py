"""Which kind of work a tool does, judged by its name, and which results are instructions to the model."""

import re
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any, Literal, TypeVar

from masking.result import COMMAND, Result
from masking.scripts import inner_calls

Kind = Literal["search", "read", "lookup", "shell", "edit", "agent", "other"]
_Value = TypeVar("_Value")

_NAMES: dict[Kind, str] = {
    "search": "grep glob rg ripgrep find ls grep_files grep_search glob_search file_search search_files find_files "
    "list_dir list_directory list_files codebase_search search_file_content",
    "read": "read read_file readfile read_text_file read_many_files view view_file open_file cat notebookread",
    "lookup": "webfetch websearch web_fetch web_search fetch search toolsearch view_image lsp computer screenshot "
    "read_output listmcpresourcestool readmcpresourcetool tasklist taskget",
    "shell": "bash shell sh powershell terminal exec exec_command execute execute_bash execute_command run_command "
    "run_shell_command run_terminal_cmd shell_command local_shell write_stdin bashoutput monitor "
    "code_execution bash_code_execution python",
    "edit": "edit write multiedit notebookedit apply_patch edit_file write_file create_file str_replace replace",
    # Besides sub-agents' reports, these hold the agent's plans and memory, which are as costly to lose.
    "agent": "agent task taskoutput subagent spawn_agent wait_agent send_input askuserquestion request_user_input "
    "enterplanmode exitplanmode todowrite update_plan memory",
}
_KIND_OF_NAME: dict[str, Kind] = {
    name.replace("_", ""): kind for kind, names in _NAMES.items() for name in names.split()
}
_LOOKUP_VERB = re.compile(r"(?i:get|list|search|fetch|find|read|query|lookup)(?:[_-]|(?<=[a-z])[A-Z])")
_VIEW_OR_EDIT = ("strreplacebasededittool", "strreplaceeditor", "texteditor", "texteditorcodeexecution")
# A tool opens files if its name has a word of each set in one of these rows.
_WORDS_OF_FILE_TOOLS = (
    ({"shell", "bash", "powershell", "grep", "filesystem", "repl"},),
    ({"run", "exec", "execute"}, {"command", "commands", "cmd", "code", "script", "python", "terminal"}),
    ({"read", "open", "view", "get", "cat", "editor"}, {"file", "files", "fs"}),
)
_WORD_IN_NAME = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_PREFIX_JOINT = re.compile(r"__|[./:]")
# From the kind that is masked first to the one that is kept longest.
_BY_WORTH: tuple[Kind, ...] = ("search", "read", "lookup", "other", "shell", "edit", "agent")

_SKILL_TOOL = re.compile(r"(?:load|use|read|get|view|activate|invoke)?skill(?:view|read|load)?")
_SKILL_FILE = re.compile(r"(?:^|[/\\])SKILL\.md$", re.IGNORECASE)
_PRINTS_SKILL_FILE = re.compile(
    r"""(?:^|[;&|(\n]|\s-l?c\s|-Command\s)[\s"']{0,8}(?:[\w/]{0,20}/)?"""
    r"(?:cat|bat|sed(?! -i)|head|tail|nl|less|more|awk|type|Get-Content|gc)\s"
    r"""[^;&|<>\n]{0,500}?(?<![\w.-])SKILL\.md(?![\w.])(?!["']?\s*>)""",
    re.IGNORECASE,
)


def classify(tool: str, arguments: Any = None, overrides: Mapping[str, Kind] | None = None) -> Kind:
    """`overrides` maps names or patterns to kinds, and comes first. An unknown tool is of kind "other".

    A script has the kind of the tool that it calls. If it calls several, it has the kind that is kept longest.
    """
    calls = calls_in(Result(tool, arguments, ""))
    kinds = [_kind_of(call, tool, overrides or {}) for call in calls]
    return max(kinds, key=_BY_WORTH.index)


def edits_files(tool: str, overrides: Mapping[str, Kind]) -> bool:
    """In its code mode, Codex declares only `exec`, and patches files through that."""
    return _plain_name(tool) == "exec" or classify(tool, None, overrides) == "edit"


def opens_files(tool: str, overrides: Mapping[str, Kind]) -> bool:
    """Whether a model can read a local file with the tool. A provider runs code in a sandbox of its own."""
    name, words = _plain_name(tool), {word.lower() for word in _WORD_IN_NAME.findall(_unprefixed(tool))}
    if "codeexecution" in name:
        return False
    if classify(tool, None, overrides) in ("read", "shell") or name in _VIEW_OR_EDIT:
        return True
    return any(all(words & wanted for wanted in row) for row in _WORDS_OF_FILE_TOOLS)


def is_excluded(result: Result, patterns: Iterable[str]) -> bool:
    """Whether a pattern matches the result's tool, or any tool that its script calls."""
    patterns = tuple(patterns)
    return bool(patterns) and any(matches(call.tool, patterns) for call in (result, *inner_calls(result)))


def is_instructions(result: Result) -> bool:
    """Whether the result holds a skill's instructions, from a skill tool or from any read of a SKILL.md."""
    return not result.failed and any(_loads_skill(call, kind_by_name(call)) for call in calls_in(result))


def matches(tool: str, patterns: Iterable[str]) -> bool:
    """Shell-style patterns, in any letter case, against the name with or without its MCP prefix."""
    return any(fnmatchcase(name, p.lower()) for p in patterns for name in (tool.lower(), _unprefixed(tool).lower()))


def setting_for(tool: str, by_tool: Mapping[str, _Value]) -> _Value | None:
    """What a table of names and patterns says of a tool. Its exact name wins, and then the longest pattern."""
    if tool in by_tool:
        return by_tool[tool]
    # The order of a table would not do, since its keys may come from several files.
    if found := [pattern for pattern in by_tool if matches(tool, [pattern])]:
        return by_tool[max(found, key=lambda pattern: len(pattern.replace("*", "")))]
    return None


def calls_in(result: Result) -> list[Result]:
    """The calls of a script, or else the call itself."""
    return inner_calls(result) or [result]


def _kind_of(call: Result, outer_tool: str, overrides: Mapping[str, Kind]) -> Kind:
    for pattern, kind in overrides.items():
        if matches(call.tool, [pattern]) or matches(outer_tool, [pattern]):
            return kind
    kind = kind_by_name(call)
    if _loads_skill(call, kind):  # Instructions are as costly to lose as a sub-agent's report.
        return "agent"
    return kind


def kind_by_name(call: Result) -> Kind:
    name = _plain_name(call.tool)
    if name in _KIND_OF_NAME:
        return _KIND_OF_NAME[name]
    if name in _VIEW_OR_EDIT:
        return "read" if call.argument("command") == "view" else "edit"
    if _LOOKUP_VERB.match(_unprefixed(call.tool)):
        return "lookup"
    return "other"


def _loads_skill(call: Result, named_kind: Kind) -> bool:
    if named_kind == "shell":
        return _prints_skill_file(call.argument(*COMMAND) or call.arguments)
    if named_kind in ("read", "lookup") and _SKILL_FILE.search(call.path or str(call.argument("uri", "url"))):
        return True
    return bool(_SKILL_TOOL.fullmatch(_plain_name(call.tool)))


def _prints_skill_file(command: object) -> bool:
    if isinstance(command, list):  # It may hold the words of one command, or several whole commands.
        parts = [str(part) for part in command]
        command = "\n".join([" ".join(parts), *parts])
    return isinstance(command, str) and "skill.md" in command.lower() and bool(_PRINTS_SKILL_FILE.search(command))


@lru_cache(maxsize=1024)  # A history calls the same few tools again and again.
def _plain_name(tool: str) -> str:
    return re.sub(r"[_ -]", "", _unprefixed(tool).lower())


def _unprefixed(tool: str) -> str:
    return _PREFIX_JOINT.split(tool)[-1]
