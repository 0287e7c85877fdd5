"""Before the steps: read what is new in the request, and apply the decisions of earlier calls."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from offload.text import quote, serialisable
from offload.tool_name import is_retrieval_tool
from stubble.config import Config
from stubble.draft import Draft
from stubble.errors import reading
from stubble.formats import Format
from stubble.formats.neutral import Envelope
from stubble.ledger.calibration import Calibration
from stubble.ledger.feedback import after_acceptance, asked_calls
from stubble.ledger.ledger import Ledger
from stubble.ledger.records import Branch, Sent, State
from stubble.models import ModelFacts, model_facts
from stubble.projects import project_root
from stubble.prompt import thinking
from stubble.prompt.cache import callers_change, has_same_head
from stubble.prompt.history import History
from stubble.prompt.measure import Meter
from stubble.prompt.prompt import Prompt
from stubble.prompt.room import Room, limits
from stubble.prompt.tools import lacks_file_tool
from stubble.prompt.view import View, view_of

_EXCHANGES_BEFORE_ANY_EDIT = 1
_BRANCHES_REMEMBERED = 4
_MOST_PASSING_MESSAGES = 3
_MODELS_REMEMBERED = 1000

_logged_models: set[str] = set()


def read_envelope(request: Mapping[str, Any], format: Format, given: Envelope | None) -> Envelope:
    """Refuses a bad request before the store is opened."""
    with reading("The request"):
        envelope = given or format.envelope(request)
        if not isinstance(envelope.max_output, int | None):
            raise ValueError(f"the limit on output is {envelope.max_output!r:.40}, not a number")
        # These go into the ledger, which cannot hold a lone surrogate any more than a request can.
        "".join([envelope.model, *envelope.tools]).encode()
        from_framework = given is not None and not given.relayed
        return replace(envelope, messages=list(envelope.messages), from_framework=from_framework)


def begin(
    request: Mapping[str, Any],
    envelope: Envelope,
    history: History,
    ledger: Ledger,
    config: Config,
    last: Prompt | None,
    now: float,
    cache_key: str,
    *,
    has_ledger: bool,
) -> Prompt:
    """`history` is up to date with the request. `last` is this process's previous prompt, whose parts are reused."""
    with reading("The request"):
        head = history.meter.head(envelope, last.head if last else None)
    format, facts = history.meter.format, model_facts(envelope.model, config.models)
    state = _opening_state(ledger, envelope, config, facts, history, has_ledger)
    sent = state.sent
    rules = thinking.rules(config, facts, envelope.thinking, state)
    events = tuple(ledger.events)
    view = view_of(history, events, stripping=rules.strips, earlier=last.view if last else None)
    messages_sent = messages_cached = 0
    if sent:
        messages_sent = view.shared_with(sent.messages)
        if has_same_head(sent, head):
            messages_cached = messages_sent
        is_retry = messages_sent == view.finished == len(sent.messages)
        if not is_retry:  # A retry has no new message, so it says nothing of the caller's habits.
            habits = {"pace": state.pace.after(now - sent.at), **_passing(sent, view, messages_sent)}
            state = after_acceptance(state.model_copy(update=habits))
    head_units: float = head.units
    if envelope.continues:  # Where the provider holds the earlier messages, they count as part of the head.
        head_units = state.calibration.last_units + state.reply_tokens / state.calibration.scale
    learned = state.learned_limits
    if format.max_request_bytes:
        learned = {"request_bytes": format.max_request_bytes} | learned
    in_loop = bool(view.messages and view.messages[-1].results)
    room = Room(
        limits(config, facts, envelope, in_loop=in_loop, learned=learned),
        state.calibration,
        head_units,
        units=head_units + view.units,
        unseen_units=view.latest_units,
        size_in_bytes=head.size_in_bytes + view.size_in_bytes,
    )
    return Prompt(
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
        messages_sent=messages_sent,
        messages_cached=messages_cached,
    )


def catch_up(history: History | None, envelope: Envelope, meter: Meter, ledger: Ledger) -> History:
    """The history with the request's messages. It is read afresh only if they are now measured another way."""
    if history is None or history.meter != meter:
        history = History(meter)
    asked = []
    if envelope.continues:  # The request has the results without the calls, so the last response has to name them.
        asked = asked_calls(ledger.state)
    history.update(envelope.messages, asked, ledger.by_shown)
    return history


def check_for_trouble(draft: Draft, last: Prompt | None) -> None:
    prompt, model = draft.prompt, draft.prompt.envelope.model
    if change := callers_change(prompt, last.head if last else None):
        draft.warn(f"The cached prefix was broken by the caller: {change}.")
    # Where even Claude would get no markers, the cache loses nothing by the model being unknown.
    if model and not prompt.facts.recognised and prompt.config.ttl != "off" and _can_take_markers(prompt):
        _warn_of_unknown_model(draft, model)
    if prompt.state.thinking_refused:
        draft.give_up_thinking("the provider refused thinking that an edit with no record had made invalid")


