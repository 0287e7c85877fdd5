"""Plain JSON values from whatever a caller's history holds, and fingerprints of them."""

import base64
import json
from collections import deque
from collections.abc import Iterator, Mapping, ValuesView
from typing import Any

from pydantic import BaseModel
from xxhash import xxh3_128_hexdigest

from offload.json_shape import MAX_NESTING, too_deep
from offload.text import to_bytes

Json = dict[str, Any]

_LEAVES = frozenset({str, int, float, bool, bytes, type(None)})
_DIGEST_CHARS = 24


def plain(value: Any, depth: int = 0) -> Any:
    """A copy made of dicts and lists, with SDK objects as the SDK would send them. Strings are shared."""
    if type(value) in _LEAVES:
        return value
    if depth > MAX_NESTING:
        raise too_deep()
    if isinstance(value, dict | Mapping):
        return {key: plain(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple | Iterator | ValuesView | deque):
        return [plain(item, depth + 1) for item in value]
    if isinstance(value, BaseModel):
        excluded = getattr(value, "__api_exclude__", None)
        return value.model_dump(mode="json", by_alias=True, exclude_unset=True, exclude=excluded, warnings=False)
    if hasattr(value, "to_dict"):
        return plain(value.to_dict(), depth + 1)
    return value


def plain_argument(request: Mapping[str, Any], name: str) -> Any:
    """None if it is not given. It is read again on the way out, when an iterator would have nothing left."""
    if isinstance(value := request.get(name), Iterator):
        raise TypeError(f"{name} must be a list, not an iterator")
    return plain(value or None)


def dumps(value: Any, *, sort_keys: bool = False) -> str:
    return _ENCODERS[sort_keys].encode(value)


def digest(*parts: str) -> str:
    return xxh3_128_hexdigest(to_bytes("".join([f"{len(part)}:{part}" for part in parts])))[:_DIGEST_CHARS]


def flattened_text(value: Any) -> Iterator[str]:
    """Every key and scalar in a value, as text without JSON's escapes."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield str(key)
            yield from flattened_text(item)
    elif isinstance(value, list):
        for item in value:
            yield from flattened_text(item)
    elif value is not None:
        yield _as_text(value)


def _as_text(value: Any) -> str:
    if isinstance(value, bytes | bytearray):
        return base64.b64encode(value).decode()
    return str(value)


# `json.dumps` makes a new encoder each time that it is given an option, which takes longer than a small value does.
_ENCODERS = {sort: json.JSONEncoder(ensure_ascii=False, sort_keys=sort, default=_as_text) for sort in (False, True)}
