"""The PostToolUse hook as a callback."""

import logging
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from stubble.config import Config
from stubble.integrations.claude_code.answer import answer
from stubble.integrations.pool import Pool
from stubble.threads import in_thread

if TYPE_CHECKING:
    from claude_agent_sdk import HookContext, HookInput
    from claude_agent_sdk.types import SyncHookJSONOutput

logger = logging.getLogger("stubble")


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
        return answer(event, self.pool.conversation)

    @property
    def read_permission(self) -> str:
        """The permission rule that lets the model open the files that previews name."""
        return f"Read(/{self.pool.config.directory.absolute().as_posix()}/**)"
