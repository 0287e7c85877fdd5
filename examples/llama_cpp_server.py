"""A local model whose window is smaller than the conversation. Needs the `openai` extra and a running server:

llama-server --model model.gguf --ctx-size 4096

No window is given here. stubble learns it from the server's first refusal, and sends that request again.
"""

import json
import os
from typing import Any

from openai import OpenAI

from stubble.integrations.openai import StubbleWrapper


def build_log(step: int) -> list[dict[str, Any]]:
    """A tool call and its result, as an agent's loop would add them."""
    function = {"name": "bash", "arguments": json.dumps({"command": f"make step{step}"})}
    log = "\n".join(f"compiled unit_{step}_{line}.c" for line in range(40))
    return [
        {"role": "assistant", "tool_calls": [{"id": f"call_{step}", "type": "function", "function": function}]},
        {"role": "tool", "tool_call_id": f"call_{step}", "content": log},
    ]


def main() -> None:
    url = os.environ.get("LLAMA_URL", "http://127.0.0.1:8080")
    stubble = StubbleWrapper(on_report=lambda conversation_id, report: print(report))
    client = stubble.wrap(OpenAI(base_url=f"{url}/v1", api_key="unused"))
    history: list[Any] = [{"role": "user", "content": "Watch this build, and say in a word how each step went."}]
    for step in range(16):
        history += build_log(step)
        response = client.chat.completions.create(model="local", messages=history, max_tokens=16)
        print(response.choices[0].message.content)


if __name__ == "__main__":
    main()
