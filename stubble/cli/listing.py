"""`stubble list`: the stored conversations."""

import json
from datetime import datetime
from typing import TYPE_CHECKING, Any

from offload.text import printable
from stubble.cli.store_options import AsJson, StoreDirectory, config_for, in_utc

if TYPE_CHECKING:
    from stubble.config import Config
    from stubble.ledger.stored import StoredConversation

_COLUMNS = "{:<16}  {:<6}  {:>5}  {:>10}  {:>10}  {}"


def list_conversations(as_json: AsJson = False, directory: StoreDirectory = None) -> None:
    """List the stored conversations, newest first.

    The start of an id is enough for any other command.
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
        print(_COLUMNS.format("LAST USED", "MODE", "CALLS", "SPENT", "SAVED", "ID"), *map(_line, rows), sep="\n")
        if any(row["mode"] == "shadow" for row in rows):
            print("* In shadow mode, so this is what stubble would have saved.")
    else:
        print("No conversations are stored.")


def _row(conversation: "StoredConversation", config: "Config") -> dict[str, Any]:
    from stubble.savings import Savings, savings_by_call

    calls, _, last_used = conversation.contents()
    figures = sum(savings_by_call(calls, config.models), Savings()).as_json()
    mode = calls[-1].mode if calls else None
    return {"id": conversation.name, "last_used": last_used, "mode": mode, **figures}


def _line(row: dict[str, Any]) -> str:
    from stubble.savings.totals import in_dollars

    spent = saved = "-"
    if row["unpriced_models"]:
        spent = "no price"
    elif row["calls"]:
        spent = in_dollars(row["spent_usd"])
        saved = in_dollars(row["saved_usd"])
        if row["mode"] == "shadow":  # The star points to the note under the table.
            saved = f"*{in_dollars(row['would_save_usd'])}"
    last_used = "-"
    if row["last_used"] is not None:
        last_used = f"{datetime.fromtimestamp(row['last_used']):%Y-%m-%d %H:%M}"
    # An id with a line break in it must not pass for two rows.
    name = printable(row["id"]).replace("\n", "\\n")
    return _COLUMNS.format(last_used, row["mode"] or "-", row["calls"], spent, saved, name)
