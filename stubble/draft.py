"""One request on its way out. Only a function that changes the request takes a `Draft`."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from offload import StorageError
from stubble.formats.neutral import Block, Usage
from stubble.formats.plain import digest
from stubble.ledger.records import Cut, DecisionKind, Event, Replacement, State
from stubble.prompt import thinking
from stubble.prompt.edited import with_files
from stubble.prompt.prompt import Prompt
from stubble.replacing.originals import Originals
from stubble.replacing.replacer import Replacer
from stubble.report import Edit
from stubble.summarizers import Summaries

logger = logging.getLogger("stubble")


@dataclass
class Draft:
    """`events` are this call's decisions. They reach the ledger only if the request can be sent.

    `opening` is the prompt before those decisions, and `stored_state` the ledger's state when the call began.
    `summaries` is the summariser that a step may call. What a dry run stores goes nowhere. `notice` is what the model
    is told after its system prompt, and `warned_once` has the hashes of the warnings that are given only once.
    """

    prompt: Prompt
    opening: Prompt
    stored_state: State
    replacer: Replacer
    originals: Originals
    warnings: list[str]
    summaries: Summaries | None = None
    is_dry_run: bool = False
    notice: str = ""
    events: list[Event] = field(default_factory=list)
    edits: list[Edit] = field(default_factory=list)
    summary_usage: Usage = field(default_factory=Usage)
    warned_once: list[str] = field(default_factory=list)
    storage_failed: bool = False

    def record(
        self, kind: DecisionKind, reason: str, replacements: Sequence[Replacement] = (), cut: Cut | None = None
    ) -> None:
        """Apply a decision whose originals are already stored."""
        before = self.prompt
        if replacements:
            replacements = with_files(replacements, before.history)
        event = Event(at=before.now, kind=kind, reason=reason, replacements=tuple(replacements), cut=cut)
        # An offload is made before its result is sent, so it holds however the history goes on.
        if kind != "offload" and (latest := before.history.last_input):
            event = event.model_copy(update={"anchor": latest.trail, "last_reply": latest.reply})
        after = before.after(event)
        changed = after.view.shared_with(before.view.digests)
        # Thinking behind the provider's own signed summary stays valid, up to the note that stubble adds.
        if cut and cut.signed:
            note = [Block("text", cut.note)]
            changed = max(n for n, message in enumerate(after.messages) if message.parsed.neutral.blocks[:1] == note)
        if lost_thinking := thinking.invalidated(before.messages, after.messages, changed, before.rules):
            event = event.model_copy(update={"invalidated": lost_thinking})
            after = before.after(event)
        self.prompt = after
        freed = max(0, round(before.room.tokens - after.room.tokens))
        self.events.append(event.model_copy(update={"freed": freed}))
        was_sent = changed < before.messages_sent or (before.state.sent and changed < after.view.last_reply)
        if kind != "offload" or was_sent or lost_thinking:
            self.edits.append(Edit(kind, reason, freed, event.refs))

    def remark(self, reason: str, remarks: dict[str, str]) -> None:
        """Add a line to each of some results that have not been sent, which is no edit."""
        self.events.append(Event(at=self.prompt.now, kind="remark", reason=reason, remarks=remarks))
        self.prompt = self.prompt.after(self.events[-1])

    def give_up_thinking(self, reason: str) -> None:
        all_thinking = tuple(key for message in self.prompt.messages for key in message.thinking)
        self.events.append(Event(at=self.prompt.now, kind="provider", reason=reason, invalidated=all_thinking))
        self.edits.append(Edit("thinking", reason))
        self.prompt = self.prompt.after(self.events[-1])

    def warn(self, warning: str, *, quiet: bool = False) -> None:
        """A `quiet` warning is in the report, but stays out of the usual log."""
        if warning in self.warnings:
            return
        self.warnings.append(warning)
        if quiet or self.is_dry_run:
            logger.debug(warning)
        else:
            logger.warning(warning)

    def warn_once(self, warning: str, *, quiet: bool = False) -> None:
        """This is for what stays true of a whole conversation."""
        if digest(warning) not in self.prompt.state.notices:
            self.warned_once.append(digest(warning))
            self.warn(warning, quiet=quiet)

    @contextmanager
    def storing(self) -> Iterator[None]:
        """Wraps a step that stores and then records. If the store fails, the content stays in the prompt."""
        try:
            yield
        except StorageError as error:
            self.storage_failed = True
            self.warn(f"Content stays inline, because it could not be stored. {error}")


Step = Callable[[Draft], None]
