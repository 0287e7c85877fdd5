"""One request on its way out. Steps read it, and change it only by recording an event."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from offload import StorageError
from stubble.config import Config
from stubble.drafting.wording import Wording
from stubble.formats import Format
from stubble.formats.neutral import Envelope
from stubble.models import ModelFacts
from stubble.prompt import thinking
from stubble.prompt.history import History, Slot
from stubble.prompt.view import Row, View
from stubble.report import Edit
from stubble.sizing.limits import limits
from stubble.sizing.measure import Head
from stubble.state.ledger import Ledger
from stubble.state.records import Cut, DecisionKind, Event, Replacement, State

logger = logging.getLogger("stubble")

# A request that had to be shrunk must come down to this share of the room for messages.
SAFE = 0.85


@dataclass
class Draft:
    """`state` is a copy, and `events` are new: nothing reaches the ledger unless the request can be sent."""

    request: Mapping[str, Any]
    envelope: Envelope
    head: Head
    history: History
    facts: ModelFacts
    wording: Wording
    ledger: Ledger
    state: State
    cache_key: str
    now: float
    last_view: View | None = None
    warnings: list[str] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    edits: list[Edit] = field(default_factory=list)
    storage_failed: bool = False

    def __post_init__(self) -> None:
        self.rules = thinking.rules(self.config, self.facts, self.envelope.thinking, self.state.stripping)
        self.view = self._view()
        in_loop = bool(self.rows and self.rows[-1].slots)
        self.limits = limits(self.config, self.facts, self.envelope, in_loop=in_loop)
        self.sent = self.state.sent
        self.rows_sent = self.shared_with_sent()
        self.head_units: float = self.head.units
        if self.envelope.continues:
            calibration = self.state.calibration
            self.head_units = calibration.last_units + self.state.reply_tokens / calibration.scale

    @property
    def config(self) -> Config:
        return self.wording.config

    @property
    def format(self) -> Format:
        return self.history.meter.format

    @property
    def rows(self) -> list[Row]:
        return self.view.rows

    @property
    def settled_rows(self) -> list[Row]:
        """Without a reply that the caller has only begun, which the next request will hold in another form."""
        end = len(self.rows)
        while end and self.rows[end - 1].role == "assistant":
            end -= 1
        return self.rows[:end]

    @property
    def units(self) -> float:
        return self.head_units + self.view.units

    @property
    def scale(self) -> float:
        return self.state.calibration.scale

    @property
    def tokens(self) -> float:
        return self.state.calibration.tokens(self.units)

    @property
    def cache_expired(self) -> bool:
        return self.sent is not None and self.now - self.sent.at > self.sent.lifetime

    def at_most(self, units: float) -> float:
        unseen = sum(row.units for row in self.rows[max(0, self.last_reply()) :])
        return self.state.calibration.at_most(units, unseen)

    def fits(self, units: float | None = None) -> bool:
        """Whether the prompt, or one of this size, is within the hard limit even if the estimate is low."""
        return self.at_most(self.units if units is None else units) <= self.limits.hard

    def level(self, share: float, of: int | None = None) -> float:
        """The size at which messages take this share of the room that the tools and system prompt leave."""
        head = self.head_units * self.scale
        return head + share * ((of or self.limits.hard) - head)

    def share(self, share: float) -> float:
        """This share of that room, in tokens."""
        return self.level(share) - self.level(0)

    def first_editable(self, *, forced: bool) -> int:
        after_compaction = self.view.start + any(row.compacts for row in self.rows[self.view.start :][:1])
        return max(after_compaction, thinking.first_editable(self.rows, self.rules, forced=forced))

    def last_reply(self) -> int:
        """The last row of the model's last reply, or -1. It has not seen what follows."""
        rows = self.settled_rows
        return next((n for n in reversed(range(len(rows))) if rows[n].role == "assistant" and rows[n].entry), -1)

    def unseen_slots(self) -> list[Slot]:
        return [slot for row in self.rows[self.last_reply() + 1 :] for slot in row.slots]

    def standing(self, slot: Slot) -> Replacement | None:
        """The preview or stub in a slot, whether it is put there now or the caller fed it back."""
        return self.view.replacement(slot) or self.ledger.by_shown.get(slot.block.text)

    def shared_with_sent(self) -> int:
        """How many rows at the start are as the last request had them."""
        return _shared_start(self.rows, self.sent.messages if self.sent else [])

    def record(
        self, kind: DecisionKind, reason: str, replacements: Sequence[Replacement] = (), cut: Cut | None = None
    ) -> None:
        """Apply a decision whose originals are already stored."""
        before, tokens_before = self.rows, self.tokens
        anchor = "" if kind == "offload" else self.history.trail
        event = Event(at=self.now, kind=kind, reason=reason, anchor=anchor, replacements=tuple(replacements), cut=cut)
        after = self._view(event).rows
        changed = _shared_start(after, [row.form.digest for row in before])
        # Thinking behind the provider's own signed summary stays valid, up to the note that stubble adds.
        if cut and cut.signed:
            changed = max(index for index, row in enumerate(after) if not row.entry)
        event = event.model_copy(update={"invalidated": thinking.invalidated(before, after, changed, self.rules)})
        self.view = self._view(event)
        freed = max(0, round(tokens_before - self.tokens))
        self.events.append(event.model_copy(update={"freed": freed}))
        was_sent = changed < self.rows_sent or (self.sent is not None and changed < self.last_reply())
        if kind != "offload" or was_sent or event.invalidated:
            self.edits.append(Edit(kind, reason, freed, event.refs))
            self.state.edited = True

    def give_up_thinking(self, reason: str) -> None:
        thinking_now = tuple(key for row in self.rows for key in row.thinking)
        self.events.append(Event(at=self.now, kind="provider", reason=reason, invalidated=thinking_now))
        self.edits.append(Edit("thinking", reason))
        self.state.edited = True
        self.view = self._view()

    def warn(self, warning: str) -> None:
        if warning not in self.warnings:
            logger.warning(warning)
            self.warnings.append(warning)

    @contextmanager
    def storing(self) -> Iterator[None]:
        """Wraps a step that stores and then records. If the store fails, the content stays where it is."""
        try:
            yield
        except StorageError as error:
            self.storage_failed = True
            self.warn(f"Content stays inline, because it could not be stored. {error}")

    def _view(self, *proposed: Event) -> View:
        events = [*self.ledger.events, *self.events, *proposed]
        return View(self.history, events, stripping=self.rules.strips, earlier=self.last_view)


def _shared_start(rows: Sequence[Row], digests: Sequence[str]) -> int:
    """How many rows at the start have these digests."""
    pairs = enumerate(zip(rows, digests, strict=False))
    return next((n for n, (row, digest) in pairs if row.form.digest != digest), min(len(rows), len(digests)))
