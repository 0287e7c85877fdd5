"""An output, and the reference that its content gives it."""

from dataclasses import dataclass

from xxhash import xxh3_128_hexdigest

from offload.errors import LimitExceeded
from offload.references import REFERENCE_CHARS
from offload.references import parse_reference as parse_reference
from offload.text import to_bytes

MAX_OUTPUT_CHARS = 256_000_000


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
