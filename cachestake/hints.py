"""What is worth caching, said without reference to any provider."""

from dataclasses import dataclass
from typing import Literal

Ttl = Literal["5m", "1h"]
Section = Literal["tools", "system", "messages"]
Reason = Literal["tail", "previous", "system", "settled", "turn", "large", "tools", "caller"]

TTL_SECONDS: dict[Ttl, int] = {"5m": 300, "1h": 3600}


@dataclass(frozen=True, slots=True)
class CacheHint:
    """The prefix that ends with `section`, or with message `index`, is worth an entry. It holds `tokens` tokens.

    A negative index counts from the end. Rank 0 matters most. A hint for the reason "previous" asks only that an entry
    already there be found. `skip_blocks` leaves the message's last blocks out of the prefix.
    """

    section: Section
    index: int = 0
    tokens: float = float("inf")
    ttl: Ttl = "5m"
    rank: int = 0
    reason: Reason = "tail"
    skip_blocks: int = 0


@dataclass(frozen=True, slots=True)
class Marker:
    """A marker in a request. One that stubble did not place has the reason "caller"."""

    section: Section
    index: int
    ttl: Ttl
    reason: Reason
