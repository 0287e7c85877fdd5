"""What the commands on the store have in common."""

from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from stubble.config import Config

StoreDirectory = Annotated[
    Path | None, typer.Option("--directory", metavar="PATH", help="The store's directory, if not that of the settings.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def in_utc(time: float) -> str:
    return datetime.fromtimestamp(time, UTC).isoformat(timespec="seconds")


def config_for(directory: Path | None) -> "Config":
    from stubble.config import Config

    if directory is None:
        return Config()
    return Config(directory=directory)
