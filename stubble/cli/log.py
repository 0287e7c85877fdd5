"""`stubble log`: a conversation's ledger."""

import json
from collections.abc import Iterator
from datetime import UTC, datetime
from textwrap import indent
from typing import TYPE_CHECKING, Annotated, Any

import typer

from offload import StubbleError
from offload.text import printable, quote
from stubble.cli.store_options import StoreDirectory, config_for

if TYPE_CHECKING:
    from stubble.ledger.records import Event


def log(
    conversation: Annotated[str, typer.Argument(metavar="ID", help="The conversation's id.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print the entries as a JSON array.")] = False,
    directory: StoreDirectory = None,
) -> None:
    """List what was replaced in a conversation.

    Each entry says when, why, and what the model saw in its place.
    """
    from stubble.conversation import Conversation
    from stubble.stores import store_of

    config = config_for(directory)
    if not store_of(config, conversation).backend.exists():
        place = "the Redis store" if config.redis_url else config.directory
        raise StubbleError(f"There is no conversation {quote(conversation)} in {place}.")
    entries = [_entry(event) for event in Conversation(conversation, config).log()]
    if as_json:
        print(json.dumps(entries, indent=2))
    else:
        print("\n\n".join("\n".join(_lines(entry)) for entry in entries) or "Nothing has been replaced.")


def _entry(event: "Event") -> dict[str, Any]:
    replaced = [{"origin": each.origin, "refs": each.refs, "shown": each.shown} for each in event.replacements]
    if event.cut:
        replaced.append({"origin": "earlier messages", "refs": [event.cut.ref], "shown": event.cut.note})
    return {
        "at": datetime.fromtimestamp(event.at, UTC).isoformat(timespec="seconds"),
        "kind": event.kind,
        "reason": event.reason,
        "tokens_freed": event.freed,
        "thinking_invalidated": len(event.invalidated),
        "replaced": replaced,
    }


def _lines(entry: dict[str, Any]) -> Iterator[str]:
    freed = f"; freed {entry['tokens_freed']:,} tokens" if entry["tokens_freed"] else ""
    thinking = f"; thinking blocks given up: {entry['thinking_invalidated']}" if entry["thinking_invalidated"] else ""
    yield printable(f"{entry['at']}  {entry['kind']}: {entry['reason']}{freed}{thinking}")
    for each in entry["replaced"]:
        yield printable(f"  {each['origin']} (ref={', '.join(each['refs'])})")
        # The bar keeps a tool's output from passing for an entry.
        yield indent(printable(each["shown"]), "    | ", lambda line: True)
