"""The spans and counters, read from the real SDK's in-memory exporters."""

from collections import Counter

import pytest

pytest.importorskip("opentelemetry.sdk", reason="the OpenTelemetry SDK is not installed")

from anthropic import Anthropic
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import StatusCode

from stubble import Conversation, InvalidRequest
from stubble.integrations import otel
from stubble.integrations.anthropic import StubbleMiddleware, named
from tests.loop import FORMATS, Loop, lines_of

HELLO = {"model": "claude-opus-5-6", "max_tokens": 10, "messages": [{"role": "user", "content": "Hello."}]}


class Telemetry:
    def __init__(self):
        self.exporter, self.reader, self.tracers = InMemorySpanExporter(), InMemoryMetricReader(), TracerProvider()
        self.tracers.add_span_processor(SimpleSpanProcessor(self.exporter))
        self.meters = MeterProvider([self.reader])

    @property
    def spans(self):
        return self.exporter.get_finished_spans()

    def totals(self, name, by):
        (scope,) = self.reader.get_metrics_data().resource_metrics[0].scope_metrics
        totals = Counter()
        for point in next(metric for metric in scope.metrics if metric.name == name).data.data_points:
            totals[point.attributes.get(by)] += point.value
        return totals


@pytest.fixture
def telemetry():
    telemetry = Telemetry()
    otel.instrument(telemetry.tracers, telemetry.meters)
    yield telemetry
    otel.uninstrument()


@pytest.mark.parametrize("format", FORMATS)
def test_each_prepare_is_a_span_and_no_content_is_exported(config, telemetry, format):
    loop = Loop(config, format)
    loop.use("Bash", {"command": "secret-command"}, lines_of(14_000, "secret-output"))
    report = loop.read()

    _, span = telemetry.spans
    assert span.name == f"prepare {loop.model}"
    expected = {
        "gen_ai.operation.name": "prepare",
        "gen_ai.request.model": loop.model,
        "gen_ai.conversation.id": "loop",
        "stubble.mode": "on",
        "stubble.prompt.tokens": report.tokens,
        "stubble.results.offloaded": 1,
    }
    assert expected.items() <= dict(span.attributes).items()
    assert span.attributes["gen_ai.provider.name"]
    exported = span.to_json() + telemetry.reader.get_metrics_data().to_json()
    assert not any(text in exported for text in ("secret", "failing build", report.offloaded[0]))


def test_the_counters_agree_with_the_reports_and_the_provider(config, telemetry):
    loop = Loop(config.replace(budget=20_000))
    loop.read(14_000)
    loop.read_until_edit()
    requests = loop.fake.requests

    assert telemetry.totals("stubble.requests", "stubble.mode") == {"on": len(requests)}
    assert telemetry.totals("stubble.edits", "stubble.kind") == {"mask": 1}
    replaced = telemetry.totals("stubble.results.replaced", "stubble.kind")
    assert replaced == {"offload": 1, "mask": len(loop.reports[-1].masked)}
    assert telemetry.totals("stubble.tokens.used", "gen_ai.token.type")["input"] == sum(r.tokens for r in requests)
    assert telemetry.totals("stubble.tokens.cached", "stubble.cache.use")["read"] == sum(r.cache_read for r in requests)


def test_an_integration_s_span_is_a_child_of_the_caller_s(config, telemetry, anthropic_api):
    client = Anthropic(api_key="unused", base_url=anthropic_api.base_url, middleware=[StubbleMiddleware(config)])
    with telemetry.tracers.get_tracer("agent").start_as_current_span("turn") as turn:
        client.messages.create(**HELLO, extra_headers=named("ticket"))
    (span,) = (span for span in telemetry.spans if span.instrumentation_scope.name == "stubble")
    assert span.attributes["gen_ai.conversation.id"] == "ticket"
    assert span.context.trace_id == turn.get_span_context().trace_id


def test_an_error_is_recorded_by_its_type_alone(config, telemetry):
    with pytest.raises(InvalidRequest):
        Conversation("bad", config).prepare({**HELLO, "max_tokens": "secret"})
    (span,) = telemetry.spans
    assert (span.status.status_code, span.attributes["error.type"]) == (StatusCode.ERROR, "InvalidRequest")
    assert "secret" not in span.to_json()


def test_instrumenting_twice_reports_once_and_can_be_undone(config, telemetry):
    otel.instrument(telemetry.tracers, telemetry.meters)
    Conversation("one", config.replace(mode="shadow")).prepare(HELLO)
    otel.uninstrument()
    Conversation("two", config).prepare(HELLO)
    assert [span.attributes["stubble.mode"] for span in telemetry.spans] == ["shadow"]
