"""Running the proxy as a service: its health, its metrics, and how it stops."""

import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import httpx2
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.cli.command import STUBBLE
from tests.loop import lines_of
from tests.proxy.test_commands import running
from tests.proxy.wire import MESSAGE, messages_request, upstream

NAMED = {"stubble-conversation": "one"}


def metrics_of(client):
    """Each sample, by its name less "stubble_" and then its labels' values, such as "fallbacks_total error"."""
    families = text_string_to_metric_families(client.get("/stubble/metrics").text)
    samples = [sample for family in families for sample in family.samples]
    return {" ".join([each.name.removeprefix("stubble_"), *each.labels.values()]): each.value for each in samples}


def test_health_and_metrics_are_answered_and_other_paths_are_relayed(start):
    with upstream() as server:
        client = start(server.origin)
        assert client.get("/stubble/health").json() == {"status": "ok"}
        assert client.head("/stubble/health").status_code == 200
        assert metrics_of(client)["fallbacks_total error"] == 0
        for path in ("/health", "/metrics", "/stubble/other"):
            client.get(path)
    assert [each.path for each in server.received] == ["/health", "/metrics", "/stubble/other"]


def test_the_metrics_count_requests_tokens_and_edits(start):
    usage = {
        "input_tokens": 5000,
        "cache_read_input_tokens": 700,
        "cache_creation_input_tokens": 30,
        "output_tokens": 4,
    }
    reports = []
    with upstream(lambda handler: handler.reply(200, MESSAGE | {"usage": usage})) as server:
        client = start(server.origin, budget=20_000, on_report=lambda _, report: reports.append(report))
        for results in (4, 14):
            client.post("/v1/messages", json=messages_request(results, tokens=1500), headers=NAMED)
        client.get("/v1/models")
        metrics = metrics_of(client)

    assert {name: value for name, value in metrics.items() if name.startswith("requests_total")} == {
        "requests_total anthropic 200": 2,
        "requests_total other 200": 1,
    }
    assert metrics["added_latency_seconds_count"] == 2
    tokens = [metrics[f"tokens_total {kind}"] for kind in ("input", "cache_read", "cache_write", "output")]
    assert tokens == [2 * 5730, 2 * 700, 2 * 30, 2 * 4]
    assert metrics["tokens_total withheld"] == reports[1].withheld > 0
    assert metrics["results_replaced_total mask"] == len(reports[1].masked) > 0
    assert metrics["edits_total mask"] == 1
    assert metrics["store_failures_total"] == metrics["requests_over_budget_total"] == 0


def test_the_metrics_show_fallbacks(start):
    def refuse_stubbles_changes(handler):
        if b"offloaded, ref=" in handler.received.content:
            return handler.reply(400, {"error": {"message": "No."}})
        return handler.reply()

    with upstream(refuse_stubbles_changes) as server:
        client = start(server.origin)
        client.post("/v1/messages", content=b"not JSON")
        client.post("/v1/messages", json=messages_request())
        metrics = metrics_of(client)
    assert (metrics["fallbacks_total error"], metrics["fallbacks_total refused"]) == (1, 1)


def test_the_metrics_show_a_prompt_over_the_budget(start):
    paste = messages_request(messages=[{"role": "user", "content": lines_of(9000, "paste")}])
    with upstream() as server:
        client = start(server.origin, budget=5000)
        assert client.post("/v1/messages", json=paste).status_code == 200
        assert metrics_of(client)["requests_over_budget_total"] == 1


def test_a_failing_store_shows_in_the_metrics_and_leaves_the_proxy_healthy(start, tmp_path):
    (tmp_path / "a file").touch()
    with upstream() as server:
        client = start(server.origin, directory=tmp_path / "a file" / "store")
        assert client.post("/v1/messages", json=messages_request(), headers=NAMED).status_code == 200
        assert metrics_of(client)["store_failures_total"] > 0
        assert client.get("/stubble/health").status_code == 200


@contextmanager
def proxy_process(server, config, *options):
    command = [STUBBLE, "proxy", "--port", "0", "--upstream", server.origin, "--directory", config.directory, *options]
    with running(command) as process:
        origin = process.stderr.readline().split()[-1]
        with httpx2.Client(base_url=origin, trust_env=False, timeout=30) as client:
            yield process, client


def is_refused_soon(port):
    for _ in range(1000):
        try:
            socket.create_connection(("127.0.0.1", port)).close()
        except ConnectionError:
            return True
        time.sleep(0.02)
    return False


def test_on_sigterm_it_stops_accepting_and_lets_a_stream_finish(config):
    may_finish = threading.Event()

    def answer(handler):
        handler.begin_stream()
        handler.chunk(b": first\n\n")
        may_finish.wait(60)
        handler.chunk(b": last\n\n")
        handler.chunk(b"")

    with upstream(answer) as server, proxy_process(server, config) as (process, client):
        with client.stream("POST", "/v1/messages", json=messages_request(0, stream=True)) as reply:
            process.terminate()
            assert is_refused_soon(client.base_url.port)
            may_finish.set()
            assert reply.read() == b": first\n\n: last\n\n"
        assert process.wait(30) == 0
        assert "WARNING" not in process.stderr.read()


def test_what_outlasts_the_drain_is_cut_off_cleanly(config):
    is_waiting = threading.Event()

    def never_finish(handler):
        if handler.path == "/v1/messages":
            handler.begin_stream()
            handler.chunk(b": first\n\n")
        else:
            is_waiting.set()
        with suppress(ConnectionError):
            handler.rfile.read(1)

    with (
        upstream(never_finish) as server,
        proxy_process(server, config, "--drain-seconds", "0") as (process, client),
        ThreadPoolExecutor() as threads,
        client.stream("POST", "/v1/messages", json=messages_request(0, stream=True)) as begun,
    ):
        not_begun = threads.submit(client.get, "/v1/models")
        assert is_waiting.wait(30)
        process.terminate()
        with pytest.raises(httpx2.RemoteProtocolError):
            begun.read()
        assert not_begun.result().status_code == 503
        assert process.wait(30) == 0
        _, *lines = process.stderr.read().splitlines()
    assert [line.split(maxsplit=2)[2] for line in lines] == [
        "WARNING A request was cut off, because the proxy had to stop."
    ] * 2
