"""Reading documents and notes into entries. The parser loads on first use, since most loops do not need it."""

import re
import textwrap
from collections.abc import Iterator
from pathlib import Path

from stubble.catalog.entries import Entry, Kind
from stubble.errors import ConfigError

MAX_FILE_BYTES = 2_000_000
# A longer section is split, so that the part that matches can go in without the rest.
_SECTION_CHARS = 2000
FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?)^---[ \t]*$", re.DOTALL | re.MULTILINE)


def files_in(folder: Path, pattern: str) -> list[Path]:
    """Hidden files are left out. So are links that lead out of the folder, since a model may write to it."""
    inside = (path for path in folder.rglob(pattern) if path.is_file() and path.resolve().is_relative_to(folder))
    return sorted(path for path in inside if not any(part[0] == "." for part in path.relative_to(folder).parts))


def text_of(path: Path, max_bytes: int = MAX_FILE_BYTES) -> str:
    try:
        if path.stat().st_size > max_bytes:
            raise ConfigError(f"{path} is larger than {max_bytes:,} bytes. Split it into smaller files.")
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise ConfigError(f"{path} cannot be read: {error.strerror}.") from error
    except UnicodeDecodeError:
        text = None
    if text is None or "\0" in text:
        raise ConfigError(f"{path} is not UTF-8 text. Save it as UTF-8.")
    return text


def sections_of(text: str, file: str, kind: Kind) -> Iterator[Entry]:
    lines = text.split("\n")
    headings: dict[int, str] = {}
    start = body = 0
    for line, next_body, level, title in [*_headings(text), (len(lines), 0, 0, "")]:
        if "".join(lines[body:line]).strip():
            titles = (file, *headings.values())
            parts = _parts("\n".join(lines[start:line]).strip())
            for number, part in enumerate(parts, 1):
                name = " > ".join(titles) + (f" (part {number})" if len(parts) > 1 else "")
                yield Entry(name, kind, part, titles)
        headings = {above: each for above, each in headings.items() if above < level} | {level: title}
        start, body = line, next_body


def _headings(text: str) -> Iterator[tuple[int, int, int, str]]:
    """Each heading's first line, the line after it, its level and its title."""
    from markdown_it import MarkdownIt

    # To Markdown, the line that closes front matter would underline a heading.
    if front := FRONT_MATTER.match(text):
        text = "\n" * front[0].count("\n") + text[front.end() :]
    tokens = MarkdownIt().disable("inline").parse(text)
    for number, token in enumerate(tokens):
        if token.type == "heading_open" and token.level == 0 and token.map:
            yield token.map[0], token.map[1], int(token.tag[1]), " ".join(tokens[number + 1].content.split())


def _parts(section: str) -> list[str]:
    """Split between paragraphs where possible, else between lines, else between words."""
    parts = [""]
    for paragraph in re.split(r"(?<=\n\n)", section):
        for line in [paragraph] if len(paragraph) <= _SECTION_CHARS else paragraph.splitlines(keepends=True):
            is_short = len(line) <= _SECTION_CHARS
            for piece in [line] if is_short else textwrap.wrap(line, _SECTION_CHARS, drop_whitespace=False):
                # A heading alone is too short to be a part.
                if len(parts[-1]) + len(piece) > _SECTION_CHARS and len(parts[-1]) > _SECTION_CHARS // 10:
                    parts.append("")
                parts[-1] += piece
    return [part.strip("\n") for part in parts if part.strip()]
