"""Outputs that are JSON: parsing them within the nesting limit, and describing their shape."""

import gc
import json
import re
from collections import deque
from collections.abc import Iterator
from itertools import islice
from typing import Any

from offload.errors import LimitExceeded
from offload.text import counted, fragment

MAX_NESTING = 200
MAX_JSON_CHARS = 64_000_000
_KEYS_SHOWN = 16
_VALUES_SHOWN = 8
_AFTER_HEADER = re.compile(r"\ufeff?(?:[^\n{\[][^\n]{0,300}\n|\n){0,8}?[ \t]{0,80}(?=[{\[])")
# No string holds a line break, and within one value a comma would stand here.
_BETWEEN_DOCUMENTS = re.compile(r"(?<=[}\]])[ \t\r]*+\n\s*+(?=[{\[])")

Path = tuple[str | int, ...]
"""The keys and indices that lead to a value."""


def parse_json(text: str | bytes) -> Any:
    """Raise `ValueError` for text that is not JSON, and `LimitExceeded` for JSON too large or nested too deeply."""
    if len(text) > MAX_JSON_CHARS:
        raise LimitExceeded(f"JSON of {len(text):,} characters is over the limit of {MAX_JSON_CHARS:,}.")
    try:
        value = json.loads(text)
    except RecursionError:
        raise too_deep() from None
    level = [value]
    for _ in range(MAX_NESTING):
        level = gc.get_referents(*level)  # What the lists and dicts hold. A loop would take longer than the parsing.
        if not level:
            return value
    if any(isinstance(node, dict | list) for node in level):
        raise too_deep()
    return value


def parse_document(text: str) -> Any:
    """An output's one JSON value. Raises as `parse_json` does.

    Values that follow each other on new lines, as in JSON Lines or from jq, count as an array.
    """
    body = text[json_start(text) :]
    try:
        return parse_json(body)
    except ValueError:
        values = _BETWEEN_DOCUMENTS.split(body)
        if len(values) == 1 or not body.startswith(("{", "[")):
            raise
    return parse_json(f"[{','.join(values)}]")


def json_start(text: str) -> int | None:
    """Where an object or array may begin. A shell tool puts a few lines of status ahead of a command's output."""
    match = _AFTER_HEADER.match(text)
    return match.end() if match else None


def too_deep() -> LimitExceeded:
    return LimitExceeded(f"JSON is nested more than {MAX_NESTING} levels deep, which is over the limit.")


def shape(value: Any, without: str | None = None) -> Iterator[str]:
    """One line for each object or array, outermost first, labelled with its query. One array can be left out."""
    waiting: deque[tuple[str, Any]] = deque([("", value)])
    while waiting:
        path, node = waiting.popleft()
        if isinstance(node, dict):
            shown = list(islice(node.items(), _KEYS_SHOWN))
            fields = [f"{selector(key[:40])}: {_summary(child)}" for key, child in shown]
            if len(node) > len(shown):
                fields.append(f"… {len(node) - len(shown)} more keys")
            yield f"{path or '@'}: {{{', '.join(fields)}}}"
            waiting += [(f"{path}.{selector(key)}".lstrip("."), child) for key, child in shown]
        elif isinstance(node, list) and node and path != without:
            if not path:
                yield f"@: {_summary(node)}"
            if isinstance(node[0], dict | list):
                waiting.append((f"{path}[0]", node[0]))
            else:
                yield f"{path}[:{_VALUES_SHOWN}]: [{', '.join(map(_summary, node[:_VALUES_SHOWN]))}]"


def selector(key: str) -> str:
    return key if key.isascii() and key.isidentifier() else json.dumps(key, ensure_ascii=False)


def query_for(path: Path) -> str:
    return "".join(f"[{key}]" if isinstance(key, int) else f".{selector(key)}" for key in path).lstrip(".")


def _summary(value: Any) -> str:
    if isinstance(value, dict):
        return f"{{{counted(len(value), 'key')}}}"
    if isinstance(value, list):
        return f"[{counted(len(value), 'item')}]"
    return fragment(json.dumps(value[:40] if isinstance(value, str) else value, ensure_ascii=False), 32)
