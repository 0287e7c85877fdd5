"""Text is counted in units (`o200k_base` tokens), and each response's usage says what a unit is worth."""

from pydantic import BaseModel

# The model's listed ratio weighs as much as this many observed units, and old observations fade past the second.
_PRIOR_UNITS = 3000
_MEMORY_UNITS = 100_000
_PLAUSIBLE_SCALE = (0.4, 2.5)
_ERROR_BEFORE_USAGE = 0.15
_ERROR_ON_NEW_CONTENT = 0.25
_ERROR_FLOOR = 0.005
# A figure is odd if it misses the estimate by more than all of these together: some tokens, a share of the prompt, and
# a multiple of what has changed since the last figure.
_ODD_TOKENS, _ODD_SHARE, _ODD_TIMES_CHANGE = 2000, 0.1, 2
# A figure that is too low lets the next request pass the limit, so a prompt that has only grown is allowed less.
_LOW_TOKENS, _LOW_SHARE, _LOW_TIMES_CHANGE = 300, 0.05, 0.7
_LARGEST_SHORTFALL = 0.7
_AGREEMENT = 0.35


class Calibration(BaseModel, frozen=True):
    """Holds the last prompt whose size the provider gave, so that only the change since then is estimated.

    `doubted` is how far an odd figure was from the estimate. It is believed only if the next figure is as far off.
    `refused_scale` is what a "too long" error said that a unit is worth, and holds only until the next figure.
    """

    model: str = ""
    ratio: float = 1.5
    seen_units: float = 0
    seen_tokens: float = 0
    last_units: float = 0
    last_tokens: float = 0
    doubted: float = 0
    refused_scale: float = 0

    @property
    def usual_scale(self) -> float:
        return (_PRIOR_UNITS * self.ratio + self.seen_tokens) / (_PRIOR_UNITS + self.seen_units)

    @property
    def scale(self) -> float:
        return self.refused_scale or self.usual_scale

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

    def surprise(self, units: float, tokens: float) -> float:
        """How far a figure is above the estimate, or 0 if the error of estimating can explain the difference."""
        estimate, change = self.tokens(units), self.scale * (units - self.last_units)
        explained = _ODD_TOKENS + _ODD_SHARE * estimate + _ODD_TIMES_CHANGE * abs(change)
        if tokens < estimate:
            if change >= 0:
                explained = _LOW_TOKENS + _LOW_SHARE * estimate + _LOW_TIMES_CHANGE * change
            explained = min(explained, _LARGEST_SHORTFALL * estimate)
        return tokens - estimate if abs(tokens - estimate) > explained else 0

    def observed(self, units: float, tokens: float) -> "Calibration":
        update = {"last_units": units, "last_tokens": tokens, "doubted": 0, "refused_scale": 0}
        if self.refused_scale:
            if _agree(tokens, self.refused_scale * units):
                update |= {"seen_units": _MEMORY_UNITS, "seen_tokens": _MEMORY_UNITS * tokens / max(units, 1)}
            return self.model_copy(update=update)
        # A figure that agrees with the text where the last one did not shows that the last one was wrong.
        if _agree(tokens, self.usual_scale * units) and not _agree(
            self.last_tokens, self.usual_scale * self.last_units
        ):
            return self.anchored(units, tokens)
        # A real gap grows with each call that is not believed, so the second figure need only err the same way.
        if (surprise := self.surprise(units, tokens)) and surprise * self.doubted <= 0:
            return self.model_copy(update={"doubted": surprise})
        added_units, added_tokens = units - self.last_units, tokens - self.last_tokens
        low, high = _PLAUSIBLE_SCALE[0] * min(self.ratio, self.scale), _PLAUSIBLE_SCALE[1] * max(self.ratio, self.scale)
        if added_units > 0 and low * added_units <= added_tokens <= high * added_units:
            fade = min(1, _MEMORY_UNITS / (self.seen_units + added_units))
            update["seen_units"] = fade * (self.seen_units + added_units)
            update["seen_tokens"] = fade * (self.seen_tokens + added_tokens)
        return self.model_copy(update=update)

    def anchored(self, units: float, tokens: float) -> "Calibration":
        """Take a figure as the prompt's size, without learning from it what a unit is worth."""
        return self.model_copy(update={"last_units": units, "last_tokens": tokens, "doubted": 0, "refused_scale": 0})

    def corrected(self, units: float, tokens: float) -> "Calibration":
        """A refusal has to be believed at once, since the next request must fit."""
        return self.anchored(units, tokens).model_copy(update={"refused_scale": tokens / max(units, 1)})


def _agree(one: float, other: float) -> bool:
    return abs(one - other) <= _AGREEMENT * max(one, other)
