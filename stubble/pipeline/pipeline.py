"""Running the steps on a request, against one ledger."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from offload import MemoryBackend, StorageError, Store
from stubble.draft import Draft
from stubble.formats import format_named
from stubble.formats.neutral import Envelope
from stubble.formats.plain import dumps
from stubble.ledger.ledger import Ledger
from stubble.pipeline.begin import begin, catch_up, check_for_trouble, read_envelope
from stubble.pipeline.finish import finish
from stubble.prompt.history import History
from stubble.prompt.measure import Meter
from stubble.prompt.prompt import Prompt
from stubble.replacing.originals import Originals
from stubble.replacing.replacer import Replacer
from stubble.report import Prepared
from stubble.steps.make_room import make_room
from stubble.steps.mask import mask_in_bands
from stubble.steps.offload import offload_new_results
from stubble.steps.repeats import point_at_repeats
from stubble.steps.server import clears_on_the_server
from stubble.summarizers import Summaries


@dataclass(frozen=True)
class Call:
    """What the caller handed to `prepare`, and when."""

    request: Mapping[str, Any]
    format: str
    envelope: Envelope | None
    now: float


def decide(draft: Draft, summaries: Summaries | None) -> None:
    """Every technique, the cheapest first."""
    point_at_repeats(draft)
    offload_new_results(draft)
    if not draft.prompt.envelope.server_history:
        if not clears_on_the_server(draft.prompt):
            mask_in_bands(draft)
        make_room(draft, summaries)


@dataclass
class Pipeline:
    """Opens a draft and commits it. It keeps the `last` prompt, so that the next call parses only what is new."""

    ledger: Ledger
    originals: Originals
    replacer: Replacer
    cache_key: str
    last: Prompt | None = None

    def begin(self, call: Call, *, pretend: bool = False) -> Draft:
        """With `pretend`, what the draft stores goes nowhere, and no store is made for a conversation that has none."""
        format, ledger, originals = format_named(call.format), self.ledger, self.originals
        envelope = read_envelope(call.request, format, call.envelope)
        warnings = originals.sync() if not pretend or ledger.is_stored() else []
        meter = Meter(format, self.replacer.count, ledger.state.extra_units, self.replacer.config.observations)
        history = originals.history = catch_up(originals.history, envelope, meter, ledger)
        if originals.parent and ledger.state.sent is None:
            self._inherit(originals.parent, history)
        config, now, key = self.replacer.config, call.now, self.cache_key
        prompt = begin(call.request, envelope, history, ledger, config, self.last, now, key, has_ledger=not warnings)
        replacer = self.replacer.for_request(prompt.state.retrieval_tool)
        if pretend:
            replacer = replace(replacer, store=scratch_store(replacer.store))
        draft = Draft(prompt, prompt, ledger.state, replacer, warnings, is_quiet=pretend)
        check_for_trouble(draft, self.last)
        latest = (slot.result for slot in prompt.unseen_slots())
        if not pretend and (read_back := [result.arguments for result in latest if replacer.reads_back(result)]):
            originals.restore_files(dumps(read_back))
        return draft

    def commit(self, draft: Draft, *, in_shadow: bool = False) -> Prepared:
        prepared, state = finish(draft, in_shadow=in_shadow)
        # A response may have been observed while this call waited for a summary, so only what it changed is taken.
        changed = {name: value for name, value in state if value is not getattr(draft.stored_state, name)}
        self.ledger.add(draft.events, self.ledger.state.model_copy(update=changed).with_input(draft.summary_usage))
        self.last, report = draft.prompt, prepared.report
        trouble = [warning for warning in self.originals.sync() if warning not in report.warnings]
        return replace(prepared, report=replace(report, warnings=(*report.warnings, *trouble))) if trouble else prepared

    def _inherit(self, parent_store: Store, history: History) -> None:
        """A fork goes on from its parent's decisions, so that it sends the prefix that its parent has cached."""
        parent = ledger_in(parent_store)
        # The parent's last call may have been a side request, such as one for a title.
        requests = (parent.state.sent, *(branch.sent for branch in parent.state.branches))
        if any(sent and sent.opening in ("", history.opening) for sent in requests):
            own_totals = {"input_tokens": 0, "cache_read_tokens": 0}
            new_events = [event for event in parent.events if event not in self.ledger.events]
            self.ledger.add(new_events, parent.state.model_copy(update=own_totals))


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
