"""A request as a provider meets it: a row of pieces, each with a size, a fingerprint and perhaps a marker."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from cachestake import Ttl
from cachestake.adapters.blocks import blocks_of, control_ttls
from offload import estimate_tokens
from stubble.formats import FORMATS
from stubble.formats.neutral import Block
from stubble.formats.plain import Json, flattened_text
from stubble.replay.transcript import RecordedFormat

_ROLE_UNITS = 1
_FRAMING_UNITS = {"call": 20, "result": 15}
_OTHER_FRAMING_UNITS = 3
# Providers bill an image or a file by its pixels or pages. Its base64 text says little about those.
_MEDIA_UNITS = 1200
# Thinking that is not shown is still billed, and its signature is an encrypted copy of it.
_SIGNATURE_CHARS_PER_UNIT = 7


class Piece(NamedTuple):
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
    rest: Piece


class Meter:
    """Each message is measured once, however often it is sent, so a message must not be changed in place."""

    def __init__(self, format: RecordedFormat) -> None:
        self._format = FORMATS[format]
        self._by_key: dict[int, Piece] = {}
        # Holding the message keeps its id from passing to another object.
        self._by_identity: dict[int, tuple[Json, Piece]] = {}

    def pieces(self, request: Json) -> list[Piece]:
        envelope = self._format.envelope(request)
        tools = [Block("text", word) for tool in envelope.tools.values() for word in flattened_text(tool)]
        known = self._by_identity
        return [
            self._piece("tools", tools, {"content": request.get("tools")}),
            self._piece("system", envelope.system, {"content": request.get("system")}),
            *[known[id(m)][1] if id(m) in known else self.message(m) for m in envelope.messages],
        ]

    def message(self, message: Json) -> Piece:
        if id(message) not in self._by_identity:
            read = self._format.read(message)
            self._by_identity[id(message)] = message, self._piece(read.role, [*read.extras, *read.blocks], message)
        return self._by_identity[id(message)][1]

    def units(self, messages: Iterable[Json]) -> int:
        return sum(self.message(message).units for message in messages)

    def _piece(self, role: str, blocks: Sequence[Block], site: Json) -> Piece:
        key = hash((role, _fingerprint(blocks)))
        if key not in self._by_key:
            text = "\n".join(map(text_of, blocks))
            units = _ROLE_UNITS + estimate_tokens(text) + sum(map(_unwritten_units, blocks))
            self._by_key[key] = Piece(key, units, blocks, text, thinking=self._thinking(role, blocks))
        return self._by_key[key]._replace(marker=_marker(site))

    def _thinking(self, role: str, blocks: Sequence[Block]) -> Thinking | None:
        thinking = [block for block in blocks if block.kind == "thinking"]
        rest = [block for block in blocks if block.kind != "thinking"]
        return Thinking(_fingerprint(thinking), self._piece(role, rest, {})) if thinking else None


def _fingerprint(blocks: Sequence[Block]) -> int:
    return hash(tuple((text_of(b), b.kind, b.call_id, b.tool, b.images, *flattened_text(b.opaque)) for b in blocks))


def text_of(block: Block) -> str:
    return "\n".join(flattened_text(block.arguments)) if block.kind == "call" else block.text


def _unwritten_units(block: Block) -> int:
    """What a block takes beyond its text: framing, media and hidden thinking."""
    if block.kind == "thinking":
        hidden = 0 if block.text else len(str(block.opaque or "")) // _SIGNATURE_CHARS_PER_UNIT
    else:
        hidden = sum(min(_MEDIA_UNITS, estimate_tokens(word)) for word in flattened_text(block.opaque))
    return _FRAMING_UNITS.get(block.kind, _OTHER_FRAMING_UNITS) + _MEDIA_UNITS * len(block.images) + hidden


def _marker(site: Json) -> Ttl | None:
    if any("prompt_cache_breakpoint" in part for part in blocks_of(site) + blocks_of(site, "output")):
        return "5m"
    return min(control_ttls(site), default=None)
