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
    settings = {name: value for name, value in {**find_settings()[1], **tuned}.items() if value is not None}
    if "directory" in settings and (store := Path(settings["directory"])).is_relative_to(path.absolute().parent):
        settings["directory"] = str(store.relative_to(path.absolute().parent))
    backups = (path.with_name(f"{path.name}.{number}.bak") for number in count(1))
    backup = next(each for each in backups if not each.exists()) if path.exists() else None
    try:
        if backup:
            shutil.copy2(path, backup)
        path.write_text(f"# `stubble tune` wrote {', '.join(tuned)}.\n" + tomli_w.dumps(settings), encoding="utf-8")
    except OSError as error:
        raise ReplayError(f"Cannot write {error.filename or path}: {error.strerror}.") from None
    return backup
