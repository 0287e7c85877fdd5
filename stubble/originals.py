"""Putting back into the store what it lost, from the history that the caller still holds."""

from collections.abc import Collection, Iterator

import masking
from offload import Output, Store
from stubble.archive import archive_of
from stubble.history import History
from stubble.ledger import Ledger
from stubble.offers import argument_outputs
from stubble.records import Event
from stubble.view import View


def restore(history: History, ledger: Ledger, store: Store, refs: Collection[str] | None = None) -> None:
    """Store again what holds `refs`, or everything. A whole pack gets its old name, so cited paths stay true."""
    for number, event in enumerate(ledger.events):
        if refs is not None and not any(ref in refs for ref in event.refs):
            continue
        found = {output.ref: output for output in _candidates(history, ledger, number, event)}
        outputs = [found[ref] for ref in dict.fromkeys(event.refs) if ref in found]
        if event.kind != "offload":
            store.put_pack(outputs)
            continue
        for output in outputs:
            if refs is None or output.ref in refs:
                store.put(output)


def _candidates(history: History, ledger: Ledger, number: int, event: Event) -> Iterator[Output]:
    if event.cut:
        earlier = ledger.events[:number]
        yield archive_of(View(history, earlier, stripping=ledger.state.stripping), event.cut, ledger, earlier).output
        return
    keys = {replacement.key for replacement in event.replacements}
    offloaded = {each.key for earlier in ledger.events[:number] for each in earlier.replacements}
    for slot in (slot for entry in history.entries for slot in entry.slots):
        if slot.call and slot.call.key in keys:
            yield from argument_outputs(slot)
        if (slot.key in keys or slot.loose_key in keys) and slot.key not in offloaded:
            images = () if event.kind == "offload" else slot.block.images
            yield Output(slot.block.text, masking.origin(slot.result), images)
