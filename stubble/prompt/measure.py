"""Parsing a message once, into its blocks, their sizes in units, and digests that ignore cache markers."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from cachestake.adapters.blocks import has_marker
from offload import estimate_tokens
from offload.output import check_size
from offload.text import to_bytes
from stubble.errors import ConfigError
from stubble.formats import Format
from stubble.formats.neutral import Block, Envelope, Message, Role
from stubble.formats.plain import Json, digest, dumps, flattened_text, plain
from stubble.prompt.media import IMAGE_UNITS, SEAL_CHARS_PER_UNIT, MediaMeter, holds_media

if TYPE_CHECKING:
    from tiktoken import Encoding

Count = Callable[[str], int]

# tiktoken panics on a very long run of spaces, in a way that `except Exception` does not catch.
_CHUNK_CHARS = 65_536
_BLOCK_UNITS = {"call": 12, "result": 10}
_OTHER_BLOCK_UNITS = 4


@dataclass(slots=True)
class ParsedMessage:
    """`snapshot` is stubble's private copy. `wire` is handed to the caller, who may have changed it since.

    `text_units` are those of each block's text alone. `unsized` are the digests of the parts that are not text, whose
    size is therefore a guess.
    """

    snapshot: Json
    neutral: Message
    block_digests: tuple[str, ...]
    block_units: tuple[int, ...]
    text_units: tuple[int, ...]
    digest: str
    units: int
    marked: bool
    size_in_bytes: int
    unsized: tuple[str, ...]
    wire: Json | None = None

    @property
    def role(self) -> Role:
        """The part that the message plays in the dialogue, whatever the format calls it."""
        return self.neutral.acts_as or self.neutral.role

    @property
    def guessed_units(self) -> int:
        """Those of the blocks that hold media, apart from their text."""
        sizes = zip(self.neutral.blocks, self.block_units, self.text_units, strict=True)
        return sum(max(0, units - text) for block, units, text in sizes if block.images or holds_media(block.opaque))

    def outgoing(self) -> Json:
        if self.wire is None or self.wire != self.snapshot:
            self.wire = plain(self.snapshot)
        return self.wire


@dataclass(frozen=True)
class Head:
    """The loaded tools and the system prompt: their digests in order, and their sizes."""

    envelope: Envelope
    tools: dict[str, str]
    system: list[str]
    tool_units: int
    system_units: int
    size_in_bytes: int

    @property
    def units(self) -> int:
        return self.tool_units + self.system_units


@dataclass(frozen=True)
class Meter:
    format: Format
    count: Count
    extra_units: Mapping[str, int] = field(default_factory=dict)
    observations: str = "off"

    def parse(self, snapshot: Json) -> ParsedMessage:
        message = self.format.read(snapshot)
        for block in message.blocks:
            check_size(block.text)
        digests = tuple(map(_digest, message.blocks))
        text_units = tuple(self.count(block.text) for block in message.blocks)
        units = tuple(map(self._units, message.blocks, text_units))
        return ParsedMessage(
            snapshot,
            message,
            digests,
            units,
            text_units,
            digest(message.role, *digests),
            units=sum(units) + sum(map(self.units, message.extras)),
            marked=has_marker(snapshot),
            size_in_bytes=len(to_bytes(dumps(snapshot))),
            unsized=tuple(filter(None, map(_unsized_digest, message.blocks))),
        )

    def head(self, envelope: Envelope, known: Head | None) -> Head:
        if known and _head_of(known.envelope) == _head_of(envelope):
            return known
        # A deferred tool is outside the cached prefix, so adding one changes nothing.
        written, deferred = {name: dumps(tool) for name, tool in envelope.tools.items()}, envelope.deferred_tools
        loaded = {name: text for name, text in written.items() if name not in deferred}
        return Head(
            envelope,
            tools={name: digest(text) for name, text in loaded.items()},
            system=[_digest(block) for block in envelope.system],
            tool_units=sum(map(self.count, loaded.values())),
            system_units=sum(map(self.units, envelope.system)),
            size_in_bytes=sum(map(len, [*written.values(), *(block.text for block in envelope.system)])),
        )

    def units(self, block: Block) -> int:
        return self._units(block, self.count(block.text))

    def _units(self, block: Block, text_units: int) -> int:
        if block.by_program:
            return 0
        units = text_units
        if self.extra_units:
            units += self.extra_units.get(_unsized_digest(block), 0)
        if block.kind in ("thinking", "compaction"):
            units = max(units, len(str(block.opaque or "")) // SEAL_CHARS_PER_UNIT)
        elif block.kind == "call":
            units += self.argument_units(block.arguments) + self.count(block.tool)
        elif block.opaque is not None:
            units += MediaMeter(self.count, self.format.pdf_page_tokens).units(block.opaque)
        return units + IMAGE_UNITS * len(block.images) + _BLOCK_UNITS.get(block.kind, _OTHER_BLOCK_UNITS)

    def argument_units(self, arguments: Any) -> int:
        return self.count("\n".join(flattened_text(arguments)))


def counter(tokenizer: str | Count) -> Count:
    if callable(tokenizer):
        return tokenizer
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


def _unsized_digest(block: Block) -> str:
    if block.kind in ("result", "other") and (block.opaque or block.images):
        return digest(dumps(block.opaque), *block.images)
    return ""


def _digest(block: Block) -> str:
    block, rest = block.identity or block, ""
    if block.arguments or block.opaque:
        rest = dumps([block.arguments, block.opaque], sort_keys=True)
    outcome = "failed" if block.failed else ""
    return digest(block.kind, block.text, block.call_id, block.tool, rest, outcome, *block.images)
