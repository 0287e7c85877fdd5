"""What a Claude model does with a prompt, whichever API carried it there."""

import itertools
import re
from dataclasses import dataclass

from tests.fakes.binding import THINKING, Binding, bind
from tests.fakes.exchange import Json, Rejected, Request
from tests.fakes.prompt import Piece, fingerprint, total, without
from tests.fakes.provider import FakeProvider

BINDING_BETA = "thinking-binding-controls-2026-08-01"
MAX_MARKERS = 4
LOOK_BACK = 20
MINIMUM_CACHED = {
    "sonnet-5": 1024,
    "opus-4-8": 1024,
    "opus-4-7": 2048,
    "opus-4-6": 4096,
    "sonnet-4-6": 1024,
    "haiku-4-5": 4096,
}


@dataclass(frozen=True)
class Claude:
    name: str
    binds_thinking: bool
    thinks_unasked: bool
    must_think: bool
    takes_system_messages: bool
    minimum_cached: int
    window: int

    @classmethod
    def named(cls, model: str) -> "Claude":
        found = re.search(r"claude-([a-z]+)-(\d)(?:[-.](\d)(?!\d))?", model)
        if not found:
            raise Rejected(f"model: {model}", 404)
        family, version = found[1], (int(found[2]), int(found[3] or 0))
        name = "-".join(filter(None, found.groups()))
        return cls(
            name,
            binds_thinking=version > (5, 0),
            thinks_unasked=version >= (5, 0),
            must_think=family == "fable" or name in ("opus-5-5", "opus-5-6", "sonnet-5-6"),
            takes_system_messages=version >= ((5, 5) if family in ("sonnet", "haiku") else (4, 8)),
            minimum_cached=MINIMUM_CACHED.get(name, 512),
            window=200_000 if name == "haiku-4-5" else 1_000_000,
        )


def check_markers(pieces: list[Piece], automatic: Json | None = None) -> None:
    """Check the explicit markers, and place the one that top-level `cache_control` asks for."""
    marked = [piece for piece in pieces if piece.marker]
    for piece in marked:
        if not _can_be_marked(piece):
            what = "empty text" if piece.kind == "text" else piece.kind
            raise Rejected(f"{piece.path}: cache_control cannot be set for {what} blocks")
    if (count := len(marked) + bool(automatic)) > MAX_MARKERS:
        raise Rejected(f"A maximum of {MAX_MARKERS} blocks with cache_control may be provided. Found {count}.")
    if automatic and (last := next(filter(_can_be_marked, reversed(pieces)), None)):
        ttl = ttl_of(automatic, "cache_control")
        if last.marker not in (None, ttl):
            raise Rejected(f"{last.path}.cache_control.ttl: differs from the ttl of the top-level cache_control")
        last.marker = ttl
        marked.append(last)
    for earlier, later in itertools.pairwise(marked):
        if (earlier.marker, later.marker) == ("5m", "1h"):
            raise Rejected(
                f"{later.path}.cache_control.ttl: a ttl='1h' cache_control block must not come after a ttl='5m' "
                "cache_control block. Note that blocks are processed in the following order: `tools`, `system`, "
                "`messages`."
            )


def ttl_of(marker: Json | None, path: str) -> str | None:
    if marker is None:
        return None
    if marker.get("type") != "ephemeral" or marker.get("ttl", "5m") not in ("5m", "1h"):
        raise Rejected(f"{path}: Input should have the type 'ephemeral' and a ttl of '5m' or '1h'")
    return marker.get("ttl", "5m")


def _can_be_marked(piece: Piece) -> bool:
    return piece.kind not in THINKING and (piece.kind != "text" or bool(piece.block["text"]))


def check_thinking(
    fake: FakeProvider, request: Request, claude: Claude, pieces: list[Piece], thinking: Json | None, betas: set[str]
) -> tuple[list[Piece], Binding]:
    """The pieces that the model gets to see, and the means to sign its next thinking."""
    kind, control = (thinking or {}).get("type"), (thinking or {}).get("block_binding")
    if thinking is not None and kind not in ("adaptive", "enabled", "disabled", "between_tools"):
        raise Rejected("thinking.type: Input should be 'adaptive', 'enabled', 'disabled' or 'between_tools'")
    if kind == "disabled" and claude.must_think:
        raise Rejected('"thinking.type.disabled" is not supported for this model.')
    if control is not None and (BINDING_BETA not in betas or kind in ("disabled", "between_tools")):
        raise Rejected(f"thinking.{kind}.block_binding: Extra inputs are not permitted")
    behavior = (control or {}).get("prefix_mismatch_behavior") or "error"
    if behavior not in ("error", "drop_block"):
        raise Rejected(f"thinking.{kind}.block_binding: Input should be 'error' or 'drop_block'")

    binding = bind(pieces, accept_foreign=fake.accept_foreign_signatures)
    if not (claude.binds_thinking and binding.mismatched):
        return pieces, binding
    if behavior == "error":
        raise Rejected(
            f"{binding.mismatched[0].path}: Invalid `signature` in `thinking` block. The block is bound to a different "
            'conversation. Remove the block, or set `thinking.block_binding.prefix_mismatch_behavior` to "drop_block".'
        )
    request.dropped_thinking = [piece.path for piece in binding.mismatched]
    dropped = set(request.dropped_thinking)
    return [piece for piece in pieces if piece.path not in dropped], binding


def read_prompt(
    fake: FakeProvider, request: Request, claude: Claude, pieces: list[Piece], settings: Json
) -> dict[str, int]:
    """Check the window and go through the cache. Returns the tokens written, by TTL."""
    request.tokens, window = total(pieces), fake.window or claude.window
    if request.tokens > window:
        raise Rejected(f"prompt is too long: {request.tokens} tokens > {window} maximum")
    writes = {index: piece.marker for index, piece in enumerate(pieces) if piece.marker}
    unasked = {"type": "adaptive" if claude.thinks_unasked else "disabled"}
    thinking = without(settings.get("thinking") or unasked, "block_binding")
    effort = (settings.get("output_config") or {}).get("effort")
    request.cache_read, written = fake.cache.use(
        pieces,
        lookups=[found for index in writes for found in _within_reach(pieces, index)],
        writes=writes,
        minimum=claude.minimum_cached,
        scope=claude.name,
        message_scope=fingerprint([settings.get("tool_choice"), thinking, effort]),
    )
    request.cache_written = sum(written.values())
    return written


def _within_reach(pieces: list[Piece], marker: int) -> range:
    positions = 1
    for index in range(marker - 1, -1, -1):
        kind = pieces[index].kind
        positions += not (kind in ("tool_use", "tool_result") and kind == pieces[index + 1].kind)
        if positions > LOOK_BACK:
            return range(index + 1, marker + 1)
    return range(marker + 1)
