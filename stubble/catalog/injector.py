"""Deciding what a conversation needs from its catalog.

This runs ahead of the other steps. It makes the caller's request into a larger one, which they take for the caller's.
"""

import logging
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from offload import StubbleError
from stubble.catalog import history as injected
from stubble.catalog import wording
from stubble.catalog.answers import answer_own_tools
from stubble.catalog.calls import with_calls_renamed
from stubble.catalog.catalog import Catalog
from stubble.catalog.choice import Choice, tokens_in
from stubble.catalog.read_backs import may_await_an_answer, new_answers
from stubble.catalog.request import CatalogRequest
from stubble.catalog.wording import LOAD_SKILL, OWN_TOOLS, SEARCH_TOOLS
from stubble.config import Config
from stubble.errors import reading
from stubble.formats import format_named
from stubble.formats.plain import dumps
from stubble.ledger.records import Event, ToolSet
from stubble.models import model_facts
from stubble.notes import CALL_TOOL
from stubble.pipeline.begin import catch_up
from stubble.pipeline.pipeline import Pipeline, Request, ledger_in
from stubble.prompt.history import History
from stubble.prompt.measure import Meter
from stubble.prompt.messages import added_text
from stubble.prompt.prompt import Prompt
from stubble.replacing.reader import Page
from stubble.report import Injected

Response = TypeVar("Response")

logger = logging.getLogger("stubble")


