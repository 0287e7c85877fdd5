"""The list price of a call's input."""

import math
from dataclasses import dataclass

from stubble.models import ModelFacts


@dataclass(frozen=True)
class Cost:
    """Input tokens, and their price. `usd` leaves out the `unpriced_tokens`, whose model has no known price."""

    tokens: int = 0
    usd: float = 0.0
    unpriced_tokens: int = 0

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(self.tokens + other.tokens, self.usd + other.usd, self.unpriced_tokens + other.unpriced_tokens)


def cost_of(facts: ModelFacts, tokens: int, read: int = 0, written: int = 0, for_an_hour: int = 0) -> Cost:
    """Of the `tokens`, some were `read` from the cache and some `written` to it.

    `for_an_hour` is how many pay the difference between the five-minute and the one-hour price.
    """
    surcharge = (facts.cache_write_1h or facts.cache_write) - facts.cache_write
    plain = max(0, tokens - read - written)
    weighted = plain + read * facts.cache_read + written * facts.cache_write + for_an_hour * surcharge
    factor = facts.long_prompt_factor if tokens > (facts.long_prompt_over or math.inf) else 1
    return Cost(tokens, weighted * factor * facts.input_price / 1e6, 0 if facts.input_price else tokens)
