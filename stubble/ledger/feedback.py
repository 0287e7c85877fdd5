"""What a response or a refusal teaches about the request that it answers."""

import json
from typing import Any

import masking
from stubble.config import Config
from stubble.errors import reading
from stubble.formats import FORMATS
from stubble.formats.neutral import Block, Usage
from stubble.formats.plain import dumps, plain
from stubble.formats.refusals import INVALID_THINKING, Refusal, refusal, rejected_parameter
from stubble.ledger.records import Sent, State

# A refusal that names no window still shows that there is less room than the prompt took.
_ROOM_BELOW_REFUSED_PROMPT = 0.9
# Such a guess is dropped after this many accepted calls, and holds four times as long each time that it comes back.
_CALLS_UNTIL_LAPSE = 20
_LEAST_SHARE_OF_TEXT = 0.1
_PAYLOAD_TOO_LARGE = 413
_BRIEF_CHARS = 2000


def usage_of(response: Any) -> Usage | None:
    with reading("The response"):
        fields = plain(response)
        return next(filter(None, (format.usage(fields) for format in FORMATS.values())), None)


def after_response(state: State, usage: Usage, units: float | None) -> State:
    """`units` is the size of the request, if it is known to be other than the last."""
    update: dict[str, Any] = {"thinking_dropped": usage.thinking_dropped, "reply_tokens": usage.output_tokens}
    if state.sent and usage.prompt_tokens:
        unsized = state.sent.unsized if units in (None, state.sent.units) else []
        units = units or state.sent.units
        if _may_be_whole_prompt(usage, units, state):
            update |= _calibrated(state, unsized, units, usage.prompt_tokens)
    # If the provider holds the history, the next request has the results without the calls that they answer.
    update["asked"] = json.dumps(
        [(call.call_id, call.tool, _brief(call.arguments)) for call in usage.calls], default=str
    )
    return state.model_copy(update=update).with_input(usage)


def after_acceptance(state: State) -> State:
    """What a refusal only suggested is dropped in time. This is called when a request goes on from the last."""
    calibration = state.calibration
    if state.learned_limits.keys() <= {"window"} and not calibration.refused_scale:
        return state
    if state.calls_until_lapse > 1:
        return state.model_copy(update={"calls_until_lapse": state.calls_until_lapse - 1})
    stated = {name: limit for name, limit in state.learned_limits.items() if name == "window"}
    calibration = calibration.anchored(0, 0) if calibration.refused_scale else calibration
    return state.model_copy(update={"learned_limits": stated, "lapses": state.lapses + 1, "calibration": calibration})


def is_rejected(state: State, field: str) -> bool:
    """Whether the provider has refused one of stubble's optional fields for the model that is now in use."""
    return f"{field} {state.calibration.model}" in state.rejected_fields


def asked_calls(state: State) -> list[Block]:
    return [
        Block("call", call_id=id_, tool=tool, arguments=arguments) for id_, tool, arguments in json.loads(state.asked)
    ]


def after_error(state: State, config: Config, message: str, status: int | None) -> State | None:
    """Returns None unless what the error teaches would change the next request."""
    if not (sent := state.sent):
        return None
    if (field := rejected_parameter(message)) in sent.added:
        return state.model_copy(update={"rejected_fields": [*state.rejected_fields, f"{field} {sent.model}"]})
    if sent.server_history:
        return None
    # The model was not known to bind its thinking, or the edit was made under a ledger that is lost.
    is_our_doing = state.joined_late or (state.edited and "block_binding" not in sent.added and not state.stripping)
    if INVALID_THINKING in message and is_our_doing and config.thinking != "preserve":
        return state.model_copy(update={"thinking_refused": True, "binds_thinking": True})
    refused = refusal(message) or (Refusal(None, None, in_bytes=True) if status == _PAYLOAD_TOO_LARGE else None)
    return state.model_copy(update=_after_refusal(state, sent, refused)) if refused else None


def _may_be_whole_prompt(usage: Usage, units: float, state: State) -> bool:
    """Some servers count only what they did not have cached, or give a placeholder, and do so on every call."""
    least = _LEAST_SHARE_OF_TEXT * state.calibration.ratio * (units - sum(state.extra_units.values()))
    return usage.prompt_tokens >= least or bool(usage.applied_edits)


def _after_refusal(state: State, sent: Sent, refused: Refusal) -> dict[str, Any]:
    calibration, update = state.calibration, dict[str, Any]()
    estimate = calibration.tokens(sent.units)
    tokens = refused.prompt_tokens or max(estimate, refused.window or 0)
    if sent.unsized and calibration.surprise(sent.units, tokens) > 0:
        update = _calibrated(state, sent.unsized, sent.units, tokens)
    elif tokens != estimate:
        update["calibration"] = calibration.corrected(sent.units, tokens)
    learned = {"window": refused.window} if refused.window else {}
    if refused.in_bytes and sent.size_in_bytes:
        learned["request_bytes"] = round(_ROOM_BELOW_REFUSED_PROMPT * sent.size_in_bytes)
    # A prompt that is within the window was refused for the room that the server keeps for the reply.
    elif not refused.window or tokens < refused.window:
        learned["max_input"] = max(1, round(_ROOM_BELOW_REFUSED_PROMPT * (tokens - (refused.excess or 0))))
    calls = _CALLS_UNTIL_LAPSE * 4**state.lapses
    return update | {"learned_limits": state.learned_limits | learned, "calls_until_lapse": calls}


def _calibrated(state: State, unsized: list[str], units: float, tokens: float) -> dict[str, Any]:
    """A surprise that new blocks of unknown size can explain is put down to them, so that it leaves when they do."""
    calibration = state.calibration
    surprise = 0 if calibration.refused_scale else calibration.surprise(units, tokens)
    if surprise > 0 and unsized:
        each = round(surprise / calibration.scale / len(unsized))
        extra = state.extra_units | {key: state.extra_units.get(key, 0) + each for key in unsized}
        return {"extra_units": extra, "calibration": calibration.anchored(units + each * len(unsized), tokens)}
    if surprise < 0 and state.extra_units:
        return {"extra_units": {}, "calibration": calibration.anchored(0, 0)}
    return {"calibration": calibration.observed(units, tokens)}


def provider_edits(usage: Usage, before: State) -> str:
    """What the provider itself did to the history, for the ledger."""
    edits = [f"applied {dumps(edit)}" for edit in usage.applied_edits]
    if usage.thinking_dropped not in (0, before.thinking_dropped):
        edits.append(f"dropped {usage.thinking_dropped} thinking blocks")
    return "; ".join(edits)


def _brief(arguments: Any) -> Any:
    """Enough to head a preview, which never quotes a large argument."""
    return masking.stub_arguments(arguments, lambda text: "") if len(dumps(arguments)) > _BRIEF_CHARS else arguments
