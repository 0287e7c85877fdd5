"""The last step: the request to send, the report, and the state that the next call starts from."""

import masking
from cachestake import TTL_SECONDS, Marker, Staked, Ttl
from stubble.draft import Draft
from stubble.ledger.calls import CallRecord
from stubble.ledger.records import Sent, State
from stubble.pipeline.record_call import call_record
from stubble.prompt.cache import cache_of, live_settled_row, row_ending_by
from stubble.prompt.prompt import Prompt
from stubble.report import Edit, Prepared, Report
from stubble.steps.markers import added_fields, assemble, place_markers
from stubble.steps.mask import describe
from stubble.steps.server import with_context_editing

_MOST_MARKERS = 4
_CUTS_BEFORE_FRESH_START = 3
_UNSIZED_REMEMBERED = 64
_MARKERS_REMEMBERED = 256


def finish(draft: Draft, *, in_shadow: bool = False) -> tuple[Prepared, State]:
    """`in_shadow` says that the caller's own request is sent, so the response will tell the size of that."""
    prompt, room = draft.prompt, draft.prompt.room
    starts_stripping = prompt.rules.strips and not prompt.state.stripping
    if starts_stripping and any(event.invalidated for event in prompt.ledger.events):
        draft.edits.append(Edit("thinking", "stripped, since the request can no longer ask the provider to drop it"))
    request = with_context_editing(prompt, assemble(prompt, edited=bool(draft.edits)))
    staked = place_markers(prompt, request, _settled_row(draft))
    if len(staked.markers) >= _MOST_MARKERS and all(marker.reason == "caller" for marker in staked.markers):
        draft.warn_once("The request's own cache markers take every slot, so stubble can place none.")
    wanted = prompt.config.ttl
    if wanted in ("5m", "1h") and prompt.facts.family == "claude" and any(m.ttl != wanted for m in staked.markers):
        draft.warn_once(f'ttl="{wanted}" does not hold for every marker, since the framework writes its own.')
    units, call = prompt.whole_units if in_shadow else room.units, call_record(draft, staked.markers)
    update = {
        "sent": _sent(prompt, staked, units, call),
        "notices": [*prompt.state.notices, *draft.notices],
        "own_markers": _own_markers(prompt, staked.markers),
        "edited": prompt.state.edited or bool(draft.edits),
        "stripping": prompt.state.stripping or (starts_stripping and any(e.invalidated for e in prompt.events)),
        "joined_late": prompt.state.joined_late and not prompt.state.thinking_refused,
        "thinking_refused": False,
    }
    state = prompt.state.model_copy(update=update)
    totals = state.with_input(draft.summary_usage)
    report = Report(
        tokens=round(room.tokens),
        budget=room.limits.budget,
        freed=sum(event.freed for event in draft.events),
        withheld=max(0, round(room.scale * (prompt.whole_units - room.units))),
        offloaded=tuple(ref for event in draft.events if event.kind == "offload" for ref in event.refs),
        masked=tuple(ref for event in draft.events if event.kind == "mask" for ref in event.refs),
        edits=tuple(draft.edits),
        markers=staked.markers,
        cache_hit_rate=totals.cache_read_tokens / totals.input_tokens if totals.input_tokens else None,
        thinking_dropped=state.thinking_dropped,
        warnings=tuple(draft.warnings),
        injected=tuple(each for event in draft.events if event.injection for each in event.injection.entries),
        suggests_fresh_start=sum(bool(event.cut) for event in prompt.events) >= _CUTS_BEFORE_FRESH_START,
    )
    return Prepared(staked.request, report, units, call), state


def _settled_row(draft: Draft) -> int | None:
    """A cache entry can be made only by a request that rewrites that part of the prompt. Later ones keep it alive."""
    if not draft.edits:
        return live_settled_row(draft.prompt)
    described, _ = describe(draft.prompt, draft.replacer, cache_of(draft.prompt))
    return row_ending_by(draft.prompt, masking.settled_prefix(described))


def _sent(prompt: Prompt, staked: Staked, units: float, call: CallRecord) -> Sent:
    markers = staked.markers
    by_marker = TTL_SECONDS.get(markers[-1].ttl) if markers and prompt.facts.family != "gpt" else None
    return Sent(
        at=prompt.now,
        model=prompt.envelope.model,
        tools=prompt.head.tools,
        system=prompt.head.system,
        messages=prompt.view.digests[: prompt.view.finished],
        units=units,
        lifetime=prompt.envelope.cache_seconds or by_marker or prompt.facts.cache_seconds,
        marked=max((marker.index for marker in markers if marker.section == "messages"), default=None),
        settled=next((marker.index for marker in markers if marker.reason == "settled"), None),
        server_history=prompt.envelope.server_history,
        opening=prompt.history.opening,
        size_in_bytes=prompt.room.size_in_bytes,
        unsized=[key for message in prompt.messages[prompt.messages_sent :] for key in message.parsed.unsized][
            -_UNSIZED_REMEMBERED:
        ],
        exchanges=prompt.history.messages[-1].exchange if prompt.history.messages else 0,
        call=call,
        added=added_fields(prompt, staked),
    )


def _own_markers(prompt: Prompt, markers: tuple[Marker, ...]) -> dict[str, Ttl]:
    """A caller may feed the prepared request back, and stubble's markers must not then pass for the caller's."""
    own = dict(prompt.state.own_markers)
    for marker in markers:
        site = prompt.messages[marker.index].parsed.digest if marker.section == "messages" else marker.section
        own.pop(site, None)
        if marker.reason != "caller":
            own[site] = "5m" if prompt.facts.family == "gpt" else marker.ttl
    return dict(list(own.items())[-_MARKERS_REMEMBERED:])
