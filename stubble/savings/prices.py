"""The list price of a call, and whether the cache has a part in it."""

from dataclasses import dataclass, replace

from stubble.ledger.calls import CallRecord
from stubble.models import ModelFacts
from stubble.models.facts import TWELVE_HOURS


@dataclass(frozen=True)
class Cost:
    """Input tokens, and their price. `usd` leaves out the `unpriced_tokens`, whose model has no known price.

    `output_usd` is the price of what the model wrote in answer.
    """

    tokens: int = 0
    usd: float = 0.0
    unpriced_tokens: int = 0
    output_usd: float = 0.0

    @property
    def bill_usd(self) -> float:
        return self.usd + self.output_usd

    def with_output(self, facts: ModelFacts, tokens: int) -> "Cost":
        return replace(self, output_usd=tokens * facts.output_factor * facts.input_price / 1e6)

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(
            self.tokens + other.tokens,
            self.usd + other.usd,
            self.unpriced_tokens + other.unpriced_tokens,
            self.output_usd + other.output_usd,
        )


def cost_of(facts: ModelFacts, tokens: int, read: int = 0, written: int = 0, kept_long: int = 0) -> Cost:
    """Of the `tokens`, some were `read` from the cache and some `written` to it.

    `kept_long` is how many pay the extra for the longer lifetime: an hour on Claude, and 12 hours on GPT.
    """
    surcharge = (facts.cache_write_1h or facts.cache_write_12h or facts.cache_write) - facts.cache_write
    plain = max(0, tokens - read - written)
    weighted = plain + read * facts.cache_read + written * facts.cache_write + kept_long * surcharge
    if facts.long_prompt_over and tokens > facts.long_prompt_over:  # The higher rate is for the whole prompt.
        weighted *= facts.long_prompt_factor
    if not facts.input_price:
        return Cost(tokens, unpriced_tokens=tokens)
    return Cost(tokens, weighted * facts.input_price / 1e6)


def cost_of_prefixes(facts: ModelFacts, tokens: int, read: int, cached: int, kept_long: int) -> Cost:
    """The same as `cost_of`, but the last three each count from the start of the prompt."""
    # The provider does not cache a short prefix.
    if read < facts.min_cacheable:
        read = 0
    if cached < facts.min_cacheable:
        cached = 0
    return cost_of(facts, tokens, read, cached - read, max(0, min(kept_long, cached) - read))


def asks_for_12h(call: CallRecord) -> bool:
    return call.cache_seconds == TWELVE_HOURS


def kept_for_12h(call: CallRecord, tokens: int) -> int:
    """How much of another prompt of so many `tokens` OpenAI would keep for 12 hours, if sent in place of this one."""
    if call.cache_write_12h is None or not call.cache_write:  # The usage does not say, so it goes by the request.
        return tokens if asks_for_12h(call) else 0
    if not call.cache_write_12h:
        return 0
    if call.cache_write_12h >= call.cache_write:
        return tokens
    # Only the start of the prompt has such a breakpoint, and that start is the same either way.
    return call.cache_read + call.cache_write_12h


def needs_markers(facts: ModelFacts) -> bool:
    """Whether the model caches only what a request marks. The others cache without being asked."""
    return facts.family in ("claude", "nova")


def uses_cache(call: CallRecord, facts: ModelFacts) -> bool:
    """Whether the edited request uses the cache at all."""
    return call.ttl is not None or not needs_markers(facts)
