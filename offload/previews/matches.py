"""The output of grep and its like: which files match, and how often."""

import re
from collections import Counter
from collections.abc import Sequence

from offload.previews.failures import failures
from offload.previews.folders import by_folder, short_path
from offload.previews.lines import Lines, within
from offload.previews.log import summary_and_ends
from offload.search_output import CONTEXT_LINE, FILE_HEADING, LIKELY_MATCH, UNDER_FILE_HEADING
from offload.text import counted

_LEAST_SHARE = 0.8


def matches_excerpt(lines: Lines, chars: int) -> str:
    sample = lines.sample
    fitting = sum(any(form.match(line) for form in (LIKELY_MATCH, CONTEXT_LINE, UNDER_FILE_HEADING)) for line in sample)
    if fitting * 2 < len(sample):
        return ""
    if not any(LIKELY_MATCH.match(line) or FILE_HEADING.fullmatch(line) for line in lines.content[:50]):
        return ""
    counts, others = _count(lines.content)
    if len(counts) < 2 or others > (1 - _LEAST_SHARE) * len(lines):
        return ""
    room = chars * 3 // 4
    files = within(room, (f"{short_path(path)} {count}" for path, count in counts.items()))
    heading = f"{counted(counts.total(), 'line')} from {counted(len(counts), 'file')}:"
    summary = [heading, *(files if len(files) == len(counts) else by_folder(counts, room))]
    # A compiler's or a linter's report has the same form, and there the errors matter most.
    loud = [failure for failure in failures(lines.content).examples if failure.loud]
    return summary_and_ends(summary, lines, loud, chars)


def _count(lines: Sequence[str]) -> tuple[Counter[str], int]:
    """The matches in each file, and the number of lines that are neither a match nor its context."""
    counts: Counter[str] = Counter()
    heading, others = "", 0
    for line in lines:
        match = LIKELY_MATCH.match(line)
        if heading and UNDER_FILE_HEADING.match(line):
            counts[heading] += 1
        elif CONTEXT_LINE.match(line) and not (match and match[1] and not re.search(r"\.\w+-\d+-", match[1])):
            continue
        elif match and match.end() < len(line) + bool(match[1]):
            counts[match[1] or match[2]] += 1
        elif FILE_HEADING.fullmatch(line):
            heading = line.removesuffix(":")
        else:
            others += 1
    return counts, others
