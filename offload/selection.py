"""JMESPath queries over an output, within limits on time and on the size of what they build."""

import time
from contextlib import suppress
from typing import Any

import jmespath
from jmespath.exceptions import JMESPathError, JMESPathTypeError
from jmespath.functions import Functions
from jmespath.visitor import Options, TreeInterpreter

from offload.errors import LimitExceeded
from offload.json_shape import parse_document
from offload.query import BadQuery
from offload.tables import table_in
from offload.tables.delimited import with_numbers
from offload.text import fragment, without_line_numbers

_SECONDS = 0.6
_SECONDS_PER_MILLION_CHARS = 0.25
_SPARE_CHARS = 200_000
_COPIES_ALLOWED = 4
# As JSON, each record of a table repeats the names of the columns.
_GROWTH_OF_TABLE = 4


def select(text: str, expression: str) -> Any:
    """The value that the query selects. A leading `$` or `.`, as in JSONPath and jq, is forgiven."""
    try:
        parsed = jmespath.compile(expression.strip().removeprefix("$").removeprefix(".") or "@").parsed
        document, has_types = _document(without_line_numbers(text))
        interpreter = _BoundedInterpreter if has_types else _UntypedInterpreter
        return interpreter(_Allowance(len(text) if has_types else _GROWTH_OF_TABLE * len(text))).visit(parsed, document)
    except LimitExceeded as error:
        raise BadQuery(f"{error} Use grep or lines.") from None
    except JMESPathTypeError as error:
        problem = f"{error.function_name}() takes {' or '.join(error.expected_types)}, not {error.actual_type}."
    except (JMESPathError, RecursionError, TypeError, ValueError, OverflowError) as error:
        problem = " ".join(str(error)[:400].split())
    raise BadQuery(f"query is not usable JMESPath: {fragment(problem, 200)} Example: items[0].name")


def _document(text: str) -> tuple[Any, bool]:
    """The output's value, and whether its text tells numbers from strings."""
    with suppress(ValueError):
        return parse_document(text), True
    table = table_in(text)
    if not table:
        raise BadQuery("This output is not JSON or a table, so query does not apply. Use grep or lines.")
    if table.form == "delimited":
        return with_numbers(table), False
    return table.document, True


class _Allowance:
    """A query as short as `[@,@]|[@,@]|...` doubles its value at every step."""

    def __init__(self, document_chars: int) -> None:
        self._chars = _SPARE_CHARS + _COPIES_ALLOWED * document_chars
        self._deadline = time.monotonic() + _SECONDS + _SECONDS_PER_MILLION_CHARS * document_chars / 1e6

    def spend(self, chars: int = 0) -> None:
        self._chars -= chars
        if self._chars < 0 or time.monotonic() > self._deadline:
            raise BadQuery("The query builds too much or takes too long. Select less, as in items[:20].name")

    def spend_on(self, value: Any) -> Any:
        """Count a value as it would be written out, with shared parts counted each time."""
        waiting = [value]
        while waiting:
            node = waiting.pop()
            if isinstance(node, dict):
                waiting += [*node, *node.values()]
            elif isinstance(node, list):
                waiting += node
            self.spend(1 + len(node) if isinstance(node, str) else 1)
        return value


class _BoundedFunctions(Functions):  # type: ignore[misc]
    def __init__(self, allowance: _Allowance) -> None:
        self._allowance = allowance

    def call_function(self, function_name: str, resolved_args: list[Any]) -> Any:
        match function_name, resolved_args:
            case "join", [str(separator), list(parts)]:
                self._allowance.spend(len(separator) * len(parts))
        result = super().call_function(function_name, resolved_args)
        return self._allowance.spend_on(result) if isinstance(result, str) else result


class _BoundedInterpreter(TreeInterpreter):  # type: ignore[misc]
    def __init__(self, allowance: _Allowance) -> None:
        super().__init__(Options(custom_functions=_BoundedFunctions(allowance)))
        self._allowance = allowance

    def visit(self, node: dict[str, Any], value: Any) -> Any:
        self._allowance.spend()
        result = super().visit(node, value)
        builds = node["type"] in ("multi_select_list", "multi_select_dict")
        return self._allowance.spend_on(result) if builds else result


def _same_cell(one: Any, other: Any) -> bool:
    if isinstance(one, str) != isinstance(other, str):
        with suppress(TypeError, ValueError):
            return float(one) == float(other)
    return bool(one == other)


class _UntypedInterpreter(_BoundedInterpreter):
    """A CSV file does not say whether 7 is a number or a string, so a query may ask for either."""

    COMPARATOR_FUNC = TreeInterpreter.COMPARATOR_FUNC | {"eq": _same_cell, "ne": lambda a, b: not _same_cell(a, b)}
