"""A way to watch every conversation in the process, for metrics and traces. Nothing watches unless asked to."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from typing import Protocol

from offload.store import ON_FAILURE
from stubble.ledger.calls import CallRecord
from stubble.pipeline.pipeline import Request
from stubble.report import Prepared


@dataclass
class Watch:
    """One request being prepared. It has `prepared` once that has gone well."""

    conversation_id: str
    mode: str
    format: str
    prepared: Prepared | None = None

    def finished(self, prepared: Prepared) -> Prepared:
        self.prepared = prepared
        return prepared


class Watcher(Protocol):
    def around_prepare(self, watch: Watch) -> AbstractContextManager[None]: ...

    def after_response(self, mode: str, record: CallRecord) -> None: ...

    def after_store_failure(self) -> None: ...


WATCHERS: list[Watcher] = []


@contextmanager
def watching(conversation_id: str, mode: str, request: Request) -> Iterator[Watch]:
    watch = Watch(conversation_id, mode, request.format)
    with ExitStack() as stack:
        if not request.dry_run:  # It is not sent, so it must not be counted.
            for watcher in WATCHERS:
                stack.enter_context(watcher.around_prepare(watch))
        yield watch


def watch_response(mode: str, record: CallRecord) -> None:
    for watcher in WATCHERS:
        watcher.after_response(mode, record)


def _watch_store_failure() -> None:
    for watcher in WATCHERS:
        watcher.after_store_failure()


ON_FAILURE.append(_watch_store_failure)
