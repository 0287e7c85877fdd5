"""What a response or a refusal teaches about the request that it answers."""

import json
from typing import Any

import masking
from stubble.config import Config
from stubble.errors import reading
from stubble.formats import FORMATS
from stubble.formats.neutral import Block, Usage
from stubble.formats.plain import dumps, plain
from stubble.formats.refusals import INVALID_THINKING, refusal
from stubble.ledger.records import State

# A refusal that names no window still shows that there is less room than the prompt took.
_ROOM_BELOW_REFUSED_PROMPT = 0.9
_BRIEF_CHARS = 2000


def usage_of(response: Any) -> Usage | None:
    with reading("The response"):
        fields = plain(response)
        return next(filter(None, (format.usage(fields) for format in FORMATS.values())), None)


def after_response(state: State, usage: Usage, units: float | None) -> State:
    """`units` is the size of the request, if it is known to be other than the last."""
    update: dict[str, Any] = {"thinking_dropped": usage.thinking_dropped, "reply_tokens": usage.output_tokens}
    if state.sent and usage.prompt_tokens:
        update["calibration"] = state.calibration.observed(units or state.sent.units, usage.prompt_tokens)
    # If the provider holds the history, the next request has the results without the calls that they answer.
    update["asked"] = json.dumps(
        [(call.call_id, call.tool, _brief(call.arguments)) for call in usage.calls], default=str
    )
    return state.model_copy(update=update).with_input(usage)


def asked_calls(state: State) -> list[Block]:
    return [
        Block("call", call_id=id_, tool=tool, arguments=arguments) for id_, tool, arguments in json.loads(state.asked)
    ]


def after_error(state: State, config: Config, message: str) -> State | None:
    """Returns None unless what the error teaches would change the next request."""
    sent = state.sent
    if not sent or sent.server_history:
        return None
    if INVALID_THINKING in message and state.joined_late and config.thinking != "preserve":
        return state.model_copy(update={"thinking_refused": True})
    if not (refused := refusal(message)):
        return None
    tokens = refused.prompt_tokens or max(state.calibration.tokens(sent.units), refused.window or 0)
    learned = (
        {"window": refused.window} if refused.window else {"max_input": round(_ROOM_BELOW_REFUSED_PROMPT * tokens)}
    )
    calibration = state.calibration.corrected(sent.units, tokens)
    return state.model_copy(update={"calibration": calibration, "learned_limits": state.learned_limits | learned})


def provider_edits(usage: Usage, before: State) -> str:
    """What the provider itself did to the history, for the ledger."""
    edits = [f"applied {dumps(edit)}" for edit in usage.applied_edits]
    if usage.thinking_dropped not in (0, before.thinking_dropped):
        edits.append(f"dropped {usage.thinking_dropped} thinking blocks")
    return "; ".join(edits)


def _brief(arguments: Any) -> Any:
    """Enough to head a preview, which never quotes a large argument."""
    return masking.stub_arguments(arguments, lambda text: "") if len(dumps(arguments)) > _BRIEF_CHARS else arguments
