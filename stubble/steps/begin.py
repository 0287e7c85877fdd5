"""The first step: read what is new in the request, and apply the decisions of earlier calls."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from offload.query import is_retrieval_tool
from stubble.errors import reading
from stubble.formats import Format
from stubble.formats.neutral import Envelope
from stubble.formats.plain import dumps
from stubble.ledger.calibration import Calibration
from stubble.ledger.feedback import asked_calls
from stubble.ledger.ledger import Ledger
from stubble.ledger.records import State
from stubble.models import ModelFacts, model_facts
from stubble.prompt import thinking
from stubble.prompt.cache import callers_change
from stubble.prompt.history import History
from stubble.prompt.measure import Meter
from stubble.prompt.prompt import Prompt
from stubble.prompt.room import Room, limits
from stubble.prompt.view import View
from stubble.replacing.originals import Originals
from stubble.replacing.replacer import Replacer
from stubble.steps.draft import Draft

_EXCHANGES_BEFORE_ANY_EDIT = 1


def read_envelope(request: Mapping[str, Any], format: Format, given: Envelope | None) -> Envelope:
    """Refuses a bad request before the store is opened."""
    with reading("The request"):
        envelope = given or format.envelope(request)
        if not isinstance(envelope.max_output, int | None):
            raise ValueError(f"the limit on output is {envelope.max_output!r:.40}, not a number")
        # These go into the ledger, which cannot hold a lone surrogate any more than a request can.
        "".join([envelope.model, *envelope.tools]).encode()
        return replace(envelope, messages=list(envelope.messages))


def begin(
    request: Mapping[str, Any],
    format: Format,
    envelope: Envelope,
    originals: Originals,
    replacer: Replacer,
    last: Prompt | None,
    *,
    now: float,
    cache_key: str,
) -> Draft:
    """`last` is the prompt of this process's previous call, whose parsed parts are used again."""
    config, ledger, history = replacer.config, originals.ledger, originals.history
    if history is None or history.meter.format is not format:
        history = originals.history = History(Meter(format, replacer.count))
    warnings = originals.sync()
    history.update(envelope.messages, asked_calls(ledger.state) if envelope.continues else ())
    with reading("The request"):
        head = history.meter.head(envelope, last.head if last else None)
    facts = model_facts(envelope.model, config.models)
    state = _opening_state(ledger, envelope, facts, history, has_ledger=not warnings)
    facts, sent, calibration = facts.with_limits(**state.learned_limits), state.sent, state.calibration
    rules = thinking.rules(config, facts, envelope.thinking, state.stripping)
    events = tuple(ledger.events)
    view = View(history, events, stripping=rules.strips, earlier=last.view if last else None)
    rows_sent = view.shared_with(sent.messages) if sent else 0
    same_head = sent and (sent.model, [*sent.tools.items()], sent.system) == head.identity
    # A retry has no new message, so it says nothing of how often the conversation pauses.
    if sent and not rows_sent == view.finished == len(sent.messages):
        state = state.model_copy(update={"pace": state.pace.after(now - sent.at)})
    # Where the provider holds the earlier messages, they count as part of the head.
    head_units = calibration.last_units + state.reply_tokens / calibration.scale if envelope.continues else head.units
    bounds = limits(config, facts, envelope, in_loop=bool(view.rows and view.rows[-1].slots))
    room = Room(bounds, calibration, head_units, head_units + view.units, view.latest_units)
    prompt = Prompt(
        request=request,
        format=format,
        envelope=envelope,
        config=config,
        facts=facts,
        now=now,
        cache_key=cache_key,
        head=head,
        history=history,
        ledger=ledger,
        state=state,
        rules=rules,
        events=events,
        view=view,
        room=room,
        rows_sent=rows_sent,
        rows_cached=rows_sent if same_head else 0,
    )
    draft = Draft(prompt, replacer.for_request(state.retrieval_tool), warnings)
    if change := callers_change(prompt, last.head if last else None):
        draft.warn(f"The cached prefix was broken by the caller: {change}.")
    if state.thinking_refused:
        draft.give_up_thinking("the provider refused thinking that an edit with no record had made invalid")
    latest = (slot.result for slot in prompt.unseen_slots())
    if read_back := [result.arguments for result in latest if replacer.reads_back(result)]:
        originals.restore_files(dumps(read_back))
    return draft


def _opening_state(ledger: Ledger, envelope: Envelope, facts: ModelFacts, history: History, has_ledger: bool) -> State:
    state = ledger.state
    # Workers can overwrite each other's state, but not each other's events.
    update: dict[str, Any] = {"edited": state.edited or any(event.invalidated for event in ledger.events)}
    if state.calibration.model != envelope.model:
        update |= {"calibration": Calibration(model=envelope.model, ratio=facts.tokens_per_o200k), "learned_limits": {}}
    if envelope.tools or not envelope.continues:
        update["retrieval_tool"] = next(filter(is_retrieval_tool, envelope.tools), None)
    if state.sent is None and history.entries:
        # A long history with no ledger is either new to stubble, or was edited under a ledger that is lost.
        update["joined_late"] = history.entries[-1].exchange > _EXCHANGES_BEFORE_ANY_EDIT
        update["edited"] |= history.is_fed_back or (update["joined_late"] and not has_ledger)
    return state.model_copy(update=update)
