"""Offload a result, then search it through `stubble mcp`, as any MCP host would. Needs no key.

Run with: python examples/mcp_client.py
"""

import asyncio
import re
import sys

from mcp import Client, StdioServerParameters

from stubble import Config, Conversation


async def search(conversation: Conversation, ref: str, pattern: str) -> None:
    options = ["--conversation", conversation.id, "--directory", str(conversation.config.directory)]
    server = StdioServerParameters(command=sys.executable, args=["-m", "stubble", "mcp", *options])
    async with Client(server) as client:
        page = await client.call_tool("read_output", {"ref": ref, "grep": pattern})
    print(*(block.text for block in page.content if block.type == "text"))


def main() -> None:
    conversation = Conversation("mcp-example", Config(retrieval="tool"))
    orders = "\n".join(f"order {number}: {'refunded' if number == 4711 else 'paid'}" for number in range(1, 10_001))
    preview = conversation.on_tool_result("list_orders", {}, orders)
    print(preview, end="\n\n")
    asyncio.run(search(conversation, re.findall(r"ref=(\w+)", preview)[0], "refunded"))


if __name__ == "__main__":
    main()
