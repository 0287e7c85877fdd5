"""Records as Python prints them, which is what a tool gives that returns `str(cursor.fetchall())` or a dict."""

import ast
import re
from itertools import accumulate, pairwise
from typing import Any

from offload.json_shape import query_for
from offload.tables.table import LEAST_SHARE_OF_TEXT, Table

_OPENING = re.compile(r"\[(?:\w{0,40}\(|\{'|\[)|\{'")
# A syntax tree takes about a hundred times the memory of its text.
_MOST_CHARS = 1_000_000


def python_table(text: str) -> Table | None:
    """The text is only parsed, and never run."""
    if len(text) > _MOST_CHARS or not _OPENING.match(text) or "\r" in text:
        return None
    line = text.replace("\n", " ")  # On one line, a node's column is its offset.
    try:
        data, tree = line.encode(), ast.parse(line, mode="eval").body
        path, records = _largest_value(tree)
        if not isinstance(records, ast.List) or len(records.elts) < 2:
            return None
        if _size(records) < LEAST_SHARE_OF_TEXT * len(data):
            return None
        rows, document = _value(records, data), _value(tree, data)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
    if len(set(map(type, rows))) > 1 or not isinstance(rows[0], dict | list | str):
        return None
    # The parser counts bytes.
    edges = [0, *(row.col_offset for row in records.elts)]
    starts = accumulate(len(data[start:end].decode()) for start, end in pairwise(edges))
    return Table("python", rows, list(starts), path=query_for(path), document=document)


def _largest_value(node: ast.expr) -> tuple[tuple[str, ...], ast.expr]:
    """What a dict mostly consists of, and the keys that lead to it. Anything else is its own largest value."""
    if isinstance(node, ast.Dict) and node.values:
        key, value = max(zip(node.keys, node.values, strict=True), key=lambda field: _size(field[1]))
        if isinstance(key, ast.Constant):
            path, inner = _largest_value(value)
            return (str(key.value), *path), inner
    return (), node


def _size(node: ast.expr) -> int:
    return (node.end_col_offset or 0) - node.col_offset


def _value(node: ast.expr, data: bytes) -> Any:
    """What JSON has no form for, such as a date, is kept as it was written."""
    match node:
        case ast.Constant(str() | int() | float() | None as value):
            return value
        case ast.UnaryOp(ast.USub(), ast.Constant(int() | float() as number)):
            return -number
        case ast.Tuple(items) | ast.List(items):
            return [_value(item, data) for item in items]
        case ast.Dict(keys, values):
            return {str(_value(key, data)): _value(each, data) for key, each in zip(keys, values, strict=True) if key}
        case ast.Call(ast.Name("Decimal"), [ast.Constant(str(digits))]):
            return float(digits)
        case ast.Call(ast.Name(), [], fields) if fields:  # A named tuple or a dataclass.
            return {str(field.arg): _value(field.value, data) for field in fields}
    return data[node.col_offset : node.end_col_offset].decode()
