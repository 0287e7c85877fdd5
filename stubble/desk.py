"""What a conversation keeps between calls: its ledger, its store, and the history as it last read it."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from masking import Result
from offload import NewerFormat, PageSize, StorageError, Store
from offload.backends.directory import conversation_key
from offload.query import TOOL_NAME, is_retrieval_tool
from stubble.config import Config
from stubble.drafting.draft import Draft
from stubble.drafting.wording import Wording
from stubble.errors import reading
from stubble.formats import format_named
from stubble.formats.neutral import Envelope
from stubble.formats.plain import dumps
from stubble.models import ModelFacts, model_facts
from stubble.prompt.history import History
from stubble.prompt.view import View
from stubble.report import Prepared
from stubble.sizing.counting import Calibration, counter
from stubble.sizing.measure import Head, Meter
from stubble.state.feedback import asked_calls
from stubble.state.ledger import Ledger
from stubble.state.originals import Originals
from stubble.state.records import Event, State
from stubble.steps.drift import warn_of_drift

logger = logging.getLogger("stubble")

_EXCHANGES_BEFORE_ANY_EDIT = 1
# No model takes this many tokens for a unit, so a result that is small even then needs no look at the ledger.
_HIGHEST_SCALE = 4
# A page must leave room for the rest of a small budget.
_PAGES_PER_BUDGET = 8


class Desk:
    def __init__(self, conversation_id: str, config: Config, store: Store) -> None:
        self.wording = Wording(config, store)
        self._config = config
        self._store = store
        self._cache_key = f"stubble-{conversation_key(conversation_id)}"
        self._ledger = Ledger(store)
        self._count = counter(config.tokenizer)
        self.originals = Originals(store, self._ledger)
        self._head: Head | None = None
        self._view: View | None = None

    def begin(self, request: Mapping[str, Any], format_name: str, now: float) -> Draft:
        format = format_named(format_name)
        with reading("The request"):
            envelope = format.envelope(request)
            messages = list(envelope.messages)
            _check(envelope)
            facts = model_facts(envelope.model, self._config.models)
        history = self.originals.history
        if history is None or history.meter.format is not format:
            history = self.originals.history = History(Meter(format, self._count))
        warnings = self._sync()
        history.update(messages, asked_calls(self._ledger.state) if envelope.continues else ())
        with reading("The request"):
            last_head, self._head = self._head, history.meter.head(envelope, self._head)
        state = self._next_state(envelope, facts, history, has_ledger=not warnings)
        self.wording.tool = self._retrieval_tool(state)
        draft = Draft(
            request=request,
            envelope=envelope,
            head=self._head,
            history=history,
            facts=facts.with_limits(**state.learned_limits),
            wording=self.wording,
            ledger=self._ledger,
            state=state,
            cache_key=self._cache_key,
            now=now,
            last_view=self._view,
            warnings=warnings,
        )
        # A retry has no new message, and says nothing of the pace.
        if draft.sent and not draft.rows_sent == len(draft.settled_rows) == len(draft.sent.messages):
            state.pace = state.pace.after(now - draft.sent.at)
        warn_of_drift(draft, last_head)
        if state.thinking_refused:
            state.thinking_refused = state.joined_late = False
            draft.give_up_thinking("the provider refused thinking that an edit with no record had made invalid")
        latest = (slot.result for slot in draft.unseen_slots())
        if read_back := [result.arguments for result in latest if self.wording.reads_back(result)]:
            self.originals.restore_files(dumps(read_back))
        return draft

    def commit(self, draft: Draft, prepared: Prepared) -> Prepared:
        self._ledger.add(draft.events, draft.state)
        self._view = draft.view
        trouble = [warning for warning in self._sync() if warning not in prepared.report.warnings]
        return replace(prepared, report=replace(prepared.report, warnings=(*prepared.report.warnings, *trouble)))

    @contextmanager
    def synced(self) -> Iterator[Ledger]:
        self._sync()
        yield self._ledger
        self._sync()

    def offload(self, result: Result, now: float) -> str | None:
        """The preview of a result that comes from a tool hook, if it needs one."""
        units, config = self._count(result.text), self._config
        if units * _HIGHEST_SCALE <= config.offload_over:
            return None
        if self.wording.stays_inline(result):
            return None
        with self.synced() as ledger:
            tokens = round(units * ledger.state.calibration.scale)
            if tokens <= self.wording.threshold(result) or len(result.text) <= config.preview_chars:
                return None
            tool = self._retrieval_tool(ledger.state)
            self.wording.tool = tool or (None if self._store.backend.folder else TOOL_NAME)
            preview = self.wording.offloaded("hook", result, config.preview_chars)
            reason = f"over {self.wording.threshold(result):,} tokens"
            freed = tokens - round(self._count(preview.shown) * ledger.state.calibration.scale)
            ledger.add([Event(at=now, kind="offload", reason=reason, freed=freed, replacements=(preview,))])
            return preview.shown

    def page_size(self) -> PageSize:
        config, scale = self._config, self._ledger.state.calibration.scale
        tokens = min(config.offload_over // 2, (config.budget or config.offload_over * 4) // _PAGES_PER_BUDGET)
        return PageSize(max(tokens, 100), lambda text: scale * self._count(text))

    def events(self) -> list[Event]:
        if self._store.backend.exists():
            self._ledger.sync()
        return list(self._ledger.events)

    def _sync(self) -> list[str]:
        """Gives the warning, if the store cannot be reached."""
        try:
            if self._ledger.sync():
                self.originals.restore()
        except NewerFormat:
            raise
        except StorageError as error:
            warning = f"The ledger is kept in memory for now. {error}"
            logger.warning(warning)
            return [warning]
        return []

    def _next_state(self, envelope: Envelope, facts: ModelFacts, history: History, *, has_ledger: bool) -> State:
        state = self._ledger.state.model_copy()
        if state.calibration.model != envelope.model:
            state.calibration = Calibration(model=envelope.model, ratio=facts.tokens_per_o200k)
            state.learned_limits = {}
        if envelope.tools or not envelope.continues:
            state.retrieval_tool = next(filter(is_retrieval_tool, envelope.tools), None)
        # Workers can overwrite each other's state, but not each other's events.
        state.edited = state.edited or any(event.invalidated for event in self._ledger.events)
        if state.sent is None and history.entries:
            # A long history with no ledger is either new to stubble, or was edited under a ledger that is lost.
            state.joined_late = history.entries[-1].exchange > _EXCHANGES_BEFORE_ANY_EDIT
            state.edited = state.edited or history.is_fed_back or (state.joined_late and not has_ledger)
        return state

    def _retrieval_tool(self, state: State) -> str | None:
        mode = self._config.retrieval
        return None if mode == "path" else state.retrieval_tool or (TOOL_NAME if mode == "tool" else None)


def _check(envelope: Envelope) -> None:
    if not isinstance(envelope.max_output, int | None):
        raise ValueError(f"the limit on output is {envelope.max_output!r:.40}, not a number")
    # These go into the ledger, which cannot hold a lone surrogate any more than a request can.
    "".join([envelope.model, *envelope.tools]).encode()
