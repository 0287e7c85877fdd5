"""What the ledger stores. A change here is a change of the stored format."""

from typing import Any, Literal, NamedTuple

from pydantic import BaseModel

from cachestake import Pace, Ttl
from masking import Passage
from stubble.formats.neutral import Replaced, Usage
from stubble.formats.plain import digest
from stubble.ledger.calibration import Calibration
from stubble.ledger.calls import CallRecord
from stubble.report import Injected

DecisionKind = Literal["offload", "mask", "compact", "trim"]

ShownFiles = dict[str, bool | None]
"""The files that a stored text shows. True if one had been edited by the time it was stored, False if perhaps."""


class Replacement(BaseModel, frozen=True):
    """What the model sees in place of a result, or, as JSON, in place of a call's arguments.

    `reuses_ref` says that an earlier event had already stored the original. `content` is a hash of the call and its
    result alone, which finds them once the host has removed earlier messages and `key` no longer does.
    """

    key: str
    of: Replaced
    shown: str
    refs: tuple[str, ...]
    origin: str
    title: str = ""
    file: str | None = None
    is_preview: bool = False
    reuses_ref: bool = False
    content: str = ""
    # For a result whose repeated lines became pointers: the `content` of each result that they point at.
    sources: tuple[str, ...] = ()
    lines: tuple[int, int] | None = None
    # A command's last line, for a later stub or note. A history that is fed back no longer holds it.
    ending: str = ""
    files: ShownFiles = {}
    # Whether a preview's output reads back with HTML as text and one record a line, which changes its line numbers.
    is_laid_out: bool = False

    @property
    def place(self) -> str:
        """What it stands for. A tool hook's preview has no key of its own, so it goes by its reference."""
        return self.refs[0] if self.key == "hook" else self.key


class Insert(BaseModel, frozen=True):
    """A message of stubble's own, which goes ahead of the caller's message at `position`.

    With `joins`, its text is added to the user's message before it where there is one, so that roles still alternate.
    """

    position: int
    message: dict[str, Any]
    is_filler: bool = False
    joins: bool = False


class ArchivedBlock(NamedTuple):
    """Where a block's text lies in what a cut stored. Text that is stored elsewhere too has no `origin`."""

    start: int
    end: int
    origin: str
    files: ShownFiles


