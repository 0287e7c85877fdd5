"""Writing tuned settings without losing the ones that the user already has."""

import os
import shutil
from collections.abc import Mapping
from itertools import count
from pathlib import Path
from typing import Any

import tomli_w

from stubble.replay.transcript import ReplayError
from stubble.settings_file import find_settings


def check_destination(path: Path) -> None:
    """Called before the search, so that a mistyped path does not waste it."""
    if path.name == "pyproject.toml":
        raise ReplayError(f"{path} holds more than stubble's settings. Write to stubble.toml, which comes first.")
    if path.is_dir() or not os.access(path.parent, os.W_OK):
        raise ReplayError(f"Cannot write {path}: it must be a file in a folder that exists and can be written.")


def save_settings(path: Path, tuned: Mapping[str, Any]) -> Path | None:
    """Returns where the file that was at `path` is kept, comments and all. A value of None unsets its setting.

    The settings in force are carried over, since the new file hides `[tool.stubble]` and any file further up.
    """
    _, in_force = find_settings()
    settings = {name: value for name, value in {**in_force, **tuned}.items() if value is not None}
    if "directory" in settings:
        store = Path(settings["directory"])
        folder = path.absolute().parent
        if store.is_relative_to(folder):  # A relative path still holds if the project is moved.
            settings["directory"] = str(store.relative_to(folder))
    backup = _backup_path(path)
    try:
        if backup:
            shutil.copy2(path, backup)
        path.write_text(f"# `stubble tune` wrote {', '.join(tuned)}.\n" + tomli_w.dumps(settings), encoding="utf-8")
    except OSError as error:
        raise ReplayError(f"Cannot write {error.filename or path}: {error.strerror}.") from None
    return backup


def _backup_path(path: Path) -> Path | None:
    """The first numbered name that is free, or None if there is no file to keep."""
    if not path.exists():
        return None
    backups = (path.with_name(f"{path.name}.{number}.bak") for number in count(1))
    return next(backup for backup in backups if not backup.exists())
