"""Reading values as people type them: `200k`, `60%`, `1H` and `a,b`.

Each reader rewrites what it understands, and leaves anything else for pydantic to accept or refuse.
"""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal
from typing import Any

from pydantic import ByteSize, TypeAdapter

from stubble.settings_file import parse_size

_Reader = Callable[[str], Any]


def as_meant(setting: str, typed: Any) -> Any:
    """Returns the value for a setting, or for a fact about a model, in the form that pydantic expects."""
    if isinstance(typed, dict) and setting == "models":
        return {model: _facts(facts) if isinstance(facts, dict) else facts for model, facts in typed.items()}
    if isinstance(typed, dict) and (read := _TABLE_READERS.get(setting)):
        return {key: read(value) if isinstance(value, str) else value for key, value in typed.items()}
    return _READERS[setting](typed) if isinstance(typed, str) and setting in _READERS else typed


def _facts(typed: dict[str, Any]) -> dict[str, Any]:
    return {name: as_meant(name, value) for name, value in typed.items()}


def _size(typed: str) -> int | str:
    try:
        return parse_size(typed)
    except ValueError:
        # pydantic would read "200.000" as 200, though many people write 200,000 that way.
        if re.fullmatch(r"\s*[1-9]\d{0,2}\.000\s*", typed):
            raise
        return typed


def _bytes(typed: str) -> int | str:
    if re.fullmatch(r"\s*\d+(?:\.\d+)?\s*[kmgt]i?b\s*", typed, re.IGNORECASE):
        return int(TypeAdapter(ByteSize).validate_python(typed.strip()))
    return _size(typed)


def _share(typed: str) -> float | str:
    percent = re.fullmatch(r"\s*(\d+(?:\.\d+)?)\s*%\s*", typed)
    return float(Decimal(percent[1]) / 100) if percent else typed


def _share_or_size(typed: str) -> float | str:
    share = _share(typed)
    if isinstance(share, str):
        return _size(typed)
    if share >= 1:  # It would be taken for a number of tokens.
        raise ValueError(f"a share must be below 100%, not {typed.strip()}")
    return share


def _days(typed: str) -> str:
    return re.sub(r"(?<=\d) ?d(?:ays?)?$", "", _choice(typed))


def _choice(typed: str) -> str:
    return typed.strip().lower()


def _ttl(typed: str) -> str:
    """Reads "1 hour" as "1h", and "5min" as "5m"."""
    return re.sub(r"(?<=\d) ?([mh])(?:in(?:ute)?s?|(?:ou)?rs?)?$", r"\1", _choice(typed))


def _names(typed: str) -> Any:
    # Brackets with no comma or quote in them are part of a pattern, such as "[Bb]ash".
    if not re.search(r"""["']|^\s*\[(?:[^\]]*,|\s*\])""", typed):
        return typed.replace(",", " ").split()
    with suppress(ValueError):
        return json.loads(typed)
    raise ValueError('write the names with commas between them and no quotes, or as a JSON list such as ["memory"]')


_READERS: dict[str, _Reader] = {
    **dict.fromkeys(("budget", "offload_over", "offload_reads_over", "parallel_budget", "preview_chars"), _size),
    **dict.fromkeys(("keep", "keep_names", "max_files"), _size),
    **dict.fromkeys(("window", "max_input", "long_prompt_over", "min_cacheable"), _size),
    **dict.fromkeys(("max_bytes", "max_total_bytes"), _bytes),
    **dict.fromkeys(("spare", "recap", "holdout", "cache_read"), _share),
    **dict.fromkeys(("preset", "tokenizer", "retrieval", "thinking", "clearing", "mode", "family"), _choice),
    "clear_at_least": _share_or_size,
    "max_age_days": _days,
    "ttl": _ttl,
    "exclude_tools": _names,
}
_TABLE_READERS: dict[str, _Reader] = {"bands": _share, "tool_kinds": _choice}
