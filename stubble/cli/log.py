"""`stubble log`: a conversation's ledger."""

import json
from collections.abc import Iterator
from textwrap import indent
from typing import TYPE_CHECKING, Annotated, Any

import typer

from offload.text import printable
from stubble.cli.store_options import AsJson, IdOrLatest, StoreDirectory, config_for, in_utc, named_or_latest, one_line

if TYPE_CHECKING:
    from stubble.ledger.timeline import Entry


def log(
    conversation: IdOrLatest = None,
    call: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, help="Show one call: its size, cache hit, markers and what stood replaced."),
    ] = None,
    as_json: AsJson = False,
    directory: StoreDirectory = None,
    full: Annotated[bool, typer.Option("--full", help="Add what the model saw in place of each thing.")] = False,
) -> None:
    """List a conversation's edits, one on each line.

    Each says when and why. `stubble view` shows them on a page.
    """
    from stubble.cli.log_call import call_entry, call_heading
    from stubble.ledger.timeline import Timeline

    contents = named_or_latest(conversation, config_for(directory)).contents()
    if call is not None:
        entry = call_entry(contents, call)
        if as_json:
            print(json.dumps(entry, indent=2))
        else:
            print(*call_heading(entry), *_replaced_lines(entry), sep="\n")
        return
    entries = [_entry(each) for each in Timeline(contents).entries()]
    if as_json:
        print(json.dumps(entries, indent=2))
    elif not entries:
        print("Nothing has been replaced.")
    elif full:
        print("\n\n".join("\n".join([_heading(entry), *_replaced_lines(entry)]) for entry in entries))
    else:
        print("\n".join(_heading(entry) + _in_short(entry["replaced"]) for entry in entries))


def _entry(entry: "Entry") -> dict[str, Any]:
    from stubble.cli.log_call import replaced

    event = entry.event
    return {
        "at": in_utc(event.at),
        "call": entry.call,
        "mode": entry.mode,
        "kind": event.kind,
        "reason": event.reason,
        "tokens_freed": event.freed,
        "thinking_invalidated": len(event.invalidated),
        "replaced": [replaced(each) for each in entry.shown.values()],
    }


def _heading(entry: dict[str, Any]) -> str:
    heading = f"{entry['at']}  "
    if entry["call"]:
        heading += f"call {entry['call']}  "
    heading += entry["kind"]
    if entry["mode"] == "shadow":
        heading += " (in shadow mode, so not really done)"
    heading += f": {entry['reason']}"
    if entry["tokens_freed"]:
        heading += f"; freed {entry['tokens_freed']:,} tokens"
    if entry["thinking_invalidated"]:
        heading += f"; thinking blocks given up: {entry['thinking_invalidated']}"
    return one_line(heading)


def _in_short(replaced: list[dict[str, Any]]) -> str:
    match replaced:
        case []:
            return ""
        case [only]:
            return f"; {_named(only)}"
    return f"; {len(replaced)} replaced"


def _named(replaced: dict[str, Any]) -> str:
    return one_line(f"{replaced['origin']} (ref={', '.join(replaced['refs'])})")


def _replaced_lines(entry: dict[str, Any]) -> Iterator[str]:
    for each in entry["replaced"]:
        yield f"  {_named(each)}"
        # The bar keeps a tool's output from passing for an entry.
        yield indent(printable(each["shown"]), "    | ", lambda line: True)
