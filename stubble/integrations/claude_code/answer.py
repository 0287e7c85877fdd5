"""The hook's answer to one event."""

import json
import re
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Protocol

from offload.files import FILE_NAME
from offload.text import serialisable
from stubble.integrations.claude_code.shapes import is_missed_read, open_result

if TYPE_CHECKING:
    from claude_agent_sdk.types import SyncHookJSONOutput

# A forked session has a new id, and its history still cites the files of the old one.
_ANY_STORED_FILE = re.compile(rf"\b{FILE_NAME.pattern}")


class Session(Protocol):
    """The part of a `Conversation` that the hook uses."""

    def on_tool_result(self, tool: str, arguments: Any, output: str) -> str: ...

    def read_output(self, arguments: Any) -> str: ...


def answer(event: Mapping[str, Any], session_of: Callable[[str], Session]) -> "SyncHookJSONOutput":
    """An empty answer leaves the result as it is."""
    if (opened := open_result(event)) is None:
        return {}
    (text, replace), tool, arguments = opened, event["tool_name"], event.get("tool_input")
    if is_missed_read(tool, text):
        shown = session_of(event["session_id"]).read_output(arguments)
    elif _ANY_STORED_FILE.search(json.dumps(arguments, ensure_ascii=False, default=str)):
        return {}
    else:
        shown = session_of(event["session_id"]).on_tool_result(tool, arguments, text)
    if shown in (text, serialisable(text)):
        return {}
    return {"hookSpecificOutput": {"hookEventName": "PostToolUse", "updatedToolOutput": replace(shown)}}
