"""Lists of records. Each file here knows one way of writing them."""

from offload.json_shape import MAX_JSON_CHARS
from offload.tables.delimited import delimited_table
from offload.tables.json_list import json_table
from offload.tables.python_rows import python_table
from offload.tables.table import Table

__all__ = ["Table", "table_in"]


def table_in(text: str) -> Table | None:
    """The records that make up much of a text, if there are any."""
    if len(text) > MAX_JSON_CHARS:
        return None
    return json_table(text) or python_table(text) or delimited_table(text)
