"""`stubble log`: a conversation's ledger."""

import json
from collections.abc import Iterator
from textwrap import indent
from typing import TYPE_CHECKING, Annotated, Any

import typer

from offload.text import printable
from stubble.cli.store_options import AsJson, StoreDirectory, config_for, in_utc

if TYPE_CHECKING:
    from stubble.ledger.records import Event


def log(
    conversation: Annotated[str, typer.Argument(metavar="ID", help="The conversation's id, or the start of it.")],
    call: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, help="Show one call: its size, cache hit, markers and what stood replaced."),
    ] = None,
    as_json: AsJson = False,
    directory: StoreDirectory = None,
) -> None:
    """List what was replaced in a conversation.

    Each entry says when, why, and what the model saw in its place.
    """
    from stubble.cli.log_call import call_entry, call_heading
    from stubble.ledger.stored import find_conversation

    contents = find_conversation(conversation, config_for(directory)).contents()
    if call is not None:
        entry = call_entry(contents, call)
        if as_json:
            print(json.dumps(entry, indent=2))
        else:
            print(*call_heading(entry), *_replaced_lines(entry), sep="\n")
        return
    entries = [
        _entry(event, mode) for mode, events in contents.events.items() for event in events if event.is_worth_logging
    ]
    entries.sort(key=lambda entry: entry["at"])
    if as_json:
        print(json.dumps(entries, indent=2))
    elif entries:
        print("\n\n".join("\n".join(_lines(entry)) for entry in entries))
    else:
        print("Nothing has been replaced.")


def _entry(event: "Event", mode: str) -> dict[str, Any]:
    from stubble.cli.log_call import replaced

    replacements = [replaced(each) for each in event.replacements]
    if event.cut:
        replacements.append(replaced(event.cut))
    return {
        "at": in_utc(event.at),
        "mode": mode,
        "kind": event.kind,
        "reason": event.reason,
        "tokens_freed": event.freed,
        "thinking_invalidated": len(event.invalidated),
        "replaced": replacements,
    }


def _lines(entry: dict[str, Any]) -> Iterator[str]:
    heading = f"{entry['at']}  {entry['kind']}"
    if entry["mode"] == "shadow":
        heading += " (in shadow mode, so not really done)"
    heading += f": {entry['reason']}"
    if entry["tokens_freed"]:
        heading += f"; freed {entry['tokens_freed']:,} tokens"
    if entry["thinking_invalidated"]:
        heading += f"; thinking blocks given up: {entry['thinking_invalidated']}"
    yield printable(heading)
    yield from _replaced_lines(entry)


def _replaced_lines(entry: dict[str, Any]) -> Iterator[str]:
    for each in entry["replaced"]:
        yield printable(f"  {each['origin']} (ref={', '.join(each['refs'])})")
        # The bar keeps a tool's output from passing for an entry.
        yield indent(printable(each["shown"]), "    | ", lambda line: True)
