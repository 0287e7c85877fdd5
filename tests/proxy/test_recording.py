"""The proxy records what its clients send, if asked to."""

from stubble.replay import read_recordings
from tests.proxy.wire import messages_request, upstream


def test_a_client_that_names_no_conversation_is_recorded_as_one_without_its_key(start, config):
    with upstream() as server:
        client = start(server.origin, record=True)
        for results in range(4):
            request = messages_request(results, mcp_servers=[{"authorization_token": "sk-secret"}])
            assert client.post("/v1/messages", json=request, headers={"x-api-key": "sk-secret"}).status_code == 200
    (transcript,) = read_recordings(config, print)
    assert [call.added[0] for call in transcript.calls] == request["messages"][::2]
    assert not [path for path in config.directory.rglob("*") if path.is_file() and b"sk-secret" in path.read_bytes()]
