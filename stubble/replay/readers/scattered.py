"""A log that has a file for each request. Read one by one, each file would count all the calls before it again."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from offload import StubbleError
from stubble.formats.logged import LoggedCall
from stubble.replay.readers.conversations import Conversations
from stubble.replay.readers.requests import Log
from stubble.replay.readers.source import SHAPE_ERRORS, Source

_MOST_RECORDS = 2  # A request and its response.


def scattered_log(files: Sequence[Path], is_request: Callable[[Any], bool]) -> dict[Path, LoggedCall]:
    """The files whose one request belongs to a conversation with others, in the order of the calls.

    Faults are passed over here. Such a file is left to be read alone, which reports them.
    """
    if len(files) < 2:
        return {}
    log, calls = Log(_silent(files[0])), dict[Path, LoggedCall]()
    for file in files:
        with suppress(StubbleError, *SHAPE_ERRORS):
            if call := _only_call(file, log, is_request):
                calls[file] = call
    # A logger may count without leading zeros, so "9.json" has to come before "10.json".
    ordered = sorted(calls, key=lambda file: (file.parent, len(file.name), file.name))
    if not any(call.previous_response or call.server_conversation for call in calls.values()):
        ordered.sort(key=lambda file: len(calls[file].messages))  # The names may be random, but a history grows.
    try:
        threads = Conversations(_silent(files[0])).threads([calls[file] for file in ordered])
    except StubbleError:
        return {}
    alone = {thread[0].logged.name for thread in threads if len(thread) == 1}
    if len(alone) == len(threads):
        return {}
    return {file: calls[file] for file in ordered if calls[file].name not in alone}


def _only_call(file: Path, log: Log, is_request: Callable[[Any], bool]) -> LoggedCall | None:
    """The files share a `log`, so that it holds only once each message that they repeat."""
    source = _silent(file)
    records = list(islice(source.records(), _MOST_RECORDS + 1))
    if source.faults or not 0 < len(records) <= _MOST_RECORDS:
        return None
    if not is_request(records[0].value) or any(is_request(record.value) for record in records[1:]):
        return None
    for record in records:
        log.add(record.value, str(file))
    return log.calls[-1]


def _silent(file: Path) -> Source:
    return Source(file, lambda warning: None)
