"""Where each client compacts by itself, and what the proxy makes of its requests for a summary."""

import http.client
import json
import time

import httpx2
import pytest

from stubble import Config, Conversation
from stubble.integrations.proxy.compaction import ModelInUse
from stubble.integrations.proxy.routes import Upstream
from stubble.ledger.stored import conversation_with_id
from stubble.models import model_facts
from tests.proxy.test_pointing import point  # noqa: F401
from tests.proxy.wire import MESSAGE, messages_request, upstream

OPUS, ASTRA = "claude-opus-5-6", "gpt-6.3-astra"
SESSION = {"x-claude-code-session-id": "session"}
WINDOW, PERCENT = "CLAUDE_CODE_AUTO_COMPACT_WINDOW", "CLAUDE_AUTOCOMPACT_PCT_OVERRIDE"


def compacts_at(launch, model, max_output=None, betas=""):
    if launch.compacts_at is None:
        return None
    return launch.compacts_at(ModelInUse(model, model_facts(model), max_output, betas))


def settings(**fields):
    return {"files": {"~/.claude/settings.json": fields}}


@pytest.mark.parametrize(
    ("model", "arguments", "options", "size"),
    [
        (OPUS, [], {}, 367_000),
        ("claude-sonnet-4-6", [], {}, 167_000),
        ("claude-haiku-4-5", [], {}, 200_000),
        ("claude-haiku-4-5", [], {WINDOW: "500000"}, 167_000),
        (OPUS, [], {WINDOW: "500k"}, 467_000),
        (OPUS, [], {WINDOW: "5000"}, 67_000),
        (OPUS, [], {WINDOW: "auto", "DISABLE_AUTO_COMPACT": "0"}, 367_000),
        (OPUS, [], {PERCENT: "50"}, 490_000),
        (OPUS, [], {PERCENT: "50", WINDOW: "300000"}, 140_000),
        (OPUS, [], {"CLAUDE_CODE_DISABLE_1M_CONTEXT": "1"}, 167_000),
        (OPUS, [], settings(autoCompactWindow=200_000), 167_000),
        (OPUS, ["--autocompact", "auto"], settings(autoCompactWindow=200_000), 367_000),
        (OPUS, ["--autocompact", "500k"], {WINDOW: "300000"}, 267_000),
        (OPUS, [], {WINDOW: "300000", **settings(env={WINDOW: "200000"})}, 167_000),
        (OPUS, ["--settings", '{"autoCompactWindow": 300000}'], settings(autoCompactWindow=200_000), 267_000),
        (OPUS, [], {"DISABLE_AUTO_COMPACT": "1"}, None),
        (OPUS, [], {"DISABLE_COMPACT": "true"}, None),
        (OPUS, [], settings(autoCompactEnabled=False), None),
        (OPUS, [], {"files": {"~/.claude.json": {"autoCompactEnabled": False}}}, None),
        (OPUS, [], {"files": {"~/.claude.json": "{damaged"}}, 367_000),
    ],
)
def test_claude_code_compacts_by_its_settings(point, model, arguments, options, size):  # noqa: F811
    assert compacts_at(point("claude", *arguments, **options), model) == size


def test_claude_codes_request_tells_its_window_and_the_room_for_its_reply(point):  # noqa: F811
    launch = point("claude")
    assert compacts_at(launch, "claude-sonnet-4-6", betas="other,context-1m-2025-08-07") == 1_000_000
    assert compacts_at(launch, OPUS, max_output=10_000) == 377_000


@pytest.mark.parametrize(
    ("model", "setting", "size"),
    [
        (ASTRA, "", 244_800),
        ("gpt-6.2-sol", "", 450_000),
        (ASTRA, "model_auto_compact_token_limit = 100000", 100_000),
        (ASTRA, "model_auto_compact_token_limit = 800000", 244_800),
        (ASTRA, "model_context_window = 200000", 180_000),
        (ASTRA, "model_context_window = 1000000", 784_800),
    ],
)
def test_codex_compacts_by_its_settings(point, model, setting, size):  # noqa: F811
    assert compacts_at(point("codex", files={"~/.codex/config.toml": setting}), model) == size


