"""Noting the sizes of a call with and without stubble, from which savings are worked out later."""

import json
from collections.abc import Collection, Iterator, Mapping
from itertools import takewhile

from cachestake import Marker, Ttl
from offload.backends.directory import conversation_key
from stubble.config import Config
from stubble.draft import Draft
from stubble.formats.neutral import Usage
from stubble.formats.plain import dumps
from stubble.ledger.calls import CallRecord, Side
from stubble.ledger.ledger import Ledger
from stubble.ledger.records import Replacement, State
from stubble.prompt.cache import cache_of, callers_markers
from stubble.prompt.messages import ToolResult
from stubble.prompt.prompt import Prompt
from stubble.replacing.archive import cut_noted_in
from stubble.report import Prepared

# A shorter result, such as "ok", may well repeat an earlier one by chance.
_SHORTEST_REPEAT = 200
_OPENING_CHARS = 40


def call_record(draft: Draft, markers: tuple[Marker, ...]) -> CallRecord:
    prompt, room = draft.prompt, draft.prompt.room
    latest = prompt.unseen_results()
    read_backs = [result for result in latest if _is_read_back(draft, result)]
    callers_ttl, unmarked_units = _callers_last_marker(prompt, markers)
    own_texts = _own_texts(draft.opening)
    taken_out = _taken_out(prompt.ledger, own_texts)
    whole_tokens = round(room.calibration.tokens(prompt.whole_units)) + taken_out
    surveys = _may_have_lost_replacements(draft)
    return CallRecord(
        at=prompt.now,
        model=prompt.envelope.model,
        opening="" if prompt.envelope.server_history else prompt.history.opening,
        mode="shadow" if prompt.ledger.is_shadow else "on",
        edited=Side(tokens=round(room.tokens), repeated=_cached_tokens(draft)),
        whole=Side(tokens=whole_tokens, repeated=_repeated_tokens(draft.opening, own_texts)),
        latest_tokens=round(room.scale * draft.opening.view.latest_units),
        withheld_units=round(prompt.whole_units - room.units + taken_out / room.scale),
        scale=room.scale,
        rewrites=bool(draft.edits),
        ttl=markers[-1].ttl if markers else None,
        callers_ttl=callers_ttl,
        past_callers_marker=round(room.scale * unmarked_units),
        marked_for_an_hour=_marked_for_an_hour(prompt, markers),
        markers=markers,
        cache_seconds=prompt.envelope.cache_seconds or prompt.facts.cache_seconds,
        events=len(prompt.events),
        lapsed=prompt.decisions.lapsed,
        places=_places(prompt) if surveys else None,
        note_ref=_note_ref(prompt) if surveys else None,
        bands=prompt.config.bands,
        budget=room.limits.budget,
        tool_tokens=_tool_tokens(prompt, draft.notice),
        read_back_tokens=round(room.scale * _units_with_calls(prompt, read_backs)),
        only_reads_back=bool(latest) and len(read_backs) == len(latest),
        summary_tokens=_summary_tokens(draft),
        summary_cache_read=draft.summary_usage.cache_read,
        summary_output_tokens=_summary_output_tokens(draft),
        compacts_at=prompt.config.compacts_at,
        opening_tokens=_opening_tokens(prompt),
    )


def answered_call(
    prepared: Prepared | None, state: State, usage: Usage, config: Config, *, held_out: bool, parent: str | None = None
) -> CallRecord | None:
    """The record of the request that a response answers, which is the last one unless `prepared` names another."""
    request = prepared or state.sent
    call = request.call if request else None
    if not call or not usage.billed_tokens:
        return None
    update: dict[str, object] = {"held_out": held_out, "parent_key": conversation_key(parent) if parent else ""}
    update["holdout"] = config.holdout if config.mode == "on" else 0
    if config.clearing == "server" and call.mode == "on":
        update["cleared_tokens"] = sum(edit.get("cleared_input_tokens") or 0 for edit in usage.applied_edits)
    return call.with_usage(usage).model_copy(update=update)