def _can_take_markers(prompt: Prompt) -> bool:
    best_case = prompt.facts.model_copy(update={"family": "claude", "takes_breakpoints": True})
    return prompt.format.adapter(best_case) is not None


def _warn_of_unknown_model(draft: Draft, model: str) -> None:
    """Each conversation's report says it once. The log says it once for them all, since a server has many."""
    draft.warn_once(
        f"stubble cannot tell which model {quote(model, 200)} is, so it may go without cache markers. "
        'If it is an alias, name the model in your settings: [models."<alias>"] same_as = "<model>".',
        quiet=model in _logged_models,
    )
    if not draft.is_dry_run and len(_logged_models) < _MODELS_REMEMBERED:
        _logged_models.add(model)


def _opening_state(
    ledger: Ledger, envelope: Envelope, config: Config, facts: ModelFacts, history: History, has_ledger: bool
) -> State:
    """The stored state, brought up to date with what this request shows."""
    state = _on_its_branch(ledger.state, history.opening)
    lost_thinking = any(event.invalidated for event in ledger.events)
    # Workers can overwrite each other's state, but not each other's events.
    edited = state.edited or lost_thinking
    update: dict[str, Any] = {}
    if state.calibration.model != envelope.model:  # What was learnt of another model does not hold for this one.
        calibration = Calibration(model=envelope.model, ratio=facts.tokens_per_o200k)
        update |= {"calibration": calibration, "learned_limits": {}, "binds_thinking": False}
    elif state.calibration.ratio != facts.tokens_per_o200k:  # The settings or the table of models have changed.
        update["calibration"] = state.calibration.model_copy(update={"ratio": facts.tokens_per_o200k})
    elif lost_thinking and not facts.recognised:  # An earlier edit took the model to bind its thinking.
        update["binds_thinking"] = True
    # A request that continues a history on the server may leave out tools that the server still has.
    if envelope.tools or not envelope.continues:
        update["retrieval_tool"] = next(filter(is_retrieval_tool, envelope.tools), None)
        update["lacks_file_tool"] = lacks_file_tool(envelope, history, config)
    if state.sent and 0 < state.sent.exchanges < history.exchanges - 1:
        # Calls have gone by with stubble switched off, and their thinking is bound to a history without its edits.
        edited = edited or any(each.key != "hook" for event in ledger.events for each in event.replacements)
    if state.sent and state.sent.exchanges < history.exchanges - 1:
        # Or another worker took them while the store was out of reach, and what it sent is not known here.
        update["joined_late"] = True
        edited = edited or not has_ledger
    if not state.project:
        update["project"] = serialisable(_project_of(envelope))  # A folder's name need not be UTF-8.
    if state.sent is None and history.messages:
        # A long history with no ledger is either new to stubble, or was edited under a ledger that is lost.
        # Even a short one may have begun under another id, with a notice or with an earlier release's tool.
        update["joined_late"] = history.exchanges > 0
        is_long = history.exchanges > _EXCHANGES_BEFORE_ANY_EDIT
        edited = edited or history.is_fed_back or (is_long and not has_ledger)
    return state.model_copy(update={**update, "edited": edited})


def _project_of(envelope: Envelope) -> str:
    if envelope.relayed:  # A proxy's own working folder says nothing of its client's.
        return envelope.project
    return project_root()


def _on_its_branch(state: State, opening: str) -> State:
    """A sub-agent or a side request may share the conversation's id. Each is compared with its own last request."""
    sent = state.sent
    if not sent or sent.server_history or sent.opening in ("", opening):
        return state
    others = [branch for branch in state.branches if branch.sent.opening != opening]
    others.append(Branch(sent=sent, calibration=state.calibration, learned_limits=state.learned_limits))
    own = next((dict(branch) for branch in state.branches if branch.sent.opening == opening), {})
    return state.model_copy(update={**own, "branches": others[-_BRANCHES_REMEMBERED:]})


def _passing(sent: Sent, view: View, messages_sent: int) -> dict[str, int]:
    """How much the caller has taken off the end of its last request, if that is all that it changed."""
    missing = len(sent.messages) - messages_sent
    latest_reply = next(
        (n for n in range(messages_sent, len(view.messages)) if view.messages[n].role == "assistant"), None
    )
    if not messages_sent or latest_reply is None or not 0 < missing <= _MOST_PASSING_MESSAGES:
        return {"passing_messages": 0, "passing_blocks": 0}
    shortened = latest_reply - messages_sent
    return {"passing_messages": max(0, missing - shortened), "passing_blocks": min(shortened, 1)}
