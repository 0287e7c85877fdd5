"""Where Claude Code's tools keep their text. It ignores a replacement that does not match the tool's output schema.

The hook's gate uses this, so it imports nothing, not even pathlib.
"""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping
    from typing import Any

    # A result's text, and a function that gives the tool's response with other text in its place.
    Opened = tuple[str, Callable[[str], Any]]

TOOL_MATCHER = "^(Bash|Read|Grep|Glob|mcp__.*)$"
RETRIEVAL_TOOL = "mcp__stubble__read_output"


def is_missed_read(tool: str, text: str) -> bool:
    """Whether `stubble mcp` did not know a reference. After /clear or --continue it has the wrong session's id."""
    return tool == RETRIEVAL_TOOL and text.startswith("[No output has ref=")


def open_result(event: "Mapping[str, Any]") -> "Opened | None":
    """None for a shape that is not known to be text, which is left alone."""
    if event.get("hook_event_name", "PostToolUse") != "PostToolUse":
        return None
    match event["tool_name"], event["tool_response"]:
        case "Bash", {"stdout": str()} as response if not response.get("isImage"):
            return _command(response)
        case "Read", {"type": "text", "file": {"content": str()}} as response:
            return _file(response)
        case "Grep", {"mode": "content" | "count", "content": str(text)} as response:
            return text, lambda shown: {**response, "content": shown}
        case "Grep" | "Glob", {"filenames": list(names)} as response:
            return "\n".join(names), lambda shown: {**response, "filenames": [shown]}
        case tool, str(text) if tool.startswith("mcp__"):
            return text, lambda shown: shown
        case tool, list(blocks) if tool.startswith("mcp__"):
            return _blocks(blocks)
    return None


def _command(response: "Mapping[str, Any]") -> "Opened":
    stdout = response["stdout"]
    # Of a long output the hook gets only the start. Claude Code has saved the whole.
    if saved := response.get("persistedOutputPath"):
        with open(saved, encoding="utf-8", errors="backslashreplace", newline="") as file:  # noqa: PTH123
            stdout = file.read()
    # With these keys left in, Claude Code would wrap the preview in its own and cut it.
    kept = {key: value for key, value in response.items() if key not in ("persistedOutputPath", "persistedOutputSize")}
    text = "\n".join(filter(None, [stdout, response.get("stderr")]))
    return text, lambda shown: {**kept, "stdout": shown, "stderr": ""}


def _file(response: "Mapping[str, Any]") -> "Opened":
    file = response["file"]
    text = file["content"]
    first = file.get("startLine", 1)
    # Claude Code numbers the lines after the hook. Only a read from the top has the same numbers once it is stored.
    if first > 1:
        text = "\n".join(f"{number}\t{line}" for number, line in enumerate(text.split("\n"), first))

    def replace(shown: str) -> "dict[str, Any]":
        return {**response, "file": {**file, "content": shown, "startLine": 1, "numLines": shown.count("\n") + 1}}

    return text, replace


def _blocks(blocks: "list[dict[str, Any]]") -> "Opened":
    text = "\n".join(block["text"] for block in blocks if block["type"] == "text")
    others = [block for block in blocks if block["type"] != "text"]
    return text, lambda shown: [{"type": "text", "text": shown}, *others]
