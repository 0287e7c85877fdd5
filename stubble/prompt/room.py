"""How full a prompt is, and every threshold at which a step acts on that."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from masking.kept import KEPT_CHARS
from stubble.config import Config
from stubble.formats.neutral import Envelope
from stubble.ledger.calibration import Calibration
from stubble.models import ModelFacts

DEFAULT_BUDGET = 200_000
NO_LIMIT = 10**12
# Text is seldom denser than this.
DENSE_CHARS_PER_UNIT = 2
_SMALL_BUDGET = 16_384
_TAIL_TOKENS = 3000
_WHOLE_FILE_TOKENS = 25_000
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
    compacts_at: int = NO_LIMIT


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
    def working(self) -> int:
        """The size that the prompt is meant to stay within. With no budget set, the hard limit is far above it."""
        return min(self.limits.budget, self.limits.compacts_at, self.hard)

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

    def after_batch(self, limit: int | None = None) -> float:
        """What a forced batch aims for. It is low so that the next edit is far off."""
        return self._level(0.5, limit)

    def near_compaction(self) -> float:
        """From here on, the next exchange may make the host compact."""
        return self._level(0.9, self.limits.compacts_at)

    def large_cut(self) -> float:
        """What a cut must free to be made on top of a batch."""
        return self._share(0.15, self.working)

    def small_cut(self) -> float:
        """What a cut must free beyond a batch, to be made in its place at a break."""
        return self._share(0.05, self.working)

    def for_tail(self) -> float:
        """What the exchanges that a cut leaves may take."""
        return min(_TAIL_TOKENS, self.for_longest_tail() / 2)

    def for_longest_tail(self) -> float:
        return self._share(0.35, min(self.working, round(self.tokens)))

    def for_oldest_words(self, units_left: float = 0) -> float:
        """What the user's earlier messages keep of a note, even where a paste has left the prompt crowded.

        The margin for a low estimate may take all that is free. It seldom is needed, so a little of it is used too.
        """
        margin = self.hard - self.calibration.tokens(units_left)
        return max(0, min(self._share(0.1, self.working), max(self.free_after_cut(units_left, self.hard), margin / 6)))

    def for_system_messages(self) -> float:
        """What those from the middle of the history may take after a cut."""
        return self._share(0.15, self.working)

    def for_whole_file(self) -> float:
        return min(_WHOLE_FILE_TOKENS, self._share(0.3, self.working))

    def for_page_of_file(self) -> float:
        """What one answer may take when the model asks to read a whole file back."""
        return self._share(0.3, self.working)

    def for_kept_chars(self, results: int = 1) -> int:
        """The cap on the text that stays with a preview or a stub, where so many results of an exchange have some."""
        return min(KEPT_CHARS, round(DENSE_CHARS_PER_UNIT * self.for_previews() / self.scale / max(1, results)))

    def for_kept_in_note(self) -> float:
        """The cap on all such text in a note."""
        return self._share(1 / 3, self.working)

    def free_after_cut(self, units_left: float, limit: float) -> float:
        """What a note may take for the prompt to stay within `limit`, and to fit even if the estimate is low."""
        error = self.at_most(units_left) - self.calibration.tokens(units_left)
        return max(0, min(limit, self.hard - error) - self.calibration.tokens(units_left))

    def for_one_result(self) -> float:
        """What a new result may take of a small window, so that several calls go by between edits."""
        return self._level(0.12, self.limits.budget) - self._level(0)

    def for_summary(self) -> float:
        return self._share(0.15, self.working)

    def for_recap(self, share: float, units_left: float) -> float:
        """What the rest of a note may take. The prompt stays within `after_batch`."""
        free = self.after_batch(self.working) - self.calibration.tokens(units_left)
        return max(0, min(self._share(share, self.working), free))

    def for_previews(self) -> float:
        """What the previews of one exchange may take together."""
        return self._share(0.3)

    def _level(self, share: float, limit: int | None = None) -> float:
        head = self.head_units * self.scale
        return head + share * ((limit or self.hard) - head)

    def _share(self, share: float, limit: int | None = None) -> float:
        return self._level(share, limit) - self._level(0)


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
    request_bytes = learned.get("request_bytes", NO_LIMIT)
    return Limits(budget, hard, reserve, certain, request_bytes, config.compacts_at or NO_LIMIT)
