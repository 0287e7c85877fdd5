"""`stubble savings`: what the stored calls cost, with stubble and without."""

import json
import math
import re
import time
from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from offload.text import counted, printable, quote
from stubble.cli.store_options import AsJson, StoreDirectory, config_for

_SECONDS = {"m": 60, "h": 3600, "d": 24 * 3600, "w": 7 * 24 * 3600}
_HOW_TO_START = "To get some without changing any request, try: stubble run --shadow claude"


def savings(
    conversation: Annotated[
        str | None, typer.Argument(metavar="[ID]", help="Only this conversation: its id, or the start of that.")
    ] = None,
    since: Annotated[
        str | None, typer.Option(metavar="WHEN", help="Only calls since then: 30m, 12h, 7d, 2w or 2027-01-15.")
    ] = None,
    as_json: AsJson = False,
    plot: Annotated[Path | None, typer.Option(metavar="FILE", help="Draw the cost, as .png, .svg or .pdf.")] = None,
    directory: StoreDirectory = None,
) -> None:
    """Say what stubble saved, or in shadow mode would have saved.

    What was spent is measured from the provider's usage. The other side is an estimate.
    """
    from stubble.ledger.stored import find_conversation, stored_conversations
    from stubble.savings.holdout import compare_groups
    from stubble.savings.stored import priced_calls, total_of

    start = -math.inf
    if since is not None:
        start = _time_of(since)
    config = config_for(directory)
    if conversation is None:
        calls = priced_calls(stored_conversations(config), config, start)
        holdout = compare_groups(calls)
        conversations = len({call.conversation_key for call in calls})
        scope = counted(conversations, "conversation")
    else:
        found = find_conversation(conversation, config)
        calls = priced_calls([found], config, start)
        holdout = None
        conversations = 1 if calls else 0
        scope = f"Conversation {quote(found.name, 200)}"
    total = total_of(calls)

    if plot:
        from stubble.cli.savings_plot import save_plot

        save_plot([call.savings for call in calls], scope, plot)
    if as_json:
        figures = {"conversations": conversations, **total.as_json(), "holdout": holdout and asdict(holdout)}
        print(json.dumps(figures, indent=2))
    elif calls:
        first, last = (f"{datetime.fromtimestamp(call.record.at):%Y-%m-%d %H:%M}" for call in (calls[0], calls[-1]))
        text = f"{scope}, from {first} to {last}.\n\n{total}"
        if holdout:
            text += f"\n\n{holdout}"
        print(printable(text))
    elif since is not None:
        print(printable(f"No calls are recorded since {since}."))
    elif conversation is None:
        print(f"{total}\n{_HOW_TO_START}")
    else:
        print(total)


def _time_of(typed: str) -> float:
    """A date or time without a zone is local."""
    if span := re.fullmatch(r"(\d+(?:\.\d+)?) ?([mhdw])", typed.strip().lower()):
        return time.time() - float(span[1]) * _SECONDS[span[2]]
    try:
        return datetime.fromisoformat(typed.strip()).timestamp()
    except (ValueError, OverflowError):
        message = f"{quote(typed)} is neither a span, such as 12h or 7d, nor a date, such as 2027-01-15."
        raise typer.BadParameter(message, param_hint="--since") from None
