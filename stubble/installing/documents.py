"""Editing a JSON or TOML file of the user's, and keeping the way in which it was saved."""

import codecs
import json
import os
import re
import shutil
import tempfile
import tomllib
from collections.abc import Callable
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any

from stubble.errors import ConfigError, needs_extra
from stubble.integrations.proxy.clients.launch import Settings, parse_settings

with needs_extra("proxy"):
    import tomlkit


def read(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return None


def load(path: Path) -> Settings:
    return parsed(path, read(path))


def parsed(path: Path, content: bytes | None) -> Settings:
    if path.suffix == ".toml":
        return parse_settings(_text(path, content), tomllib.loads, str(path))
    try:
        return parse_settings(_text(path, content), name=str(path))
    except ConfigError as error:
        advice = "The client cannot read it either: it must be plain JSON, with no comment and no trailing comma."
        raise ConfigError(f"{str(error).rstrip('.')}. {advice}") from None


def edited(path: Path, content: bytes | None, edit: Callable[[Any], None]) -> bytes:
    """The content after `edit` has changed its settings in place."""
    content = content or b""
    text = _text(path, content)
    has_crlf = 0 < text.count("\r\n") == text.count("\n")
    if has_crlf:
        text = text.replace("\r\n", "\n")
    settings = parsed(path, content)
    edit(settings)
    if path.suffix == ".toml":
        text = _edited_toml(path, text, edit, settings)
    else:
        indent = re.search(r"^[ \t]+(?=\")", text, re.MULTILINE)
        text = json.dumps(settings, indent=indent[0] if indent else 2, ensure_ascii=False) + "\n"
    if has_crlf:
        text = text.replace("\n", "\r\n")
    # Half of an emoji has no UTF-8, and goes back to being a JSON escape.
    return text.encode("utf-8-sig" if content.startswith(codecs.BOM_UTF8) else "utf-8", "backslashreplace")


def check_writable(path: Path) -> None:
    target = path.resolve()
    folder = next(parent for parent in target.parents if parent.exists())
    if not os.access(folder, os.W_OK) or (target.exists() and not os.access(target, os.W_OK)):
        raise ConfigError(f"{path} is read-only, so nothing was changed. `stubble run` needs no change to a file.")


def write(path: Path, content: bytes | None, mode: int = 0o600) -> None:
    """Replaces the file in one step, or removes it for None. A link stays a link, and `mode` is only for a new file."""
    target = path.resolve()
    if content == read(target):
        return
    if content is None:
        target.unlink()
        return
    target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".stubble-") as folder:
        new = Path(folder, target.name)
        with new.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        new.chmod(mode)
        if target.exists():
            shutil.copymode(target, new)
        new.replace(target)


def _text(path: Path, content: bytes | None) -> str:
    try:
        return (content or b"").decode("utf-8-sig")
    except UnicodeDecodeError:
        raise ConfigError(f"Cannot read {path}: it is not UTF-8") from None


def _edited_toml(path: Path, text: str, edit: Callable[[Any], None], expected: Settings) -> str:
    """tomlkit keeps comments and layout. It can misplace a key in an unusual layout, so its work is checked."""
    try:
        document = tomlkit.parse(text)
        edit(document)
        text = _with_comments_of(text, tomlkit.dumps(document))
        if tomllib.loads(text) == expected:
            return text
    except (ValueError, tomlkit.exceptions.TOMLKitError):
        pass
    raise ConfigError(f"Cannot edit {path} safely. Write its hooks and providers as [tables], and try again.")


def _with_comments_of(before: str, after: str) -> str:
    """To tomlkit, a comment above a table belongs to the table before it, and goes when that one is removed."""
    old, new = before.splitlines(keepends=True), after.splitlines(keepends=True)
    lines = []
    for _, old_start, old_end, new_start, new_end in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        comments = (line for line in old[old_start:old_end] if line.lstrip().startswith("#"))
        lines += [comment for comment in comments if comment.strip() not in map(str.strip, new)]
        lines += new[new_start:new_end]
    return "".join(lines)
