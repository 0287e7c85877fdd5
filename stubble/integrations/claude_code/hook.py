"""The PostToolUse hook. The Agent SDK calls it, and so does the `stubble hook` command."""

import json
import logging
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from offload.files import FILE_NAME
from offload.text import serialisable
from stubble.config import Config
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
        opened = open_result(event)
        if opened is None:
            return {}
        text, response_with = opened
        shown = self._text_to_show(event, text)
        if shown in (text, serialisable(text)):
            return {}
        return {"hookSpecificOutput": {"hookEventName": "PostToolUse", "updatedToolOutput": response_with(shown)}}

    @property
    def read_permission(self) -> str:
        """The permission rule that lets the model open the files that previews name."""
        return f"Read(/{self.pool.config.directory.absolute().as_posix()}/**)"

    def _text_to_show(self, event: Mapping[str, Any], text: str) -> str:
        tool, arguments = event["tool_name"], event.get("tool_input")
        conversation = self.pool.conversation(event["session_id"])
        if is_missed_read(tool, text):
            return conversation.read_output(arguments)
        if _ANY_STORED_FILE.search(json.dumps(arguments, ensure_ascii=False, default=str)):
            return text  # The model is reading back what was offloaded.
        return conversation.on_tool_result(tool, arguments, text)
