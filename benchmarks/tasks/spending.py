"""A model's prices, the likely cost of a run, and the cap on it."""

from dataclasses import dataclass, field

from inspect_ai.model import Model, ModelCost, ModelInfo, get_model_info, set_model_info
from inspect_ai.util import LimitExceededError, sample_limits

from stubble import Config
from stubble.models import model_facts

from .arms import SUMMARY, WHOLE
from .scenario import Scenario

# These are guesses, for the estimate alone. A model that thinks at length writes much more.
_OPENING_TOKENS, _REPLY_TOKENS, _SUMMARY_TOKENS = 1000, 150, 1500


def listed_prices(model: Model) -> ModelCost | None:
    """Inspect has no prices of its own."""
    facts = model_facts(str(model), Config().models)
    if not (price := facts.input_price):
        return None
    return ModelCost(
        input=price,
        output=price * facts.output_factor,
        input_cache_write=price * facts.cache_write,
        input_cache_read=price * facts.cache_read,
    )


def set_prices(model: Model, prices: ModelCost) -> None:
    known = get_model_info(model) or ModelInfo()
    set_model_info(str(model), known.model_copy(update={"cost": prices}))


def likely_cost(scenario: Scenario, arm: str, budget: int, model: Model, prices: ModelCost) -> float:
    """In dollars, if the provider's cache works and the model makes no call that it does not need."""
    calls = scenario.least_calls
    history = scenario.tokens * model_facts(str(model)).tokens_per_o200k + calls * _REPLY_TOKENS
    output = calls * _REPLY_TOKENS
    if arm == WHOLE:
        written, read = history, calls * (_OPENING_TOKENS + history / 2)
    else:  # What stays after an edit is written again, and so is what a summary is made from.
        written, read = 2 * history, calls * budget / 2
    if arm == SUMMARY:
        output += round(history / budget) * _SUMMARY_TOKENS
    return float(written * prices.input_cache_write + read * prices.input_cache_read + output * prices.output) / 1e6


@dataclass
class Cap:
    """A limit on all episodes together, in dollars. Inspect's own is for each one apart."""

    dollars: float
    _spent: dict[str, float] = field(default_factory=dict)

    def count(self, episode: str) -> None:
        """Takes note of what the running episode has cost so far."""
        self._spent[episode] = sample_limits().cost.usage

    def check(self) -> None:
        if (total := sum(self._spent.values())) >= self.dollars:
            raise LimitExceededError("cost", value=total, limit=self.dollars, message="The run reached its cap.")
