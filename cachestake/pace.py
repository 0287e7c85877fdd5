"""Choosing the TTL from how often the conversation pauses."""

from dataclasses import dataclass

from cachestake.hints import Ttl

# A gap this long did not lose a five-minute entry, but it shows something slow enough to lose one soon.
_PAUSE_SECONDS = 150
_CALLS_ON_TRUST = 20
_CALLS_PER_PAUSE = 150


@dataclass(frozen=True)
class Pace:
    """`credit` is how many more calls are worth an hour's entry, which costs 2x to write against 1.25x."""

    credit: int = _CALLS_ON_TRUST

    def after(self, gap_seconds: float) -> "Pace":
        return Pace(_CALLS_PER_PAUSE if gap_seconds >= _PAUSE_SECONDS else max(0, self.credit - 1))

    @property
    def ttl(self) -> Ttl:
        return "1h" if self.credit else "5m"
