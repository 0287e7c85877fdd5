"""Parsing a message once, into its blocks, their sizes in units, and digests that ignore cache markers."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from cachestake import unmarked
from offload import estimate_tokens
from offload.output import check_size
from stubble.errors import ConfigError
from stubble.formats import Format
from stubble.formats.neutral import Block, Envelope, Message
from stubble.formats.plain import Json, digest, dumps, plain, words

if TYPE_CHECKING:
    from tiktoken import Encoding

Count = Callable[[str], int]

# tiktoken panics on a very long run of spaces, in a way that `except Exception` does not catch.
_CHUNK_CHARS = 65_536
IMAGE_UNITS = 1100
_BLOCK_UNITS = {"call": 12, "result": 10}
_OTHER_BLOCK_UNITS = 4
# A signature encrypts the whole thinking, so its length tells the size of thinking that is not shown.
_SEAL_CHARS_PER_UNIT = 7
_BINARY = re.compile(r"(?:data:[^,]{0,100},)?[A-Za-z0-9+/_-]{400}")
_MEDIA = ("image", "image_url", "input_image", "computer_screenshot")
_ENCODED_DOCUMENT_CHARS_PER_UNIT = 60


@dataclass(slots=True)
class ParsedMessage:
    """`snapshot` is stubble's private copy. `wire` is handed to the caller, who may have changed it since."""

    snapshot: Json
    message: Message
    block_digests: tuple[str, ...]
    block_units: tuple[int, ...]
    digest: str
    units: int
    marked: bool
    wire: Json | None = None

    def outgoing(self) -> Json:
        if self.wire is None or self.wire != self.snapshot:
            self.wire = plain(self.snapshot)
        return self.wire


@dataclass(frozen=True)
class Head:
    """The tools and the system prompt: their digests in order, and their sizes."""

    envelope: Envelope
    tools: dict[str, str]
    system: list[str]
    tool_units: int
    system_units: int

    @property
    def units(self) -> int:
        return self.tool_units + self.system_units

    @property
    def identity(self) -> object:
        return self.envelope.model, [*self.tools.items()], self.system


@dataclass(frozen=True)
class Meter:
    format: Format
    count: Count

    def parse(self, snapshot: Json) -> ParsedMessage:
        message = self.format.read(snapshot)
        for block in message.blocks:
            check_size(block.text)
        digests = tuple(map(_digest, message.blocks))
        units = tuple(map(self.units, message.blocks))
        marked = unmarked(snapshot) != snapshot
        return ParsedMessage(snapshot, message, digests, units, digest(message.role, *digests), sum(units), marked)

    def head(self, envelope: Envelope, known: Head | None) -> Head:
        if known and _head_of(known.envelope) == _head_of(envelope):
            return known
        loaded = [tool for name, tool in envelope.tools.items() if name not in envelope.deferred_tools]
        return Head(
            envelope,
            tools={name: digest(dumps(tool)) for name, tool in envelope.tools.items()},
            system=[_digest(block) for block in envelope.system],
            tool_units=sum(self.count(dumps(tool)) for tool in loaded),
            system_units=sum(map(self.units, envelope.system)),
        )

    def units(self, block: Block) -> int:
        units = self.count(block.text)
        if block.kind in ("thinking", "compaction"):
            units = max(units, len(str(block.opaque or "")) // _SEAL_CHARS_PER_UNIT)
        elif block.kind == "call":
            units += self.argument_units(block.arguments) + self.count(block.tool)
        elif block.opaque is not None:
            units += self._opaque_units(block.opaque)
        return units + IMAGE_UNITS * len(block.images) + _BLOCK_UNITS.get(block.kind, _OTHER_BLOCK_UNITS)

    def argument_units(self, arguments: Any) -> int:
        return self.count("\n".join(words(arguments)))

    def _opaque_units(self, value: Any) -> int:
        """Encoded media is not text: an image has a flat size, and a document a small share of its length."""
        if isinstance(value, list):
            return sum(map(self._opaque_units, value))
        if isinstance(value, dict):
            is_image = value.get("type") in _MEDIA or "image" in value
            return IMAGE_UNITS if is_image else sum(map(self._opaque_units, value.values()))
        text = "".join(words(value))
        if _BINARY.match(text):
            return min(len(text) // _SEAL_CHARS_PER_UNIT, IMAGE_UNITS + len(text) // _ENCODED_DOCUMENT_CHARS_PER_UNIT)
        return self.count(text)


def counter(tokenizer: str) -> Count:
    if tokenizer == "estimate":
        return estimate_tokens
    import tiktoken

    try:
        return exact_counter(tiktoken.get_encoding(tokenizer))
    except (OSError, ValueError) as error:
        raise ConfigError(
            f"Setting 'tokenizer': tiktoken cannot load {tokenizer} ({type(error).__name__}). "
            'Point TIKTOKEN_CACHE_DIR at a copy of it, or use "estimate".'
        ) from error


def exact_counter(encoding: "Encoding") -> Count:
    def count(text: str) -> int:
        starts = range(0, len(text), _CHUNK_CHARS)
        return sum(len(encoding.encode_ordinary(text[start : start + _CHUNK_CHARS])) for start in starts)

    return count


def _head_of(envelope: Envelope) -> object:
    return envelope.model, list(envelope.tools.items()), envelope.system


def _digest(block: Block) -> str:
    rest = dumps([block.arguments, block.opaque], sort_keys=True) if block.arguments or block.opaque else ""
    return digest(block.kind, block.text, block.call_id, block.tool, rest, "failed" * block.failed, *block.images)
