"""Making a transcript ready to replay: a priced model for each call, the part that was not recorded, and its needs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

from offload import estimate_tokens
from stubble.config import Config
from stubble.formats import FORMATS
from stubble.formats.plain import Json
from stubble.models import ModelFacts, model_facts
from stubble.prompt.room import DEFAULT_BUDGET
from stubble.replay import wire
from stubble.replay.meter import Meter
from stubble.replay.rereads import Need, find_needs
from stubble.replay.transcript import RecordedFormat, ReplayError, Transcript, Warn

DEFAULT_MODELS: dict[RecordedFormat, str] = {
    "anthropic": "claude-opus-5-6",
    "openai-chat": "gpt-6.2-sol",
    "openai-responses": "gpt-6.2-sol",
}
_FILLER = "This stands in for the system prompt and the tools, which were not recorded. "
_MAX_OUTPUT = 8192


@dataclass(frozen=True)
class Script:
    """What every run over one transcript shares. `needs` has an entry for each call."""

    transcript: Transcript
    facts: Mapping[str, ModelFacts]
    needs: Sequence[Sequence[Need]]
    budget: int


def write_script(transcript: Transcript, config: Config, warn: Warn, model: str | None = None) -> Script:
    """`model` takes the place of the recorded ones."""
    recorded = dict.fromkeys(call.model for call in transcript.calls)
    chosen = {name: _priced(name, model, transcript, config, warn) for name in recorded}
    calls = [replace(call, model=chosen[call.model]) for call in transcript.calls]
    # Rows are not always logged in order, and a cache's clock cannot run backwards.
    for call, at in zip(calls, accumulate((call.at for call in calls), max), strict=True):
        call.at = at
    facts = {name: model_facts(name, config.models) for name in chosen.values()}
    ready = replace(transcript, calls=calls, head=_whole_head(transcript, config))
    budget = config.budget or min(DEFAULT_BUDGET, *(each.window for each in facts.values()))
    return Script(ready, facts, find_needs(transcript), budget)


def request_for(transcript: Transcript, model: str, history: Sequence[Json]) -> Json:
    limit = {"max_tokens": _MAX_OUTPUT} if transcript.format == "anthropic" else {}
    return {**transcript.head, **limit, "model": model, wire.messages_field(transcript.format): list(history)}


def _priced(recorded: str, wanted: str | None, transcript: Transcript, config: Config, warn: Warn) -> str:
    model, default = wanted or recorded, DEFAULT_MODELS[transcript.format]
    facts = model_facts(model, config.models)
    # Gateways put every model behind the Chat format. The other two reach their own provider's alone.
    reachable = transcript.format == "openai-chat" or (facts.family == "claude") == (transcript.format == "anthropic")
    if facts.input_price and reachable:
        return model
    problem = f"{model} does not take requests in the {transcript.format} format"
    if not facts.input_price:
        problem = f'{model} has no price (set input_price under [models."{model}"])' if model else "No model is named"
    if wanted:
        raise ReplayError(f"Cannot replay {transcript.name}: {problem}.")
    warn(f"{problem}, so those calls are replayed on {default}. --model chooses another.")
    return default


def _whole_head(transcript: Transcript, config: Config) -> Json:
    """The first recorded prompt size tells how much was sent that the transcript does not hold."""
    head, history = dict(transcript.head), list[Json]()
    for call in transcript.calls:
        history = [*([] if call.restarts else history), *call.added]
        if call.recorded_prompt:
            facts = model_facts(call.model or DEFAULT_MODELS[transcript.format], config.models)
            pieces = Meter(transcript.format).pieces(request_for(transcript, call.model, history))
            missing = min(call.recorded_prompt, facts.window) / facts.tokens_per_o200k - sum(p.units for p in pieces)
            filler = _FILLER * round(100 * missing / estimate_tokens(_FILLER * 100))
            tool = {"name": "unrecorded", "description": filler, "input_schema": {"type": "object"}}
            return {**head, "tools": [*head.get("tools", ()), FORMATS[transcript.format].tool(tool)]}
        history += call.reply
    return head
