"""Finding and reading the settings file. The hook's fast path uses this, so it imports next to nothing."""

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def find_settings() -> "tuple[str | None, dict[str, Any]]":
    """The nearest file with settings, from the working folder up to the repository's root.

    Raises `ValueError`, naming the file, if one cannot be read.
    """
    try:
        folder = os.getcwd()
    except FileNotFoundError:  # An agent can delete the folder that it works in.
        return None, {}
    while True:
        for name in ("stubble.toml", "pyproject.toml"):
            path = os.path.join(folder, name)
            if os.path.isfile(path) and (settings := _read(path)) is not None:
                if isinstance(directory := settings.get("directory"), str):
                    settings["directory"] = os.path.join(folder, os.path.expanduser(directory))
                return path, settings
        if os.path.exists(os.path.join(folder, ".git")) or folder == os.path.dirname(folder):
            return None, {}
        folder = os.path.dirname(folder)


def _read(path: str) -> "dict[str, Any] | None":
    shared = path.endswith("pyproject.toml")
    try:
        with open(path, encoding="utf-8-sig") as file:
            text = file.read()
        if shared and "stubble" not in text:
            return None
        import tomllib

        # With a final newline, an error in a cut-off last line is reported with that line's number.
        document = tomllib.loads(text + "\n")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ValueError(f"Cannot read {path}: line {line} is not UTF-8. Save the file as UTF-8.") from None
    except ValueError as error:
        last_line = text.rstrip().count("\n") + 1
        cause = str(error).replace("end of document", f"line {last_line}, where the file ends")
        raise ValueError(f"Cannot read {path}: {cause}") from None
    except (OSError, RecursionError) as error:
        raise ValueError(f"Cannot read {path}: {error}") from None
    tools = document.get("tool")
    settings = tools.get("stubble") if isinstance(tools, dict) else None
    return settings if isinstance(settings, dict) else None if shared else document
