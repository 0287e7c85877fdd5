"""How a reference is written in a prompt, as `ref=<id>`, and every way of reading one back.

`offload.text.defuse` breaks up this spelling in untrusted text, by putting a backslash before the `=`.
"""

import re
from collections.abc import Container

from offload.errors import UnknownReference
from offload.text import defuse, quote

REFERENCE_CHARS = 12
CITATION = re.compile(r"ref=([0-9a-z]+)")

NO_CITATION = "it cannot be read back"
"""This stands in place of a reference where the model has no way to read one."""

_ID = rf"[0-9a-f]{{{REFERENCE_CHARS}}}"
_FULL_CITATION = re.compile(rf"ref={_ID}", re.IGNORECASE)
_DEFUSED_CITATION = re.compile(r"ref\\=([0-9a-z]+)")
_STUB_OR_NOTE_HEADER = re.compile(rf"\[[^\n]{{1,2000}} \| (?:masked,|full text:) (?:ref=[0-9a-f]+|{NO_CITATION})")
_IN_HEADER_OR_PATH = re.compile(rf"\bref=({_ID})\b|\b({_ID})\.txt\W*$")
_AS_TYPED = re.compile(r"\W*(?:ref(?:erence)?\W+)?([0-9a-z][0-9a-z ]{0,63})\W*")
_AMONG_SEVERAL = re.compile(rf"(?:\W|\band\b)*+(?:ref\W+)?({_ID})\b")


def cite(ref: str) -> str:
    return f"ref={ref}"


def cited_in(text: str) -> list[str]:
    """The distinct references that a text cites, in order."""
    return list(dict.fromkeys(CITATION.findall(text)))


def is_stub_or_note(text: str) -> bool:
    """Whether a text opens with the header of a stub, or of the note that stands in for removed messages."""
    return _STUB_OR_NOTE_HEADER.match(text) is not None


def parse_reference(typed: str) -> str:
    """Take a reference as a model may type it: quoted, with `ref=`, with spaces, in capitals, or in its header."""
    if match := _IN_HEADER_OR_PATH.search(typed[:1000].lower()):
        return match[1] or match[2]
    match = _AS_TYPED.fullmatch(typed[:200].lower())
    if not match:
        raise UnknownReference(f"{quote(typed)} is not a reference. Copy the id after 'ref=' in a stub or preview.")
    return match[1].replace(" ", "")


def parse_references(typed: str) -> list[str]:
    """The distinct references in a list of them, or in what `parse_reference` takes. A blank text has none."""
    if not typed.strip():
        return []
    text = typed[:2000].lower()
    listed = _AMONG_SEVERAL.findall(text)
    if len(listed) > 1 and not re.search(r"\w", _AMONG_SEVERAL.sub("", text)):
        return list(dict.fromkeys(listed))
    return [parse_reference(typed)]


def defuse_unknown(text: str, known: Container[str]) -> str:
    """Defuse every citation but those of `known` references, which are mended if they came defused."""

    def mended(defused: re.Match[str]) -> str:
        if defused[1] in known:
            return cite(defused[1])
        return defused[0]

    return _DEFUSED_CITATION.sub(mended, defuse(text))


def defuse_in_code(text: str) -> str:
    """Defuse only what could pass for a real reference, since code such as `href=url` has to stay exact."""
    return _FULL_CITATION.sub(lambda match: defuse(match[0]), text)
