import botocore.session
import pytest
from botocore.config import Config

from tests.fakes import Call, FakeBedrock, Rejected, Reply

LOOK = Reply(thinking="The files first.", calls=[Call("ls", {"path": "."})])
POINT = {"cachePoint": {"type": "default"}}
TEXT = {"text": "a" * 3_000}
CALL = {"role": "assistant", "content": [{"toolUse": {"toolUseId": "a", "name": "ls", "input": {}}}]}


def user(*blocks):
    return {"role": "user", "content": list(blocks)}


def ask(*messages, **fields):
    tools = [{"toolSpec": {"name": "ls", "inputSchema": {"json": {"type": "object"}}}}]
    return {"modelId": FakeBedrock.model, "messages": list(messages), "toolConfig": {"tools": tools}, **fields}


def test_botocore_runs_a_cached_loop_and_sees_an_edit_rejected(bedrock_api):
    client = botocore.session.get_session().create_client(
        "bedrock-runtime",
        region_name="us-east-1",
        endpoint_url=bedrock_api.base_url,
        aws_access_key_id="unused",
        aws_secret_access_key="unused",
        config=Config(defaults_mode="legacy"),
    )
    bedrock_api.script = [LOOK]
    turn = bedrock_api.turn(client.converse(**ask(user(TEXT, POINT))), ["README.md"])
    assert client.converse(**ask(user(TEXT, POINT), *turn))["usage"]["cacheReadInputTokens"] > 1_000
    with pytest.raises(client.exceptions.ValidationException, match="bound to a different conversation"):
        client.converse(**ask(user({"text": "Edited"}), *turn))


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (ask(user(TEXT), extra_headers={}), "Unknown parameter"),
        (ask(user(TEXT), CALL, user({"toolResult": {"toolUseId": "a", "content": [POINT]}})), "Unknown parameter"),
        (ask(user(TEXT), user(TEXT)), "must alternate"),
        (ask(user(TEXT), CALL, user(TEXT)), "Expected toolResult"),
        (ask(user(POINT, TEXT)), "nothing available to cache"),
        (ask(user(*[TEXT, POINT] * 5)), "maximum of 4"),
    ],
)
def test_bad_requests_are_rejected(arguments, complaint):
    with pytest.raises(Rejected, match=complaint):
        FakeBedrock().send(arguments)
