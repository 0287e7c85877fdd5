"""What `GET /stubble/metrics` tells Prometheus. No label holds text from a client, so the series stay few."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import get_args

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector

from stubble.errors import ContextOverflow
from stubble.ledger.calls import CallRecord
from stubble.pipeline.watch import Watch
from stubble.report import EditKind

_FALLBACK_REASONS = ("error", "refused")
_TOKEN_KINDS = ("input", "output", "cache_read", "cache_write", "withheld")
_LATENCY_BUCKETS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)


class Metrics:
    """The proxy counts what only it can see. The rest is counted as a `Watcher` of the process's conversations."""

    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        self.requests = self._counter("requests", "Requests answered", "format", "status")
        self.fallbacks = self._counter("fallbacks", "Model calls that could not be sent as prepared", "reason")
        self.added_latency = Histogram(
            "stubble_added_latency_seconds",
            "The time that a model call waited to be prepared",
            buckets=_LATENCY_BUCKETS,
            registry=self.registry,
        )
        self._tokens = self._counter("tokens", "Tokens that the provider reported, or that were withheld", "kind")
        self._replaced = self._counter("results_replaced", "Results offloaded or masked", "kind")
        self._edits = self._counter("edits", "Changes to history that was already sent", "kind")
        self._over_budget = self._counter("requests_over_budget", "Prompts that could not be kept within the budget")
        self._store_failures = self._counter("store_failures", "Reads and writes of the store that failed")
        # Prometheus sees no increase in a series that first appears with a count, so an alert would miss it.
        for counter, labels in (
            (self.fallbacks, _FALLBACK_REASONS),
            (self._tokens, _TOKEN_KINDS),
            (self._replaced, ("offload", "mask")),
            (self._edits, get_args(EditKind)),
        ):
            for label in labels:
                counter.labels(label)

    @contextmanager
    def around_prepare(self, watch: Watch) -> Iterator[None]:
        try:
            yield
        except ContextOverflow:
            self._over_budget.inc()
            raise
        assert watch.prepared is not None
        report = watch.prepared.report
        if report.tokens > report.budget:
            self._over_budget.inc()
        self._tokens.labels("withheld").inc(report.withheld)
        self._replaced.labels("offload").inc(len(report.offloaded))
        self._replaced.labels("mask").inc(len(report.masked))
        for edit in report.edits:
            self._edits.labels(edit.kind).inc()

    def after_response(self, mode: str, record: CallRecord) -> None:
        self._tokens.labels("input").inc(record.input_tokens)
        self._tokens.labels("output").inc(record.output_tokens)
        self._tokens.labels("cache_read").inc(record.cache_read)
        self._tokens.labels("cache_write").inc(record.cache_write)

    def after_store_failure(self) -> None:
        self._store_failures.inc()

    def _counter(self, name: str, meaning: str, *labels: str) -> Counter:
        return Counter(name, meaning, labels, namespace="stubble", registry=self.registry)
