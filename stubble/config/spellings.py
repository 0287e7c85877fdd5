"""The types of the settings, which read values as people type them: `200k`, `60%`, `1H` and `a,b`.

Each reader rewrites what it understands, and leaves anything else for pydantic to accept or refuse.
"""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal
from typing import Annotated, Any, TypeVar

from pydantic import BeforeValidator, ByteSize, NonNegativeFloat, PositiveInt, TypeAdapter
from pydantic_settings import NoDecode

from masking import Bands
from stubble.settings_file import parse_size

_T = TypeVar("_T")


def _reads_text(read: Callable[[str], Any]) -> BeforeValidator:
    return BeforeValidator(lambda value: read(value) if isinstance(value, str) else value)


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
    if not percent:
        return typed
    return float(Decimal(percent[1]) / 100)


def _share_or_size(typed: str) -> float | str:
    share = _share(typed)
    if isinstance(share, str):
        return _size(typed)
    if share >= 1:  # It would be taken for a number of tokens.
        raise ValueError(f"a share must be below 100%, not {typed.strip()}")
    return share


def _days(typed: str) -> str:
    return re.sub(r"(?<=\d) ?d(?:ays?)?$", "", plain_choice(typed))


def plain_choice(typed: str) -> str:
    return typed.strip().lower()


def _ttl(typed: str) -> str:
    """Reads "1 hour" as "1h", and "5min" as "5m"."""
    return re.sub(r"(?<=\d) ?([mh])(?:in(?:ute)?s?|(?:ou)?rs?)?$", r"\1", plain_choice(typed))


def _names(typed: str) -> Any:
    # Brackets with no comma or quote in them are part of a pattern, such as "[Bb]ash".
    if not re.search(r"""["']|^\s*\[(?:[^\]]*,|\s*\])""", typed):
        return typed.replace(",", " ").split()
    with suppress(ValueError):
        return json.loads(typed)
    raise ValueError('write the names with commas between them and no quotes, or as a JSON list such as ["memory"]')


def _patterns(typed: str) -> Any:
    """A pattern for a command has spaces in it, so only commas part these."""
    if typed.lstrip().startswith('["') or typed.strip() == "[]":
        return _names(typed)
    return [pattern.strip() for pattern in typed.split(",") if pattern.strip()]


def _bands(typed: Any) -> Any:
    if not isinstance(typed, dict):
        return typed
    return {kind: _share(value) if isinstance(value, str) else value for kind, value in typed.items()}


def _model_tables(typed: Any) -> Any:
    if not isinstance(typed, dict):
        return typed
    return {model: _facts(facts) for model, facts in typed.items()}


def _facts(typed: Any) -> Any:
    """A model's facts stay a plain table, since a user gives only some of them. So their names say how to read them."""
    if not isinstance(typed, dict):
        return typed
    facts = dict(typed)
    for name, value in typed.items():
        if not isinstance(value, str):
            continue
        if name in ("window", "max_input", "long_prompt_over", "min_cacheable"):
            facts[name] = _size(value)
        elif name == "cache_read":
            facts[name] = _share(value)
        elif name == "family":
            facts[name] = plain_choice(value)
    return facts


Size = Annotated[int, _reads_text(_size)]
OptionalSize = Annotated[PositiveInt | None, _reads_text(_size)]
Bytes = Annotated[int, _reads_text(_bytes)]
Share = Annotated[float, _reads_text(_share)]
OptionalShareOrSize = Annotated[NonNegativeFloat | None, _reads_text(_share_or_size)]
Days = Annotated[float, _reads_text(_days)]
Choice = Annotated[_T, _reads_text(plain_choice)]
TtlChoice = Annotated[_T, _reads_text(_ttl)]
Names = Annotated[tuple[str, ...], NoDecode, _reads_text(_names)]
Patterns = Annotated[tuple[str, ...], NoDecode, _reads_text(_patterns)]
BandShares = Annotated[Bands, BeforeValidator(_bands)]
ModelTables = Annotated[dict[str, dict[str, Any]], BeforeValidator(_model_tables)]
