"""The Claude Agent SDK with large results offloaded. The model reads the rest from the file that a preview names.

Run with ANTHROPIC_API_KEY set: python examples/claude_agent_sdk_hook.py
"""

import asyncio

from claude_agent_sdk import ClaudeAgentOptions, HookMatcher, ResultMessage, query

from stubble.integrations.claude_code import OffloadHook


async def main() -> None:
    hook = OffloadHook()
    options = ClaudeAgentOptions(
        hooks={"PostToolUse": [HookMatcher(hooks=[hook])]},
        allowed_tools=["Bash(seq *)", hook.read_permission],
    )
    async for message in query(prompt="Run `seq 7 7 140000`. What is on line 12345 of its output?", options=options):
        if isinstance(message, ResultMessage):
            print(message.result)


if __name__ == "__main__":
    asyncio.run(main())
