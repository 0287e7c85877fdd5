"""What the ledger stores. A change here is a change of the stored format."""

from typing import Any, Literal

from pydantic import BaseModel

from cachestake import Pace, Ttl
from stubble.formats.neutral import Usage
from stubble.ledger.calibration import Calibration

DecisionKind = Literal["offload", "mask", "compact", "trim"]


class Replacement(BaseModel, frozen=True):
    """What the model sees in place of a result, or, as JSON, in place of a call's arguments.

    `reuses_ref` says that an earlier event had already stored the original.
    """

    key: str
    of: Literal["text", "text and images", "arguments"]
    shown: str
    refs: tuple[str, ...]
    origin: str
    title: str = ""
    file: str | None = None
    is_preview: bool = False
    reuses_ref: bool = False


class Insert(BaseModel, frozen=True):
    """A message of stubble's own, which goes ahead of the caller's message at `position`."""

    position: int
    message: dict[str, Any]


class Cut(BaseModel, frozen=True):
    """Removes the caller's first `upto` messages, whose hash is `span`. `ref` reads them back.

    Those in `kept` stay whole, and those in `words` lose only their results. `previous` is the last cut's reference.
    """

    upto: int
    span: str
    kept: tuple[int, ...] = ()
    words: tuple[int, ...] = ()
    inserts: tuple[Insert, ...] = ()
    note: str = ""
    summary: str = ""
    ref: str = ""
    file: str | None = None
    previous: str = ""
    signed: bool = False


class Event(BaseModel, frozen=True):
    """A decision. `anchor` is a hash of the replies that led up to it, so it applies only to a history that has those.

    An empty anchor applies to every history. `invalidated` are the digests of the thinking blocks that it cost.
    """

    at: float
    kind: Literal[DecisionKind, "provider"]
    reason: str
    anchor: str = ""
    freed: int = 0
    replacements: tuple[Replacement, ...] = ()
    cut: Cut | None = None
    invalidated: tuple[str, ...] = ()

    @property
    def refs(self) -> tuple[str, ...]:
        return (self.cut.ref,) if self.cut else tuple(ref for each in self.replacements for ref in each.refs)


class Sent(BaseModel, frozen=True):
    """The last request, as digests. `marked` is its last cached message, and `settled` the last that was masked."""

    at: float
    model: str
    tools: dict[str, str]
    system: list[str]
    messages: list[str]
    units: float
    lifetime: float
    marked: int | None = None
    settled: int | None = None
    server_history: bool = False


class State(BaseModel, frozen=True):
    """All that one request hands to the next. It is stored, so that any worker can take the next."""

    sent: Sent | None = None
    calibration: Calibration = Calibration()
    pace: Pace = Pace()
    own_markers: dict[str, Ttl] = {}
    retrieval_tool: str | None = None
    edited: bool = False
    stripping: bool = False
    joined_late: bool = False
    thinking_refused: bool = False
    learned_limits: dict[str, int] = {}
    asked: str = "[]"
    reply_tokens: int = 0
    thinking_dropped: int = 0
    input_tokens: int = 0
    cache_read_tokens: int = 0

    def with_input(self, usage: Usage) -> "State":
        tokens, cache_read = self.input_tokens + usage.billed_tokens, self.cache_read_tokens + usage.cache_read
        return self.model_copy(update={"input_tokens": tokens, "cache_read_tokens": cache_read})
