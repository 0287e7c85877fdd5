"""Reading outputs back, from the store or else from the history that the caller still holds."""

import logging
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

import masking
from offload import NewerFormat, Output, OutputEvicted, StorageError, Store, UnknownReference
from offload.references import cite, parse_reference
from stubble.ledger.ledger import Ledger
from stubble.ledger.records import Event, Replacement
from stubble.prompt.history import History
from stubble.prompt.messages import ToolResult
from stubble.prompt.view import view_of
from stubble.replacing.archive import archive_of
from stubble.replacing.stubs import LargeArguments
from stubble.replacing.transcript import Transcript

logger = logging.getLogger("stubble")


@dataclass
class Originals:
    """`history` is the caller's, as the last request had it. `parent` is the store of the agent that started this.

    `is_new_fork` says that the parent's decisions have been taken over, and its files have yet to be.
    `waiting` holds in memory the outputs that had to leave the prompt while the store was out of reach.
    """

    store: Store
    ledger: Ledger
    parent: Store | None = None
    history: History | None = None
    is_new_fork: bool = False
    waiting: Store | None = None
    transcript: Transcript = field(init=False)

    def __post_init__(self) -> None:
        self.transcript = Transcript(self.store)

    def sync(self) -> list[str]:
        """Sync the ledger, and refill the store if it was lost. Returns a warning if the store cannot be reached."""
        try:
            if self.ledger.sync():
                self.restore()
            if self.waiting:
                self.store.copy_from(self.waiting)
                self.waiting = None
            if self.is_new_fork and self.parent:
                self.is_new_fork = False
                self.transcript.copy_from(self.parent)
                self.store.copy_from(self.parent)
        except NewerFormat:
            raise
        except StorageError as error:
            logger.warning(warning := f"The ledger is kept in memory for now. {error}")
            return [warning]
        return []

    def get(self, typed_ref: str) -> Output:
        ref = parse_reference(typed_ref)
        try:
            stored = self.store.get(ref)
        except NewerFormat:
            raise
        except (OutputEvicted, StorageError, UnknownReference) as error:
            for other in filter(None, (self.waiting, self.parent)):
                with suppress(OutputEvicted, StorageError, UnknownReference):
                    return other.get(ref)
            if found := self._find(ref):
                self.restore([ref])
                return found
            made = [each for event in self.ledger.events for each in event.replacements if ref in each.refs]
            if made and isinstance(error, UnknownReference):
                raise OutputEvicted(f"{cite(ref)} was evicted from the store. It came from {made[0].origin}.") from None
            raise
        if stored.whole:
            return stored
        return self._find(ref) or stored  # The store kept only its ends, but the history may have it all.

    def restore(self, refs: Collection[str] | None = None) -> None:
        """Store the outputs of `refs` again, or all of them. A pack gets its old name, so cited paths stay true."""
        try:
            singles: list[Output] = []
            for event, outputs in self._held(refs):
                if event.kind != "offload" or any(each.lines for each in event.replacements):
                    self.store.put_pack(outputs)
                else:
                    singles += [output for output in outputs if refs is None or output.ref in refs]
            self.store.put_all(singles)
        except StorageError as error:
            logger.warning("An evicted output could not be stored again. %s", error)

    def outside_the_store(self, refs: Collection[str]) -> dict[str, Output]:
        """Those of the outputs that the history or the parent's store still holds."""
        found = {output.ref: output for _, outputs in self._held(refs) for output in outputs if output.ref in refs}
        for ref in (ref for ref in refs if ref not in found):
            with suppress(OutputEvicted, StorageError, UnknownReference):
                if self.parent:
                    found[ref] = self.parent.get(ref)
        return found

    def _find(self, ref: str) -> Output | None:
        return next((output for _, outputs in self._held([ref]) for output in outputs if output.ref == ref), None)

    def _held(self, refs: Collection[str] | None) -> Iterator[tuple[Event, list[Output]]]:
        """Each event that made one of `refs`, with those of its outputs that the history holds."""
        if not (history := self.history):
            return
        results = {
            name: result for message in history.messages for result in message.results for name in _names_of(result)
        }
        for number, event in enumerate(self.ledger.events):
            if refs is not None and not any(ref in refs for ref in event.refs):
                continue
            if event.cut:
                view = view_of(history, self.ledger.events[:number], stripping=self.ledger.state.stripping)
                candidates = [archive_of(view, event.cut, self.ledger).output]
            else:
                candidates = [output for each in event.replacements for output in _candidates(each, results)]
            found = {output.ref: output for output in candidates}
            yield event, [found[ref] for ref in dict.fromkeys(event.refs) if ref in found]


def _names_of(result: ToolResult) -> list[str]:
    """Each key or hash by which a replacement can name this result or its call."""
    names = [result.key, result.loose_key, result.content]
    if result.call:
        names += [result.call.key, result.call.content]
    return list(filter(None, names))


def _candidates(replacement: Replacement, results: Mapping[str, ToolResult]) -> list[Output]:
    """What the replacement may have stored. The caller checks each against its reference."""
    result = results.get(replacement.key) or results.get(replacement.content)
    if result is None or replacement.reuses_ref:
        return []
    if replacement.of == "arguments":
        return [*LargeArguments(result).outputs, *LargeArguments(result, whole_tables=False).outputs]
    value = result.with_attachments if "attachments" in replacement.of else result.value
    return [Output(value.text, masking.origin(value), result.block.images if "images" in replacement.of else ())]
