"""After the steps: the request to send, the report, and the state that the next call starts from."""

from cachestake import TTL_SECONDS, Marker, Staked, Ttl
from stubble.draft import Draft
from stubble.ledger.records import Sent, State
from stubble.notes import FILES_NOTICE
from stubble.pipeline.record_call import call_record
from stubble.prompt.edited import edits_so_far
from stubble.prompt.prompt import Prompt
from stubble.prompt.write import assemble, with_notice
from stubble.replacing.record import first_words
from stubble.report import Edit, Prepared, Report
from stubble.steps.markers import added_fields, place_markers
from stubble.steps.server import with_context_editing

_MOST_MARKERS = 4
_CUTS_BEFORE_FRESH_START = 3
_UNSIZED_REMEMBERED = 64
_MARKERS_REMEMBERED = 256


def finish(draft: Draft) -> tuple[Prepared, State]:
    prompt = draft.prompt
    if _starts_stripping(prompt) and any(event.invalidated for event in prompt.ledger.events):
        draft.edits.append(Edit("thinking", "stripped, since the request can no longer ask the provider to drop it"))
    request = with_context_editing(prompt, assemble(prompt, edited=bool(draft.edits)))
    staked = place_markers(prompt, request)
    _warn_of_markers(draft, staked.markers)
    if prompt.envelope.server_history and prompt.config.budget and prompt.room.tokens > prompt.config.budget:
        draft.warn_once("The prompt is over the budget. The provider holds the history, so stubble cannot shorten it.")
    sent = _sent(draft, staked)
    state = _next_state(draft, sent, staked.markers)
    outgoing = with_notice(prompt, staked.request, draft.notice)
    report = _report(draft, state, staked.markers)
    return Prepared(outgoing, report, sent.units, sent.call, has_notice=draft.notice.startswith(FILES_NOTICE)), state


def _starts_stripping(prompt: Prompt) -> bool:
    return prompt.rules.strips and not prompt.state.stripping


def _warn_of_markers(draft: Draft, markers: tuple[Marker, ...]) -> None:
    if len(markers) >= _MOST_MARKERS and all(marker.reason == "caller" for marker in markers):
        draft.warn_once("The request's own cache markers take every slot, so stubble can place none.")
    wanted, facts = draft.prompt.config.ttl, draft.prompt.facts
    has_a_choice = facts.markers_carry_ttl and facts.takes_long_ttl
    if wanted in ("5m", "1h") and has_a_choice and any(marker.ttl != wanted for marker in markers):
        draft.warn_once(f'ttl="{wanted}" does not hold for every marker, since the framework writes its own.')


def _sent(draft: Draft, staked: Staked) -> Sent:
    prompt, units = draft.prompt, draft.prompt.room.units
    if prompt.ledger.is_shadow:  # The caller's own request is sent, so the response will tell the size of that.
        units = prompt.whole_units
    unsized = [key for message in prompt.messages[prompt.messages_sent :] for key in message.parsed.unsized]
    return Sent(
        at=prompt.now,
        model=prompt.envelope.model,
        tools=prompt.head.tools,
        system=prompt.head.system,
        messages=prompt.view.digests[: prompt.view.finished],
        units=units,
        lifetime=_lifetime(prompt, staked.markers),
        marked=max((marker.index for marker in staked.markers if marker.section == "messages"), default=None),
        settled=next((marker.index for marker in staked.markers if marker.reason == "settled"), None),
        server_history=prompt.envelope.server_history,
        opening=prompt.history.opening,
        size_in_bytes=prompt.room.size_in_bytes,
        unsized=unsized[-_UNSIZED_REMEMBERED:],
        exchanges=prompt.history.exchanges,
        call=call_record(draft, staked.markers),
        added=added_fields(prompt, staked),
        notice=draft.notice,
        first_reply=prompt.history.first_reply,
    )


def _lifetime(prompt: Prompt, markers: tuple[Marker, ...]) -> int:
    """The seconds for which the end of this request stays cached."""
    if prompt.envelope.cache_seconds:
        return prompt.envelope.cache_seconds
    if markers and prompt.facts.markers_carry_ttl:
        return TTL_SECONDS.get(markers[-1].ttl, prompt.facts.cache_seconds)
    return prompt.facts.cache_seconds


def _next_state(draft: Draft, sent: Sent, markers: tuple[Marker, ...]) -> State:
    prompt, state = draft.prompt, draft.prompt.state
    has_stripped = _starts_stripping(prompt) and any(event.invalidated for event in prompt.events)
    update = {
        "sent": sent,
        "notices": [*state.notices, *draft.warned_once],
        "own_markers": _own_markers(prompt, markers),
        "edited": state.edited or bool(draft.edits),
        "stripping": state.stripping or has_stripped,
        "joined_late": state.joined_late and not state.thinking_refused,
        "thinking_refused": False,
        "edits": edits_so_far(draft.opening),
    }
    if state.sent is None:
        update["first_words"] = first_words(prompt)
    return state.model_copy(update=update)


def _own_markers(prompt: Prompt, markers: tuple[Marker, ...]) -> dict[str, Ttl]:
    """A caller may feed the prepared request back, and stubble's markers must not then pass for the caller's."""
    own = dict(prompt.state.own_markers)
    for marker in markers:
        site = prompt.messages[marker.index].parsed.digest if marker.section == "messages" else marker.section
        own.pop(site, None)
        if marker.reason == "caller":
            continue
        # A marker without a TTL reads back as one of five minutes.
        own[site] = marker.ttl if prompt.facts.markers_carry_ttl else "5m"
    return dict(list(own.items())[-_MARKERS_REMEMBERED:])


def _report(draft: Draft, state: State, markers: tuple[Marker, ...]) -> Report:
    prompt, room = draft.prompt, draft.prompt.room
    totals = state.with_input(draft.summary_usage)
    return Report(
        tokens=round(room.tokens),
        budget=room.limits.budget,
        freed=sum(event.freed for event in draft.events),
        withheld=max(0, round(room.scale * (prompt.whole_units - room.units))),
        offloaded=tuple(ref for event in draft.events if event.kind == "offload" for ref in event.refs),
        masked=tuple(ref for event in draft.events if event.kind == "mask" for ref in event.refs),
        edits=tuple(draft.edits),
        markers=markers,
        cache_hit_rate=totals.cache_read_tokens / totals.input_tokens if totals.input_tokens else None,
        thinking_dropped=state.thinking_dropped,
        warnings=tuple(draft.warnings),
        injected=tuple(each for event in draft.events if event.injection for each in event.injection.entries),
        suggests_fresh_start=sum(bool(event.cut) for event in prompt.events) >= _CUTS_BEFORE_FRESH_START,
    )
