"""What the commands on the store have in common."""

import sys
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from offload.text import printable, quote

if TYPE_CHECKING:
    from stubble.config import Config
    from stubble.ledger.stored import StoredConversation

StoreDirectory = Annotated[
    Path | None, typer.Option("--directory", metavar="PATH", help="The store's directory, if not that of the settings.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
IdOrLatest = Annotated[
    str | None,
    typer.Argument(
        metavar="[ID]", help="The conversation's id, or the start of it. By default, this project's latest."
    ),
]


def in_utc(time: float) -> str:
    return datetime.fromtimestamp(time, UTC).isoformat(timespec="seconds")


def one_line(text: str) -> str:
    """A text with a line break in it must not pass for two rows."""
    return printable(text).replace("\n", "\\n")


def config_for(directory: Path | None) -> "Config":
    from stubble.config import Config

    if directory is None:
        return Config()
    return Config(directory=directory)


def named_or_latest(typed: str | None, config: "Config") -> "StoredConversation":
    """A choice is announced on standard error, which leaves standard output to the result."""
    from stubble.ledger.stored import find_conversation, latest_conversation

    if typed is not None:
        return find_conversation(typed, config)
    found = latest_conversation(config)
    about = found.about()
    which = "This project's latest conversation" if about.project else "The latest conversation with no known project"
    words = f", which began {quote(about.first_words)}" if about.first_words else ""
    print(f"{which} is {quote(found.name, 200)}{words}.", file=sys.stderr)
    return found
