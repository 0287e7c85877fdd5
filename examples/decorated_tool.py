"""A tool loop in which a decorator offloads a command's long output, and the model reads part of it back.

Run with ANTHROPIC_API_KEY set: python examples/decorated_tool.py
"""

import subprocess
import sys
import uuid
from typing import Any

import anthropic

from stubble import Config, Conversation
from stubble.integrations.tools import offloaded

conversation = Conversation(f"example-{uuid.uuid4()}", Config(retrieval="tool"))


@offloaded(conversation)
def python_manual(module: str) -> subprocess.CompletedProcess[bytes]:
    """Show the manual of a module in Python's standard library."""
    if module not in sys.stdlib_module_names:
        return subprocess.CompletedProcess([], 1, b"", b"There is no such module in the standard library.")
    return subprocess.run([sys.executable, "-m", "pydoc", module], capture_output=True)


def answer(tool: str, arguments: dict[str, Any]) -> str:
    return python_manual(**arguments) if tool == "python_manual" else conversation.read_output(arguments)


def main() -> None:
    client = anthropic.Anthropic()
    schema = {"type": "object", "properties": {"module": {"type": "string"}}, "required": ["module"]}
    tools: list[Any] = [
        {"name": "python_manual", "description": python_manual.__doc__, "input_schema": schema},
        conversation.retrieval_tool(),
    ]
    history: list[Any] = [{"role": "user", "content": "According to its manual, what does decimal's quantize do?"}]
    while True:
        reply = client.messages.create(model="claude-opus-5-6", max_tokens=4096, tools=tools, messages=history)
        results = [
            {"type": "tool_result", "tool_use_id": call.id, "content": answer(call.name, call.input)}
            for call in reply.content
            if call.type == "tool_use"
        ]
        if not results:
            break
        history += [{"role": "assistant", "content": reply.content}, {"role": "user", "content": results}]
    print(*(block.text for block in reply.content if block.type == "text"))


if __name__ == "__main__":
    main()
