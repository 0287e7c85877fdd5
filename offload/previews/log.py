"""A log, or any text of no other kind: its two ends, and the failures between them."""

from collections.abc import Mapping, Sequence

from offload.previews.failures import Failure, failures
from offload.previews.lines import LINE_CHARS, Lines, size, within
from offload.text import defuse, fragment, printable

_COUNT_CHARS = 55


def log_excerpt(lines: Lines, chars: int) -> str:
    found = failures(lines.content)
    failed = failure_lines(lines, found.examples, chars // 2)
    room = chars
    if len(found.indices) > len(failed):  # A line will say how many failures are left out.
        room -= _COUNT_CHARS
    shown = _ends(lines, failed, room)
    left_out = len(found.indices - shown.keys())
    excerpt = _joined(shown)
    if left_out and chars > _COUNT_CHARS:
        excerpt.insert(0, f"({left_out} of {len(found.indices)} failure-like lines not shown)")
    return "\n".join(excerpt)


def summary_and_ends(summary: Sequence[str], lines: Lines, found: Sequence[Failure], chars: int) -> str:
    """A summary of the whole text, then its failures and its ends in the room that is left."""
    room = chars - size(summary)
    return "\n".join([*summary, *_joined(_ends(lines, failure_lines(lines, found, room * 2 // 3), room))])


def giant_lines_excerpt(lines: Lines, chars: int) -> str:
    if len(lines) > 2:
        return ""
    inside = [failure for failure in failures(lines.content).examples if failure.loud and failure.column]
    return _ends_of_text(lines.text, chars, list(failure_lines(lines, inside, chars // 3).values()))


def _ends_of_text(text: str, chars: int, between: Sequence[str]) -> str:
    """The first and last characters, whatever lines they fall on."""
    half = max(2, (chars - size(between)) // 2)
    head, tail = (defuse(" ".join(printable(end).split())) for end in (text[: half * 8], text[-half * 8 :]))
    if max(len(text), len(head)) <= 2 * half:
        return head
    return "\n...\n".join([head[:half], *between, tail[-half:]])


def failure_lines(lines: Lines, found: Sequence[Failure], room: int) -> dict[int, str]:
    """As many of the failures as fit, by their index."""
    width = max(1, min(LINE_CHARS, room * 2 // 3))

    def shown(failure: Failure) -> str:
        index, column, _ = failure
        if not column:
            return next(lines.numbered([index], width))
        words = lines.content[index][column : column + 2 * width].split()
        return f"{lines.label(index)}: …{fragment(' '.join(words), width)}"

    return dict(zip((failure.position for failure in found), within(room, map(shown, found)), strict=False))


def _ends(lines: Lines, failed: Mapping[int, str], chars: int) -> dict[int, str]:
    each_end, width = (chars - size(failed.values())) // 2, max(20, min(LINE_CHARS, chars // 5))
    shown: dict[int, str] = {}
    for end in (range(len(lines)), range(len(lines))[::-1]):
        shown.update(zip(end, within(each_end, lines.numbered(end, width)), strict=False))
    return {**shown, **failed}


def _joined(shown: Mapping[int, str]) -> list[str]:
    return [shown[index] if not index or index - 1 in shown else f"...\n{shown[index]}" for index in sorted(shown)]
