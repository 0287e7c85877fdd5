"""The file that holds a conversation's status line, and finding it for `stubble status`.

A status bar runs that command all the time, so this imports next to nothing.
"""

import json
import os
import sys

from stubble.integrations.claude_code.gate import given_settings, mode_in
from stubble.projects import is_installed_store, project_root

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

# In a conversation's folder. It lies with the index, since the store takes any file beside the outputs for a stray.
STATUS_FILE = os.path.join("index", "status")
_SECONDS_FOR_INPUT = 0.2


def print_status(directory: str | None = None) -> None:
    """Trouble is printed as the line, since a status bar shows nothing of a command that fails."""
    try:
        line = _line_for(_given_by_client(), directory and os.path.abspath(directory))
    except (OSError, ValueError) as error:
        line = f"stubble: warning: {error}"
    printable = "".join(each if each.isprintable() else " " for each in line)
    sys.stdout.buffer.write(f"{printable}\n".encode())


def read_status(path: "str | os.PathLike[str]") -> dict[str, str]:
    """Its `line`, the `session` and `project` that it is for, and the `news` in it. Empty if it is gone or damaged."""
    try:
        with open(path, "rb") as file:
            return {name: str(value) for name, value in _fields(file.read()).items()}
    except OSError:
        return {}


def _given_by_client() -> "dict[str, Any]":
    if sys.stdin is None or sys.stdin.isatty():
        return {}
    if sys.platform != "win32":
        from select import select

        if not select([sys.stdin], [], [], _SECONDS_FOR_INPUT)[0]:  # tmux leaves the input open, and writes nothing.
            return {}
    return _fields(sys.stdin.buffer.read())


def _fields(data: bytes) -> "dict[str, Any]":
    try:
        fields = json.loads(data)
    except (ValueError, RecursionError):
        return {}
    return fields if isinstance(fields, dict) else {}


def _line_for(given: "dict[str, Any]", directory: str | None) -> str:
    match given:
        # The agent may have gone elsewhere with `cd`, and the settings must not change with that.
        case {"workspace": {"project_dir": str(folder)}} | {"cwd": str(folder)} if os.path.isdir(folder):
            os.chdir(folder)
    settings = given_settings()
    directory = directory or os.path.expanduser(str(settings.get("directory") or _default_directory()))
    statuses = map(read_status, _newest_first(directory))
    if session := given.get("session_id"):
        own = next((each for each in statuses if each.get("session") == session), {})
        if not own and mode_in(settings) == "off":  # In this mode a new conversation gets no folder to hold a line.
            return "stubble: off"
        return own.get("line", "stubble: no request of this conversation has come through yet")
    project, unplaced = project_root(), ""
    for status in statuses:
        if status.get("project") == project:
            return status.get("line", "")
        if not unplaced and status.get("project") == "":  # `stubble proxy` does not know its clients' projects.
            unplaced = status.get("line", "")
    return unplaced or "stubble: no conversation in this project yet. Start one with `stubble run CLIENT`."


def _default_directory() -> str:
    """What `offload.backends.directory.default_path` gives, which is too slow to import. A test keeps them in step."""
    if sys.platform == "win32":
        from offload.backends.directory import default_path

        return str(default_path())
    chosen = (os.environ.get(name) for name in ("TMPDIR", "TEMP", "TMP"))
    temporary = next((path for path in chosen if path and os.access(path, os.W_OK)), "/tmp")
    return os.path.join(temporary, f"stubble-{os.getuid()}")


def _newest_first(directory: str) -> list[str]:
    files, default = list(_files_in(directory)), _default_directory()
    # As in `stores.directories_of`. Telling the installed store takes a slow import, so that comes last.
    if directory != default and (earlier := list(_files_in(default))) and is_installed_store(directory):
        files += earlier
    return [path for _, path in sorted(files, reverse=True)]


def _files_in(folder: str) -> "Iterator[tuple[int, str]]":
    """Each status file with its time, from the folders of conversations and those of projects."""
    try:
        names = os.listdir(folder)
    except OSError:  # Nothing has been stored there, at least by this user.
        return
    for name in names:
        if name.startswith("p-"):
            yield from _files_in(os.path.join(folder, name))
        elif name.startswith("c-"):
            path = os.path.join(folder, name, STATUS_FILE)
            try:
                yield os.stat(path).st_mtime_ns, path
            except OSError:  # It has no line, or was removed just now.
                continue