class Cut(BaseModel, frozen=True):
    """Removes the caller's first `upto` messages, whose hash is `span`. `ref` reads them back.

    Those in `kept` stay whole, and those in `words` lose only their results. `previous` is the last cut's reference.
    `digests` has one for each of the `upto` messages, to find them once the host has changed or removed some.
    `recap` is what the note keeps of them, for the next cut to build on. It covers the first `recapped` messages of
    the prompt that the cut leaves, and is 0 before format version 3. In a history that is fed back, the message at
    `old_note_in` loses the note that an earlier cut added to it.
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
    digests: tuple[str, ...] = ()
    recap: tuple[Passage, ...] = ()
    recapped: int = 0
    old_note_in: int | None = None
    blocks: tuple[ArchivedBlock, ...] = ()


class Injection(BaseModel, frozen=True):
    """Text from the catalog. It follows a person's message, or it is the result of a call to one of stubble's tools.

    `key` names that message or call. `words` and `reply` are hashes of a person's message and of the reply before it,
    which find it once the host has removed earlier messages. `tools` are the definitions that a search found.
    """

    key: str
    words: str = ""
    reply: str = ""
    text: str = ""
    tools: tuple[dict[str, Any], ...] = ()
    entries: tuple[Injected, ...] = ()
    server_history: bool = False


class ToolSet(BaseModel, frozen=True):
    """`own` are stubble's tools, as first sent. If one is the search, only the `listed` of the catalog's are shown.

    Without `translates`, the conversation began when tools were sent as they were written, and they must stay so.
    """

    listed: tuple[str, ...]
    own: dict[str, dict[str, Any]]
    deferred_loading: bool
    translates: bool = False


class Event(BaseModel, frozen=True):
    """A decision. `anchor` is a hash of the replies that led up to it, so it applies only to a history that has those.

    An empty anchor applies to every history. `last_reply` is a hash of the last of those replies alone, for a host
    that removes the earlier ones. `invalidated` are the digests of the thinking blocks that the decision cost.
    """

    at: float
    kind: Literal[DecisionKind, "provider", "inject", "remark"]
    reason: str
    anchor: str = ""
    freed: int = 0
    replacements: tuple[Replacement, ...] = ()
    cut: Cut | None = None
    invalidated: tuple[str, ...] = ()
    last_reply: str = ""
    injection: Injection | None = None
    tool_set: ToolSet | None = None
    remarks: dict[str, str] = {}  # A line to follow a result, by the result's key.
    withdraws: tuple[str, ...] = ()  # The `key` of each earlier decision that went only into a refused request.

    @property
    def key(self) -> str:
        return digest(self.kind, repr(self.at), *self.refs, *self.remarks)

    @property
    def is_worth_logging(self) -> bool:
        """A message that got nothing from the catalog has a record too, which would only be noise in a log."""
        return not self.injection or bool(self.injection.text)

    @property
    def refs(self) -> tuple[str, ...]:
        return (self.cut.ref,) if self.cut else tuple(ref for each in self.replacements for ref in each.refs)


def append_event(events: list[Event], event: Event) -> None:
    """A decision that it withdraws loses its effect. It keeps its place, since other records count events."""
    for number, earlier in enumerate(events if event.withdraws else ()):
        if earlier.key in event.withdraws:
            events[number] = Event(at=earlier.at, kind="provider", reason=f"withdrawn {earlier.kind}: {earlier.reason}")
    events.append(event)


class Sent(BaseModel, frozen=True):
    """The last request, as digests. `marked` is its last cached message, and `settled` an earlier release's marker.

    `opening` is the first message of the dialogue. `unsized` are its new blocks whose size only the provider knows,
    such as a file that is named by its id. `added` are the fields that stubble put in, and `notice` is its text in the
    system prompt. `first_reply` is a hash of the first reply in the caller's history.
    """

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
    opening: str = ""
    size_in_bytes: int = 0
    unsized: list[str] = []
    added: list[str] = []
    exchanges: int = 0
    call: CallRecord | None = None
    notice: str = ""
    first_reply: str = ""


class Branch(BaseModel, frozen=True):
    """What is set aside of one agent's state while another, such as its sub-agent, calls under the same id."""

    sent: Sent
    calibration: Calibration
    learned_limits: dict[str, int]


class State(BaseModel, frozen=True):
    """All that one request hands to the next. It is stored, so that any worker can take the next.

    `learned_limits` come from refusals. All but `window` are guesses, which lapse after `calls_until_lapse` accepted
    calls. `extra_units` is what the provider has counted for unsized blocks beyond the estimate. `passing_messages` and
    `passing_blocks` say how much the caller took off the end of its last request, as one does with a reminder.
    """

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
    calls_until_lapse: int = 20
    lapses: int = 0
    extra_units: dict[str, int] = {}
    rejected_fields: list[str] = []
    binds_thinking: bool = False
    passing_messages: int = 0
    passing_blocks: int = 0
    branches: list[Branch] = []
    notices: list[str] = []  # The hashes of the warnings that are given only once.
    cut_declined_at: float = 0  # The prompt's units when a cut by choice last turned out not to pay.
    lacks_file_tool: bool = False
    project: str = ""  # The root folder of the project in which the conversation began, if that is known.
    first_words: str = ""  # The start of what the person typed first.
    # For each file that a stored text shows: how many events there were at its last possible and its last sure edit.
    edits: dict[str, tuple[int, int]] = {}
    predates_search: bool = True  # A state of format version 1 or 2 has no such field.

    def with_input(self, usage: Usage) -> "State":
        if not usage.billed_tokens and not usage.cache_read:
            return self
        tokens, cache_read = self.input_tokens + usage.billed_tokens, self.cache_read_tokens + usage.cache_read
        return self.model_copy(update={"input_tokens": tokens, "cache_read_tokens": cache_read})
