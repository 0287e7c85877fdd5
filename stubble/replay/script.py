"""Making a transcript ready to replay: a priced model for each call, the part that was not recorded, and its needs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate
from typing import Literal

from stubble.config import Config
from stubble.formats import FormatName
from stubble.models import ModelFacts, billed_facts, model_facts
from stubble.prompt.room import DEFAULT_BUDGET
from stubble.replay.provider import Bill
from stubble.replay.rereads import Need, find_needs
from stubble.replay.sizing import size_by_usage
from stubble.replay.transcript import ReplayError, Transcript, Warn

BaselineChoice = Literal["recorded", "cheaper", "5m", "1h", "none"]
DEFAULT_MODELS: dict[FormatName, str] = {
    "anthropic": "claude-opus-5-6",
    "openai-chat": "gpt-6.2-sol",
    "openai-responses": "gpt-6.2-sol",
    "bedrock": "claude-opus-5-6",
    "gemini": "gemini-2.5-pro",
}
_OWN_FORMATS: dict[str, FormatName] = {"claude": "anthropic", "gemini": "gemini"}


@dataclass(frozen=True)
class Script:
    """What every run over one transcript shares.

    `needs` has an entry for each call. `paid` has the real bill, by call number, wherever the transcript tells it.
    With `compacts_at`, the agent compacts by itself when its prompt reaches that size.
    """

    transcript: Transcript
    facts: Mapping[str, ModelFacts]
    needs: Sequence[Sequence[Need]]
    budget: int
    baseline: BaselineChoice = "recorded"
    paid: Mapping[int, Bill] = field(default_factory=dict)
    compacts_at: int | None = None


def write_script(
    transcript: Transcript, config: Config, warn: Warn, model: str | None = None, baseline: BaselineChoice = "recorded"
) -> Script:
    """`model` takes the place of the recorded ones, and `baseline` says how the run without stubble is cached."""
    recorded = {name: model_facts(name, config.models) for name in dict.fromkeys(c.model for c in transcript.calls)}
    chosen = {name: _priced(name, model, transcript, config, warn) for name in recorded}
    billed = {name: model_facts(name, config.models) for name in chosen.values()}
    calls = [replace(call, model=chosen[call.model]) for call in transcript.calls]
    # Rows are not always logged in order, and a cache's clock cannot run backwards.
    for call, at in zip(calls, accumulate((call.at for call in calls), max), strict=True):
        call.at = at
    ratios = []
    for call in transcript.calls:
        counted_by = billed[chosen[call.model]]
        # Sizes are converted to another model's tokens only if it was asked for, and the recorded model is known.
        if model and recorded[call.model].recognised:
            counted_by = recorded[call.model]
        ratios.append(counted_by.tokens_per_o200k)
    sized, density = size_by_usage(replace(transcript, calls=calls), ratios, warn)
    facts = {
        name: each.model_copy(update={"tokens_per_o200k": density * each.tokens_per_o200k})
        for name, each in billed.items()
    }
    budget = config.budget or min(DEFAULT_BUDGET, *(each.window for each in facts.values()))
    observation_pattern = None
    if config.observations not in ("auto", "off"):
        observation_pattern = config.observations
    needs = find_needs(transcript, observation_pattern)
    return Script(sized, facts, needs, budget, baseline, _paid(transcript, config), config.compacts_at)


def _paid(transcript: Transcript, config: Config) -> dict[int, Bill]:
    """Recorded usage at the list price for its terms. A write of unknown lifetime gets the five-minute price."""
    bills = {}
    for number, call in enumerate(transcript.calls):
        use, facts = call.recorded_cache, billed_facts(call.model, call.recorded_terms, config.models)
        if use and call.recorded_prompt and facts.input_price:
            kept_long = use.written_1h or use.written_12h
            bills[number] = Bill.at_list_price(facts, call.recorded_prompt, use.read, use.written, kept_long)
    return bills


def _priced(recorded: str, wanted: str | None, transcript: Transcript, config: Config, warn: Warn) -> str:
    """The model to bill a call as. One that has no price, or cannot take the request, gets a stand-in."""
    model = wanted or recorded
    facts = model_facts(model, config.models)
    own_format = _OWN_FORMATS.get(facts.family, "openai-responses")
    # Gateways put every model behind the Chat format, and Bedrock has many vendors'. The others reach only their own.
    reachable = transcript.format in ("openai-chat", "bedrock", own_format)
    # A recorded model was reached somehow: a framework's calls are recorded in Anthropic's format, whatever the model.
    if facts.input_price and (reachable or not wanted):
        return model

    if facts.input_price:
        problem = f"{model} does not take requests in the {transcript.format} format"
    elif model:
        problem = f'{model} has no price (set input_price under [models."{model}"])'
    else:
        problem = "No model is named"
    if wanted:
        raise ReplayError(f"Cannot replay {transcript.name}: {problem}.")
    default = DEFAULT_MODELS[transcript.format]
    if reachable and transcript.format != "bedrock":  # A stand-in from the same provider is cached in the same way.
        default = DEFAULT_MODELS[own_format]
    warn(f"{problem}, so those calls are replayed on {default}. --model chooses another.")
    return default
