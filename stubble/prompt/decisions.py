"""Which of the ledger's decisions apply to a history, which the host may have rewound, forked or shortened."""

import json
from collections.abc import Iterator, Sequence
from itertools import compress

from stubble.ledger.records import Cut, Event, Replacement
from stubble.prompt.history import History
from stubble.prompt.messages import ToolResult
from stubble.prompt.relocate import locate

_INVALID_THINKING = Replacement(key="", of="text", shown="", refs=(), origin="invalid thinking")


class Decisions:
    """`stripping` says that invalid thinking is taken out here, and not left for the provider to drop."""

    def __init__(self, history: History, events: Sequence[Event], *, stripping: bool) -> None:
        self.history, self.stripping = history, stripping
        self._events, self._revision = tuple(events), history.revision
        self.by_key: dict[str, Replacement] = {}
        self.remarks = {key: remark for event in events for key, remark in event.remarks.items()}
        self._awaited: set[str] = set()  # What a decision names, but the history does not hold.
        holds = [self._holds(event) for event in events]
        holding = list(compress(events, holds))
        # The numbers of the events that were decided on another history.
        self.lapsed = tuple(number for number in range(len(events)) if not holds[number])
        for number, event in enumerate(events):
            self._take_in(event, holds=holds[number])
        cuts = [event.cut for event in holding if event.cut]
        self.cut = self._latest_found(cuts)
        self._has_unplaced_cut = bool(cuts) and (self.cut is None or self.cut.ref != cuts[-1].ref)
        self.has_made_pointers = any(each.sources for event in holding for each in event.replacements)
        # A pointer at text that has left the prompt would mislead, so its result is shown whole.
        self.dangling = {key: each for key, each in self.by_key.items() if each.sources and self._dangles(key, each)}
        for key in self.dangling:
            del self.by_key[key]

    def replacement(self, result: ToolResult) -> Replacement | None:
        return self.by_key.get(result.key) or self.by_key.get(result.loose_key)

    def is_shown_whole(self, result: ToolResult) -> bool:
        """Whether the result or argument is in the prompt as the caller gave it."""
        if not self.history.holds(result) or result.position < self.history.last_compaction:
            return False
        if self.cut and result.position < self.cut.upto and result.position not in self.cut.kept:
            return False
        replacement = self.replacement(result)
        if not replacement:
            return True
        # A batch may stub some of a call's arguments and leave the others.
        return bool(result.argument) and json.dumps(result.block.text) in replacement.shown

    def shows_sources(self, pointers: Replacement, result: ToolResult) -> bool:
        """Whether each text that a result's pointers stand for is shown whole, ahead of that result."""
        return all(self._shows(content, before=result) for content in pointers.sources)

    def still_hold(self, history: History, events: Sequence[Event], *, stripping: bool, known: int) -> bool:
        """Whether these decisions, found for the first `known` messages, are also those for the whole history."""
        if history is not self.history or history.revision != self._revision or not known:
            return False
        if stripping != self.stripping or tuple(events) != self._events:
            return False
        if self.lapsed or self._has_unplaced_cut:  # The new messages may be what they were waiting for.
            return False
        if history.last_compaction >= known:
            return False
        for message in history.messages[known:]:
            if any(each.content in self._awaited for each in message.calls):
                return False
            if any(each.content in self._awaited for each in message.results):
                return False
        return True

    def _holds(self, event: Event) -> bool:
        if event.anchor in self.history.trails:
            return True
        # A host that drops old messages changes every trail, but keeps the reply.
        return bool(event.last_reply) and event.last_reply in self.history.replies

    def _take_in(self, event: Event, *, holds: bool) -> None:
        # A rewind makes dropped thinking valid again. What was stripped must never come back, and a history
        # that is fed back has the event's edits without its trail.
        if holds or self.stripping or self.history.is_fed_back:
            self.by_key.update(dict.fromkeys(event.invalidated, _INVALID_THINKING))
        if event.anchor and event.anchor in self.history.trails:  # Up to there the history is as it was.
            self.by_key.update((replacement.key, replacement) for replacement in event.replacements)
        elif holds:
            self.by_key.update(self._by_present_key(event))

    def _by_present_key(self, event: Event) -> Iterator[tuple[str, Replacement]]:
        """Each replacement with the key that its result has now. Of equal results, each takes one replacement."""
        history = self.history
        last = len(history.messages)
        # Where calls have no ids, a result that was fetched again equals the one that was masked. It has to be shown.
        if event.last_reply:
            last = history.replies.get(event.last_reply, 0)
        taken: set[str] = set()
        for replacement in event.replacements:
            keys = [each.key for each in history.by_content.get(replacement.content, ()) if each.position <= last]
            key = replacement.key
            if key not in keys:
                self._awaited.add(replacement.content)
                key = next((each for each in keys if each not in taken), key)
            taken.add(key)
            yield key, replacement

    def _latest_found(self, cuts: Sequence[Cut]) -> Cut | None:
        for cut in reversed(cuts):
            if found := locate(cut, self.history):
                return found
        return None

    def _dangles(self, key: str, pointers: Replacement) -> bool:
        for result in self._results_with(pointers.content):
            if result.key == key:
                return not self.shows_sources(pointers, result)
        return True

    def _shows(self, content: str, *, before: ToolResult) -> bool:
        return any(each.place < before.place and self.is_shown_whole(each) for each in self._results_with(content))

    def _results_with(self, content: str) -> list[ToolResult]:
        return [each for each in self.history.by_content.get(content, ()) if isinstance(each, ToolResult)]
