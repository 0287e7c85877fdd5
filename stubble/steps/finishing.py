"""The last step: the request with its markers, the report, and the state for the next request."""

import masking
from stubble.drafting.draft import Draft
from stubble.report import Edit, Prepared, Report
from stubble.state.records import Sent
from stubble.steps import staking
from stubble.steps.assembly import assemble
from stubble.steps.batching import describe
from stubble.steps.server import with_context_editing


def finish(draft: Draft) -> Prepared:
    state = draft.state
    _declare_first_strip(draft)
    settled = _settled_row(draft)
    staked = staking.place_markers(draft, with_context_editing(draft, assemble(draft)), settled)
    staking.remember_markers(draft, staked.markers)
    marked = [marker.index for marker in staked.markers if marker.section == "messages"]
    state.sent = Sent(
        at=draft.now,
        model=draft.envelope.model,
        tools=draft.head.tools,
        system=draft.head.system,
        messages=[row.form.digest for row in draft.settled_rows],
        units=draft.units,
        lifetime=staking.lifetime(draft, staked.markers),
        marked=max(marked, default=None),
        settled=next((marker.index for marker in staked.markers if marker.reason == "settled"), None),
        server_history=draft.envelope.server_history,
    )
    whole = (
        sum(entry.form.units for entry in draft.history.entries[draft.rows[draft.view.start].position :])
        if draft.rows
        else 0
    )
    report = Report(
        tokens=round(draft.tokens),
        budget=draft.limits.budget,
        freed=sum(event.freed for event in draft.events),
        withheld=max(0, round(draft.scale * (whole - draft.view.units))),
        offloaded=tuple(ref for event in draft.events if event.kind == "offload" for ref in event.refs),
        masked=tuple(ref for event in draft.events if event.kind == "mask" for ref in event.refs),
        edits=tuple(draft.edits),
        markers=staked.markers,
        cache_hit_rate=state.cache_read_tokens / state.input_tokens if state.input_tokens else None,
        thinking_dropped=state.thinking_dropped,
        warnings=tuple(draft.warnings),
    )
    return Prepared(staked.request, report, draft.units)


def _declare_first_strip(draft: Draft) -> None:
    """Thinking that the provider was dropping has to be removed here once the request can no longer ask for that."""
    if draft.rules.strips and not draft.state.stripping:
        earlier = any(event.invalidated for event in draft.ledger.events)
        if earlier:
            draft.edits.append(
                Edit("thinking", "stripped, since the request can no longer ask the provider to drop it")
            )
        draft.state.stripping = earlier or any(event.invalidated for event in draft.events)


def _settled_row(draft: Draft) -> int | None:
    """An entry can only be planted by a request that writes that part of the prompt, and is then kept in use."""
    if not draft.edits:
        return staking.live_settled(draft)
    prompt, _ = describe(draft, staking.cache_of(draft))
    return staking.row_ending_by(draft, masking.settled_prefix(prompt))
