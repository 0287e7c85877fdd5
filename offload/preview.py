"""What the model sees in place of a large output: a header, an excerpt, and how to read the rest."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from offload.json_text import readable
from offload.numbering import first_line_of
from offload.pdf import pdfs_in
from offload.previews import DEFAULT_PREVIEW_CHARS, excerpt
from offload.references import cite
from offload.text import count_lines, counted

if TYPE_CHECKING:
    from offload.store import Stored

__all__ = ["DEFAULT_PREVIEW_CHARS", "excerpt", "preview"]

_STRINGS_NOTE = "(Line numbers count the lines inside JSON strings.)"


def preview(
    text: str,
    stored: "Stored",
    *,
    title: str = "",
    tool: str | None = None,
    chars: int = DEFAULT_PREVIEW_CHARS,
    names: str | Callable[[str], str] = "",
    source: bool = False,
) -> str:
    """The last line names `tool` to read more with, or else the stored file.

    `names` is one more line to show after the excerpt. The caller has made it safe to show. A function is given
    the lines before that one, so that it can leave out what they already show. `source` says that the output
    will be read back as it came, as a file that is to be edited must be.
    """
    title = title or f"Output: {counted(count_lines(text), 'line')}"
    lines = [f"[{title}, {len(text)} characters | offloaded, {cite(stored.ref)}]"]
    if tool:  # It takes the numbers that the title gives.
        lines.append(excerpt(text, chars, first_line_of(text, title), source=source))
    else:
        lines.append(_excerpt_of_file(text, chars, source))
    if callable(names):
        names = names("\n".join(lines))
    if names:
        lines.append(names)
    if not stored.whole:
        kept = "None of it was kept"
        if stored.size:
            kept = f"Only its start and end were kept, {stored.size} bytes in all"
        lines.append(f"[This output is larger than the store's cap. {kept}.]")
        if not stored.size:
            return "\n".join(lines)
    if tool and any(pdfs_in(text)):
        lines.append(f"[Read more with {tool}: give the ref, and pages, search or grep.]")
    elif tool:
        lines.append(f"[Read more with {tool}: give the ref, and lines, grep, offset or a JSON query.]")
    elif stored.path:
        part = f"lines {stored.lines[0]}-{stored.lines[1]} of " if stored.lines else ""
        lines.append(f"[Read or search the rest in {part}{stored.path}]")
    return "\n".join(lines)


def _excerpt_of_file(text: str, chars: int, source: bool) -> str:
    """It has the line numbers of the stored file, but for the lines inside JSON strings, which the file lacks."""
    if readable(text).strings and chars > 4 * len(_STRINGS_NOTE):
        return f"{excerpt(text, chars - len(_STRINGS_NOTE), source=source)}\n{_STRINGS_NOTE}"
    return excerpt(text, chars, source=True)
