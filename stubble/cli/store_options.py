"""The option that every command on the store takes."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from stubble.config import Config

StoreDirectory = Annotated[
    Path | None, typer.Option("--directory", metavar="PATH", help="The store's directory, if not that of the settings.")
]


def config_for(directory: Path | None) -> "Config":
    from stubble.config import Config

    return Config(directory=directory) if directory else Config()
