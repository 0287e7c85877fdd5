"""Finding and reading the settings files. The hook's gate uses this, so it imports next to nothing."""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_MULTIPLES = {"k": 1000, "m": 1000**2, "g": 1000**3}


def parse_size(text: str) -> int:
    """Reads a whole number as people type it: "200k", "1.5M", "200,000" or "200_000". Raises `ValueError` otherwise."""
    number = text.strip().lower()
    multiple = 1
    if number[-1:] in _MULTIPLES:
        multiple = _MULTIPLES[number[-1]]
        number = number[:-1].rstrip()
    whole, point, fraction = number.partition(".")
    first, *groups = whole.replace("_", ",").replace(" ", ",").split(",")
    digits = "".join([first, *groups, fraction])
    # To many people "1,5M" is one and a half million and "200.000" is 200k, so neither is guessed at.
    is_ambiguous = any(len(group) != 3 for group in groups) or (point and multiple == 1)
    if digits.isdecimal() and not is_ambiguous:
        size, remainder = divmod(int(digits) * multiple, 10 ** len(fraction))
        if not remainder:
            return int(size)
    raise ValueError(f"{text!r:.80} is not a whole number such as 200000, 200k or 1.5M")


def user_file() -> str:
    """The file for all of the user's projects. It is where platformdirs would put it, which is too slow to import."""
    if sys.platform == "win32":
        folder = os.environ.get("LOCALAPPDATA") or "~/AppData/Local"
    elif os.path.isabs(os.environ.get("XDG_CONFIG_HOME", "")):
        folder = os.environ["XDG_CONFIG_HOME"]
    elif sys.platform == "darwin":
        folder = "~/Library/Application Support"
    else:
        folder = "~/.config"
    return os.path.join(os.path.expanduser(folder), "stubble", "stubble.toml")


def user_settings() -> "dict[str, Any]":
    """Raises `ValueError`, naming the file, if it cannot be read."""
    return _settings_in(user_file()) or {}


def find_settings(start: str = os.curdir) -> "tuple[str | None, dict[str, Any]]":
    """The project's settings: the nearest file that has any, from `start` up to the repository's root.

    Raises `ValueError`, naming the file, if one cannot be read.
    """
    try:
        folder = os.path.abspath(start)
    except FileNotFoundError:  # An agent can delete the folder that it works in.
        return None, {}
    while True:
        for name in ("stubble.toml", "pyproject.toml"):
            path = os.path.join(folder, name)
            if (settings := _settings_in(path)) is not None:
                return path, settings
        if os.path.exists(os.path.join(folder, ".git")) or folder == os.path.dirname(folder):
            return None, {}
        folder = os.path.dirname(folder)


def _settings_in(path: str) -> "dict[str, Any] | None":
    if not os.path.isfile(path):
        return None
    settings = _read(path)
    if settings and isinstance(directory := settings.get("directory"), str):
        folder = os.path.dirname(path)
        if not os.path.isdir(os.path.join(folder, directory)):  # An earlier release took "$HOME" for a folder's name.
            directory = os.path.expandvars(directory)
        settings["directory"] = os.path.join(folder, os.path.expanduser(directory))
    return settings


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
        cause = str(error).replace("(at end of document)", f"(at line {last_line}, where the file ends)")
        if cause.startswith(("Invalid value", "Expected newline")):
            cause += '. A value that is not a plain number needs quotes, as in budget = "200k"'
        if cause.startswith(("Invalid hex value", "Unescaped")):
            cause += r". A path with backslashes needs single quotes, as in directory = 'C:\Users\me'"
        raise ValueError(f"Cannot read {path}: {cause}") from None
    except (OSError, RecursionError) as error:
        raise ValueError(f"Cannot read {path}: {error}") from None
    tools = document.get("tool")
    if isinstance(tools, dict) and isinstance(settings := tools.get("stubble"), dict):
        return settings
    if shared:  # The rest of a pyproject.toml belongs to other tools.
        return None
    return document
