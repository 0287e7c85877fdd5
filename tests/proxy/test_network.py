"""The way to the upstream: proxies, certificates, and connections that last."""

import json
import ssl
import time

import httpx2
import pytest
from cryptography.hazmat.primitives import serialization

from stubble.integrations.proxy.network import Network
from stubble.integrations.proxy.network_variables import AUTHORITY_FILES
from tests.proxy.company import Tunnel, company_proxy
from tests.proxy.real_clients import STUBBLE, Machine, needs
from tests.proxy.wire import upstream

pytestmark = pytest.mark.usefixtures("company")


@pytest.fixture
def server(company):
    with upstream(tls=company.tls) as server:
        yield server


def test_an_unknown_authority_is_not_trusted(start, server):
    reply = start(server.origin).get("/v1/models")
    assert (reply.status_code, server.received) == (502, [])
    assert "CERTIFICATE_VERIFY_FAILED" in reply.text


@pytest.mark.parametrize("name", AUTHORITY_FILES)
def test_an_authority_that_a_variable_names_is_trusted(start, server, company, monkeypatch, name):
    monkeypatch.setenv(name, company.file)
    assert start(server.origin).get("/v1/models").status_code == 200


def test_the_systems_authorities_are_trusted_beside_those_and_a_bad_file_is_named(
    start, server, company, monkeypatch, caplog, tmp_path
):
    paths = ssl.get_default_verify_paths()._replace(openssl_cafile=company.file)
    monkeypatch.setattr(ssl, "get_default_verify_paths", lambda: paths)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "missing.pem"))
    assert start(server.origin).get("/v1/models").status_code == 200
    assert "SSL_CERT_FILE cannot be used" in caplog.text


def test_claude_codes_client_certificate_is_shown_to_a_gateway_that_asks(start, server, company, tmp_path, caplog):
    company.tls.verify_mode = ssl.CERT_REQUIRED
    company.configure_trust(company.tls)
    issued = company.issue_cert("client.example")
    issued.cert_chain_pems[0].write_to_path(tmp_path / "client.pem")
    key = serialization.load_pem_private_key(issued.private_key_pem.bytes(), None)
    locked = serialization.BestAvailableEncryption(b"sesame")
    (tmp_path / "key.pem").write_bytes(
        key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, locked)
    )
    network = {
        "NODE_EXTRA_CA_CERTS": company.file,
        "CLAUDE_CODE_CLIENT_CERT": str(tmp_path / "client.pem"),
        "CLAUDE_CODE_CLIENT_KEY": str(tmp_path / "key.pem"),
    }
    assert start(server.origin, network=network).get("/v1/models").status_code == 502
    assert "CLAUDE_CODE_CLIENT_KEY cannot be used" in caplog.text
    network["CLAUDE_CODE_CLIENT_KEY_PASSPHRASE"] = "sesame"
    assert start(server.origin, network=network).get("/v1/models").status_code == 200


@pytest.mark.parametrize(
    ("variables", "used"),
    [
        ({"ALL_PROXY": "socks5://{}"}, ["socks"]),
        ({"all_proxy": "socks5h://{}"}, ["socks"]),
        ({"ALL_PROXY": "socks://{}/"}, ["socks"]),
        ({"HTTPS_PROXY": "{}", "ALL_PROXY": "socks4://{}"}, ["http"]),
        ({"HTTP_PROXY": "http://{}"}, []),
        ({"ALL_PROXY": "socks4://{}", "NO_PROXY": "127.0.0.1"}, []),
    ],
)
def test_the_proxy_that_the_environment_names_is_used(start, server, company, monkeypatch, variables, used):
    with company_proxy(server) as proxy:
        for name, value in variables.items():
            monkeypatch.setenv(name, value.format(proxy.address))
        client = start(server.origin, network={"NODE_EXTRA_CA_CERTS": company.file})
        assert [client.get("/v1/models").status_code for _ in range(2)] == [200, 200]
    assert proxy.used == used


def test_a_proxy_that_cannot_be_used_is_named_and_not_bypassed(start, server, company):
    network = {
        "NODE_EXTRA_CA_CERTS": company.file,
        "ALL_PROXY": server.origin.replace("https://", "socks4://a:secret@"),
    }
    reply = start(server.origin, network=network).get("/v1/models")
    assert (reply.status_code, server.received) == (502, [])
    assert "ALL_PROXY must be" in reply.text
    assert "secret" not in reply.text


def test_a_proxy_that_does_not_speak_socks_gives_a_502(start, server, monkeypatch):
    monkeypatch.setattr(Tunnel, "socks", lambda self: self.wfile.write(b"HTTP/1.1 400 Bad Request\r\n\r\n"))
    with company_proxy(server) as proxy:
        reply = start(server.origin, network={"ALL_PROXY": f"socks5://{proxy.address}"}).get("/v1/models")
    assert reply.status_code == 502
    assert "ProxyError" in reply.text


@pytest.mark.parametrize(
    ("no_proxy", "url", "is_exempt"),
    [
        ("*", "https://a.example", True),
        ("b.example, A.example", "https://api.a.example", True),
        (".a.example", "https://api.a.example", True),
        ("*.a.example", "https://api.a.example", True),
        ("a.example", "https://data.example", False),
        ("a.example:8443", "https://a.example:8443", True),
        ("a.example:8443", "https://a.example", False),
        ("a.example:443", "https://a.example", True),
        ("10.0.0.0/8", "https://10.1.2.3", True),
        ("10.0.0.0/8", "https://192.0.2.1", False),
        ("::1", "http://[::1]:80", True),
        (",,[,<local>,.", "https://a.example", False),
    ],
)
def test_no_proxy_is_read_as_people_write_it(no_proxy, url, is_exempt):
    network = Network({"ALL_PROXY": "http://proxy.example", "NO_PROXY": no_proxy})
    assert (network._kind_of_proxy(httpx2.URL(url)) is None) == is_exempt


def test_a_connection_outlasts_a_tool_that_takes_ten_minutes(start, monkeypatch):
    ports, now = [], time.monotonic

    def answer(handler):
        ports.append(handler.client_address[1])
        handler.reply()

    with upstream(answer) as server:
        client = start(server.origin)
        client.get("/v1/models")
        monkeypatch.setattr(time, "monotonic", lambda: now() + 600)
        client.get("/v1/models")
    assert ports[0] == ports[1]


@needs("claude")
def test_claude_code_works_with_the_proxy_and_the_authority_in_its_settings(server, company, tmp_path):
    def answer(handler):
        events = [
            {"type": "message_start", "message": {"id": "msg_1", "role": "assistant", "content": [], "usage": {}}},
            {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
            {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "Through."}},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 1}},
            {"type": "message_stop"},
        ]
        stream = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
        handler.reply(200, stream.encode(), [("content-type", "text/event-stream")])

    machine, server.answer = Machine(tmp_path, timeout=90), answer
    with company_proxy(server) as proxy:
        variables = {"HTTPS_PROXY": f"http://{proxy.address}", "NO_PROXY": "intranet.example"}
        variables |= {"NODE_EXTRA_CA_CERTS": company.file, "ANTHROPIC_BASE_URL": server.origin}
        machine.write(".claude/settings.json", json.dumps({"env": variables}))
        done = machine.run(STUBBLE, "run", "--directory", machine.store, "claude", "-p", "Hello")
    assert done.stdout.strip() == "Through."
    assert "http" in proxy.used