def _opening_tokens(prompt: Prompt) -> int:
    """The tools, the instructions and the task, which a host sends again after it has compacted."""
    opening = takewhile(lambda message: message.parsed.neutral.role != "assistant", prompt.history.messages)
    return round(prompt.room.scale * (prompt.head.units + sum(message.parsed.units for message in opening)))


def _may_have_lost_replacements(draft: Draft) -> bool:
    sent, history = draft.prompt.state.sent, draft.prompt.history
    if draft.prompt.envelope.server_history:  # The request holds only the newest messages.
        return False
    if sent is None or draft.edits:
        return True
    if history.exchanges <= sent.exchanges:  # The caller went back, or compacted.
        return True
    return history.opening != sent.opening or sent.first_reply not in ("", history.first_reply)


def _places(prompt: Prompt) -> tuple[str, ...]:
    return tuple(each.place for each in _replacements_in(prompt) if each and each.refs)


def _replacements_in(prompt: Prompt) -> Iterator[Replacement | None]:
    """One is found among the decisions, or by its text where the caller keeps that in its history."""
    for message in prompt.messages:
        yield from map(prompt.replacement, message.results)
        for call in message.original.calls if message.original else ():
            arguments = json.dumps(call.block.arguments, default=str)
            yield prompt.decisions.by_key.get(call.key) or prompt.ledger.by_shown.get(arguments)


def _note_ref(prompt: Prompt) -> str:
    cut = prompt.decisions.cut or cut_noted_in(prompt.messages, prompt.ledger)
    return cut.ref if cut else ""


def _is_read_back(draft: Draft, result: ToolResult) -> bool:
    """Whether a result gives the model something that stubble took out, from the store or by fetching it again."""
    if draft.replacer.reads_back(result.value):
        return True
    text = result.block.text
    if len(text) < _SHORTEST_REPEAT or draft.prompt.decisions.replacement(result):
        return False
    # A search for a long text is slow to start, so its opening is looked for first, where all of it would fit.
    opening, rest = text[:_OPENING_CHARS], len(text) - _OPENING_CHARS
    return any(hidden.find(opening, 0, -rest) >= 0 and text in hidden for hidden in draft.opening.view.hidden_texts())


def _units_with_calls(prompt: Prompt, latest: Collection[ToolResult]) -> int:
    """What some of the latest results take of the prompt, with the calls that asked for them."""
    units = 0
    for message in prompt.messages[prompt.view.last_reply + 1 :]:
        units += sum(message.parsed.block_units[result.index] for result in message.results if result in latest)
    return units + sum(prompt.history.meter.units(result.call.block) for result in latest if result.call)


def _tool_tokens(prompt: Prompt, notice: str) -> int:
    """The size of the retrieval tool's definition, or of the notice. It is counted again only after a change."""
    if prompt.messages_cached and (sent := prompt.state.sent) and sent.call:
        return sent.call.tool_tokens
    if tool := prompt.envelope.tools.get(prompt.state.retrieval_tool or ""):
        return round(prompt.room.scale * prompt.history.meter.count(dumps(tool)))
    return round(prompt.room.scale * prompt.history.meter.count(notice))


def _cached_tokens(draft: Draft) -> int:
    prompt, cache = draft.prompt, cache_of(draft.prompt)
    if prompt.envelope.continues and not cache.expired:
        return round(prompt.room.calibration.last_tokens)
    if cache.cold or draft.edits:
        return round(max(cache.entries, default=0))
    return round(prompt.room.calibration.tokens(prompt.room.head_units + prompt.view.ends[prompt.messages_cached - 1]))


def _marked_for_an_hour(prompt: Prompt, markers: tuple[Marker, ...]) -> int:
    if (last := next((marker for marker in reversed(markers) if marker.ttl == "1h"), None)) is None:
        return 0
    if last.section == "messages":
        return round(prompt.room.calibration.tokens(prompt.room.head_units + prompt.view.ends[last.index]))
    if last.section == "tools":
        return round(prompt.room.scale * prompt.head.tool_units)
    return round(prompt.room.scale * prompt.head.units)


