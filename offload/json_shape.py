"""Outputs that are JSON: parsing them within the nesting limit, and describing their shape."""

import json
import re
from collections import deque
from collections.abc import Iterator
from itertools import islice
from typing import Any

from offload.errors import LimitExceeded
from offload.text import counted, fragment, split_lines

MAX_NESTING = 200
MAX_JSON_CHARS = 64_000_000
_KEYS_SHOWN = 16
_VALUES_SHOWN = 8
_AFTER_HEADER = re.compile(r"\ufeff?(?:[^\n{\[][^\n]{0,300}\n|\n){0,8}?[ \t]{0,80}(?=[{\[])")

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
        level = [child for node in level for child in _children(node) if type(child) in (dict, list)]
        if not level:
            return value
    raise too_deep()


def parse_document(text: str) -> Any:
    """An output's one JSON value, or its JSON Lines as an array. Raises as `parse_json` does."""
    body = text[json_start(text) :]
    try:
        return parse_json(body)
    except ValueError:
        if not body.startswith(("{", "[")):
            raise
        lines = [line for line in split_lines(body) if line.strip()]
        if not all(line.startswith(("{", "[")) for line in lines):
            raise
    return parse_json(f"[{','.join(lines)}]")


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


def _children(node: Any) -> Any:
    if isinstance(node, dict):
        return node.values()
    if isinstance(node, list):
        return node
    return ()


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
