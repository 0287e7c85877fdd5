"""What comes before and after the steps: opening a draft, storing its decisions, and learning from the response."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

from offload import MemoryBackend, Query, StorageError, Store, StubbleError
from offload.former_tool import with_former_tool
from stubble.draft import Draft
from stubble.formats import format_named
from stubble.formats.neutral import Envelope, Usage
from stubble.ledger import feedback
from stubble.ledger.calls import CallRecord
from stubble.ledger.ledger import Ledger
from stubble.ledger.records import Event
from stubble.pipeline.begin import begin, catch_up, check_for_trouble, read_envelope
from stubble.pipeline.finish import finish
from stubble.pipeline.notice import notice_for
from stubble.pipeline.record_call import answered_call
from stubble.prompt.history import History
from stubble.prompt.measure import Meter
from stubble.prompt.prompt import Prompt
from stubble.prompt.room import limits
from stubble.replacing.originals import Originals
from stubble.replacing.reader import Page, Reader
from stubble.replacing.replacer import Replacer
from stubble.report import Prepared
from stubble.summarizers import Summaries

_FIELDS_WITH_TOOLS = ("tools", "toolConfig", "config")
_STORED_LATER = (
    "The provider has no room for this request, and the store is out of reach. "
    "What is taken out is kept in memory until it can be stored."
)


@dataclass(frozen=True)
class Request:
    """What the caller handed over, and when. A `dry_run` stores nothing and calls no summariser.

    `events` are decisions that `body` already holds, and that are stored with the steps' own. `thinking_lost_to`
    gives the reason if they have made the model's earlier thinking invalid.
    """

    body: Mapping[str, Any]
    format: str
    now: float
    envelope: Envelope | None = None
    summaries: Summaries | None = None
    dry_run: bool = False
    events: tuple[Event, ...] = ()
    thinking_lost_to: str = ""

    @cached_property
    def checked_envelope(self) -> Envelope:
        return read_envelope(self.body, format_named(self.format), self.envelope)


class _Unanswered(NamedTuple):
    """A request's latest `call`, what all of its tries have decided, and the prompt `before` the first of them."""

    call: CallRecord | None
    events: list[Event]
    before: Prompt


