"""Records as Python prints them, which is what a tool gives that returns `str(cursor.fetchall())`."""

import ast
import re
from itertools import accumulate, pairwise
from typing import Any

from offload.tables.table import Table

_OPENING = re.compile(r"\[(?:\w{0,40}\(|\{'|\[)")
# A syntax tree takes about a hundred times the memory of its text.
_MOST_CHARS = 1_000_000


def python_table(text: str) -> Table | None:
    """The text is only parsed, and never run."""
    line = text.rstrip()
    if len(line) > _MOST_CHARS or not _OPENING.match(line) or "\n" in line or "\r" in line:
        return None
    try:
        data, tree = line.encode(), ast.parse(line, mode="eval").body
        if not isinstance(tree, ast.List) or len(tree.elts) < 2:
            return None
        rows = [_value(row, data) for row in tree.elts]
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
    # The parser counts bytes.
    edges = [0, *(row.col_offset for row in tree.elts)]
    starts = accumulate(len(data[start:end].decode()) for start, end in pairwise(edges))
    return Table("python", rows, list(starts))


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
