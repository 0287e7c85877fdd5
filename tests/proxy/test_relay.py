"""The proxy as a relay: what passes through untouched, streams, and what it refuses."""

import gzip
import http.client
import json
import threading
import zlib
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest

from stubble import ConfigError
from stubble.integrations.proxy import admission, compression
from stubble.integrations.proxy.routes import Upstream, own_provider
from stubble.integrations.proxy.sockets import listen, origin_of
from tests.proxy.wire import MESSAGE, messages_request, upstream

COMPRESS = {"gzip": gzip.compress, "deflate": zlib.compress, "zstd": compression.zstd.compress}


def test_other_requests_and_their_replies_pass_byte_for_byte(start):
    headers = [("retry-after", "7"), ("set-cookie", "a=1"), ("set-cookie", "b=2"), ("content-encoding", "gzip")]
    body = gzip.compress(b"\xff not JSON")
    with upstream(lambda handler: handler.reply(429, body, headers)) as server:
        client = start(f"{server.origin}/gateway/")
        with client.stream("PUT", "/v1/files/a%2Fb?x=%20&x=2", content=b"\0\xfe", headers={"x-odd": "1"}) as reply:
            assert (reply.status_code, b"".join(reply.iter_raw())) == (429, body)
        client.cookies.clear()
        client.get("/v1/models")

    assert reply.headers.multi_items() == [*headers, ("content-length", str(len(body)))]
    first, second = server.received
    assert (first.method, first.path, first.content) == ("PUT", "/gateway/v1/files/a%2Fb?x=%20&x=2", b"\0\xfe")
    assert first.headers["x-odd"] == "1"
    assert first.headers["host"] == server.origin.removeprefix("http://")
    assert "cookie" not in second.headers


def test_repeated_header_lines_are_joined_also_when_the_request_is_rewritten(start):
    lines = [("anthropic-beta", "one"), ("cookie", "a=1"), ("Anthropic-Beta", "two,three"), ("cookie", "b=2")]
    with upstream() as server:
        start(server.origin).post("/v1/messages", json=messages_request(), headers=lines + [("x-api-key", "k")] * 2)
    (sent,) = server.received
    assert b"offloaded, ref=" in sent.content
    assert {"one", "two", "three"} <= set(sent.headers["anthropic-beta"].replace(" ", "").split(","))
    assert (sent.headers["cookie"], sent.headers["x-api-key"]) == ("a=1; b=2", "k")


def test_the_headers_that_connection_names_are_dropped_both_ways(start):
    headers = [("Connection", "X-One"), ("connection", "keep-alive , x-two"), ("x-one", "1"), ("X-Two", "2")]
    headers.append(("x-kept", "3"))
    with upstream(lambda handler: handler.reply(200, b"", headers)) as server:
        reply = start(server.origin).get("/v1/models", headers=headers)
    for passed_on in (server.received[0].headers, reply.headers):
        assert [name for name in passed_on if name.startswith(("x-", "connection"))] == ["x-kept"]


def test_a_model_call_that_is_only_relayed_is_logged_once_for_its_api(start, caplog):
    vertex = "/v1/projects/p/locations/l/publishers/anthropic/models/claude"
    with upstream() as server:
        client = start(server.origin)
        for path in (f"{vertex}:rawPredict", f"{vertex}:streamRawPredict", "/model/a%2Fb/converse", "/v1/files") * 2:
            client.post(path, json={})
    assert len(server.received) == 8
    assert [message.partition(" are only relayed")[0] for message in caplog.messages] == [
        "Calls to Vertex AI's rawPredict",
        "Calls to Bedrock's Converse",
    ]


def test_a_redirect_is_passed_on_and_not_followed(start):
    with upstream(lambda handler: handler.reply(307, b"", [("location", "/elsewhere")])) as server:
        assert start(server.origin).get("/v1/models").headers["location"] == "/elsewhere"
    assert len(server.received) == 1


