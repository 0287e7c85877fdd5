"""`stubble log ID --call N`: one call, as the model saw it and as the provider billed it."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from offload import StubbleError
from offload.text import counted, quote
from stubble.cli.store_options import in_utc
from stubble.ledger.records import Cut, Replacement
from stubble.ledger.stored import Contents
from stubble.ledger.timeline import Timeline


def call_entry(contents: Contents, number: int) -> dict[str, Any]:
    """`number` counts from 1."""
    if number > len(contents.calls):
        raise StubbleError(f"There is no call {number}. The conversation has {counted(len(contents.calls), 'call')}.")
    call = contents.calls[number - 1]
    return {
        "call": number,
        "calls": len(contents.calls),
        "at": in_utc(call.at),
        "model": call.model,
        "mode": call.mode,
        "input_tokens": call.input_tokens,
        "cache_read_tokens": call.cache_read,
        "cache_write_tokens": call.cache_write,
        "output_tokens": call.output_tokens,
        "edited_tokens": call.edited.tokens,
        "unedited_tokens": call.whole.tokens,
        "markers": [asdict(marker) for marker in call.markers],
        "replaced": [replaced(each) for each in Timeline(contents).shown_in(number).values()],
    }


def replaced(each: Replacement | Cut) -> dict[str, Any]:
    if isinstance(each, Cut):
        return {"origin": "earlier messages", "refs": [each.ref], "shown": each.note}
    return {"origin": each.origin, "refs": each.refs, "shown": each.shown}


def call_heading(entry: dict[str, Any]) -> Iterator[str]:
    tokens, read, written = entry["input_tokens"], entry["cache_read_tokens"], entry["cache_write_tokens"]
    yield f"Call {entry['call']} of {entry['calls']}, at {entry['at']}, to {quote(entry['model'])}"
    yield f"Input: {tokens:,} tokens, of which {read:,} ({read / tokens:.0%}) read from the cache, {written:,} written"
    if entry["mode"] == "shadow":
        yield "Shadow mode sent the request untouched. The rest is what stubble would have sent."
        yield f"With stubble: about {entry['edited_tokens']:,} tokens"
    else:
        yield f"Unedited: about {max(0, tokens + entry['unedited_tokens'] - entry['edited_tokens']):,} tokens"
    yield f"Markers: {', '.join(map(_marker, entry['markers'])) or 'none'}"
    yield f"Replaced: {len(entry['replaced']) or 'nothing'}"


def _marker(marker: dict[str, Any]) -> str:
    place = marker["section"]
    if place == "messages":
        place = f"message {marker['index']}"
    return f"{place} ({marker['ttl']}, {marker['reason']})"
