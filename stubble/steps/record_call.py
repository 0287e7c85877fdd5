"""Noting the sizes of a call with and without stubble, from which savings are worked out later."""

from cachestake import Marker, Ttl
from cachestake.adapters.blocks import top_level_ttl
from stubble.config import Config
from stubble.formats.neutral import Usage
from stubble.formats.plain import dumps
from stubble.ledger.calls import CallRecord, Side
from stubble.ledger.records import State
from stubble.prompt.cache import cache_of
from stubble.prompt.prompt import Prompt
from stubble.report import Prepared
from stubble.steps.draft import Draft

# A client that caches keeps a marker on one of its last messages.
_MESSAGES_SEARCHED = 8


def call_record(draft: Draft, markers: tuple[Marker, ...]) -> CallRecord:
    prompt, room = draft.prompt, draft.prompt.room
    latest = [(row, slot) for row in prompt.rows[prompt.view.last_reply + 1 :] for slot in row.slots]
    read_backs = [(row, slot) for row, slot in latest if draft.replacer.reads_back(slot.result)]
    meter, tool = prompt.history.meter, prompt.envelope.tools.get(prompt.state.retrieval_tool or "")
    read_back_units = sum(
        row.parsed.block_units[slot.index] + (meter.units(slot.call.block) if slot.call else 0)
        for row, slot in read_backs
    )
    return CallRecord(
        at=prompt.now,
        model=prompt.envelope.model,
        mode="shadow" if prompt.ledger.is_shadow else "on",
        edited=Side(tokens=round(room.tokens), repeated=_cached_tokens(draft)),
        whole=Side(tokens=round(room.calibration.tokens(prompt.whole_units)), repeated=_repeated_tokens(draft.opening)),
        ttl=markers[-1].ttl if markers else None,
        callers_ttl=_callers_ttl(prompt),
        markers=markers,
        cache_seconds=prompt.envelope.cache_seconds or prompt.facts.cache_seconds,
        events=len(prompt.events),
        lapsed=prompt.view.lapsed,
        tool_tokens=round(room.scale * meter.count(dumps(tool))) if tool else 0,
        read_back_tokens=round(room.scale * read_back_units),
        only_reads_back=bool(latest) and len(read_backs) == len(latest),
        summary_tokens=draft.summary_usage.billed_tokens,
        summary_cache_read=draft.summary_usage.cache_read,
    )


def answered_call(
    prepared: Prepared | None, state: State, usage: Usage, config: Config, *, held_out: bool
) -> CallRecord | None:
    """The record of the request that a response answers, which is the last one unless `prepared` names another."""
    call = prepared.call if prepared else state.sent.call if state.sent else None
    if not call or not usage.billed_tokens:
        return None
    return call.with_usage(usage).model_copy(update={"held_out": held_out, "holdout": config.holdout})


def _cached_tokens(draft: Draft) -> int:
    prompt, cache = draft.prompt, cache_of(draft.prompt)
    if prompt.envelope.continues and not cache.expired:
        return round(prompt.room.calibration.last_tokens)
    if cache.cold or draft.edits:
        return round(max(cache.entries, default=0))
    return round(prompt.room.calibration.tokens(prompt.room.head_units + prompt.view.ends[prompt.rows_cached - 1]))


def _repeated_tokens(opening: Prompt) -> int:
    """`opening` is the prompt before this call's edits, so any difference from the last request is the caller's."""
    if opening.envelope.continues:
        return round(opening.room.calibration.last_tokens)
    if not opening.rows_cached:
        return 0
    rows, entries = opening.rows[opening.rows_cached :], opening.history.entries
    new_units = sum(entry.parsed.units for entry in entries[rows[0].position :]) if rows else 0
    return round(opening.room.calibration.tokens(opening.whole_units - new_units))


def _callers_ttl(prompt: Prompt) -> Ttl | None:
    if not (adapter := prompt.format.adapter(prompt.facts)) or prompt.facts.family == "gpt":
        return None
    # Markers that came back in a history that was fed back are stubble's own.
    own, latest = prompt.state.own_markers, prompt.history.entries[-_MESSAGES_SEARCHED:]
    marked = (entry.parsed for entry in latest if entry.parsed.marked and entry.parsed.digest not in own)
    ttls = [ttl for parsed in marked for ttl in adapter.ttls(parsed.snapshot)]
    return top_level_ttl(prompt.request) or next(reversed(ttls), None)