@pytest.mark.parametrize(
    ("own", "variables", "size"),
    [
        ({}, {}, 968_000),
        ({"provider": {"anthropic": {"models": {OPUS: {"limit": {"context": 300_000}}}}}}, {}, 268_000),
        ({"compaction": {"auto": False}}, {}, None),
        ({}, {"OPENCODE_DISABLE_AUTOCOMPACT": "1"}, None),
    ],
)
def test_opencode_compacts_by_its_settings(point, own, variables, size):  # noqa: F811
    chosen = Upstream("https://chosen.example")
    launch = point("opencode", upstream=chosen, OPENCODE_CONFIG_CONTENT=json.dumps(own), **variables)
    assert compacts_at(launch, OPUS) == size


@pytest.mark.parametrize(("own", "size"), [({}, 524_288), ({"model": {"compressionThreshold": 0.25}}, 262_144)])
def test_gemini_cli_compacts_by_its_settings(point, own, size):  # noqa: F811
    assert compacts_at(point("gemini", files={"~/.gemini/settings.json": own}), "gemini-2.5-pro") == size


def test_another_program_is_not_taken_to_compact(point):  # noqa: F811
    assert point("python").compacts_at is None


@pytest.mark.parametrize(("own", "sizes"), [(None, [367_000, 167_000, 367_000]), (90_000, [90_000] * 3)])
def test_each_request_gets_the_size_for_its_model_unless_the_user_set_one(start, point, config, own, sizes):  # noqa: F811
    with upstream() as server:
        client = start(server.origin, clients_rule=point("claude").compacts_at, compacts_at=own)
        for model in (OPUS, "claude-sonnet-4-6", OPUS):
            client.post("/v1/messages", json=messages_request(model=model, max_tokens=32_000), headers=SESSION)
    assert [call.compacts_at for call in conversation_with_id("session", config).calls()] == sizes


@pytest.mark.parametrize("mode", ["on", "shadow"])
@pytest.mark.parametrize(("kind", "tokens"), [("compaction", 20), ("auxiliary", 10)])
def test_the_clients_request_for_a_summary_is_spent_but_is_no_call(start, config, mode, kind, tokens):
    with upstream() as server:
        client = start(server.origin, mode=mode)
        client.post("/v1/messages", json=messages_request(), headers=SESSION)
        client.post("/v1/messages", json=messages_request(2), headers=SESSION | {"x-claude-code-request-class": kind})
    savings = Conversation("session", config).savings()
    assert (savings.calls, savings.spent_tokens) == (1, tokens)


def begin_reply(handler):
    handler.begin_stream()
    handler.chunk(b"data: %b\n\n" % json.dumps({"type": "message_start", "message": MESSAGE}).encode())


def spent_tokens(config: Config):
    """The proxy notes a reply that broke off only after the client has seen the break."""
    deadline = time.monotonic() + 20
    while not (tokens := Conversation("session", config).savings().spent_tokens) and time.monotonic() < deadline:
        time.sleep(0.02)
    return tokens


def test_a_stream_that_the_provider_breaks_off_is_spent(start, config):
    def answer(handler):
        begin_reply(handler)
        handler.close_connection = True

    with upstream(answer) as server, pytest.raises(httpx2.RemoteProtocolError):
        start(server.origin).post("/v1/messages", json=messages_request(0, stream=True), headers=SESSION)
    assert spent_tokens(config) == 10


def test_a_stream_that_the_client_breaks_off_is_spent(start, config):
    def answer(handler):
        begin_reply(handler)
        handler.rfile.read(1)

    with upstream(answer) as server:
        connection = http.client.HTTPConnection(start(server.origin).base_url.netloc.decode())
        connection.request("POST", "/v1/messages", json.dumps(messages_request(0, stream=True)), SESSION)
        assert b"message_start" in connection.getresponse().read1()
        connection.close()
        assert spent_tokens(config) == 10


def test_a_whole_reply_is_counted_before_the_client_sees_its_status(start, config):
    def answer(handler):
        content = json.dumps(MESSAGE).encode()
        handler.begin(200, [("content-length", str(len(content)))])
        time.sleep(0.3)  # A client that is given the status now has hung up before the body comes.
        handler.wfile.write(content)

    with upstream(answer) as server:
        connection = http.client.HTTPConnection(start(server.origin).base_url.netloc.decode())
        connection.request("POST", "/v1/messages", json.dumps(messages_request(0)), SESSION)
        assert connection.getresponse().status == 200
        connection.close()
        assert Conversation("session", config).savings().calls == 1
