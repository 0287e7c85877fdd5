"""The agent's to-do list, worked out from its calls."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from masking import wordings
from masking.kinds import matches
from masking.outcome import outcome
from masking.result import Result
from masking.scripts import objects_in, script_of

_LINE = re.compile(r"(?:#(\S+) )?\[([^\]]*)\] (.*)")


class _Item(NamedTuple):
    status: str
    title: str


def open_items(earlier: Iterable[str], results: Iterable[Result]) -> list[str]:
    """A line for each item that is still open, such as `#2 [pending] Fix the parser`. `earlier` are such lines."""
    items: dict[str | int, _Item] = {}
    for line in filter(None, map(_LINE.fullmatch, earlier)):
        items[line[1] or len(items)] = _Item(line[2], line[3])
    for result in results:
        listed = _whole_list(result)
        is_about_one = matches(result.tool, wordings.TODO_ITEM_TOOLS)
        if listed is None and not is_about_one:
            continue
        if outcome(result, "other") in ("failed", "refused by the user"):
            continue
        if listed is None:
            _change_one(items, result)
        else:
            items = dict(enumerate(map(_item, listed)))
    return [_line(key, item) for key, item in items.items() if item.title and item.status not in wordings.TODO_CLOSED]


def is_about_todos(result: Result) -> bool:
    return matches(result.tool, (*wordings.TODO_LIST_TOOLS, *wordings.TODO_ITEM_TOOLS))


def _whole_list(result: Result) -> list[Any] | None:
    if script := script_of(result):
        _, call, arguments = script.rpartition(wordings.TODO_CALL_IN_SCRIPT)
        # A list that the script builds elsewhere cannot be read, and must not pass for an empty one.
        listed = objects_in(arguments) if call else []
        return listed if any(_item(each).title for each in listed) else None
    if not matches(result.tool, wordings.TODO_LIST_TOOLS):
        return None
    given = result.argument(*wordings.TODO_LISTS)
    return given if isinstance(given, list) else None


def _change_one(items: dict[str | int, _Item], result: Result) -> None:
    """A call that names no item makes one, and its result gives the id."""
    key = result.argument(*wordings.TODO_IDS)
    if key is None and (made := wordings.TODO_MADE.search(result.text)):
        key = made[1]
    key = len(items) if key is None else str(key)
    given, before = _item(result.arguments), items.get(key, _Item("pending", ""))
    status = given.status if result.argument("status") else before.status
    # A description stands in for a title only where the item has none.
    is_renamed = result.argument(*(name for name in wordings.TODO_TITLES if name != "description"))
    items[key] = _Item(status, given.title if is_renamed else before.title or given.title)


def _item(given: Any) -> _Item:
    if not isinstance(given, Mapping):
        return _Item("pending", " ".join(str(given).split()))
    title = next((given[name] for name in wordings.TODO_TITLES if given.get(name)), "")
    return _Item(str(given.get("status") or "pending").lower(), " ".join(str(title).split()))


def _line(key: str | int, item: _Item) -> str:
    if isinstance(key, int):  # It is only a place in the list, which the model never used as a name.
        return f"[{item.status}] {item.title}"
    return f"#{key} [{item.status}] {item.title}"
