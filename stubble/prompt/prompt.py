"""The facts of one call, which every step reads and none can change."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from masking import Policy
from masking.kept import pinned
from masking.kinds import edits_files
from stubble.config import Config
from stubble.formats import Format
from stubble.formats.neutral import Envelope
from stubble.ledger.ledger import Ledger
from stubble.ledger.records import Event, Replacement, State
from stubble.models import ModelFacts
from stubble.prompt import thinking
from stubble.prompt.decisions import Decisions
from stubble.prompt.history import History
from stubble.prompt.measure import Head
from stubble.prompt.messages import PromptMessage, ToolResult
from stubble.prompt.room import Room
from stubble.prompt.view import View, view_of


@dataclass(frozen=True, slots=True)
class Prompt:
    """The request as it would be sent now. `events` are the ledger's decisions, followed by those of this call.

    `messages_sent` counts the messages at the start that matched the last request when this call began, and
    `messages_cached` those that still do, behind the same model, tools and system prompt.
    """

    request: Mapping[str, Any]
    format: Format
    envelope: Envelope
    config: Config
    facts: ModelFacts
    now: float
    cache_key: str
    head: Head
    history: History
    ledger: Ledger
    state: State
    rules: thinking.Rules
    events: tuple[Event, ...]
    view: View
    room: Room
    messages_sent: int
    messages_cached: int

    @property
    def messages(self) -> list[PromptMessage]:
        return self.view.messages

    @property
    def decisions(self) -> Decisions:
        return self.view.decisions

    @property
    def whole_units(self) -> float:
        """The size of the caller's own request. What lies ahead of the provider's compaction block is as in `room`."""
        view, units = self.view, self.room.head_units + self.history.units
        if not view.start:
            return units
        compaction = view.messages[view.start]
        if not compaction.original or not compaction.position:  # The caller's own request has no such block.
            return units
        return units - self.history.messages[compaction.position - 1].units_so_far + view.ends[view.start - 1]

    @property
    def can_edit(self) -> bool:
        """Whether the agent has a tool that edits files."""
        return any(edits_files(tool, self.config.tool_kinds) for tool in self.envelope.tools)

    @property
    def pinned(self) -> set[ToolResult]:
        """The results that the setting `pin` names."""
        if not self.config.pin:
            return set()
        results = [result for message in self.messages[self.view.start :] for result in message.results]
        return {results[index] for index in pinned([result.value for result in results], self.config.pin)}

    def after(self, event: Event) -> "Prompt":
        """The prompt with one more decision applied."""
        events = (*self.events, event)
        view = view_of(self.history, events, stripping=self.rules.strips)
        units, size = self.room.head_units + view.units, self.head.size_in_bytes + view.size_in_bytes
        room = replace(self.room, units=units, unseen_units=view.latest_units, size_in_bytes=size)
        cached = 0
        if self.state.sent and self.messages_cached:
            cached = view.shared_with(self.state.sent.messages)
        return replace(self, events=events, view=view, room=room, messages_cached=cached)

    def first_editable(self, *, forced: bool) -> int:
        """The first message that a step may change. `forced` says that the request cannot fit without a change."""
        first = self.view.start
        if self.messages and self.messages[first].compacts:  # The provider's summary must go back as it came.
            first += 1
        return max(first, thinking.first_editable(self.messages, self.rules, forced=forced))

    def unseen_results(self) -> list[ToolResult]:
        """The results that arrived after the model's last reply."""
        return [result for message in self.messages[self.view.last_reply + 1 :] for result in message.results]

    def replacement(self, result: ToolResult) -> Replacement | None:
        """The preview or stub that is shown for a result, whether stubble puts it there or the caller fed it back."""
        return self.decisions.replacement(result) or self.ledger.by_shown.get(result.block.text)


def policy_of(prompt: Prompt) -> Policy:
    """In a small window, the results that masking usually keeps would leave it nothing to free."""
    policy = prompt.config.policy
    if prompt.room.is_small and policy.keep == Policy.keep:
        return replace(policy, keep=1, spare=0)
    return policy
