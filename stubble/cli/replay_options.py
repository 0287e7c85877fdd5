"""The arguments that `replay`, `tune` and `demo` share."""

from pathlib import Path
from typing import Annotated, Any

import typer

Paths = Annotated[
    list[Path],
    typer.Argument(metavar="PATH", help="Transcripts, or folders of them: Claude Code, Codex, or JSON messages."),
]
Budget = Annotated[int | None, typer.Option(min=1, metavar="TOKENS", help="The working window, as a hard limit.")]
Model = Annotated[str | None, typer.Option(metavar="ID", help="Bill every call as this model, not the recorded one.")]
Preset = Annotated[
    str | None, typer.Option(metavar="NAME", help="default or thrifty. A setting of your own overrides it.")
]
Plot = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Draw prompt size and cost by call, as PNG, SVG or PDF.")
]


def given(**options: object) -> dict[str, Any]:
    """An option that was left out must not override the user's settings."""
    return {name: value for name, value in options.items() if value is not None}