def _repeated_tokens(opening: Prompt, own_texts: Mapping[str, int]) -> int:
    """`opening` is the prompt before this call's edits, so any difference from the last request is the caller's."""
    if opening.envelope.continues:
        return round(opening.room.calibration.last_tokens)
    if not opening.messages_cached:
        return 0
    messages, first_new = opening.history.messages, _first_new_message(opening)
    new_units = sum(message.parsed.units for message in messages[first_new:])
    tokens = opening.room.calibration.tokens(opening.whole_units - new_units)
    return round(tokens) + _taken_out(opening.ledger, {text for text, at in own_texts.items() if at < first_new})


def _own_texts(prompt: Prompt) -> dict[str, int]:
    """stubble's previews, stubs and notes that the caller keeps in its history, each with its message's position.

    That happens with a tool hook, and when the prepared history is fed back.
    """
    shown, notes, messages = prompt.ledger.by_shown, prompt.ledger.by_note, prompt.history.messages

    def found_from(start: int) -> dict[str, int]:
        texts = (
            (block.text, message.position) for message in messages[start:] for block in message.parsed.neutral.blocks
        )
        return {text: position for text, position in texts if text in shown or text in notes}

    if not (shown or notes):
        return {}
    # If all that the last call lacked is still in the caller's history, only the new messages can hold one.
    last = prompt.state.sent.call if prompt.state.sent else None
    if last and prompt.messages_cached and round(prompt.whole_units - prompt.room.units) >= last.withheld_units:
        return found_from(_first_new_message(prompt))
    return found_from(0)


def _first_new_message(prompt: Prompt) -> int:
    if prompt.messages_cached < len(prompt.messages):
        return prompt.messages[prompt.messages_cached].position
    return len(prompt.history.messages)


def _taken_out(ledger: Ledger, own_texts: Collection[str]) -> int:
    """The tokens that these previews, stubs and notes stand for."""
    if not own_texts:
        return 0
    present = {ref for text in own_texts if text in ledger.by_shown for ref in ledger.by_shown[text].refs}
    # A cut's note stands for everything that was decided up to it.
    cuts = (number for number, event in enumerate(ledger.events) if event.cut and event.cut.note in own_texts)
    last_cut = max(cuts, default=-1)
    return sum(
        event.freed
        for number, event in enumerate(ledger.events)
        if number <= last_cut or not present.isdisjoint(event.refs)
    )


def _summary_tokens(draft: Draft) -> int:
    """A summariser that is a function reports no usage, so its input is estimated as what it was given to read."""
    room, count = draft.prompt.room, draft.prompt.history.meter.count
    return draft.summary_usage.billed_tokens + sum(
        event.freed + round(room.scale * count(event.cut.summary + draft.prompt.config.summary_instructions))
        for event in draft.events
        if event.kind == "compact" and event.cut and not event.cut.signed
    )


def _summary_output_tokens(draft: Draft) -> int:
    if draft.summary_usage.output_tokens:
        return draft.summary_usage.output_tokens
    summaries = (event.cut.summary for event in draft.events if event.kind == "compact" and event.cut)
    return round(draft.prompt.room.scale * sum(map(draft.prompt.history.meter.count, summaries)))


def _callers_last_marker(prompt: Prompt, markers: tuple[Marker, ...]) -> tuple[Ttl | None, float]:
    """The TTL of the last cache marker that the caller set, and the units that follow it."""
    if on_a_message := next(callers_markers(prompt), None):
        return on_a_message
    for marker in reversed(markers):
        if marker.reason != "caller" or not prompt.facts.markers_carry_ttl:
            continue
        if marker.section == "system":
            return marker.ttl, prompt.history.units
        if marker.section == "tools":
            return marker.ttl, prompt.history.units + prompt.head.system_units
    return None, 0
