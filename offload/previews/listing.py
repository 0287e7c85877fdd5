"""A list of paths, as from `find` or a glob: its folders, and how many files each holds."""

import re
from collections import Counter

from offload.previews.failures import failures
from offload.previews.folders import by_folder
from offload.previews.lines import Lines
from offload.previews.log import summary_and_ends
from offload.text import counted

# A sentence can hold a slash too, so a path with spaces must start like a path or end in an extension.
_PATH = re.compile(r"(?=.{1,1000}$)(?:[A-Za-z]:)?(?=[^:]*$)(?:\S+|\.{0,2}[/\\].*|\S.*\.[A-Za-z]\w{0,7})")
_LEAST_SHARE = 0.8


def listing_excerpt(lines: Lines, chars: int) -> str:
    sample = [line for line in lines.sample if line]
    folders = [re.split(r"[/\\]", line)[0] for line in sample if _PATH.fullmatch(line) and re.search(r"[/\\]", line)]
    # Paths share their folders, which lines of base64 do not.
    if len(folders) * 2 <= len(sample) or len(set(folders)) * 2 > len(folders):
        return ""
    is_path = [bool(_PATH.fullmatch(line)) for line in lines.content]
    if sum(is_path) < _LEAST_SHARE * sum(map(bool, lines.content)):
        return ""
    paths = Counter(line for line, listed in zip(lines.content, is_path, strict=True) if listed)
    others = ["" if listed else line for line, listed in zip(lines.content, is_path, strict=True)]
    # `find` also lists each folder itself, which is no file in it.
    parents = {path[: max(path.rfind("/"), path.rfind("\\"), 0)] for path in paths}
    files = {path: count for path, count in paths.items() if path.rstrip("/\\") not in parents} or paths
    summary = [f"{counted(sum(files.values()), 'path')}, by folder:", *by_folder(files, chars * 2 // 3)]
    return summary_and_ends(summary, lines, failures(others).examples, chars)
