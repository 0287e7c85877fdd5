"""The few hundred characters of a large output that help most."""

from collections.abc import Iterable, Sequence

from offload.errors import LimitExceeded
from offload.failures import Failure, failures, is_report
from offload.json_shape import json_start, parse_json, shape
from offload.outline import Entry, outline
from offload.store import Stored
from offload.text import count_lines, counted, defuse, fragment, printable, split_line_number, split_lines

DEFAULT_PREVIEW_CHARS = 1000

_LINE_CHARS = 160
_SOURCE_HAS_AN_ENTRY_EVERY = 300
_LOG_HAS_A_REPORT_EVERY = 10
_RARE = 2
_SAMPLES = 200
_SAMPLE_LINES = 100


def preview(
    text: str,
    stored: Stored,
    *,
    title: str = "",
    tool: str | None = None,
    chars: int = DEFAULT_PREVIEW_CHARS,
    names: str = "",
) -> str:
    """What the model sees in place of an offloaded output. It names `tool` to read more with, or else the file.

    `names` is one more line to show after the excerpt. The caller has made it safe to show.
    """
    title = title or f"Output: {counted(count_lines(text), 'line')}"
    lines = [f"[{title}, {len(text)} characters | offloaded, ref={stored.ref}]", excerpt(text, chars)]
    if names:
        lines.append(names)
    if not stored.whole:
        kept = f"Only its start and end were kept, {stored.size} bytes in all" if stored.size else "None of it was kept"
        lines.append(f"[This output is larger than the store's cap. {kept}.]")
    if not stored.size and not stored.whole:
        lines.append("[Repeat the call so that it gives less output.]")
    elif tool:
        lines.append(f"[Read more with {tool}: give the ref, and lines, grep, offset or a JSON query.]")
    elif stored.path:
        part = f"lines {stored.lines[0]}-{stored.lines[1]} of " if stored.lines else ""
        lines.append(f"[Read or search the rest in {part}{stored.path}]")
    return "\n".join(lines)


