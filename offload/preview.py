"""The few hundred characters of a large output that help most."""

import re
from collections.abc import Iterable, Sequence

from offload.errors import LimitExceeded
from offload.json_shape import parse_json, shape
from offload.outline import Entry, outline
from offload.store import Stored
from offload.text import count_lines, counted, fragment, split_line_number, split_lines

DEFAULT_PREVIEW_CHARS = 1000

_LINE_CHARS = 160
_TROUBLE_WORDS = ("error", "err!", "fail", "fatal", "panic", "exception", "traceback", "critical", "not ok", "denied")
_TROUBLE = re.compile(
    r"(?<![\w/.-])(?<!\b0 )(?<!\bno )(?i:errors?|err!|fail(?:ed|ures?|s)?|fatal|panic|exception|traceback|critical"
    r"|not ok|denied)(?![\w/-]|\.\w|[=:] ?0\b)|[a-z](?:Error|Exception)\b"
)
_LOUD = re.compile(r"\b(?:ERROR|FAIL|FAILED|FATAL|CRITICAL|Traceback)\b|(?:[Ee]rror|Exception|panic|fatal)[:\[]")
_COLOUR_OR_NUMBER = re.compile(r"\x1b\[[0-9;]*m|\d+")
_SOURCE_HAS_AN_ENTRY_EVERY = 300


def preview(
    text: str, stored: Stored, *, title: str = "", tool: str | None = None, chars: int = DEFAULT_PREVIEW_CHARS
) -> str:
    """What the model sees in place of an offloaded output. It names `tool` to read more with, or else the file."""
    title = title or f"Output: {counted(count_lines(text), 'line')}"
    lines = [f"[{title}, {len(text)} characters | offloaded, ref={stored.ref}]", excerpt(text, chars)]
    if not stored.whole:
        kept = f"Only its start and end were kept, {stored.size} bytes in all" if stored.size else "None of it was kept"
        lines.append(f"[This output is larger than the store's cap. {kept}.]")
    if tool:
        lines.append(f"[Read more with {tool}: give the ref, and lines, grep, offset or a JSON query.]")
    else:
        lines.append(f"[Read or search the rest in {stored.path}]")
    return "\n".join(lines)


def excerpt(text: str, chars: int = DEFAULT_PREVIEW_CHARS) -> str:
    """The shape of JSON, the outline of source code, or the ends and the failures of anything else."""
    if described := _json_excerpt(text, chars):
        return described
    lines = split_lines(text)
    if len(lines) <= 2:
        return _ends_of_giant_lines(text, chars)
    entries = outline(lines)
    if len(entries) * _SOURCE_HAS_AN_ENTRY_EVERY >= len(lines):
        return _source_excerpt(lines, entries, chars)
    return _log_excerpt(lines, chars)


def _json_excerpt(text: str, chars: int) -> str:
    if not text[:100].lstrip().startswith(("{", "[")):
        return ""
    try:
        value = parse_json(text)
    except (ValueError, LimitExceeded):
        return ""
    shown = _within(chars * 3 // 4, (fragment(line, chars // 2) for line in shape(value)))
    return "\n".join(["JSON:", *shown, _ends_of_giant_lines(text, chars - _size(shown))])


def _ends_of_giant_lines(text: str, chars: int) -> str:
    half = chars // 2
    head, tail = (fragment(" ".join(end.split()), half) for end in (text[:half], text[-half:]))
    return f"{head}\n...\n{tail}"


def _source_excerpt(lines: Sequence[str], entries: Sequence[Entry], chars: int) -> str:
    numbers = range(1, len(lines) + 1)
    head = _within(chars // 10, _numbered(lines, numbers[:5], chars // 12))
    tail = _within(chars // 12, _numbered(lines, reversed(numbers[-3:]), chars // 16))[::-1]
    room = chars - _size(head) - _size(tail)
    signatures = [f"{entry.number}: {fragment(entry.line, _LINE_CHARS)}" for entry in entries[:room]]
    body = signatures if _size(signatures) <= room else [_names_only(entries, room)]
    return "\n".join([*head, "... outline:", *body, "...", *tail])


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


def _log_excerpt(lines: Sequence[str], chars: int) -> str:
    numbers = range(1, len(lines) + 1)
    width = min(_LINE_CHARS, chars // 5)
    trouble = _trouble(lines)
    shown = dict(zip(trouble, _within(chars // 2, _numbered(lines, trouble, width)), strict=False))
    each_end = (chars - _size(shown.values())) // 2
    for end in (numbers, numbers[::-1]):
        shown.update(zip(end, _within(each_end, _numbered(lines, end, width)), strict=False))
    return "\n".join(shown[n] if n == 1 or n - 1 in shown else f"...\n{shown[n]}" for n in sorted(shown))


def _trouble(lines: Sequence[str]) -> list[int]:
    """The numbers of failure lines: one of each kind, the unmistakable ones first."""
    first_of_kind: dict[str, int] = {}
    for number, line in enumerate(lines, 1):
        lowered = line[:1000].lower()
        # The plain search is many times faster than the pattern, and clears most lines.
        for word in _TROUBLE_WORDS:
            if word in lowered:
                kind = _COLOUR_OR_NUMBER.sub(lambda match: "0" if match[0] == "0" else "", line[:1000])
                if kind not in first_of_kind and _TROUBLE.search(kind):
                    first_of_kind[kind] = number
                break
    return [first_of_kind[kind] for kind in sorted(first_of_kind, key=lambda kind: not _LOUD.search(kind))]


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