@pytest.mark.parametrize("encoding", COMPRESS)
def test_compressed_requests_are_prepared_and_compressed_replies_are_learnt_from(start, encoding):
    usage = {"input_tokens": 250, "cache_read_input_tokens": 750, "output_tokens": 1}
    text = json.dumps(MESSAGE | {"usage": usage}).encode()
    frames = (
        COMPRESS[encoding](text) if encoding == "deflate" else b"".join(map(COMPRESS[encoding], [text[:9], text[9:]]))
    )
    headers = {"content-encoding": encoding, "accept-encoding": f"br, {encoding}", "stubble-conversation": "one"}
    reports = []
    with upstream(lambda handler: handler.reply(200, frames, [("content-encoding", encoding)])) as server:
        client = start(server.origin, on_report=lambda _, report: reports.append(report))
        for _ in range(2):
            content = COMPRESS[encoding](json.dumps(messages_request()).encode())
            with client.stream("POST", "/v1/messages", content=content, headers=headers) as reply:
                assert b"".join(reply.iter_raw()) == frames

    sent = server.received[0]
    assert b"offloaded, ref=" in sent.content
    assert sent.headers["accept-encoding"] == encoding
    assert not sent.headers.keys() & {"content-encoding", "stubble-conversation"}
    assert reports[1].cache_hit_rate == 0.75


def test_many_streams_are_each_relayed_as_they_arrive(start):
    streams = 20
    all_have_heard = threading.Barrier(2 * streams, timeout=20)

    def answer(handler):
        handler.begin_stream()
        handler.chunk(b": ping\n\n")
        all_have_heard.wait()
        handler.chunk(b"data: %b\n\n" % handler.received.headers["x-number"].encode())
        handler.chunk(b"")

    def ask(number):
        request = messages_request(0, stream=True)
        with client.stream("POST", "/v1/messages", json=request, headers={"x-number": str(number)}) as reply:
            chunks = reply.iter_raw()
            assert next(chunks) == b": ping\n\n"
            all_have_heard.wait()
            return b"".join(chunks)

    with upstream(answer) as server, ThreadPoolExecutor(streams) as threads:
        client = start(server.origin)
        assert list(threads.map(ask, range(streams))) == [b"data: %d\n\n" % number for number in range(streams)]


@pytest.mark.parametrize("has_begun", [False, True])
def test_a_client_that_hangs_up_closes_the_upstream_call(start, has_begun):
    asked, closed = threading.Event(), threading.Event()

    def answer(handler):
        if has_begun:
            handler.begin_stream()
            handler.chunk(b": ping\n\n")
        asked.set()
        if handler.rfile.read(1) == b"":
            closed.set()

    with upstream(answer) as server:
        connection = http.client.HTTPConnection(start(server.origin).base_url.netloc.decode())
        connection.request("POST", "/v1/messages", json.dumps(messages_request(0, stream=True)))
        assert asked.wait(20)
        if has_begun:
            assert connection.getresponse().read1() == b": ping\n\n"
        connection.close()
        assert closed.wait(20)


def test_a_stream_that_the_upstream_breaks_off_does_not_look_complete(start, caplog):
    def answer(handler):
        handler.begin_stream()
        handler.chunk(b": ping\n\n")
        handler.close_connection = True

    with upstream(answer) as server, pytest.raises(httpx2.RemoteProtocolError):
        start(server.origin).post("/v1/messages", json=messages_request(0, stream=True))
    assert caplog.messages == ["The upstream broke off a reply (RemoteProtocolError)."]


