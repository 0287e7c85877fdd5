"""How long one request may wait for its stores, in all.

A timeout for each transaction is not enough, since a request makes many, and may use several stores.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

SECONDS_PER_REQUEST = 3.0


@dataclass
class Patience:
    seconds_left: float = field(default_factory=lambda: SECONDS_PER_REQUEST)


_current: ContextVar[Patience | None] = ContextVar("stubble_patience", default=None)


@contextmanager
def limited_waiting(patience: Patience | None = None) -> Iterator[None]:
    """Wraps work for a request. Work that is already wrapped goes on with the patience that it has."""
    token = _current.set(_current.get() or patience or Patience())
    try:
        yield
    finally:
        _current.reset(token)


def seconds_left() -> float | None:
    """None if no request is waiting, as in a command that reads the store."""
    if patience := _current.get():
        return max(0, patience.seconds_left)
    return None


def count_wait(seconds: float) -> None:
    if patience := _current.get():
        patience.seconds_left -= seconds


def stop_waiting() -> None:
    count_wait(seconds_left() or 0)
