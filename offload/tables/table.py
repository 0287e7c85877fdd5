"""A list of records, and where they lie in the text that holds them."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, Literal, NamedTuple

# A list that is less than this share of a text is only a detail of it.
LEAST_SHARE_OF_TEXT = 0.2


class Table(NamedTuple):
    """Each of the `rows` is a dict, a list or a string, and begins at the offset that `starts` gives.

    `names` are those of the columns, where the rows are lists and the text names them only once. `path` is the query
    that selects the rows from `document`, where the text is one value in JSON or Python.
    """

    form: Literal["json", "python", "delimited"]
    rows: Sequence[Any]
    starts: Sequence[int]
    names: Sequence[str] = ()
    path: str = ""
    document: Any = None

    def record(self, row: Any) -> dict[str, Any]:
        """A row's values by column. A column that has no name goes by the query that selects it."""
        if isinstance(row, dict):
            return row
        if not isinstance(row, list):
            return {"@": row}
        if len(row) <= len(self.names):
            return dict(zip(self.names, row, strict=False))
        unnamed = [f"[{place}]" for place in range(len(self.names), len(row))]
        return dict(zip([*self.names, *unnamed], row, strict=True))


def distinct(names: Iterable[str]) -> list[str]:
    """A join can give two columns one name. The second `id` becomes `id_2`, so that it does not hide the first."""
    seen: Counter[str] = Counter()
    found = []
    for name in names:
        own = name
        while seen[own]:
            seen[name] += 1
            own = f"{name}_{seen[name]}"
        seen[own] += 1
        found.append(own)
    return found
