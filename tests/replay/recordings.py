"""Small transcripts in each form, and the files that hold them."""

import gzip
import json
from pathlib import Path

from stubble import Config
from stubble.formats import FORMATS
from stubble.replay import Call, Transcript, read_transcripts, wire, write_script

MODELS = {
    "anthropic": "claude-opus-5-6",
    "openai-chat": "gpt-6.2-sol",
    "openai-responses": "gpt-6.2-sol",
    "bedrock": "claude-opus-5-6",
    "gemini": "gemini-2.5-pro",
}


def source_line(file, number):
    return f"total_{file}_{number} = combine(left_{number}, right_{file}) + {number}"


def source_file(file, lines=60):
    return "\n".join(f"{number:6}\t{source_line(file, number)}" for number in range(1, lines + 1))


def message(format, role, words):
    if format in ("bedrock", "gemini"):
        return FORMATS[format].text_message(role, words)
    return {"role": role, "content": words}


def agent_run(uses, format="anthropic", gap=10):
    """A transcript in which the agent makes each `(tool, arguments, result)` in turn, and then answers."""
    calls, added = [], message(format, "user", "Tidy the project.")
    for number, use in enumerate(uses):
        reply, result = wire.exchange(format, f"call_{number}", *use)
        calls.append(Call(number * gap, [added], [reply], MODELS[format]))
        added = result
    calls.append(Call(len(calls) * gap, [added], [message(format, "assistant", "Done.")], MODELS[format]))
    return Transcript("run", format, calls)


def text_run(commands):
    """A transcript with no tool calls, in which each `(command, output)` is a reply and then a user message."""
    calls, added = [], {"role": "user", "content": "Tidy the project."}
    for number, (command, output) in enumerate([*commands, ("exit", "")]):
        reply = {"role": "assistant", "content": f"Next step.\n```bash\n{command}\n```"}
        calls.append(Call(10 * number, [added], [reply], MODELS["openai-chat"]))
        added = {"role": "user", "content": f"<returncode>0</returncode>\n<output>\n{output}\n</output>"}
    return Transcript("run", "openai-chat", calls)


def reads(count, lines=60):
    return [("Read", {"file_path": f"m{file}.py"}, source_file(file, lines)) for file in range(count)]


def edit_of(file, line):
    return "Edit", {"file_path": f"m{file}.py", "old_string": source_line(file, line), "new_string": "pass"}, "Edited."


def script_of(transcript, config=None, model=None):
    return write_script(transcript, config or Config(), [].append, model)


def messages_of(transcript):
    return [message for call in transcript.calls for message in call.added + call.reply]


def as_call_list(transcript):
    def blocks(message):
        content = message["content"]
        return [{"type": "text", "text": content}] if isinstance(content, str) else content

    return [
        {"at": call.at, "model": call.model, "user": blocks(call.added[0]), "assistant": blocks(call.reply[0])}
        for call in transcript.calls
    ]


def write_lines(path: Path, rows):
    data = "".join(json.dumps(row) + "\n" for row in rows).encode()
    path.write_bytes(gzip.compress(data) if path.suffix == ".gz" else data)
    return path


def read(*paths):
    """The transcripts, and the warnings."""
    warnings = []
    return list(read_transcripts(paths, warnings.append)), warnings


def stamp(second):
    return f"2026-03-01T10:{second // 60:02}:{second % 60:02}Z"


def user_row(second, content, **fields):
    return {"type": "user", "timestamp": stamp(second), "message": {"role": "user", "content": content}, **fields}


def reply_row(second, reply_id, block, model="claude-opus-5-6", **fields):
    usage = {"input_tokens": 5, "cache_read_input_tokens": 20_000, "cache_creation_input_tokens": second}
    message = {"id": reply_id, "model": model, "role": "assistant", "content": [block], "usage": usage}
    return {"type": "assistant", "timestamp": stamp(second), "message": message, **fields}


def with_hour_writes(row):
    """A reply row whose usage says that its cache writes went to the one-hour cache."""
    if usage := row.get("message", {}).get("usage"):
        usage = usage | {"cache_creation": {"ephemeral_1h_input_tokens": usage["cache_creation_input_tokens"]}}
        return {**row, "message": {**row["message"], "usage": usage}}
    return row


def text(words):
    return {"type": "text", "text": words}


def tool_use(call_id):
    return {"type": "tool_use", "id": call_id, "name": "Bash", "input": {"command": "ls"}}


def tool_result(call_id):
    return {"type": "tool_result", "tool_use_id": call_id, "content": f"output of {call_id}"}


CLAUDE_CODE = [
    {"type": "file-history-snapshot", "snapshot": {}},
    user_row(0, "List the files."),
    reply_row(2, "m1", tool_use("a")),
    user_row(3, [tool_result("a")]),
    reply_row(5, "m2", text("Two files, café.")),
]
