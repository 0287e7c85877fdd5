"""How full a prompt is, and every threshold at which a step acts on that."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from stubble.config import Config
from stubble.formats.neutral import Envelope
from stubble.ledger.calibration import Calibration
from stubble.models import ModelFacts

DEFAULT_BUDGET = 200_000
NO_LIMIT = 10**12
_SMALL_BUDGET = 16_384
_TOOL_LOOP_RESERVE = 8000
_REPLY_RESERVE = 32_000
_RESERVES_ARE_FOR_A_WINDOW_OF = 128_000
# An SDK may write a request with more spaces and escapes than were counted.
_USABLE_SHARE_OF_BYTES = 0.95


class Limits(NamedTuple):
    """The bands work against `budget`, and `hard` forces a cut. `reserve` is kept free for the reply.

    `hard` may be a guess from a refusal. Only `certain`, which the user or the provider has stated, can cause an error.
    """

    budget: int
    hard: int
    reserve: int
    certain: int
    request_bytes: int = NO_LIMIT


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
    size_in_bytes: int

    @property
    def hard(self) -> int:
        """A request with too many bytes is shrunk as if it had too many tokens, by the same share."""
        share = _USABLE_SHARE_OF_BYTES * self.limits.request_bytes / max(1, self.size_in_bytes)
        if share >= 1:
            return self.limits.hard
        return min(self.limits.hard, max(1, int(share * self.tokens)))

    @property
    def scale(self) -> float:
        return self.calibration.scale

    @property
    def tokens(self) -> float:
        return self.calibration.tokens(self.units)

    @property
    def is_small(self) -> bool:
        return self.limits.budget <= _SMALL_BUDGET

    def at_most(self, units: float) -> float:
        return self.calibration.at_most(units, self.unseen_units)

    def fits(self, units: float | None = None) -> bool:
        """Whether the prompt, or one of this size, is within the hard limit even if the estimate is low."""
        return self.at_most(self.units if units is None else units) <= self.hard

    def safe(self, limit: int | None = None) -> float:
        """A prompt that had to be shrunk must come down at least this far."""
        return self._level(0.85, limit)

    def crowded(self) -> float:
        """A prompt above this will soon need another edit. In a large budget, 36,000 free tokens are enough."""
        return min(self.safe(), max(self._level(0.65), self.hard - 36_000))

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

    def for_one_result(self) -> float:
        """What a new result may take of a small window, so that several calls go by between edits."""
        return self._level(0.12, self.limits.budget) - self._level(0)

    def for_summary(self) -> float:
        return self._share(0.15)

    def for_recap(self, share: float, freed: float) -> float:
        """What a recap may take after a cut that frees these tokens. The prompt stays within `after_batch`."""
        tokens = min(self._share(share), self.after_batch() - (self.tokens - freed))
        if tokens <= 0 or self.is_small:
            return 0
        if not self.fits(self.units + (tokens - freed) / self.scale):
            return 0
        return tokens

    def for_previews(self) -> float:
        """What the previews of one exchange may take together."""
        return self._share(0.3)

    def _level(self, share: float, limit: int | None = None) -> float:
        head = self.head_units * self.scale
        return head + share * ((limit or self.hard) - head)

    def _share(self, share: float) -> float:
        return self._level(share) - self._level(0)


def limits(
    config: Config, facts: ModelFacts, envelope: Envelope, *, in_loop: bool, learned: Mapping[str, int] = {}
) -> Limits:
    """`learned` are the limits that refusals have shown."""
    window, is_known = learned.get("window", facts.window), facts.known or "window" in learned
    by_phase = _TOOL_LOOP_RESERVE if in_loop else _REPLY_RESERVE
    reserve = envelope.max_output or min(by_phase, by_phase * window // _RESERVES_ARE_FOR_A_WINDOW_OF)
    # A reply that would fill the window shows that the window was guessed low, or that the server does not reserve it.
    if not is_known or reserve > 0.9 * window:
        reserve = min(reserve, window // 2)
    room = min(window - reserve, facts.max_input or window)
    certain = min(config.budget or NO_LIMIT, facts.max_input or NO_LIMIT)
    if is_known:  # A window that is only a guess must not cause an error.
        certain = min(certain, room)
    hard = min(certain, learned.get("max_input", NO_LIMIT))
    # Some models bill the whole of a long prompt at a higher rate.
    budget = min(hard, config.budget or min(DEFAULT_BUDGET, room, facts.long_prompt_over or NO_LIMIT))
    return Limits(budget, hard, reserve, certain, learned.get("request_bytes", NO_LIMIT))
