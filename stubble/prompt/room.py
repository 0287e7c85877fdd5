"""How full a prompt is, and every threshold at which a step acts on that."""

from dataclasses import dataclass
from typing import NamedTuple

from stubble.config import Config
from stubble.formats.neutral import Envelope
from stubble.ledger.calibration import Calibration
from stubble.models import ModelFacts

DEFAULT_BUDGET = 200_000
_TOOL_LOOP_RESERVE = 8000
_REPLY_RESERVE = 32_000
_RESERVES_ARE_FOR_A_WINDOW_OF = 128_000


class Limits(NamedTuple):
    """The bands work against `budget`. Only `hard` forces a cut or an error. `reserve` is kept free for the reply."""

    budget: int
    hard: int
    reserve: int


@dataclass(frozen=True, slots=True)
class Room:
    """A prompt's size against its limits. The head is the tools and the system prompt, which no step can shrink.

    Each threshold is in tokens, and is set as a share of the room that the head leaves for messages.
    """

    limits: Limits
    calibration: Calibration
    head_units: float
    units: float
    unseen_units: float

    @property
    def scale(self) -> float:
        return self.calibration.scale

    @property
    def tokens(self) -> float:
        return self.calibration.tokens(self.units)

    def at_most(self, units: float) -> float:
        return self.calibration.at_most(units, self.unseen_units)

    def fits(self, units: float | None = None) -> bool:
        """Whether the prompt, or one of this size, is within the hard limit even if the estimate is low."""
        return self.at_most(self.units if units is None else units) <= self.limits.hard

    def safe(self, limit: int | None = None) -> float:
        """A prompt that had to be shrunk must come down at least this far."""
        return self._level(0.85, limit)

    def crowded(self) -> float:
        """A prompt above this will soon need another edit. In a large budget, 36,000 free tokens are enough."""
        return min(self.safe(), max(self._level(0.65), self.limits.hard - 36_000))

    def uncrowded(self) -> float:
        return self.crowded() - self._share(0.05)

    def after_batch(self, limit: int | None = None) -> float:
        """What a forced batch aims for. It is low so that the next edit is far off, as is `after_cut`."""
        return self._level(0.5, limit)

    def after_cut(self, limit: int | None = None) -> float:
        return self._level(0.35, limit)

    def large_cut(self) -> float:
        """What a cut must free to be made before it is strictly needed."""
        return self._share(0.2)

    def for_summary(self) -> float:
        return self._share(0.15)

    def for_previews(self) -> float:
        """What the previews of one exchange may take together."""
        return self._share(0.3)

    def _level(self, share: float, limit: int | None = None) -> float:
        head = self.head_units * self.scale
        return head + share * ((limit or self.limits.hard) - head)

    def _share(self, share: float) -> float:
        return self._level(share) - self._level(0)


def limits(config: Config, facts: ModelFacts, envelope: Envelope, *, in_loop: bool) -> Limits:
    window = facts.window
    by_phase = _TOOL_LOOP_RESERVE if in_loop else _REPLY_RESERVE
    reserve = envelope.max_output or min(by_phase, by_phase * window // _RESERVES_ARE_FOR_A_WINDOW_OF)
    if not facts.known:
        # The window is only a guess, and a reply that would fill it shows the guess to be low.
        reserve = min(reserve, window // 2)
    room = max(1, min(window - reserve, facts.max_input or window))
    if config.budget is None:
        return Limits(min(DEFAULT_BUDGET, room), room, reserve)
    # The user's budget is better evidence of an unknown model's window than the default is.
    hard = min(config.budget, room if facts.known else facts.max_input or config.budget)
    return Limits(hard, hard, reserve)
