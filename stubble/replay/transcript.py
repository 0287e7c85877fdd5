"""A recorded conversation, as the calls that its agent made to the model."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from cachestake import Ttl
from offload import StubbleError
from stubble.formats import FormatName
from stubble.formats.plain import Json
from stubble.models import Terms

Warn = Callable[[str], None]


class ReplayError(StubbleError):
    """Transcripts cannot be read or replayed as asked. The message names the file or the option."""


class CacheUse(NamedTuple):
    """How many of a prompt's tokens the provider read from its cache, and wrote to it.

    `written_1h` is the part of `written` that was kept for an hour, or None where the transcript does not say.
    """

    read: int
    written: int = 0
    written_1h: int | None = None
    written_12h: int = 0


@dataclass
class Call:
    """The history grew by `added` and was sent at `at` seconds, and the model answered with `reply`.

    `restarts` says that the agent compacted first, so `added` is the whole history. The recorded sizes are the
    provider's own counts, or 0 where the transcript has none. `recorded_terms` are its speed, tier and region.
    """

    at: float
    added: list[Json]
    reply: list[Json]
    model: str = ""
    restarts: bool = False
    recorded_prompt: int = 0
    recorded_output: int = 0
    recorded_cache: CacheUse | None = None
    recorded_terms: Terms = field(default_factory=Terms)


@dataclass(frozen=True)
class Transcript:
    """`head` is whatever was recorded of the requests apart from their messages: the system prompt and tools.

    Cache markers are taken out of a recording, and `marked_ttl` keeps the lifetime that they asked for.
    """

    name: str
    format: FormatName
    calls: Sequence[Call]
    head: Mapping[str, Any] = field(default_factory=dict)
    marked_ttl: Ttl | None = None
