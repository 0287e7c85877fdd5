"""The last step: the request to send, the report, and the state that the next call starts from."""

import masking
from cachestake import TTL_SECONDS, Marker, Ttl
from stubble.ledger.records import Sent, State
from stubble.prompt.cache import cache_of, live_settled_row, row_ending_by
from stubble.prompt.prompt import Prompt
from stubble.report import Edit, Prepared, Report
from stubble.steps.draft import Draft
from stubble.steps.mask import describe
from stubble.steps.server import with_context_editing
from stubble.steps.write import assemble, place_markers

_MARKERS_REMEMBERED = 256


def finish(draft: Draft) -> tuple[Prepared, State]:
    prompt, room, view = draft.prompt, draft.prompt.room, draft.prompt.view
    starts_stripping = prompt.rules.strips and not prompt.state.stripping
    if starts_stripping and any(event.invalidated for event in prompt.ledger.events):
        draft.edits.append(Edit("thinking", "stripped, since the request can no longer ask the provider to drop it"))
    request = with_context_editing(prompt, assemble(prompt, edited=bool(draft.edits)))
    staked = place_markers(prompt, request, _settled_row(draft))
    update = {
        "sent": _sent(prompt, staked.markers),
        "own_markers": _own_markers(prompt, staked.markers),
        "edited": prompt.state.edited or bool(draft.edits),
        "stripping": prompt.state.stripping or (starts_stripping and any(e.invalidated for e in prompt.events)),
        "joined_late": prompt.state.joined_late and not prompt.state.thinking_refused,
        "thinking_refused": False,
    }
    state = prompt.state.model_copy(update=update).with_input(draft.summary_usage)
    entries = prompt.history.entries[view.rows[view.start].position :] if view.rows else []
    report = Report(
        tokens=round(room.tokens),
        budget=room.limits.budget,
        freed=sum(event.freed for event in draft.events),
        withheld=max(0, round(room.scale * (sum(entry.parsed.units for entry in entries) - view.units))),
        offloaded=tuple(ref for event in draft.events if event.kind == "offload" for ref in event.refs),
        masked=tuple(ref for event in draft.events if event.kind == "mask" for ref in event.refs),
        edits=tuple(draft.edits),
        markers=staked.markers,
        cache_hit_rate=state.cache_read_tokens / state.input_tokens if state.input_tokens else None,
        thinking_dropped=state.thinking_dropped,
        warnings=tuple(draft.warnings),
    )
    return Prepared(staked.request, report, room.units), state


def _settled_row(draft: Draft) -> int | None:
    """A cache entry can be made only by a request that rewrites that part of the prompt. Later ones keep it alive."""
    if not draft.edits:
        return live_settled_row(draft.prompt)
    described, _ = describe(draft.prompt, draft.replacer, cache_of(draft.prompt))
    return row_ending_by(draft.prompt, masking.settled_prefix(described))


def _sent(prompt: Prompt, markers: tuple[Marker, ...]) -> Sent:
    by_marker = TTL_SECONDS.get(markers[-1].ttl) if markers and prompt.facts.family != "gpt" else None
    return Sent(
        at=prompt.now,
        model=prompt.envelope.model,
        tools=prompt.head.tools,
        system=prompt.head.system,
        messages=[row.parsed.digest for row in prompt.rows[: prompt.view.finished]],
        units=prompt.room.units,
        lifetime=by_marker or prompt.facts.cache_seconds,
        marked=max((marker.index for marker in markers if marker.section == "messages"), default=None),
        settled=next((marker.index for marker in markers if marker.reason == "settled"), None),
        server_history=prompt.envelope.server_history,
    )


def _own_markers(prompt: Prompt, markers: tuple[Marker, ...]) -> dict[str, Ttl]:
    """A caller may feed the prepared request back, and stubble's markers must not then pass for the caller's."""
    own = dict(prompt.state.own_markers)
    for marker in markers:
        site = prompt.rows[marker.index].parsed.digest if marker.section == "messages" else marker.section
        own.pop(site, None)
        if marker.reason != "caller":
            own[site] = "5m" if prompt.facts.family == "gpt" else marker.ttl
    return dict(list(own.items())[-_MARKERS_REMEMBERED:])
