"""The page's edits: what each took out of the prompt, and what the model saw in its place."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from offload import Store
from offload.text import printable
from stubble.ledger.records import Cut, Event, Replacement
from stubble.ledger.stored import Contents
from stubble.ledger.timeline import Timeline
from stubble.replacing.archive import INDEX_HEADING

# The page can search only what it holds, so it holds as much as a browser opens quickly.
_CHARS_OF_ONE, _CHARS_OF_ALL = 400_000, 8_000_000


def edits_of(contents: Contents) -> list[dict[str, Any]]:
    """An edit has `lapsed` if the client has since left the history on which it was made."""
    timeline = Timeline(contents)
    spans = timeline.spans()
    lapsed: dict[str, tuple[int, ...]] = {call.mode: call.lapsed for call in contents.calls}
    return [
        {
            "call": entry.call,
            "mode": entry.mode,
            "kind": entry.event.kind,
            "reason": printable(entry.event.reason),
            "freed": entry.event.freed,
            "thinking": len(entry.event.invalidated),
            "lapsed": entry.position in lapsed.get(entry.mode, ()),
            "added": printable(_added_by(entry.event)),
            "items": [_item(each) | {"spans": spans.get(id_, [])} for id_, each in entry.shown.items()],
        }
        for entry in timeline.entries()
    ]


def originals_in(store: Store, contents: Contents) -> dict[str, dict[str, Any]]:
    """By reference. The `parts` of a long one are its two ends, between which so many characters are `clipped`."""
    outputs = [pair for name in store.file_names() for pair in store.outputs_in(name).items()]
    # The store may hold both the whole of an output and its ends.
    by_ref = dict(sorted(outputs, key=lambda pair: pair[1].whole))
    cuts = {event.cut.ref: event.cut for event in contents.events["on"] if event.cut}
    texts = {
        ref: printable(_messages_of(output.text, cuts[ref], cuts) if ref in cuts else output.text)
        for ref, output in by_ref.items()
    }
    allowed = _chars_allowed(map(len, texts.values()))
    originals = {}
    for ref, text in texts.items():
        parts = [text] if len(text) <= allowed else [text[: allowed // 2], text[len(text) - allowed // 2 :]]
        clipped = len(text) - sum(map(len, parts))
        output = by_ref[ref]
        originals[ref] = {"parts": parts, "clipped": clipped, "whole": output.whole, "images": len(output.images)}
    return originals


def _messages_of(text: str, cut: Cut, cuts: Mapping[str, Cut]) -> str:
    """What a cut stores opens with an index and the last cut's note. They bury the messages, and match twice."""
    if text.startswith(INDEX_HEADING):
        text = text.partition("\n\n")[2]
    if earlier := cuts.get(cut.previous):
        return text.replace(earlier.note, "[The note of the cut before. This page shows it with that edit.]", 1)
    return text


def _chars_allowed(lengths: Iterable[int]) -> int:
    """For one original. The short ones stay whole, and the long ones share what room is left."""
    room, waiting = _CHARS_OF_ALL, sorted((min(length, _CHARS_OF_ONE) for length in lengths), reverse=True)
    while waiting:
        if waiting[-1] * len(waiting) > room:
            return room // len(waiting)
        room -= waiting.pop()
    return _CHARS_OF_ONE


def _item(each: Replacement | Cut) -> dict[str, Any]:
    """With `again`, what left the prompt was an earlier preview or stub, and the original had gone before."""
    if isinstance(each, Cut):
        return {"form": "note", "origin": "Earlier messages", "refs": [each.ref], "shown": printable(each.note)}
    form, shown = "stub", each.shown
    if each.sources:
        form = "pointers"
    elif each.is_preview:
        form = "preview"
    if each.of == "arguments":  # They are stored with escapes, in which a search would miss any accented word.
        shown = json.dumps(json.loads(shown), ensure_ascii=False, indent=2)
    origin = printable(each.origin)
    return {"form": form, "origin": origin, "refs": each.refs, "shown": printable(shown), "again": each.reuses_ref}


def _added_by(event: Event) -> str:
    if event.injection:
        return event.injection.text
    return "\n".join(event.remarks.values())