def test_an_upstream_that_does_not_answer_gives_a_502_that_names_it_but_not_the_key(start, caplog):
    with upstream(lambda handler: setattr(handler, "close_connection", True)) as server:
        reply = start(server.origin).get("/v1/models?key=secret", headers={"x-api-key": "secret"})
    assert reply.status_code == 502
    assert server.origin.removeprefix("http://") in reply.json()["error"]["message"]
    assert "secret" not in reply.text + caplog.text


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"host": "rebound.example"}, 403),
        ({"host": "localhost.example:80"}, 403),
        ({"host": "[::1"}, 403),
        ({"origin": "https://page.example"}, 403),
        ({"origin": "null"}, 403),
        ({"connection": "upgrade", "upgrade": "websocket"}, 426),
        ({"host": "localhost:1"}, 200),
        ({"host": "Proxy.example"}, 200),
    ],
)
def test_only_requests_meant_for_the_proxy_are_relayed(start, headers, status):
    with upstream() as server:
        reply = start(server.origin, allowed_hosts=["proxy.example"]).get("/v1/responses", headers=headers)
    assert (reply.status_code, len(server.received)) == (status, status == 200)


def test_a_request_cannot_choose_the_upstream(start):
    with upstream() as server, upstream() as other:
        proxy, address = start(f"{server.origin}/base").base_url.netloc.decode(), other.origin.removeprefix("http://")
        for target in (f"{other.origin}/v1/models", f"//{address}/", f"/@{address}/", "/../admin", "/%2e%2e/admin"):
            connection = http.client.HTTPConnection(proxy)
            connection.request("GET", target, headers={"host": proxy, "x-forwarded-host": address})
            assert connection.getresponse().status in (200, 400)
            connection.close()
    assert not other.received
    assert [each.path for each in server.received if not each.path.startswith("/base/") or "admin" in each.path] == []


def test_a_body_past_the_limit_gets_a_413_however_it_comes(start, monkeypatch):
    with upstream() as server:
        client = start(server.origin)
        connection = http.client.HTTPConnection(client.base_url.netloc.decode(), timeout=20)
        connection.request("POST", "/v1/messages", headers={"content-length": str(admission.MAX_BODY_BYTES + 1)})
        assert connection.getresponse().status == 413
        connection.close()

        for module in (admission, compression):
            monkeypatch.setattr(module, "MAX_BODY_BYTES", 10_000)
        assert client.post("/v1/messages", content=iter([b" " * 6000] * 2)).status_code == 413
        for encoding, compress in COMPRESS.items():
            reply = client.post("/v1/messages", content=compress(b" " * 10**6), headers={"content-encoding": encoding})
            assert reply.status_code == 413
    assert not server.received


@pytest.mark.parametrize(
    ("path", "headers", "target"),
    [
        ("/v1/messages", {}, "https://api.anthropic.com/v1/messages"),
        ("/v1/models", {"anthropic-version": "2023-06-01"}, "https://api.anthropic.com/v1/models"),
        ("/v1/chat/completions", {}, "https://api.openai.com/v1/chat/completions"),
        ("/v1/models", {"user-agent": "OpenAI/Python 3"}, "https://api.openai.com/v1/models"),
        ("/v1/responses", {"chatgpt-account-id": "a"}, "https://chatgpt.com/backend-api/codex/responses"),
        ("/v1/models", {"chatgpt-account-id": "a"}, "https://chatgpt.com/backend-api/codex/models"),
        ("/v1beta/models", {}, "https://generativelanguage.googleapis.com/v1beta/models"),
        ("/v1/models/m:countTokens", {}, "https://generativelanguage.googleapis.com/v1/models/m:countTokens"),
        ("/v1/models", {"authorization": "Bearer whose"}, None),
    ],
)
def test_with_no_upstream_each_api_goes_to_its_own_provider(path, headers, target):
    provider = own_provider(path, headers)
    assert (provider and provider.target(path, "")) == target


@pytest.mark.parametrize("url", ["", "api.anthropic.com", "ftp://host", "http://", "http://user:secret@host:port"])
def test_a_wrong_upstream_is_refused_without_being_quoted(url):
    with pytest.raises(ConfigError, match="must be an http") as raised:
        Upstream(url)
    assert "secret" not in str(raised.value)


def test_the_proxy_listens_on_loopback_by_default():
    with listen() as listener:
        assert origin_of(listener).startswith("http://127.0.0.1:")
