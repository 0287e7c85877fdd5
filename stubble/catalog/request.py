"""Writing the caller's request out with all that its catalog has added so far."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from stubble.catalog.entries import Entry, tool_entry
from stubble.catalog.history import put_back
from stubble.catalog.wording import CALL_TOOL, OWN_TOOLS, SEARCH_TOOLS
from stubble.errors import InvalidRequest, reading
from stubble.formats import Format
from stubble.formats.neutral import Envelope
from stubble.formats.plain import Json, flattened_text, plain
from stubble.ledger.ledger import Ledger
from stubble.ledger.records import Event, Injection, ToolSet
from stubble.models import ModelFacts
from stubble.pipeline.pipeline import Call
from stubble.prompt.history import History


@dataclass
class CatalogRequest:
    """One request as the caller gave it. `tools` are the catalog's.

    `new` are this call's decisions, which reach the ledger only if the request can be sent.
    """

    call: Call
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
        return {call.block.tool for entry in self.history.entries for call in entry.calls}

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

    def larger_call(self) -> Call:
        call, format, records, tool_set = self.call, self.format, self.records, self.tool_set
        # A tool that was found stays as it was sent, even if the catalog has changed or lost it since.
        found = {tool.name: tool for record in reversed(records) for tool in map(tool_entry, record.tools)}
        is_searched = tool_set is not None and SEARCH_TOOLS in tool_set.own
        listed = tool_set.listed if tool_set and is_searched else self.tools
        hidden = {name: tool for name, tool in (self.tools | found).items() if name not in listed}
        with reading("The request"):
            messages = put_back(
                self.history, records, self.held, self.format, hidden, self.ledger.by_shown, late=self.loads_late
            )
            request = format.assemble(call.request, messages, self.facts, "")
            if self.format.takes_tools(continues=self.envelope.continues):
                needed = set(flattened_text(plain(self.format.tool_choice(request)))) | self._unloaded(messages, found)
                request = self._with_tools(request, self.tools | hidden, [n for n in hidden if n not in needed])
            envelope = call.envelope and replace(call.envelope, messages=messages, tools=format.envelope(request).tools)
        return replace(call, request=request, envelope=envelope)

    def _with_tools(self, request: Json, tools: dict[str, Entry], hidden: Sequence[str]) -> Json:
        format, given, own, late = self.format, self.envelope.tools, self.own_tools, self.loads_late
        # A framework registers stubble's tools, and a request that is fed back has them too.
        returned = {
            name for name, tool in (OWN_TOOLS | own).items() if tool["description"] in flattened_text(given.get(name))
        }
        if taken := [name for name in own.keys() & given.keys() - returned if own[name] == OWN_TOOLS[name]]:
            raise InvalidRequest(f"stubble has a tool of its own named {taken[0]!r}. Give yours another name.")
        removed = {*hidden, *own, *returned, *(self.envelope.deferred_tools.intersection(tools) if late else ())}
        present = {*hidden, *(given.keys() - removed)}
        added = [
            format.tool_as_given(tool.definition, tool.tool) for name, tool in tools.items() if name not in present
        ]
        added += [format.tool(tool) for name, tool in own.items() if name != CALL_TOOL or not late]
        if late:
            added += format.declared_ahead([format.tool_as_given(tools[n].definition, tools[n].tool) for n in hidden])
        return format.with_tools(request, removed, added) if added or removed else request

    def _unloaded(self, messages: Sequence[Json], found: dict[str, Entry]) -> set[str]:
        """The tools that the history calls, though the host has dropped the search that loaded them."""
        if not self.loads_late or self.envelope.continues:
            return set()
        loaded = {name for message in messages for name in self.format.tools_loaded_by(message)}
        return self.called.intersection(found) - loaded
