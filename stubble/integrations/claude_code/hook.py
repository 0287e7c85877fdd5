"""The PostToolUse hook, for the `stubble hook` command and as a callback."""

import logging
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from offload.files import FILE_NAME
from offload.text import serialisable
from stubble.config import Config
from stubble.formats.plain import dumps
from stubble.integrations.claude_code.shapes import is_missed_read, open_result
from stubble.integrations.pool import Pool
from stubble.threads import in_thread

if TYPE_CHECKING:
    from claude_agent_sdk import HookContext, HookInput
    from claude_agent_sdk.types import SyncHookJSONOutput

logger = logging.getLogger("stubble")

# A forked session has a new id, and its history still cites the files of the old one.
_ANY_STORED_FILE = re.compile(rf"\b{FILE_NAME.pattern}")


class OffloadHook:
    """An Agent SDK callback: `HookMatcher(hooks=[OffloadHook()])`. Each session is a conversation, under its id."""

    def __init__(self, config: Config | None = None) -> None:
        self.pool = Pool(config)

    async def __call__(
        self, event: "HookInput", tool_use_id: str | None, context: "HookContext"
    ) -> "SyncHookJSONOutput":
        try:
            return await in_thread(self.reply, event)
        except Exception:
            logger.warning("A result stays inline, because the hook failed.", exc_info=True)
            return {}

    def reply(self, event: Mapping[str, Any]) -> "SyncHookJSONOutput":
        """The answer to one event. An empty one leaves the result as it is."""
        if (opened := open_result(event)) is None:
            return {}
        text, replace = opened
        shown = self._shown(event["session_id"], event["tool_name"], event.get("tool_input"), text)
        if shown in (text, serialisable(text)):
            return {}
        return {"hookSpecificOutput": {"hookEventName": "PostToolUse", "updatedToolOutput": replace(shown)}}

    def _shown(self, session: str, tool: str, arguments: Any, text: str) -> str:
        conversation = self.pool.conversation(session)
        if is_missed_read(tool, text):
            return conversation.read_output(arguments)
        if _ANY_STORED_FILE.search(dumps(arguments)):
            return text
        return conversation.on_tool_result(tool, arguments, text)

    @property
    def read_permission(self) -> str:
        """The permission rule that lets the model open the files that previews name."""
        return f"Read(/{self.pool.config.directory.absolute().as_posix()}/**)"
