"""`stubble list`: the stored conversations."""

import json
from datetime import datetime
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

from offload.text import clip
from stubble.cli.store_options import AsJson, StoreDirectory, config_for, in_utc, one_line

if TYPE_CHECKING:
    from stubble.config import Config
    from stubble.ledger.stored import StoredConversation

_HEADINGS = ("LAST USED", "MODE", "CALLS", "SPENT", "SAVED", "ID", "PROJECT", "FIRST WORDS")
_ALIGNMENTS = "<<>>><<<"
_PROJECT_CHARS, _WORDS_CHARS = 24, 50


def list_conversations(as_json: AsJson = False, directory: StoreDirectory = None) -> None:
    """List the stored conversations, newest first.

    The start of an id is enough for the commands that look at a conversation.
    """
    from stubble.ledger.stored import stored_conversations

    config = config_for(directory)
    rows = [_row(conversation, config) for conversation in stored_conversations(config)]
    rows.sort(key=lambda row: (-(row["last_used"] or 0), row["id"]))
    if as_json:
        for row in rows:
            if row["last_used"] is not None:
                row["last_used"] = in_utc(row["last_used"])
        print(json.dumps(rows, indent=2))
    elif rows:
        _print_table([_HEADINGS, *map(_cells, rows)])
        if any(row["mode"] == "shadow" for row in rows):
            print("* In shadow mode, so this is what stubble would have saved.")
    else:
        print("No conversations are stored.")


def _row(conversation: "StoredConversation", config: "Config") -> dict[str, Any]:
    from stubble.savings import Savings, savings_by_call

    calls, about = conversation.calls(), conversation.about()
    figures = sum(savings_by_call(calls, config.models), Savings()).as_json()
    return {
        "id": conversation.name,
        "project": about.project or None,
        "first_words": about.first_words or None,
        "last_used": about.last_used,
        "mode": calls[-1].mode if calls else None,
        **figures,
    }


def _cells(row: dict[str, Any]) -> tuple[str, ...]:
    from stubble.savings.totals import in_dollars

    spent = saved = "-"
    if row["unpriced_models"]:
        spent = "no price"
    elif row["calls"]:
        spent = in_dollars(row["spent_usd"] + row["output_usd"])
        saved = in_dollars(row["saved_usd"])
        if row["mode"] == "shadow":  # The star points to the note under the table.
            saved = f"*{in_dollars(row['would_save_usd'])}"
    last_used = "-"
    if row["last_used"] is not None:
        last_used = f"{datetime.fromtimestamp(row['last_used']):%Y-%m-%d %H:%M}"
    project = clip(PurePath(row["project"] or "").name, _PROJECT_CHARS)
    words = clip(row["first_words"] or "", _WORDS_CHARS)
    cells = last_used, row["mode"], str(row["calls"]), spent, saved, row["id"], project, words
    return tuple(one_line(cell or "-") for cell in cells)


def _print_table(rows: list[tuple[str, ...]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    line = "  ".join(f"{{:{side}{width}}}" for side, width in zip(_ALIGNMENTS, widths, strict=True))
    for row in rows:
        print(line.format(*row).rstrip())
