"""Deciding what a conversation needs from its catalog.

This runs ahead of the other steps. It makes the caller's request into a larger one, which they take for the caller's.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from stubble.catalog import history as injected
from stubble.catalog import wording
from stubble.catalog.answers import answer
from stubble.catalog.catalog import Catalog
from stubble.catalog.choosing import choose
from stubble.catalog.entries import Entry
from stubble.catalog.request import CatalogRequest
from stubble.catalog.wording import CALL_TOOL, LOAD_SKILL, OWN_TOOLS, SEARCH_TOOLS
from stubble.draft import Draft
from stubble.formats import format_named
from stubble.formats.plain import dumps
from stubble.ledger.records import Event, Injection, ToolSet
from stubble.models import model_facts
from stubble.pipeline.begin import catch_up, read_envelope
from stubble.pipeline.pipeline import Call, Pipeline, ledger_in
from stubble.prompt.history import History
from stubble.prompt.measure import Meter
from stubble.prompt.prompt import Prompt
from stubble.report import Injected

# Sections that match one message must leave room for the rest of a small budget.
_ALLOWANCES_PER_BUDGET = 10


@dataclass
class Injector:
    """It keeps the caller's own `history`, so that the next call parses only what is new.

    Without a catalog it still puts back what went in earlier, since the model's thinking is bound to that.
    """

    pipeline: Pipeline
    catalog: Catalog | None
    history: History | None = None

    def begin(self, call: Call, *, pretend: bool = False, chooses: bool = True) -> Draft:
        """`Pipeline.begin` on the larger request. Without `chooses`, no new section goes in."""
        if not (work := self._open(call)):
            return self.pipeline.begin(call, pretend=pretend)
        costs_thinking = self._choose_tools(work, may_edit=True)
        self._answer_own_tools(work)
        if chooses:
            self._choose_sections(work)
        draft = self.pipeline.begin(work.larger_call(), pretend=pretend)
        draft.events += work.new
        draft.prompt = replace(draft.prompt, events=(*draft.prompt.events, *work.new))
        if costs_thinking:
            draft.give_up_thinking("the catalog changed the tools of a conversation that had already begun")
        return draft

    def standing_back(self, call: Call, *, pretend: bool) -> Call:
        """For the modes "shadow" and "off". What went in earlier stays, and tools that were offered go on working."""
        if not (work := self._open(call)):
            return call
        self._answer_own_tools(work)
        # A conversation that is held out still needs its instructions.
        if self.pipeline.replacer.config.mode == "on":
            self._choose_tools(work, may_edit=False)
            self._choose_sections(work)
        larger = work.larger_call()
        if work.new and not pretend:
            self.pipeline.ledger.add(work.new)
            self.pipeline.originals.sync()
        return larger

    @property
    def has_injected(self) -> bool:
        return any(event.kind == "inject" for event in self.pipeline.ledger.events)

    def stored_events(self) -> list[Event]:
        if self.pipeline.ledger.is_stored():
            self.pipeline.originals.sync()
        return list(self.pipeline.ledger.events)

    def adopt(self, events: Iterable[Event]) -> None:
        """Take over the injections among another conversation's events, unless this one has its own."""
        # What went into a history that the provider holds cannot be part of this one.
        taken = [each for each in events if each.tool_set or (each.injection and not each.injection.server_history)]
        if taken and not any(event.kind == "inject" for event in self.stored_events()):
            self.pipeline.ledger.add(taken)
            self.pipeline.originals.sync()

    def _open(self, call: Call) -> CatalogRequest | None:
        pipeline, ledger, config = self.pipeline, self.pipeline.ledger, self.pipeline.replacer.config
        if (self.catalog or ledger.state.sent is None) and ledger.is_stored():
            pipeline.originals.sync()
        parent = pipeline.originals.parent if ledger.state.sent is None else None
        inherited = [event for event in ledger_in(parent).events if event.kind == "inject"] if parent else []
        if not (self.catalog or inherited or self.has_injected):
            return None
        format = format_named(call.format)
        envelope = read_envelope(call.request, format, call.envelope)
        # Only the larger request is sized, so the cheapest count will do for this one.
        self.history = catch_up(self.history, envelope, Meter(format, len, observations=config.observations), ledger)
        # A fork holds one of its parent's messages. Any other sub-agent makes its own choices.
        if inherited and injected.by_message(self.history, [e.injection for e in inherited if e.injection], ""):
            ledger.add([event for event in inherited if event not in ledger.events])
        facts, tools = model_facts(envelope.model, config.models), self.catalog.tools if self.catalog else {}
        return CatalogRequest(call, envelope, self.history, facts, format, ledger, tools)

    def _choose_tools(self, work: CatalogRequest, *, may_edit: bool) -> bool:
        """This is decided once, as a later change would cost the cache. Returns whether it costs thinking even now."""
        if not (catalog := self.catalog) or work.tool_set or not (catalog.tools or catalog.sources["skill"]):
            return False
        prompt, called = self._prompt(work), work.called
        listed = tuple(name for name, tool in catalog.tools.items() if catalog.is_pinned(tool) or name in called)
        tokens = _tokens(prompt, dumps([tool.tool for tool in catalog.tools.values()]))
        searches = tokens > catalog.search_tools_over and len(listed) < len(catalog.tools)
        names = [SEARCH_TOOLS, CALL_TOOL] * searches + [LOAD_SKILL] * bool(catalog.sources["skill"])
        reason = f"{len(catalog.tools) - len(listed)} tools wait to be found, since all take about {tokens:,} tokens"
        reason = reason if searches else "every tool is sent"
        has_thinking = prompt.rules.bound and any(row.thinking for row in prompt.rows)
        keeps_thinking = not may_edit or prompt.rules.preserves or prompt.rules.preserves_unless_forced
        if (has_thinking and keeps_thinking) or work.envelope.continues:
            names, reason = [], "every tool is sent and no skill is offered, since the conversation had already begun"
        own = {name: OWN_TOOLS[name] for name in names}
        tool_set = ToolSet(listed=listed, own=own, deferred_loading=catalog.deferred_loading)
        work.new.append(Event(at=work.call.now, kind="inject", reason=reason, tool_set=tool_set))
        return has_thinking and bool(names)

    def _answer_own_tools(self, work: CatalogRequest) -> None:
        """Whatever the caller's loop gave as the result of one of stubble's tools is replaced."""
        for slot in (slot for entry in injected.unanswered(work.history) for slot in entry.slots):
            if not (self.catalog and slot.call and slot.call.block.tool in work.own_tools):
                continue
            key, call = injected.answer_key(slot), slot.call.block
            is_new = all(record.key != key for record in work.records)
            if is_new and (found := answer(self.catalog, call.tool, call.arguments, loads_late=work.loads_late)):
                tools = tuple(dict(entry.definition) for entry in found.entries if entry.kind == "tool")
                entries = tuple(Injected(entry.name, entry.kind, found.reason) for entry in found.entries)
                _record(work, Injection(key=key, text=found.text, tools=tools, entries=entries), found.reason)

    def _choose_sections(self, work: CatalogRequest) -> None:
        messages = [entry for entry in injected.unanswered(work.history) if injected.user_text(entry) is not None]
        if not (catalog := self.catalog) or not messages:
            return
        record = injected.empty_records(work.history, work.held)[messages[-1].position]
        if injected.has_material(messages[-1]) or any(each.key == record.key for each in work.records):
            return
        query = "\n".join(injected.user_text(entry) or "" for entry in messages)
        chosen = dict(_wanted(catalog, query, self._prompt(work), work)) if any(catalog.sources.values()) else {}
        # A message that gets nothing is recorded too, so that it never gets anything after it was sent.
        text = wording.reference_material(list(chosen)) if chosen else ""
        entries = tuple(Injected(entry.name, entry.kind, why) for entry, why in chosen.items())
        _record(work, record.model_copy(update={"text": text, "entries": entries}), "nothing matched")

    def _prompt(self, work: CatalogRequest) -> Prompt:
        """The prompt as it stands, without what earlier cuts took out."""
        return self.pipeline.begin(work.larger_call(), pretend=True).prompt


