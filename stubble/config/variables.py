"""Noticing `STUBBLE_*` variables that are no setting, which pydantic would ignore without a word."""

import difflib
import logging
import os
from collections.abc import Iterable
from dataclasses import fields
from functools import cache

from masking import Bands
from stubble.errors import ConfigError

logger = logging.getLogger("stubble")

_PREFIX = "STUBBLE_"
_TABLES = ("BANDS", "TOOL_KINDS", "TOOL_BANDS", "TOOL_OFFLOAD_OVER", "MODELS")


def variables() -> list[str]:
    return [name.upper() for name in os.environ if name.upper().startswith(_PREFIX) and os.environ[name]]


def check_variables(settings: Iterable[str]) -> None:
    """Raises `ConfigError` for a near miss, and logs a warning for a name that only shares a word with a setting.

    Others are left alone: a deployment named stubble sets variables such as STUBBLE_PORT for its own ends.
    """
    names = (*(name.upper() for name in settings), *(f"BANDS__{band.name.upper()}" for band in fields(Bands)))
    for variable in variables():
        _check(variable.removeprefix(_PREFIX), names)


@cache  # So that each warning is given once.
def _check(name: str, names: tuple[str, ...]) -> None:
    head, nested, _ = name.partition("__")
    if name in names or (nested and head in _TABLES):
        return
    if meant := _near_miss(name, names):
        raise ConfigError(f"{_PREFIX}{name}: there is no such setting; did you mean {_PREFIX}{meant}?")
    words = tuple(word for word in name.split("_") if len(word) >= 3)
    related = [each for each in names if any(word.startswith(words) for word in each.split("_"))]
    for meant in difflib.get_close_matches(name, related, n=1, cutoff=0):
        logger.warning("%r is ignored, as there is no such setting. Did you mean %s?", _PREFIX + name, _PREFIX + meant)


def _near_miss(name: str, names: tuple[str, ...]) -> str | None:
    if close := difflib.get_close_matches(name, names, n=1, cutoff=0.8):
        return close[0]
    # The keys of a table are the user's own, so only the table's name and the two underscores can be checked.
    head, nested, key = name.partition("__")
    if nested and (close := difflib.get_close_matches(head, _TABLES, n=1, cutoff=0.8)):
        return f"{close[0]}__{key}"
    return next((name.replace(table, f"{table}_", 1) for table in _TABLES if name.startswith(f"{table}_")), None)
