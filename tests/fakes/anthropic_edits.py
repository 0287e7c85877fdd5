"""Server-side context editing, and the place of compaction blocks in a history."""

from tests.fakes.binding import THINKING
from tests.fakes.exchange import Json, Rejected, Request
from tests.fakes.prompt import Meter, Piece, total

CLEAR_THINKING, CLEAR_TOOL_USES, COMPACT = "clear_thinking_20251015", "clear_tool_uses_20250919", "compact_20260112"
EDITS = {
    CLEAR_THINKING: ("context-management-2025-06-27", {"keep"}),
    CLEAR_TOOL_USES: (
        "context-management-2025-06-27",
        {"trigger", "keep", "clear_at_least", "exclude_tools", "clear_tool_inputs"},
    ),
    COMPACT: ("compact-2026-01-12", {"trigger", "instructions", "pause_after_compaction"}),
}
CLEARED = "[Tool result cleared]"


def edits_of(request: Request) -> dict[str, Json]:
    edits = (request.body.get("context_management") or {}).get("edits") or []
    for index, edit in enumerate(edits):
        path, kind = f"context_management.edits.{index}", edit.get("type")
        if kind not in EDITS:
            raise Rejected(f"{path}: Input tag {kind!r} found using 'type' does not match any of the expected tags")
        beta, fields = EDITS[kind]
        if beta not in request.betas:
            raise Rejected(f"context_management: Extra inputs are not permitted. `{kind}` needs the beta {beta}")
        if extra := edit.keys() - fields - {"type"}:
            raise Rejected(f"{path}.{kind}.{min(extra)}: Extra inputs are not permitted")
        if kind == CLEAR_THINKING and index:
            raise Rejected(f"{path}: `{kind}` must be the first edit")
        if kind == COMPACT and amount(edit, "trigger", 150_000) < 50_000:
            raise Rejected(f"{path}.{kind}.trigger.value: Input should be greater than or equal to 50000")
    by_type = {edit["type"]: edit for edit in edits}
    if len(by_type) < len(edits):
        raise Rejected("context_management.edits: each type of edit may appear only once")
    return by_type


def amount(edit: Json, name: str, default: int) -> int:
    setting = edit.get(name)
    if setting is None:
        return default
    if not isinstance(setting, dict) or "type" not in setting or not isinstance(setting.get("value"), int):
        raise Rejected(f"context_management.{edit['type']}.{name}: Input should have a `type` and an integer `value`")
    return setting["value"]


def from_last_compaction(pieces: list[Piece], betas: set[str]) -> list[Piece]:
    """The model sees nothing of the messages ahead of a summary."""
    summaries = [index for index, piece in enumerate(pieces) if piece.kind == "compaction"]
    for piece in (pieces[index] for index in summaries):
        beta = "compact-2026-09-04" if piece.block.get("signature") else "compact-2026-01-12"
        if beta not in betas:
            raise Rejected(f"{piece.path}: this `compaction` block needs the beta {beta}")
        if piece.block.get("signature") and piece.path != "messages.0.content.0":
            raise Rejected(f"{piece.path}: a signed `compaction` block must come first in `messages`")
    start = max((index for index in summaries if pieces[index].block.get("content")), default=0)
    return [piece for piece in pieces[:start] if not piece.in_messages] + pieces[start:]


def apply_edits(pieces: list[Piece], edits: dict[str, Json], meter: Meter) -> tuple[list[Piece], list[Json]]:
    applied = []
    for kind, edit in edits.items():
        if kind == CLEAR_THINKING:
            edited, count = _clear_thinking(pieces, edit)
        elif kind == CLEAR_TOOL_USES:
            edited, count = _clear_tool_uses(pieces, edit, meter)
        else:
            continue
        freed = total(pieces) - total(edited)
        if count and freed >= amount(edit, "clear_at_least", 0):
            counter = "cleared_thinking_turns" if kind == CLEAR_THINKING else "cleared_tool_uses"
            applied.append({"type": kind, "cleared_input_tokens": freed, counter: count})
            pieces = edited
    return pieces, applied


def _clear_thinking(pieces: list[Piece], edit: Json) -> tuple[list[Piece], int]:
    if edit.get("keep") in ("all", {"type": "all"}):
        return pieces, 0
    if (keep := amount(edit, "keep", 1)) < 1:
        raise Rejected(f"context_management.{CLEAR_THINKING}.keep.value: Input should be greater than or equal to 1")
    turn, turn_of = 0, {}
    for piece in pieces:
        turn += piece.role == "user" and piece.kind != "tool_result"
        if piece.kind in THINKING:
            turn_of[piece.path] = turn
    cleared = set(sorted(set(turn_of.values()))[:-keep])
    return [piece for piece in pieces if turn_of.get(piece.path) not in cleared], len(cleared)


def _clear_tool_uses(pieces: list[Piece], edit: Json, meter: Meter) -> tuple[list[Piece], int]:
    calls = [piece.block for piece in pieces if piece.kind == "tool_use"]
    threshold = amount(edit, "trigger", 100_000)
    by_count = (edit.get("trigger") or {}).get("type") == "tool_uses"
    if (len(calls) if by_count else total(pieces)) <= threshold:
        return pieces, 0
    old = calls[: max(0, len(calls) - amount(edit, "keep", 3))]
    cleared = {call["id"] for call in old if call["name"] not in (edit.get("exclude_tools") or ())}
    inputs = edit.get("clear_tool_inputs") or ()

    def clear(piece: Piece) -> Piece:
        block = piece.block
        if piece.kind == "tool_result" and block["tool_use_id"] in cleared:
            return meter.piece(piece.path, piece.role, block | {"content": CLEARED}, piece.marker)
        if piece.kind == "tool_use" and block["id"] in cleared and (inputs is True or block["name"] in inputs):
            return meter.piece(piece.path, piece.role, block | {"input": {}}, piece.marker)
        return piece

    return [clear(piece) for piece in pieces], len(cleared)
