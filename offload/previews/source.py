"""Source code or Markdown: its outline, between its first and last lines."""

from collections.abc import Sequence

from offload.previews.failures import failures, is_report
from offload.previews.lines import Lines, size, spread, within
from offload.previews.log import failure_lines
from offload.previews.outline import Heading, definitions, markdown_headings, outside_fences
from offload.text import fragment

_FEWEST_HEADINGS = 3
_SOURCE_HAS_A_HEADING_EVERY = 300
_LOG_HAS_A_REPORT_EVERY = 10
_RARE = 2
_SAMPLES = 200
_SAMPLE_LINES = 100


def source_excerpt(lines: Lines, chars: int) -> str:
    prose = outside_fences(lines.content) if "```" in lines.text or "~~~" in lines.text else lines.content
    headings = _outline(prose)
    if not headings:
        return ""
    found = failures(lines.content).examples
    reports = [failure for failure in found if is_report(lines.content[failure.position])]
    # A test log quotes the definitions that failed, and is a log all the same.
    if reports and sum(map(is_report, prose)) * _LOG_HAS_A_REPORT_EVERY >= len(headings):
        return ""
    # Source mentions errors all the time, so only reports and rare mentions are worth the outline's room.
    failed = failure_lines(lines, found if len(found) <= _RARE else reports, chars // 4)
    indices = range(len(lines))
    head = within(chars // 10, lines.numbered(indices[:5], chars // 12))
    tail = within(chars // 12, lines.numbered(reversed(indices[-3:]), chars // 16))[::-1]
    failing = ["... failures:", *failed.values()] if failed else []
    body = outline_lines(lines, headings, chars - size(head) - size(tail) - size(failing))
    return "\n".join([*head, "... outline:", *body, *failing, "...", *tail])


def outline_lines(lines: Lines, headings: Sequence[Heading], room: int) -> list[str]:
    """Each heading on its own line if all fit. Otherwise names alone, the outer before the inner, thinned evenly."""
    whole = within(room, (f"{lines.label(heading.position)}: {fragment(heading.line, 160)}" for heading in headings))
    if len(whole) == len(headings):
        return whole
    chosen: list[tuple[int, str]] = []
    for depth in sorted({heading.depth for heading in headings}):
        level = [heading for heading in headings if heading.depth == depth]
        labels = [f"{lines.label(heading.position)}: {fragment(heading.name, 60)}," for heading in level]
        chosen += [(level[n].position, labels[n]) for n in spread(room, labels)]
        if (room := room - size(labels)) < 0:
            break
    more = f" and {len(headings) - len(chosen)} more" if len(chosen) < len(headings) else ""
    return [" ".join(label for _, label in sorted(chosen)).rstrip(",") + more]


def _outline(lines: Sequence[str]) -> list[Heading]:
    """Empty unless the text is mostly source or Markdown. A sample settles that for a large log."""
    if len(lines) > 2 * _SAMPLES * _SAMPLE_LINES:
        starts = range(0, len(lines), len(lines) // _SAMPLES)
        if not _outline([line for start in starts for line in lines[start : start + _SAMPLE_LINES]]):
            return []
    fewest = max(_FEWEST_HEADINGS, sum(map(bool, lines)) / _SOURCE_HAS_A_HEADING_EVERY)
    for find in (definitions, markdown_headings):
        if len(headings := find(lines)) >= fewest:
            return headings
    return []
