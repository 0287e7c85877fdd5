"""The arguments that `replay`, `tune` and `demo` share."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer


def _size(text: str) -> int:
    from stubble.settings_file import parse_size

    try:
        size = parse_size(text)
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None
    if size < 1:
        raise typer.BadParameter("it must be at least 1")
    return size


Paths = Annotated[
    list[Path] | None,
    typer.Argument(metavar="[PATH]...", help="Transcripts, or folders of them. By default, Claude Code's and Codex's."),
]
Recorded = Annotated[
    bool, typer.Option("--recorded", help="Read what stubble recorded in its store under `record = true`.")
]
Budget = Annotated[
    int | None, typer.Option(parser=_size, metavar="TOKENS", help="The working window, as a hard limit, such as 200k.")
]
CompactsAt = Annotated[
    int | None,
    typer.Option(parser=_size, metavar="TOKENS", help="The prompt size at which the agent compacts, such as 365k."),
]
Baseline = Annotated[
    Literal["recorded", "cheaper", "5m", "1h", "none"],
    typer.Option(
        case_sensitive=False,
        help="The cache to compare with. Where a transcript records none, it is the cheaper of 5m and 1h.",
    ),
]
Model = Annotated[str | None, typer.Option(metavar="ID", help="Bill every call as this model, not the recorded one.")]
Preset = Annotated[
    str | None, typer.Option(metavar="NAME", help="default, careful or thrifty. A setting of your own overrides it.")
]
Plot = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Draw prompt size and cost by call, as PNG, SVG or PDF.")
]


def given(**options: object) -> dict[str, Any]:
    """An option that was left out must not override the user's settings."""
    return {name: value for name, value in options.items() if value is not None}
