"""Source code or Markdown: its outline, between its first and last lines."""

from collections.abc import Sequence

from offload.previews.failures import failures, is_report
from offload.previews.lines import Lines, size, spread, within
from offload.previews.log import failure_lines
from offload.previews.markdown import headings, outside_fences
from offload.previews.outline import Entry, definitions
from offload.text import fragment

_FEWEST_ENTRIES = 3
_SOURCE_HAS_AN_ENTRY_EVERY = 300
_LOG_HAS_A_REPORT_EVERY = 10
_RARE = 2
_SAMPLES = 200
_SAMPLE_LINES = 100


def source_excerpt(lines: Lines, chars: int) -> str:
    prose = outside_fences(lines.content) if "```" in lines.text or "~~~" in lines.text else lines.content
    entries = _outline(prose)
    if not entries:
        return ""
    found = failures(lines.content).examples
    reports = [failure for failure in found if is_report(lines.content[failure.position])]
    # A test log quotes the definitions that failed, and is a log all the same.
    if reports and sum(map(is_report, prose)) * _LOG_HAS_A_REPORT_EVERY >= len(entries):
        return ""
    # Source mentions errors all the time, so only reports and rare mentions are worth the outline's room.
    failed = failure_lines(lines, found if len(found) <= _RARE else reports, chars // 4)
    indices = range(len(lines))
    head = within(chars // 10, lines.numbered(indices[:5], chars // 12))
    tail = within(chars // 12, lines.numbered(reversed(indices[-3:]), chars // 16))[::-1]
    failing = ["... failures:", *failed.values()] if failed else []
    body = outline_lines(lines, entries, chars - size(head) - size(tail) - size(failing))
    return "\n".join([*head, "... outline:", *body, *failing, "...", *tail])


def outline_lines(lines: Lines, entries: Sequence[Entry], room: int) -> list[str]:
    """Each entry on its own line if all fit. Otherwise names alone, the outer before the inner, thinned evenly."""
    whole = within(room, (f"{lines.label(entry.position)}: {fragment(entry.line, 160)}" for entry in entries))
    if len(whole) == len(entries):
        return whole
    chosen: list[tuple[int, str]] = []
    for depth in sorted({entry.depth for entry in entries}):
        level = [entry for entry in entries if entry.depth == depth]
        labels = [f"{lines.label(entry.position)}: {fragment(entry.name, 60)}," for entry in level]
        chosen += [(level[n].position, labels[n]) for n in spread(room, labels)]
        if (room := room - size(labels)) < 0:
            break
    more = f" and {len(entries) - len(chosen)} more" if len(chosen) < len(entries) else ""
    return [" ".join(label for _, label in sorted(chosen)).rstrip(",") + more]


def _outline(lines: Sequence[str]) -> list[Entry]:
    """Empty unless the text is mostly source or Markdown. A sample settles that for a large log."""
    if len(lines) > 2 * _SAMPLES * _SAMPLE_LINES:
        starts = range(0, len(lines), len(lines) // _SAMPLES)
        if not _outline([line for start in starts for line in lines[start : start + _SAMPLE_LINES]]):
            return []
    fewest = max(_FEWEST_ENTRIES, sum(map(bool, lines)) / _SOURCE_HAS_AN_ENTRY_EVERY)
    return next((entries for find in (definitions, headings) if len(entries := find(lines)) >= fewest), [])
