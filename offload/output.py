"""An output, and the reference that its content gives it."""

import re
from dataclasses import dataclass

from xxhash import xxh3_128_hexdigest

from offload.errors import LimitExceeded, UnknownReference
from offload.text import quote, to_bytes

MAX_OUTPUT_CHARS = 256_000_000
REFERENCE_CHARS = 12
_AS_TYPED = re.compile(r"\W*(?:ref(?:erence)?\W+)?([0-9a-z][0-9a-z ]{0,63})\W*")
_IN_HEADER_OR_PATH = re.compile(rf"\bref=([0-9a-f]{{{REFERENCE_CHARS}}})\b|\b([0-9a-f]{{{REFERENCE_CHARS}}})\.txt\W*$")


@dataclass(frozen=True, slots=True)
class Output:
    """What a call returned. `origin` names the call, and `images` are data URLs."""

    text: str
    origin: str = ""
    images: tuple[str, ...] = ()
    whole: bool = True

    @property
    def content(self) -> str:
        """The text, then one line for each image."""
        return "\n".join([self.text, *(image.replace("\n", "") for image in self.images)])

    @property
    def ref(self) -> str:
        return address(to_bytes(self.content))[:REFERENCE_CHARS]


def address(data: bytes) -> str:
    return xxh3_128_hexdigest(data)


def check_size(text: str) -> None:
    if len(text) > MAX_OUTPUT_CHARS:
        raise LimitExceeded(f"An output of {len(text):,} characters is over the limit of {MAX_OUTPUT_CHARS:,}.")


def parse_reference(typed: str) -> str:
    """Take a reference as a model may type it: quoted, with `ref=`, with spaces, in capitals, or in its header."""
    if match := _IN_HEADER_OR_PATH.search(typed[:1000].lower()):
        return match[1] or match[2]
    match = _AS_TYPED.fullmatch(typed[:200].lower())
    if not match:
        raise UnknownReference(f"{quote(typed)} is not a reference. Copy the id after 'ref=' in a stub or preview.")
    return match[1].replace(" ", "")
