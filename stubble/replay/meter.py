"""A request as a provider meets it: a row of segments, each with a size, a fingerprint and perhaps a marker."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from cachestake import Ttl
from cachestake.adapters.blocks import blocks_of
from offload import estimate_tokens
from stubble.formats import FORMATS, FormatName
from stubble.formats.logged import marker_ttls
from stubble.formats.neutral import Block
from stubble.formats.plain import Json, flattened_text
from stubble.prompt.media import IMAGE_UNITS, SEAL_CHARS_PER_UNIT, MediaMeter

_ROLE_UNITS = 1
_FRAMING_UNITS = {"call": 20, "result": 15}
_OTHER_FRAMING_UNITS = 3


class Segment(NamedTuple):
    """The tools, the system prompt or one message. `units` are `o200k_base` tokens, and `key` ignores markers."""

    key: int
    units: int
    blocks: Sequence[Block]
    text: str
    marker: Ttl | None = None
    thinking: "Thinking | None" = None


class Thinking(NamedTuple):
    """`key` is a fingerprint of a message's thinking, and `rest` is the message without it."""

    key: int
    rest: Segment


class TokenCounter:
    """Each message is measured once, however often it is sent, so a message must not be changed in place."""

    def __init__(self, format: FormatName) -> None:
        self._format = FORMATS[format]
        self._media = MediaMeter(estimate_tokens, self._format.pdf_page_tokens)
        self._by_key: dict[int, Segment] = {}
        # Holding the message keeps its id from passing to another object.
        self._by_identity: dict[int, tuple[Json, Segment]] = {}

    def segments(self, request: Json) -> list[Segment]:
        envelope = self._format.envelope(request)
        tools = [Block("text", word) for tool in envelope.tools.values() for word in flattened_text(tool)]
        return [
            self._segment("tools", tools, {"content": request.get("toolConfig", request).get("tools")}),
            self._segment("system", envelope.system, {"content": request.get("system")}),
            *map(self.message, envelope.messages),
        ]

    def message(self, message: Json) -> Segment:
        if known := self._by_identity.get(id(message)):
            return known[1]
        read = self._format.read(message)
        segment = self._segment(read.role, [*read.extras, *read.blocks], message)
        self._by_identity[id(message)] = message, segment
        return segment

    def units(self, messages: Iterable[Json]) -> int:
        return sum(self.message(message).units for message in messages)

    def block_units(self, block: Block) -> int:
        return estimate_tokens(text_of(block)) + self._unwritten_units(block)

    def _unwritten_units(self, block: Block) -> int:
        """What a block takes beyond its text: framing, media and hidden thinking."""
        units = _FRAMING_UNITS.get(block.kind, _OTHER_FRAMING_UNITS) + IMAGE_UNITS * len(block.images)
        if block.opaque is None:
            return units
        if block.kind != "thinking":
            return units + self._media.units(block.opaque)
        if not block.text:  # Thinking that is not shown is still billed.
            return units + len(str(block.opaque)) // SEAL_CHARS_PER_UNIT
        return units

    def _segment(self, role: str, blocks: Sequence[Block], site: Json) -> Segment:
        key = hash((role, _fingerprint(blocks)))
        if key not in self._by_key:
            text = "\n".join(map(text_of, blocks))
            units = _ROLE_UNITS + estimate_tokens(text) + sum(map(self._unwritten_units, blocks))
            self._by_key[key] = Segment(key, units, blocks, text, thinking=self._thinking(role, blocks))
        return self._by_key[key]._replace(marker=_marker(site))

    def _thinking(self, role: str, blocks: Sequence[Block]) -> Thinking | None:
        thinking = [block for block in blocks if block.kind == "thinking"]
        if not thinking:
            return None
        rest = [block for block in blocks if block.kind != "thinking"]
        return Thinking(_fingerprint(thinking), self._segment(role, rest, {}))


def _fingerprint(blocks: Sequence[Block]) -> int:
    return hash(tuple((text_of(b), b.kind, b.call_id, b.tool, b.images, *flattened_text(b.opaque)) for b in blocks))


def text_of(block: Block) -> str:
    if block.kind == "call":
        return "\n".join(flattened_text(block.arguments))
    return block.text


def _marker(site: Json) -> Ttl | None:
    if any("prompt_cache_breakpoint" in part for part in blocks_of(site) + blocks_of(site, "output")):
        return "5m"
    return min(marker_ttls(site), default=None)
