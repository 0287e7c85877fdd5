"""A way to watch every conversation in the process, which OpenTelemetry uses. Nothing watches unless asked to."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, Protocol

from stubble.ledger.calls import CallRecord
from stubble.pipeline.pipeline import Call
from stubble.report import Prepared


class Watched(NamedTuple):
    conversation_id: str
    mode: str


class Watcher(Protocol):
    def around_prepare(self, watched: Watched, call: Call, prepare: Callable[[], Prepared]) -> Prepared:
        """Call `prepare` once, and return its result."""

    def after_response(self, watched: Watched, record: CallRecord) -> None: ...


WATCHERS: list[Watcher] = []


def watch_prepare(watched: Watched, call: Call, prepare: Callable[[], Prepared]) -> Prepared:
    for watcher in WATCHERS:
        prepare = partial(watcher.around_prepare, watched, call, prepare)
    return prepare()


def watch_response(watched: Watched, record: CallRecord) -> None:
    for watcher in WATCHERS:
        watcher.after_response(watched, record)
