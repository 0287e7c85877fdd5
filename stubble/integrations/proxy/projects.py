"""Telling which project a request is about, from what a coding client says of its working folder."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from xml.sax.saxutils import unescape

from stubble.formats.plain import Json
from stubble.projects import project_root

_CLAUDE_CODE = re.compile(r"invoked in the following environment: *\n - Primary working directory: (.+)")
# For older models Claude Code has no system messages, and puts this block in the user's.
_CLAUDE_CODE_BLOCK = "<system-reminder>\n# Environment\n"
_CODEX = re.compile(r"<environment_context>\s*<cwd>(.+)</cwd>")


def project_in(headers: Mapping[str, str], body: Json) -> str:
    """The root folder of the project, or "" if the client does not say. The folder that it names first counts.

    The folder is looked up on this machine, so this is only for a proxy that serves one user.
    """
    folder = ""
    if "x-claude-code-session-id" in headers:
        folder = _claude_code_folder(body)
    elif "thread-id" in headers:
        folder = _codex_folder(body)
    if not Path(folder).is_absolute() or "\0" in folder:
        return ""
    return project_root(folder)


def _claude_code_folder(body: Json) -> str:
    for role, text in _texts([{"role": "system", "content": body.get("system")}, *body.get("messages", ())]):
        is_its_own = role == "system" or text.startswith(_CLAUDE_CODE_BLOCK)
        if is_its_own and (match := _CLAUDE_CODE.search(text)):
            return match[1]
    return ""


def _codex_folder(body: Json) -> str:
    for _, text in _texts(body.get("input") or ()):
        if match := _CODEX.match(text):
            return unescape(match[1], {"&quot;": '"', "&apos;": "'"})
    return ""


def _texts(messages: Sequence[object]) -> Iterator[tuple[str, str]]:
    """Each text with its role. The model's words and tools' results are left out, since anyone can steer those."""
    for message in messages:
        match message:
            case {"role": "system" | "user" as role, "content": str(text)}:
                yield role, text
            case {"role": "system" | "user" as role, "content": list(blocks)}:
                yield from ((role, block["text"]) for block in blocks if block.get("type") in ("text", "input_text"))
