"""Text is counted in units (`o200k_base` tokens), and each response's usage says what a unit is worth."""

from pydantic import BaseModel

# The model's listed ratio weighs as much as this many observed units, and old observations fade past the second.
_PRIOR_UNITS = 3000
_MEMORY_UNITS = 100_000
_PLAUSIBLE_SCALE = (0.4, 2.5)
_ERROR_BEFORE_USAGE = 0.15
_ERROR_ON_NEW_CONTENT = 0.25
_ERROR_FLOOR = 0.005


class Calibration(BaseModel, frozen=True):
    """Holds the last prompt whose size the provider gave, so that only the change since then is estimated."""

    model: str = ""
    ratio: float = 1.5
    seen_units: float = 0
    seen_tokens: float = 0
    last_units: float = 0
    last_tokens: float = 0

    @property
    def scale(self) -> float:
        return (_PRIOR_UNITS * self.ratio + self.seen_tokens) / (_PRIOR_UNITS + self.seen_units)

    def tokens(self, units: float) -> float:
        estimate = self.last_tokens + self.scale * (units - self.last_units)
        if units < self.last_units:
            # What was removed may have been cheaper than the rest.
            return max(estimate, self.last_tokens * units / self.last_units)
        return estimate

    def at_most(self, units: float, new_units: float = 0) -> float:
        """The estimate with its likely error added, for comparing with a hard limit.

        `new_units` count as unobserved even where an edit has taken out as many.
        """
        error = _ERROR_ON_NEW_CONTENT if self.last_units else _ERROR_BEFORE_USAGE
        unobserved = min(max(abs(units - self.last_units), new_units), units)
        return self.tokens(units) * (1 + _ERROR_FLOOR) + error * self.scale * unobserved

    def observed(self, units: float, tokens: float) -> "Calibration":
        update = {"last_units": units, "last_tokens": tokens}
        added_units, added_tokens = units - self.last_units, tokens - self.last_tokens
        low, high = (self.ratio * added_units * bound for bound in _PLAUSIBLE_SCALE)
        if added_units > 0 and low <= added_tokens <= high:
            fade = min(1, _MEMORY_UNITS / (self.seen_units + added_units))
            update["seen_units"] = fade * (self.seen_units + added_units)
            update["seen_tokens"] = fade * (self.seen_tokens + added_tokens)
        return self.model_copy(update=update)

    def corrected(self, units: float, tokens: float) -> "Calibration":
        """A refusal shows that what was learned before cannot be trusted."""
        ratio = max(self.scale, tokens / max(units, 1))
        return Calibration(model=self.model, ratio=ratio, last_units=units, last_tokens=tokens)
