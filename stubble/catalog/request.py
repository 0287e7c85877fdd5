"""Writing the caller's request out with all that its catalog has added so far."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

from stubble.catalog.entries import Entry, tool_entry
from stubble.catalog.history import put_back
from stubble.catalog.translation import name_for, translated
from stubble.catalog.wording import OWN_TOOLS, SEARCH_TOOLS
from stubble.errors import InvalidRequest, reading
from stubble.formats import Format
from stubble.formats.neutral import Envelope
from stubble.formats.plain import Json, flattened_text, plain
from stubble.ledger.ledger import Ledger
from stubble.ledger.records import Event, Injection, ToolSet
from stubble.models import ModelFacts
from stubble.notes import CALL_TOOL
from stubble.pipeline.pipeline import Request
from stubble.prompt.history import History


@dataclass
class CatalogRequest:
    """One request as the caller gave it. `tools` are the catalog's.

    `new` are this call's decisions, which reach the ledger only if the request can be sent.
    """

    given: Request
    envelope: Envelope
    history: History
    facts: ModelFacts
    format: Format
    ledger: Ledger
    tools: dict[str, Entry]
    new: list[Event] = field(default_factory=list)

    @property
    def records(self) -> list[Injection]:
        return [event.injection for event in (*self.ledger.events, *self.new) if event.injection]

    @property
    def tool_set(self) -> ToolSet | None:
        return next((event.tool_set for event in (*self.ledger.events, *self.new) if event.tool_set), None)

    @property
    def own_tools(self) -> dict[str, Json]:
        return tool_set.own if (tool_set := self.tool_set) else {}

    @property
    def called(self) -> set[str]:
        return {call.block.tool for message in self.history.messages for call in message.calls}

    @property
    def held(self) -> str:
        """Names the history that only the provider has. Where no response is named, the total so far tells it apart."""
        if not self.envelope.continues:
            return ""
        return self.envelope.previous_response or str(self.ledger.state.input_tokens)

    @property
    def loads_late(self) -> bool:
        """A framework writes the real request itself, and would lose the provider's spelling of this."""
        is_wanted = bool((tool_set := self.tool_set) and tool_set.deferred_loading) and not self.envelope.from_framework
        return is_wanted and self.format.loads_tools_late(self.facts)

    def record(self, injection: Injection, reason_if_empty: str) -> None:
        reason = "; ".join(map(str, injection.entries)) or reason_if_empty
        injection = injection.model_copy(update={"server_history": self.envelope.continues})
        self.new.append(Event(at=self.given.now, kind="inject", reason=reason, injection=injection))

    def as_sent(self, tool: Entry) -> Entry:
        if not self._translates:
            return tool
        return translated(tool, self.given.format, self._name_sent(tool.name), self.facts.family)

    def enlarged(self) -> Request:
        """The request with the catalog's text and tools in it, which the steps take for the caller's own."""
        format, given = self.format, self.given
        # A tool that was found stays as it was sent, even if the catalog has changed or lost it since.
        found = {tool.name: tool for record in reversed(self.records) for tool in map(tool_entry, record.tools)}
        hidden = {name: tool for name, tool in (self.tools | found).items() if name not in self._listed}
        stand_ins = {name: sent for name in self.tools | hidden if (sent := self._name_sent(name)) != name}
        with reading("The request"):
            messages = put_back(
                self.history,
                self.records,
                self.held,
                format,
                hidden,
                self.ledger.by_shown,
                late=self.loads_late,
                as_sent=self.as_sent,
                stand_ins=stand_ins,
            )
            body = format.assemble(given.body, messages, self.facts, "")
            if format.takes_tools(self.envelope):
                needed = set(flattened_text(plain(format.tool_choice(body)))) | self._unloaded(messages, found)
                body = self._with_tools(body, self.tools | hidden, [name for name in hidden if name not in needed])
            envelope = given.envelope
            if envelope:
                envelope = replace(envelope, messages=messages, tools=format.envelope(body).tools)
        return replace(given, body=body, envelope=envelope)

    @property
    def _translates(self) -> bool:
        return not (tool_set := self.tool_set) or tool_set.translates

    def _name_sent(self, name: str) -> str:
        """A tool that the caller lists too keeps its name, since the caller's loop knows it by no other."""
        if name in self.envelope.tools:
            return name
        accepted = name_for(name, self.given.format)
        return accepted if accepted == name or self._translates else name

    @property
    def _listed(self) -> Collection[str]:
        """The tools that the model sees without searching."""
        if self.tool_set and SEARCH_TOOLS in self.tool_set.own:
            return self.tool_set.listed
        return self.tools

    def _with_tools(self, body: Json, tools: dict[str, Entry], hidden: Sequence[str]) -> Json:
        format, given, own = self.format, self.envelope.tools, self.own_tools
        # A framework registers stubble's tools, and a request that is fed back has them too.
        returned = {
            name for name, tool in (OWN_TOOLS | own).items() if tool["description"] in flattened_text(given.get(name))
        }
        if taken := [name for name in own.keys() & given.keys() - returned if own[name] == OWN_TOOLS[name]]:
            raise InvalidRequest(f"stubble has a tool of its own named {taken[0]!r}. Give yours another name.")

        def as_given(name: str) -> Json:
            tool = self.as_sent(tools[name])
            return format.tool_as_given(tool.definition, tool.tool)

        sent = {name: self._name_sent(name) for name in tools}
        removed = {*map(sent.__getitem__, hidden), *own, *returned}
        if self.loads_late:
            removed |= self.envelope.deferred_tools.intersection(sent.values())
        present = {*map(sent.__getitem__, hidden), *(given.keys() - removed)}
        added = [as_given(name) for name in tools if sent[name] not in present]
        if self.loads_late:  # The model calls a tool that it has found by that tool's own name.
            added += [format.tool(tool) for name, tool in own.items() if name != CALL_TOOL]
            added += format.declared_ahead([as_given(name) for name in hidden])
        else:
            added += [format.tool(tool) for tool in own.values()]
        if not added and not removed:
            return body
        return format.with_tools(body, removed, added)

    def _unloaded(self, messages: Sequence[Json], found: dict[str, Entry]) -> set[str]:
        """The tools that the history calls, though the host has dropped the search that loaded them."""
        if not self.loads_late or self.envelope.continues:
            return set()
        loaded = {name for message in messages for name in self.format.tools_loaded_by(message)}
        return {name for name in self.called.intersection(found) if self._name_sent(name) not in loaded}
