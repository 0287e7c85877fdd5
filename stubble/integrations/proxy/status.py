"""Writing the line that `stubble status` prints."""

import json
import logging
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from weakref import WeakKeyDictionary

from offload import Store
from offload.text import counted, fragment
from stubble.conversation import Conversation
from stubble.integrations.status_file import STATUS_FILE, read_status
from stubble.report import Report
from stubble.savings.stored import RunningTotal
from stubble.savings.totals import Savings, in_dollars
from stubble.stores import backend_to_read

logger = logging.getLogger("stubble")

_WARNING_CHARS = 160


@dataclass
class Outcome:
    """What came of one request. `session` is the id that the client knows its conversation by."""

    conversation: Conversation
    session: str
    project: str
    report: Report | None
    warning: str


class StatusLines:
    """The lines are written in order by one thread, so that no reply waits for one."""

    def __init__(self) -> None:
        self._writer = ThreadPoolExecutor(1, "stubble-status")
        self._totals = WeakKeyDictionary[Conversation, RunningTotal]()

    def update(self, outcome: Outcome) -> None:
        with suppress(RuntimeError):  # The proxy has stopped, and is breaking off this request.
            self._writer.submit(self._write_or_log, outcome)

    def close(self) -> None:
        self._writer.shutdown()

    def _write_or_log(self, outcome: Outcome) -> None:
        try:
            self._write(outcome)
        except Exception:  # Trouble with the store has had its warning when the request was prepared.
            logger.debug("The status line was not written.", exc_info=True)

    def _write(self, outcome: Outcome) -> None:
        conversation = outcome.conversation
        backend = backend_to_read(conversation.config, conversation.id)
        if not backend.folder or not backend.exists():
            return
        total = self._totals.setdefault(conversation, RunningTotal(conversation.config))
        Store(backend).transact(total.catch_up)
        path = backend.folder / STATUS_FILE
        before = read_status(path)
        news = _news(outcome) or before.get("news", "")
        parts = [
            f"prompt {_tokens(total.prompt_tokens)}",
            _saving(total.savings.total()),
            news or "nothing taken out yet",
        ]
        if conversation.mode == "off":
            parts = ["off"]
        status = {"session": outcome.session, "project": before.get("project") or outcome.project, "news": news}
        _replace(path, json.dumps(status | {"line": f"stubble: {' | '.join(parts)}"}))


def _news(outcome: Outcome) -> str:
    """It stays on the line until there is more, so it comes with its time."""
    report, now = outcome.report, time.strftime("%H:%M")
    if warning := outcome.warning or (report and next(iter(report.warnings), "")):
        return f"{now} warning: {fragment(warning, _WARNING_CHARS)}"
    if not report or not (action := _action(report)):
        return ""
    if outcome.conversation.mode == "shadow":
        action = f"would have {action}"
    return f"{now} {action}, freeing {_tokens(report.freed)}"


def _action(report: Report) -> str:
    """Of all that was done to one request, that which took the most from the model."""
    if any(edit.kind in ("trim", "compact") for edit in report.edits):
        return "cut the older history"
    if report.masked:
        return f"masked {counted(len(report.masked), 'result')}"
    if report.offloaded:
        return f"offloaded {counted(len(report.offloaded), 'result')}"
    return ""


def _saving(savings: Savings) -> str:
    tally, dollars, prefix = savings.on, savings.saved_usd, ""
    if savings.shadow.calls and not tally.calls:
        tally, dollars, prefix = savings.shadow, savings.would_save_usd, "would have "
    if dollars is None:  # The model has no price.
        saved: float = tally.baseline.tokens - tally.with_stubble.tokens
        amount = _tokens(abs(saved))
    else:
        saved, amount = dollars, in_dollars(abs(dollars))
    if saved < 0:
        return f"{prefix}cost an extra {amount} (est.)"
    return f"{prefix}saved {amount} (est.)"


def _tokens(count: float) -> str:
    if count < 1000:
        return f"{count:.0f} tokens"
    return f"{count / 1000:,.0f}k tokens"


def _replace(path: Path, text: str) -> None:
    """A reader sees the old line or the new one, and only the owner can be that reader."""
    with tempfile.NamedTemporaryFile("w", dir=path.parent, delete=False) as file:
        file.write(text)
    Path(file.name).replace(path)
