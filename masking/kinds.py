"""Which kind of work a tool does, judged by its name."""

import re
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from typing import Any, Literal

Kind = Literal["search", "read", "lookup", "shell", "edit", "agent", "other"]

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
    # Besides sub-agents' reports, these hold the user's answers and instructions, which are as costly to lose.
    "agent": "agent task taskoutput subagent spawn_agent wait_agent send_input askuserquestion request_user_input "
    "skill enterplanmode exitplanmode todowrite update_plan memory",
}
_KIND_OF_NAME: dict[str, Kind] = {
    name.replace("_", ""): kind for kind, names in _NAMES.items() for name in names.split()
}
_LOOKUP_VERB = re.compile(r"(?i:get|list|search|fetch|find|read|query|lookup)(?:[_-]|(?<=[a-z])[A-Z])")
_VIEW_OR_EDIT = ("strreplacebasededittool", "strreplaceeditor", "texteditor", "texteditorcodeexecution")
_PREFIX_JOINT = re.compile(r"__|[./:]")


def classify(tool: str, arguments: Any = None, overrides: Mapping[str, Kind] | None = None) -> Kind:
    """`overrides` maps names or patterns to kinds, and comes first. An unknown tool is of kind "other"."""
    for pattern, kind in (overrides or {}).items():
        if matches(tool, [pattern]):
            return kind
    name = re.sub(r"[_ -]", "", _unprefixed(tool).lower())
    if name in _VIEW_OR_EDIT:
        return "read" if isinstance(arguments, Mapping) and arguments.get("command") == "view" else "edit"
    return _KIND_OF_NAME.get(name, "lookup" if _LOOKUP_VERB.match(_unprefixed(tool)) else "other")


def matches(tool: str, patterns: Iterable[str]) -> bool:
    """Shell-style patterns, in any letter case, against the name with or without its MCP prefix."""
    return any(fnmatchcase(name, p.lower()) for p in patterns for name in (tool.lower(), _unprefixed(tool).lower()))


def _unprefixed(tool: str) -> str:
    return _PREFIX_JOINT.split(tool)[-1]
