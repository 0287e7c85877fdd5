"""Whatever a Python tool returns, as the text of a result."""

import dataclasses
import sqlite3
import subprocess
from collections.abc import Iterable, Iterator, Mapping, Set
from typing import Any

from masking import process_text
from offload.json_shape import MAX_NESTING, too_deep
from offload.output import check_size
from offload.pdf import PDF_MAGIC, data_url
from offload.tables.table import distinct
from stubble.formats.plain import dumps, plain

_SCALARS = frozenset({str, int, float, bool, bytes, type(None)})


def text_of(output: Any) -> str:
    if isinstance(output, subprocess.CompletedProcess):
        stderr = None if output.stderr is None else text_of(output.stderr)
        return process_text(output.returncode, text_of(output.stdout or ""), stderr)
    if is_pdf(output):  # In this form it is read back by page.
        output = data_url(output)
    elif isinstance(output, bytes | bytearray):
        output = output.decode(errors="backslashreplace")
    text = output if isinstance(output, str) else _as_json(output)
    check_size(text)
    return text


def is_pdf(output: Any) -> bool:
    return isinstance(output, bytes | bytearray) and output.startswith(PDF_MAGIC)


def _as_json(output: Any) -> str:
    value = _with_rows(output)
    try:
        return dumps(plain(value))
    except TypeError:  # JSON has no form for keys such as dates or tuples.
        return str(value)


def _with_rows(value: Any, depth: int = 0) -> Any:
    """The same value, with each database row or other record as a dict of its columns."""
    if type(value) in _SCALARS:
        return value
    if depth > MAX_NESTING:
        raise too_deep()
    if isinstance(value, memoryview):
        return bytes(value)
    if (fields := _fields_of(value)) is not None:
        return {name: _with_rows(item, depth + 1) for name, item in fields.items()}
    if (rows := _rows_of(value)) is not None:
        return [_with_rows(row, depth + 1) for row in rows]
    if hasattr(value, "tolist") and not hasattr(value, "to_dict"):  # An array or a number of NumPy's.
        return value.tolist()
    return value


def _fields_of(value: Any) -> Mapping[Any, Any] | None:
    """Other libraries are not imported, so each one's rows are known by their attributes."""
    kind = type(value)
    if isinstance(value, Mapping):
        return value
    if hasattr(kind, "to_dict") or hasattr(kind, "model_dump"):  # It knows its own form.
        return None
    if hasattr(kind, "_fields") and isinstance(value, Iterable):  # A named tuple, or a row of SQLAlchemy's.
        return _named(getattr(value, "_fields"), value)  # noqa: B009
    if isinstance(value, sqlite3.Row):
        return _named(value.keys(), value)
    if hasattr(kind, "keys") and hasattr(kind, "values"):  # A row of asyncpg's.
        return _named(value.keys(), value.values())
    if hasattr(kind, "__mapper__"):  # An object of SQLAlchemy's ORM. A column that was not loaded would cost a query.
        return {name: item for name, item in vars(value).items() if name in kind.__mapper__.column_attrs}
    if dataclasses.is_dataclass(kind):
        # A field that is kept out of the object's text, such as a password, stays out.
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(kind) if field.repr}
    return None


def _rows_of(value: Any) -> Iterable[Any] | None:
    if hasattr(value, "fetchall"):  # A cursor, whose plain rows do not name their columns.
        names = [column[0] for column in getattr(value, "description", None) or ()]
        return [_named(names, row) if type(row) is tuple and names else row for row in value.fetchall()]
    if hasattr(type(value), "itertuples"):  # A data frame of pandas. Its index is data only if it is not a count.
        frame = value.reset_index(
            drop=value.index.names == [None] and value.index.dtype.kind == "i", allow_duplicates=True
        )
        return [_named(frame.columns, row) for row in frame.itertuples(index=False, name=None)]
    for method in ("to_dicts", "to_pylist"):  # Polars and Arrow.
        if hasattr(type(value), method):
            return list(getattr(value, method)())
    if isinstance(value, list | tuple | Iterator | Set):
        return value
    return None


def _named(names: Iterable[Any], values: Iterable[Any]) -> dict[str, Any]:
    return dict(zip(distinct(map(str, names)), values, strict=True))
