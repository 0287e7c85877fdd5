"""Counts by file, summed up by folder, for a result that names more files than a preview can."""

from collections import Counter, defaultdict
from collections.abc import Mapping

from offload.previews.lines import size, within
from offload.text import fragment

_PATH_CHARS = 120
_REMAINDER_CHARS = 30


def short_path(path: str) -> str:
    """The end of a path tells more than its start."""
    return fragment(path if len(path) <= _PATH_CHARS else "…" + path[1 - _PATH_CHARS :], _PATH_CHARS)


def by_folder(counts: Mapping[str, int], room: int) -> list[str]:
    """A line for each top folder, the largest first, with its total and as many of its own parts as fit."""
    root, groups = _grouped({path.replace("\\", "/").removeprefix("./"): count for path, count in counts.items()})
    heading = within(room, [f"In {short_path(root)}"] if root else [])
    room -= size(heading) + _REMAINDER_CHARS
    totals = Counter({name: sum(group.values()) for name, group in groups.items()})
    # Folders come before the files that lie beside them.
    ranked = sorted(totals, key=lambda name: (not name.endswith("/"), -totals[name]))
    shown = within(room, (f"{short_path(name)} {totals[name]}" for name in ranked))
    room -= size(shown)
    for index, name in enumerate(ranked[: len(shown)]):
        if name.endswith("/"):
            parts = _largest_parts(groups[name], room // min(3, len(shown) - index))
            shown[index] += parts
            room -= len(parts)
    others = ranked[len(shown) :]
    remainder = [f"and {sum(totals[name] for name in others)} in {len(others)} others"] if others else []
    return [*heading, *shown, *remainder]


def _largest_parts(counts: Mapping[str, int], room: int) -> str:
    root, groups = _grouped(counts)
    totals = Counter({root + name: sum(group.values()) for name, group in groups.items()})
    parts = within(room - 4, (f"{short_path(name)} {total}," for name, total in totals.most_common(20)))
    more = ", …" if len(parts) < len(totals) else ""
    return f" ({' '.join(parts).rstrip(',')}{more})" if parts else ""


def _grouped(counts: Mapping[str, int]) -> tuple[str, dict[str, dict[str, int]]]:
    """The folder that holds every path, and the rest of each path under the next part of it."""
    # What the first and the last path in sorted order have in common, all have.
    first, last = min(counts), max(counts)
    shared = next((at for at, pair in enumerate(zip(first, last, strict=False)) if pair[0] != pair[1]), len(first))
    root = first[: first.rfind("/", 0, shared) + 1]
    groups: dict[str, dict[str, int]] = defaultdict(dict)
    for path, count in counts.items():
        name, slash, rest = path[len(root) :].partition("/")
        groups[name + slash][rest] = count
    return root, groups