def excerpt(text: str, chars: int = DEFAULT_PREVIEW_CHARS) -> str:
    """The shape of JSON, the outline of source code, or the ends and the failures of anything else."""
    if described := _json_excerpt(text, chars):
        return described
    lines = split_lines(text)
    found = failures(lines)
    if len(lines) <= 2:
        inside = [failure for failure in found if failure.loud and failure.column]
        return _ends_of_giant_lines(text, chars, _failure_lines(lines, inside, chars // 3))
    entries = _outline_of_source(lines)
    reports = [failure for failure in found if is_report(lines[failure.number - 1])]
    # A test log quotes the definitions that failed, and is a log all the same.
    if entries and not (reports and sum(map(is_report, lines)) * _LOG_HAS_A_REPORT_EVERY >= len(entries)):
        # Source mentions errors all the time, so only reports and rare mentions are worth the outline's room.
        telling = found if len(found) <= _RARE else reports
        return _source_excerpt(lines, entries, _failure_lines(lines, telling, chars // 4), chars)
    return _log_excerpt(lines, _failure_lines(lines, found, chars // 2), chars)


def _json_excerpt(text: str, chars: int) -> str:
    start = json_start(text)
    if start is None:
        return ""
    body = text[start:]
    try:
        value = parse_json(body)
    except (ValueError, LimitExceeded):
        return ""
    header = split_lines(text[:start].strip("\ufeff \t\r\n"))
    status = _within(chars // 5, _numbered(header, range(1, len(header) + 1), chars // 8))
    shown = [*status, "JSON:", *_within(chars * 2 // 3, (fragment(line, chars // 2) for line in shape(value)))]
    return "\n".join([*shown, _ends_of_giant_lines(body, chars - _size(shown), {})])


def _ends_of_giant_lines(text: str, chars: int, failed: dict[int, str]) -> str:
    half = max(2, (chars - _size(failed.values())) // 2)
    head, tail = (defuse(" ".join(printable(end).split())) for end in (text[: half * 8], text[-half * 8 :]))
    if max(len(text), len(head)) <= 2 * half:
        return head
    return "\n...\n".join([head[:half], *failed.values(), tail[-half:]])


def _outline_of_source(lines: Sequence[str]) -> list[Entry]:
    """Empty unless the text is mostly source. A sample settles that for a large log."""
    if len(lines) > 2 * _SAMPLES * _SAMPLE_LINES:
        starts = range(0, len(lines), len(lines) // _SAMPLES)
        if not _outline_of_source([line for start in starts for line in lines[start : start + _SAMPLE_LINES]]):
            return []
    entries = outline(lines)
    return entries if len(entries) * _SOURCE_HAS_AN_ENTRY_EVERY >= len(lines) else []


def _source_excerpt(lines: Sequence[str], entries: Sequence[Entry], failed: dict[int, str], chars: int) -> str:
    numbers = range(1, len(lines) + 1)
    head = _within(chars // 10, _numbered(lines, numbers[:5], chars // 12))
    tail = _within(chars // 12, _numbered(lines, reversed(numbers[-3:]), chars // 16))[::-1]
    failing = ["... failures:", *failed.values()] if failed else []
    room = chars - _size(head) - _size(tail) - _size(failing)
    signatures = [f"{entry.number}: {fragment(entry.line, _LINE_CHARS)}" for entry in entries[:room]]
    body = signatures if _size(signatures) <= room else [_names_only(entries, room)]
    return "\n".join([*head, "... outline:", *body, *failing, "...", *tail])


def _names_only(entries: Sequence[Entry], room: int) -> str:
    """Outer definitions before inner ones, thinned evenly so that the whole file stays covered."""
    chosen: list[tuple[int, str]] = []
    for depth in sorted({entry.depth for entry in entries}):
        level = [(e.number, f"{e.number}: {fragment(e.name, 60)},") for e in entries if e.depth == depth]
        size = _size(label for _, label in level)
        if size > room:
            fitting = len(level) * room // size
            chosen += [level[i * len(level) // fitting] for i in range(fitting)]
            break
        chosen += level
        room -= size
    more = f" and {len(entries) - len(chosen)} more" if len(chosen) < len(entries) else ""
    return " ".join(label for _, label in sorted(chosen)).rstrip(",") + more


def _log_excerpt(lines: Sequence[str], failed: dict[int, str], chars: int) -> str:
    numbers = range(1, len(lines) + 1)
    each_end = (chars - _size(failed.values())) // 2
    shown: dict[int, str] = {}
    for end in (numbers, numbers[::-1]):
        shown.update(zip(end, _within(each_end, _numbered(lines, end, min(_LINE_CHARS, chars // 5))), strict=False))
    shown.update(failed)
    return "\n".join(shown[n] if n == 1 or n - 1 in shown else f"...\n{shown[n]}" for n in sorted(shown))


def _failure_lines(lines: Sequence[str], found: Sequence[Failure], room: int) -> dict[int, str]:
    width = min(_LINE_CHARS, room * 2 // 3)

    def shown(failure: Failure) -> str:
        number, column, _ = failure
        if not column:
            return next(iter(_numbered(lines, [number], width)))
        return f"{number}: …{fragment(' '.join(lines[number - 1][column : column + 2 * width].split()), width)}"

    return dict(zip((failure.number for failure in found), _within(room, map(shown, found)), strict=False))


def _numbered(lines: Sequence[str], numbers: Iterable[int], width: int) -> Iterable[str]:
    for number in numbers:
        own_number, rest = split_line_number(lines[number - 1])
        yield f"{number}: {fragment(rest if own_number == number else lines[number - 1], width)}"


def _within(room: int, lines: Iterable[str]) -> list[str]:
    taken = []
    for line in lines:
        room -= len(line) + 1
        if room < 0:
            break
        taken.append(line)
    return taken


def _size(lines: Iterable[str]) -> int:
    return sum(len(line) + 1 for line in lines)