@dataclass
class Injector:
    """It keeps the caller's own `history`, so that the next call parses only what is new.

    Without a catalog it still puts back what went in earlier, since the model's thinking is bound to that.
    `read` answers a call to the retrieval tool.
    """

    pipeline: Pipeline
    catalog: Catalog | None
    lock: AbstractContextManager[object]
    read: Callable[[Any], Page]
    history: History | None = None
    has_warned: bool = False

    def added_to(self, request: Request, *, may_edit: bool, chooses: bool) -> Request:
        """The larger request, or the same one if the conversation has nothing from a catalog.

        Without `chooses`, no new section goes in. Without `may_edit`, nothing goes in that would cost thinking.
        """
        inherited = self._inherited()
        if not (self.catalog or inherited or self.has_injected or _may_await_an_answer(request)):
            return request
        work = self._open(request, inherited)
        self._answer_read_backs(work)
        # A conversation that is held out of the edits still needs its instructions.
        is_wanted = may_edit or self.pipeline.replacer.config.mode == "on"
        costs_thinking = is_wanted and self._choose_tools(work, may_edit=may_edit)
        if self.catalog:
            answer_own_tools(self.catalog, work)
        if is_wanted and chooses:
            self._choose_sections(work)
        larger = work.enlarged()
        if not may_edit:
            # No draft of this request will be committed, so nothing else would store these.
            if work.new and not request.dry_run:
                self._store(work.new)
            return larger
        if costs_thinking:
            reason = "the catalog changed the tools of a conversation that had already begun"
            larger = replace(larger, thinking_lost_to=reason)
        return replace(larger, events=tuple(work.new))

    @property
    def has_injected(self) -> bool:
        return any(event.kind == "inject" for event in self.pipeline.ledger.events)

    def ordinary_calls(self, response: Response) -> Response:
        if not self.catalog:
            return response
        renamed: Response = with_calls_renamed(response, self.catalog.unwrapped)
        return renamed

    def adopt(self, earlier: "Injector") -> None:
        """Take over the injections of another conversation, unless this one has its own."""
        if not self.catalog or self.has_injected:
            return
        with earlier.lock:
            earlier.pipeline.sync_if_stored()
            events = list(earlier.pipeline.ledger.events)
        # What went into a history that the provider holds cannot be part of this one.
        taken = [each for each in events if each.tool_set or (each.injection and not each.injection.server_history)]
        if not taken:
            return
        with self.lock:
            self.pipeline.sync_if_stored()
            if not self.has_injected:
                self._store(taken)

    def _answer_read_backs(self, work: CatalogRequest) -> None:
        originals = self.pipeline.originals
        originals.history = originals.history or work.history  # An evicted output may be found there.
        for answer in new_answers(work.history, work.records, lambda arguments: self.read(arguments).text):
            work.record(answer, "the host left a call to the retrieval tool for stubble to answer")

    def _store(self, events: Sequence[Event]) -> None:
        self.pipeline.ledger.add(events)
        self.pipeline.originals.sync()

    def _inherited(self) -> list[Event]:
        """The parent's injections, which matter only until the conversation's first request is sent."""
        ledger, parent = self.pipeline.ledger, self.pipeline.originals.parent
        if ledger.state.sent is None:  # Another process may have begun it.
            self.pipeline.sync_if_stored()
        if ledger.state.sent or not parent:
            return []
        return [event for event in ledger_in(parent).events if event.kind == "inject"]

    def _open(self, request: Request, inherited: Sequence[Event]) -> CatalogRequest:
        ledger, config, format = self.pipeline.ledger, self.pipeline.replacer.config, format_named(request.format)
        self.pipeline.sync_if_stored()
        envelope = request.checked_envelope
        # Only the larger request is sized, so the cheapest count will do for this one.
        self.history = catch_up(self.history, envelope, Meter(format, len, observations=config.observations), ledger)
        # A fork holds one of its parent's messages. Any other sub-agent makes its own choices.
        if inherited and injected.by_message(self.history, [e.injection for e in inherited if e.injection], ""):
            ledger.add([event for event in inherited if event not in ledger.events])
        tools = self.catalog.tools if self.catalog else {}
        facts = model_facts(envelope.model, config.models)
        return CatalogRequest(request, envelope, self.history, facts, format, ledger, tools)

    def _choose_tools(self, work: CatalogRequest, *, may_edit: bool) -> bool:
        """This is decided once, as a later change would cost the cache. Returns whether it costs thinking even now."""
        catalog = self.catalog
        if not catalog or work.tool_set:
            return False
        has_skills = bool(catalog.entries(["skill"]))
        if not (catalog.tools or has_skills):
            return False
        if not work.envelope.continues and not work.format.takes_tools(work.envelope):
            if not self.has_warned:
                logger.warning("The catalog's tools and skills are left out: Gemini takes none beside cachedContent.")
            self.has_warned = True
            return False
        prompt, called = self._prompt(work), work.called
        listed = tuple(name for name, tool in catalog.tools.items() if catalog.is_pinned(tool) or name in called)
        tokens = tokens_in(prompt, dumps([tool.tool for tool in catalog.tools.values()]))
        names, reason = [], "every tool is sent"
        if tokens > catalog.search_tools_over and len(listed) < len(catalog.tools):
            # Too many tools to send, so the model looks them up.
            names += [SEARCH_TOOLS, CALL_TOOL]
            reason = (
                f"{len(catalog.tools) - len(listed)} tools wait to be found, since all take about {tokens:,} tokens"
            )
        if has_skills:
            names.append(LOAD_SKILL)
        has_thinking = prompt.rules.bound and any(message.thinking for message in prompt.messages)
        keeps_thinking = not may_edit or prompt.rules.preserves or prompt.rules.preserves_unless_forced
        if (has_thinking and keeps_thinking) or work.envelope.continues:
            names, reason = [], "every tool is sent and no skill is offered, since the conversation had already begun"
        own = {name: OWN_TOOLS[name] for name in names}
        tool_set = ToolSet(listed=listed, own=own, deferred_loading=catalog.deferred_loading, translates=True)
        work.new.append(Event(at=work.given.now, kind="inject", reason=reason, tool_set=tool_set))
        return has_thinking and bool(names)

    def _choose_sections(self, work: CatalogRequest) -> None:
        catalog = self.catalog
        messages = [message for message in injected.unanswered(work.history) if message.user_text is not None]
        if not catalog or not messages:
            return
        record = injected.empty_records(work.history, work.held)[messages[-1].position]
        if added_text(messages[-1].parsed.neutral) or any(each.key == record.key for each in work.records):
            return
        choice = Choice(catalog, "\n".join(message.user_text or "" for message in messages), work, self._prompt)
        chosen, notes = choice.entries(), choice.notes()
        if chosen or notes:
            entries = tuple(Injected(entry.name, entry.kind, why) for entry, why in chosen.items())
            text = wording.reference_material(list(chosen), notes)
            record = record.model_copy(update={"text": text, "entries": entries})
        # A message that gets nothing is recorded too, so that it never gets anything after it was sent.
        work.record(record, "the model was told what it can search for" if notes else "nothing matched")

    def _prompt(self, work: CatalogRequest) -> Prompt:
        """The prompt as it stands, without what earlier cuts took out."""
        return self.pipeline.begin(replace(work.enlarged(), dry_run=True)).prompt


def _may_await_an_answer(request: Request) -> bool:
    """A request that cannot be read is left for the pipeline to refuse."""
    with suppress(StubbleError), reading("The request"):
        return may_await_an_answer(request.checked_envelope, format_named(request.format))
    return False


def with_catalog_tools_excluded(config: Config, catalog: Catalog | None) -> Config:
    """The model can call a tool only while it sees the definition, so what a search finds is never taken out."""
    if not catalog:
        return config
    return config.model_copy(update={"exclude_tools": (*config.exclude_tools, SEARCH_TOOLS)})
