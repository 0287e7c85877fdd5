"""Signatures that tie thinking, and compaction blocks, to the conversation that they came from."""

from dataclasses import dataclass, field

from tests.fakes.exchange import Json, Rejected
from tests.fakes.prompt import Piece, extend, fingerprint

THINKING = ("thinking", "redacted_thinking", "reasoning")


@dataclass
class Binding:
    """Where a walk through the prompt ended. Thinking is not part of the prefix; each block names the one before."""

    head: str
    history: str = ""
    last_thinking: str = ""
    mismatched: list[Piece] = field(default_factory=list)

    @property
    def prefix(self) -> str:
        return extend(self.head, self.history)

    def sign_thinking(self, text: str) -> str:
        return _sign(text, self.prefix, self.last_thinking)

    def sign_summary(self, text: str) -> str:
        return _sign(text, self.history, "")


def bind(pieces: list[Piece], *, accept_foreign: bool) -> Binding:
    tools = sorted(piece.digest for piece in pieces if piece.role == "tools" and not piece.block.get("defer_loading"))
    binding = Binding(fingerprint([tools, [piece.digest for piece in pieces if piece.role == "instructions"]]))
    for piece in pieces:
        if not piece.in_messages:
            continue
        kind = piece.kind
        if kind in THINKING:
            _follow_thinking(binding, piece, accept_foreign)
        elif kind == "compaction" and piece.block.get("signature"):
            # The block stands in for what it summarised, which is how later turns keep their thinking.
            binding.history = _verify(piece, piece.block.get("content"))[0]
        else:
            binding.history = extend(binding.history, piece.digest)
    return binding


def _follow_thinking(binding: Binding, piece: Piece, accept_foreign: bool) -> None:
    if accept_foreign and not _signature(piece.block).startswith("fake."):
        return
    prefix, previous, identity = _verify(piece, piece.block.get("thinking", ""))
    # The first block kept may have had others before it: stripping from the front is allowed, a gap is not.
    if prefix == binding.prefix and binding.last_thinking in ("", previous):
        binding.last_thinking = identity
    else:
        binding.mismatched.append(piece)


def _signature(block: Json) -> str:
    return block.get("signature") or block.get("data") or ""


def _sign(text: str | None, prefix: str, previous: str) -> str:
    return f"fake.{prefix}.{previous}.{extend(f'{prefix}.{previous}.', text or '')}"


def _verify(piece: Piece, text: str | None) -> list[str]:
    signature = _signature(piece.block)
    fields = signature.split(".")[1:]
    if len(fields) != 3 or signature != _sign(text, *fields[:2]):
        raise Rejected(f"{piece.path}: Invalid `signature` in `{piece.kind}` block")
    return fields
