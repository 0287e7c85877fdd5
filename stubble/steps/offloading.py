"""Offloading results before they are first sent, which breaks nothing."""

from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import NamedTuple

from stubble.drafting.draft import Draft
from stubble.prompt.history import Slot
from stubble.prompt.view import Row

# A preview is its excerpt, a header and a path. Text is seldom denser than two characters to a unit.
_PREVIEW_FRAME_UNITS = 100
_DENSE_CHARS_PER_UNIT = 2
_SHORTEST_PREVIEW_CHARS = 100
# The share of the room for messages that the previews of one exchange may take.
_PREVIEWS_SHARE = 0.3


class _Candidate(NamedTuple):
    slot: Slot
    units: float


def offload_new_results(draft: Draft) -> None:
    """Each result over the threshold, then the largest of each exchange until it is within its budget."""
    config, wording = draft.config, draft.wording
    first = max(draft.rows_sent, draft.first_editable(forced=True))
    sent = set(draft.sent.messages) if draft.sent else set()
    rows = [row for row in draft.rows[first:] if row.slots and row.form.digest not in sent]
    budget = max(config.parallel_budget, config.offload_over, config.offload_reads_over)
    oversized: list[_Candidate] = []
    crowding: list[_Candidate] = []
    for _, group in groupby(rows, key=lambda row: row.slots[0].exchange):
        exchange = list(group)
        smaller, units = [], float(sum(row.units for row in exchange))
        for each in _candidates(draft, exchange):
            if wording.stays_inline(each.slot.result):
                continue
            if each.units * draft.scale > wording.threshold(each.slot.result):
                oversized.append(each)
                units -= each.units - _preview_units(config.preview_chars)
            else:
                smaller.append(each)
        crowding += _largest(draft, smaller, units - budget / draft.scale, config.preview_chars)
    lowest = min((wording.threshold(each.slot.result) for each in oversized), default=0)
    _offload(draft, oversized, f"over {lowest:,} tokens")
    _offload(draft, crowding, f"the exchange's results were over {budget:,} tokens in all")


def offload_latest_results(draft: Draft, excess_units: float) -> None:
    """For a latest exchange that cannot fit. Even what would stay inline goes then, but last."""
    latest = _candidates(draft, draft.rows[max(draft.last_reply() + 1, draft.first_editable(forced=True)) :])
    chosen = _largest(draft, latest, excess_units, _preview_chars(draft, latest))
    _offload(draft, chosen, "the latest exchange did not fit")


def _candidates(draft: Draft, rows: Iterable[Row]) -> list[_Candidate]:
    return [
        _Candidate(slot, draft.history.meter.count(slot.block.text))
        for row in rows
        for slot in row.slots
        if len(slot.block.text) > draft.config.preview_chars and not draft.standing(slot)
    ]


def _largest(draft: Draft, candidates: Sequence[_Candidate], excess_units: float, chars: int) -> list[_Candidate]:
    chosen = []
    for each in sorted(candidates, key=lambda each: (draft.wording.stays_inline(each.slot.result), -each.units)):
        if excess_units > 0 and each.units > _preview_units(chars):
            chosen.append(each)
            excess_units -= each.units - _preview_units(chars)
    return chosen


def _preview_units(chars: int) -> float:
    return _PREVIEW_FRAME_UNITS + chars / _DENSE_CHARS_PER_UNIT


def _preview_chars(draft: Draft, chosen: Sequence[_Candidate]) -> int:
    """Shorter than the setting only where the latest exchange's previews alone would crowd a small budget."""
    latest = sum(each.slot.exchange == chosen[-1].slot.exchange for each in chosen)
    units_each = draft.share(_PREVIEWS_SHARE) / draft.scale / max(1, latest)
    return min(draft.config.preview_chars, max(_SHORTEST_PREVIEW_CHARS, int(units_each * _DENSE_CHARS_PER_UNIT)))


def _offload(draft: Draft, chosen: Sequence[_Candidate], reason: str) -> None:
    previews, chars = [], _preview_chars(draft, chosen)
    for slot, _ in chosen:
        with draft.storing():
            key = slot.loose_key if draft.envelope.continues else slot.key
            previews.append(draft.wording.offloaded(key, slot.result, chars))
    if previews:
        draft.record("offload", reason, previews)