@dataclass
class Pipeline:
    """It works on one ledger, and keeps the `last` prompt so that the next call parses only what is new.

    `unanswered` is the latest request to be committed, until a response is observed.
    """

    ledger: Ledger
    originals: Originals
    replacer: Replacer
    cache_key: str
    last: Prompt | None = None
    unanswered: _Unanswered | None = None

    def begin(self, request: Request) -> Draft:
        """The request with the decisions of earlier calls applied, ready for the steps."""
        prompt, warnings = self._read(request)
        replacer = self.replacer.for_prompt(prompt)
        draft = Draft(prompt, prompt, self.ledger.state, replacer, self.originals, warnings, is_dry_run=request.dry_run)
        draft.notice = notice_for(prompt, replacer.transcript)
        if request.dry_run:
            draft.replacer = replace(replacer, store=scratch_store(replacer.store))
        else:
            draft.summaries = request.summaries
            if warnings and _cannot_wait_for_store(prompt, replacer):
                self.originals.waiting = self.originals.waiting or scratch_store(replacer.store)
                draft.replacer = replace(replacer, store=self.originals.waiting)
                draft.warn(_STORED_LATER)
        check_for_trouble(draft, self.last)
        if request.events:
            draft.events += request.events
            draft.prompt = replace(draft.prompt, events=(*draft.prompt.events, *request.events))
        if request.thinking_lost_to:
            draft.give_up_thinking(request.thinking_lost_to)
        return draft

    def finish(self, draft: Draft) -> Prepared:
        if draft.is_dry_run:
            return finish(draft)[0]
        return self.commit(draft)

    def commit(self, draft: Draft) -> Prepared:
        """Write the request out, and store the decisions behind it."""
        prepared, state = finish(draft)
        # A response may have been observed while this call waited for a summary, so only what it changed is taken.
        changed = {name: value for name, value in state if value is not getattr(draft.stored_state, name)}
        self.ledger.add(draft.events, self.ledger.state.model_copy(update=changed).with_input(draft.summary_usage))
        self.last, self.unanswered, report = draft.prompt, self._with_earlier_tries(draft, prepared), prepared.report
        if trouble := [warning for warning in self.originals.sync() if warning not in report.warnings]:
            return replace(prepared, report=replace(report, warnings=(*report.warnings, *trouble)))
        return prepared

    def observe(
        self, usage: Usage, prepared: Prepared | None, now: float, *, held_out: bool, parent: str | None
    ) -> CallRecord | None:
        """Learn from a response's usage. Returns the record of its call, if it is known which call that was."""
        self.unanswered = None
        with self.synced() as ledger:
            state = ledger.state
            record = answered_call(prepared, state, usage, self.replacer.config, held_out=held_out, parent=parent)
            if record:
                ledger.add_call(record)
            if record and record.is_host_compaction:  # It is paid for, but says nothing of the next prompt.
                self._finish_transcript()
                return record
            if edits := feedback.provider_edits(usage, state):
                ledger.add([Event(at=now, kind="provider", reason=edits)])
            ledger.add(state=feedback.after_response(state, usage, prepared.units if prepared else None))
        return record

    def observe_error(self, text: str, status: int | None) -> bool:
        """Returns whether there was something to learn."""
        with self.synced() as ledger:
            state = feedback.after_error(ledger.state, self.replacer.config, text, status)
            ledger.add(state=state)
        return state is not None

    def read_back(self, arguments: Any, *, takes_documents: bool = False) -> Page:
        """Answer a call to the retrieval tool. What goes wrong is told to the model, which can then try another."""
        try:
            query, room = Query.parse(arguments), self.last.room if self.last else None
            self.sync_if_stored()
            return self._reader.read(query, room, takes_documents=takes_documents)
        except StubbleError as error:
            return Page(f"[{error}]")

    def withdraw(self, refused: Prepared) -> None:
        """Take back what was decided for a request that the provider refused, in case that was the cause.

        The decisions stay if the request would be too long without them.
        """
        if self.unanswered is None:
            return
        call, events, before = self.unanswered
        unedited = replace(before, state=self.ledger.state)  # A try may have shown the provider's limit since.
        if call is not refused.call or not provider_has_room(unedited, before.room.units, before.room.size_in_bytes):
            return
        self.unanswered = None
        with self.synced() as ledger:
            sent = ledger.state.sent
            if not sent or sent.call != call:  # Another request may rest on them by now.
                return
            # What a catalog or the retrieval tool added stays, since the host counts on it.
            if keys := tuple(event.key for event in events if event.kind not in ("inject", "provider")):
                reason = "refused the request, so its new decisions were withdrawn"
                ledger.add([Event(at=sent.at, kind="provider", reason=reason, withdraws=keys)])
            as_before = {name: getattr(before.state, name) for name in ("sent", "edited", "stripping")}
            ledger.add(state=ledger.state.model_copy(update=as_before))

    @contextmanager
    def synced(self) -> Iterator[Ledger]:
        """The ledger with what other workers have added. What is added to it here is stored afterwards."""
        self.originals.sync()
        yield self.ledger
        self.originals.sync()

    def sync_if_stored(self) -> list[str]:
        """Syncing makes a store, which a conversation that stubble only looks at must not get."""
        try:
            is_stored = self.originals.store.backend.exists()
        except StorageError as error:
            return [f"The ledger cannot be read for now. {error}"]
        return self.originals.sync() if is_stored else []

    def predates_search(self) -> bool:
        """Whether the conversation, or its parent, began with the retrieval tool's former definition."""
        ledger, parent = self.ledger, self.originals.parent
        if ledger.state.sent is None:
            self.sync_if_stored()
        if ledger.state.sent is None and parent and ledger_in(parent).state.predates_search:
            ledger.add(state=ledger.state.model_copy(update={"predates_search": True}))
        return ledger.state.predates_search

    def with_own_tool(self, request: Request) -> Request:
        """The request with the definition that the conversation began with, since a host gives each one today's."""
        if not self.predates_search():
            return request
        given = {
            name: request.body[name] for name in _FIELDS_WITH_TOOLS if isinstance(request.body.get(name), dict | list)
        }
        former = {name: new for name, old in given.items() if (new := with_former_tool(old)) != old}
        envelope = request.envelope and replace(request.envelope, tools=with_former_tool(dict(request.envelope.tools)))
        return replace(request, body={**request.body, **former}, envelope=envelope)

    @cached_property
    def _reader(self) -> Reader:
        return Reader(self.originals, self.replacer.config)

    def _with_earlier_tries(self, draft: Draft, prepared: Prepared) -> _Unanswered:
        """After a passing error the caller tries again, and only then may the provider refuse what was decided."""
        earlier, opening = self.unanswered, draft.opening
        sent = opening.state.sent
        is_retry = sent and opening.messages_sent == opening.view.finished == len(sent.messages)
        if earlier and sent and sent.call == earlier.call and is_retry:
            return _Unanswered(prepared.call, [*earlier.events, *draft.events], earlier.before)
        return _Unanswered(prepared.call, draft.events, opening)

    def _read(self, request: Request) -> tuple[Prompt, list[str]]:
        """The prompt, and a warning if the ledger could not be read."""
        format, ledger, originals = format_named(request.format), self.ledger, self.originals
        config = self.replacer.config
        envelope = request.checked_envelope
        warnings = self.sync_if_stored() if request.dry_run else originals.sync()
        meter = Meter(format, self.replacer.count, ledger.state.extra_units, config.observations)
        history = originals.history = catch_up(originals.history, envelope, meter, ledger)
        if originals.parent and ledger.state.sent is None:
            self._inherit(originals.parent, history)
        if originals.is_new_fork and not request.dry_run:  # The steps may cite the files that it takes over.
            warnings += originals.sync()
        prompt = begin(
            request.body,
            envelope,
            history,
            ledger,
            config,
            self.last,
            request.now,
            self.cache_key,
            has_ledger=not warnings,
        )
        return prompt, warnings

    def _finish_transcript(self) -> None:
        """The host's request for a summary is the only one that holds the last reply before its compaction."""
        history = self.originals.history
        if not history or not history.messages or not self.originals.transcript.exists():
            return
        messages, last = history.messages, history.messages[-1].parsed
        if last.role == "system" or (last.role == "user" and last.neutral.has("text")):  # It asks for the summary.
            messages = messages[:-1]
        with suppress(StorageError):
            self.originals.transcript.catch_up(messages, self.replacer.reads_back)

    def _inherit(self, parent_store: Store, history: History) -> None:
        """A fork goes on from its parent's decisions, so that it sends the prefix that its parent has cached."""
        parent = ledger_in(parent_store)
        # The parent's last call may have been a side request, such as one for a title.
        requests = (parent.state.sent, *(branch.sent for branch in parent.state.branches))
        if any(sent and sent.opening in ("", history.opening) for sent in requests):
            own_totals = {"input_tokens": 0, "cache_read_tokens": 0}
            new_events = [event for event in parent.events if event not in self.ledger.events]
            self.ledger.add(new_events, parent.state.model_copy(update=own_totals))
            self.originals.is_new_fork = True


