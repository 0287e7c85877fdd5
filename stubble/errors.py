"""The errors of this package. Those of storage and retrieval are in `offload`."""

from collections.abc import Iterator
from contextlib import contextmanager

from offload import StubbleError


class ConfigError(StubbleError):
    """A setting is wrong. The message names it."""


class InvalidRequest(StubbleError):
    """A request does not have the shape of its format."""


class ContextOverflow(StubbleError):
    """A request cannot be made to fit. The message says what takes the room."""


class MissingExtra(StubbleError, ImportError):
    """An optional dependency is not installed. The message gives the command that installs it."""


def cause_of(error: Exception) -> str:
    """For a log. stubble's own messages explain themselves, and any other needs its type."""
    return str(error) if isinstance(error, StubbleError) else f"{type(error).__name__}: {error}"


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Wraps the import of an optional dependency."""
    try:
        yield
    except ModuleNotFoundError as error:
        message = f"This needs the '{extra}' extra ({error}). Install it with: pip install \"stubble[{extra}]\""
        raise MissingExtra(message) from error


@contextmanager
def reading(what: str) -> Iterator[None]:
    """Wraps the reading of a caller's value, which may have any shape."""
    try:
        yield
    except KeyError as error:
        raise InvalidRequest(f"{what} does not fit its format: {error} is missing or not allowed.") from error
    except (AttributeError, TypeError, ValueError) as error:
        raise InvalidRequest(f"{what} does not fit its format: {error}.") from error
