"""The forms of line that grep and its like print. Previews and stubs both read them.

A preview only summarises, so it takes any likely line for a match. A stub states its counts as fact, so it takes only
a line that has a number.
"""

import re

_DRIVE = r"(?:[A-Za-z]:\\)?"
_PATH = r"[^:\s][^:]{0,400}"
_NUMBER = r"\d{1,9}"
# A path is told from other text by a folder or an extension ahead of the first colon.
_START_OF_FILE = rf"{_DRIVE}(?=[^:]{{0,400}}?(?:[A-Za-z.][/\\]|\.[A-Za-z]))"

# `file:12:text`
NUMBERED_MATCH = re.compile(rf"({_DRIVE}{_PATH}):({_NUMBER}):")
# `file:12:text` or `file:text`. A test's id (`file::name`), a URL and the `file:12` of `grep -c` are no matches.
LIKELY_MATCH = re.compile(
    rf"({_START_OF_FILE}{_PATH}|[A-Z][a-z]*file):{_NUMBER}:(?!\d\d\b(?!:))"
    rf"|({_START_OF_FILE}[^:\s\"'(]{{1,400}}):(?!:|//|\d+$)"
)
# `12:match` or `13-context`, from a search of one file.
LINE_OF_ONE_FILE = re.compile(rf"({_NUMBER})([:-])")

# `file-13-context`, `13-context`, or what parts one group of lines from the next.
CONTEXT_LINE = re.compile(rf"--$|[^:\s]{{1,400}}?-{_NUMBER}-|{_NUMBER}-|$")
# Each place where the file's name could end in `file-13-context`, since a name may hold such a number too.
CONTEXT_NUMBER = re.compile(rf"(?=-{_NUMBER}-)")

# Ripgrep can name a file once, above its numbered lines.
FILE_HEADING = re.compile(rf"{_START_OF_FILE}{_PATH}:?")
UNDER_FILE_HEADING = re.compile(rf"\s{{0,8}}(?:Line )?{_NUMBER}:")
# A file's path and nothing else, as from `grep -l`.
LISTED_FILE = re.compile(rf"(?=[^./\\]*[./\\])(?=[^A-Za-z]*[A-Za-z]){_DRIVE}[^\s:]*[^\s:/\\]")
