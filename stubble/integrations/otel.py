"""OpenTelemetry: a span for each `prepare`, and counters. They hold sizes and names, and no content."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version

from stubble.errors import needs_extra
from stubble.ledger.calls import CallRecord
from stubble.pipeline.watch import WATCHERS, Watch
from stubble.report import Prepared

with needs_extra("otel"):
    from opentelemetry import metrics, trace

# The conventions' own package has deprecated its constants, so the names are written out.
_PROVIDERS = {
    "anthropic": "anthropic",
    "bedrock": "aws.bedrock",
    "gemini": "gcp.gen_ai",
    "openai-chat": "openai",
    "openai-responses": "openai",
}


def instrument(
    tracer_provider: trace.TracerProvider | None = None, meter_provider: metrics.MeterProvider | None = None
) -> None:
    """Report every conversation in this process, to the global providers unless others are given."""
    uninstrument()
    scope = ("stubble", version("stubble"))
    WATCHERS.append(_Reporter(trace.get_tracer(*scope, tracer_provider), metrics.get_meter(*scope, meter_provider)))


def uninstrument() -> None:
    WATCHERS[:] = [watcher for watcher in WATCHERS if not isinstance(watcher, _Reporter)]


class Instrumentor:
    """What `opentelemetry-instrument` loads, so that a command such as `stubble proxy` can report too."""

    def instrument(self, **options: object) -> None:
        instrument()


@dataclass
class _Reporter:
    tracer: trace.Tracer
    meter: metrics.Meter

    def __post_init__(self) -> None:
        counter = self.meter.create_counter
        self._requests = counter("stubble.requests", "{request}", "Requests prepared")
        self._results = counter("stubble.results.replaced", "{result}", "Results offloaded or masked")
        self._edits = counter("stubble.edits", "{edit}", "Changes to history that was already sent")
        self._withheld = counter("stubble.tokens.withheld", "{token}", "Estimated tokens kept out of requests")
        self._usage = counter("stubble.tokens.used", "{token}", "Tokens that the provider reported")
        self._cached = counter("stubble.tokens.cached", "{token}", "Input read from the cache or written to it")
        self._store_failures = counter("stubble.store.failures", "{failure}", "Reads and writes that failed")

    @contextmanager
    def around_prepare(self, watch: Watch) -> Iterator[None]:
        labels = {"gen_ai.operation.name": "prepare", "stubble.mode": watch.mode}
        if provider := _PROVIDERS.get(str(watch.format)):
            labels["gen_ai.provider.name"] = provider
        # An error's message may quote the request, so only its type is recorded.
        with self.tracer.start_as_current_span(
            "prepare",
            attributes={**labels, "gen_ai.conversation.id": watch.conversation_id},
            record_exception=False,
            set_status_on_exception=False,
        ) as span:
            try:
                yield
            except Exception as error:
                span.set_status(trace.StatusCode.ERROR)
                span.set_attribute("error.type", type(error).__name__)
                self._requests.add(1, {**labels, "error.type": type(error).__name__})
                raise
            prepared = watch.prepared
            assert prepared is not None
            if prepared.call:
                labels["gen_ai.request.model"] = prepared.call.model
                span.update_name(f"prepare {prepared.call.model}")
            span.set_attributes({**labels, **_sizes(prepared)})
        self._count(prepared, labels)

    def after_response(self, mode: str, record: CallRecord) -> None:
        labels = {"gen_ai.request.model": record.model, "stubble.mode": mode}
        for kind, tokens in (("input", record.input_tokens), ("output", record.output_tokens)):
            self._usage.add(tokens, {**labels, "gen_ai.token.type": kind})
        for use, tokens in (("read", record.cache_read), ("write", record.cache_write)):
            self._cached.add(tokens, {**labels, "stubble.cache.use": use})

    def after_store_failure(self) -> None:
        self._store_failures.add(1)

    def _count(self, prepared: Prepared, labels: dict[str, str]) -> None:
        report = prepared.report
        self._requests.add(1, labels)
        self._withheld.add(report.withheld, labels)
        for kind, refs in (("offload", report.offloaded), ("mask", report.masked)):
            self._results.add(len(refs), {**labels, "stubble.kind": kind})
        for edit in report.edits:
            self._edits.add(1, {**labels, "stubble.kind": edit.kind})


def _sizes(prepared: Prepared) -> dict[str, int | list[str]]:
    report = prepared.report
    return {
        "stubble.prompt.tokens": report.tokens,
        "stubble.prompt.budget": report.budget,
        "stubble.tokens.freed": report.freed,
        "stubble.tokens.withheld": report.withheld,
        "stubble.results.offloaded": len(report.offloaded),
        "stubble.results.masked": len(report.masked),
        "stubble.edits": [edit.kind for edit in report.edits],
        "stubble.markers": len(report.markers),
        "stubble.warnings": len(report.warnings),
    }
