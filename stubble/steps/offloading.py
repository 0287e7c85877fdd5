"""Offloading results before they are first sent, which breaks nothing."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import masking
from stubble.draft import Draft
from stubble.history import Slot
from stubble.view import Row

# A preview is its excerpt, a header and a path. Text is seldom denser than two characters to a unit.
_PREVIEW_FRAME_UNITS = 100
_DENSE_CHARS_PER_UNIT = 2


class _Candidate(NamedTuple):
    slot: Slot
    units: float


def offload_new_results(draft: Draft) -> None:
    """Each result over the threshold, then the largest of the latest exchange until it is within its budget."""
    config = draft.config
    first = max(draft.rows_sent, draft.first_editable(forced=True))
    sent = set(draft.sent.messages) if draft.sent else set()
    new = _candidates(draft, (row for row in draft.rows[first:] if row.slots and row.form.digest not in sent))
    new = [each for each in new if not _is_protected(draft, each.slot)]
    oversized = [each for each in new if each.units * draft.scale > draft.wording.threshold(each.slot.result)]
    _offload(draft, oversized, f"over {config.offload_over:,} tokens")

    latest = draft.rows[draft.last_reply() + 1 :]
    budget = max(config.parallel_budget, config.offload_over, config.offload_reads_over)
    excess = sum(row.units for row in latest if row.slots) - budget / draft.scale
    parallel = (
        [each for each in new if each not in oversized and each.slot.position >= latest[0].position] if latest else []
    )
    _offload(draft, _largest(draft, parallel, excess), f"the exchange's results were over {budget:,} tokens in all")


def offload_latest_results(draft: Draft, excess_units: float) -> None:
    """For a latest exchange that cannot fit. Even what was read back goes then, but last."""
    latest = _candidates(draft, draft.rows[max(draft.last_reply() + 1, draft.first_editable(forced=True)) :])
    _offload(draft, _largest(draft, latest, excess_units), "the latest exchange did not fit")


def _candidates(draft: Draft, rows: Iterable[Row]) -> list[_Candidate]:
    return [
        _Candidate(slot, draft.history.meter.count(slot.block.text))
        for row in rows
        for slot in row.slots
        if len(slot.block.text) > draft.config.preview_chars and not draft.standing(slot)
    ]


def _is_protected(draft: Draft, slot: Slot) -> bool:
    return masking.matches(slot.result.tool, draft.config.exclude_tools) or draft.wording.reads_back(slot.result)


def _largest(draft: Draft, candidates: Sequence[_Candidate], excess_units: float) -> list[_Candidate]:
    preview_units = _PREVIEW_FRAME_UNITS + draft.config.preview_chars / _DENSE_CHARS_PER_UNIT
    chosen = []
    for each in sorted(candidates, key=lambda each: (_is_protected(draft, each.slot), -each.units)):
        if excess_units > 0 and each.units > preview_units:
            chosen.append(each)
            excess_units -= each.units - preview_units
    return chosen


def _offload(draft: Draft, chosen: Sequence[_Candidate], reason: str) -> None:
    previews = []
    for slot, _ in chosen:
        with draft.storing():
            previews.append(
                draft.wording.offloaded(slot.loose_key if draft.envelope.continues else slot.key, slot.result)
            )
    if previews:
        draft.record("offload", reason, previews)