def _wanted(catalog: Catalog, query: str, prompt: Prompt, work: CatalogRequest) -> Iterator[tuple[Entry, str]]:
    """The entries that go in with a message, each with the reason."""
    blocks = (block for row in prompt.rows[prompt.view.start :] for block in row.parsed.message.blocks)
    held = [record.text for record in work.records] if prompt.envelope.continues else []
    shown = "\n".join([*(block.text for block in (*prompt.envelope.system, *blocks)), *held])

    def is_present(entry: Entry) -> bool:
        return entry.text in shown or wording.harmless(entry.text) in shown

    skills = catalog.entries(["skill"]) if LOAD_SKILL in work.own_tools else []
    yield from ((skill, "listed by name and description") for skill in skills if wording.entry_text(skill) not in shown)
    pinned = [entry for entry in catalog.entries(["document", "memory"]) if catalog.is_pinned(entry)]
    yield from ((entry, "pinned") for entry in pinned if not is_present(entry))
    matches = choose(
        [match for match in catalog.matches(query, ["document", "memory"], close=True) if match.entry not in pinned],
        is_present=is_present,
        tokens_of=lambda entry: _tokens(prompt, wording.entry_text(entry)),
        allowance=min(catalog.allowance, prompt.room.limits.budget / _ALLOWANCES_PER_BUDGET),
        max_entries=catalog.max_entries,
    )
    yield from ((match.entry, f"matched the message with a score of {match.score:.2f}") for match in matches)


def _record(work: CatalogRequest, injection: Injection, reason_if_empty: str) -> None:
    reason = "; ".join(map(str, injection.entries)) or reason_if_empty
    injection = injection.model_copy(update={"server_history": work.envelope.continues})
    work.new.append(Event(at=work.call.now, kind="inject", reason=reason, injection=injection))


def _tokens(prompt: Prompt, text: str) -> int:
    return round(prompt.room.scale * prompt.history.meter.count(text))