def provider_has_room(prompt: Prompt, units: float, size_in_bytes: int) -> bool:
    """Only the provider's limits count here, and not the user's budget."""
    unlimited = prompt.config.model_copy(update={"budget": None})
    learned = prompt.state.learned_limits
    bounds = limits(unlimited, prompt.facts, prompt.envelope, in_loop=True, learned=learned)
    return prompt.room.at_most(units) <= bounds.hard and size_in_bytes <= prompt.room.limits.request_bytes


def _cannot_wait_for_store(prompt: Prompt, replacer: Replacer) -> bool:
    """Whether the provider has shown that it refuses this much, and the model can read back without the store."""
    if not prompt.state.learned_limits or not replacer.tool:
        return False
    return not provider_has_room(prompt, prompt.room.units, prompt.room.size_in_bytes)


def ledger_in(store: Store) -> Ledger:
    """Another conversation's ledger, which is empty if it cannot be read."""
    ledger = Ledger(store)
    with suppress(StorageError):
        if ledger.is_stored():
            ledger.sync()
    return ledger


def scratch_store(store: Store) -> Store:
    """A store in memory that cites the same paths, so that stubs come out as they really would."""
    backend = MemoryBackend()
    backend.folder = store.backend.folder  # type: ignore[assignment]
    return Store(backend, max_bytes=store.max_bytes, max_files=store.max_files)
