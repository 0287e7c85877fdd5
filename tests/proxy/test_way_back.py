"""What the proxy tells a model that has only file tools, and a host that cannot call Python."""

import pytest

from stubble import CONTEXT_NOTICE, Conversation
from stubble.notes import FILES_NOTICE
from tests.fakes import FAKES, Call, Reply, serve
from tests.loop import FORMATS, Loop
from tests.proxy.wire import BASH, messages_request, upstream
from tests.steering import texts_in

NAMED = {"stubble-conversation": "mine"}
PATHS = {
    "anthropic": "/v1/messages",
    "openai-chat": "/v1/chat/completions",
    "openai-responses": "/v1/responses",
    "gemini": "/v1beta/models/{model}:generateContent",
}


def notices(request):
    return "".join(texts_in(request.body)).count(FILES_NOTICE)


@pytest.mark.parametrize("headers", [NAMED, {}], ids=["named", "derived"])
@pytest.mark.parametrize("format", PATHS)
def test_the_notice_is_there_from_the_first_request_and_stays_when_stubble_is_off(start, config, format, headers):
    loop = Loop(config, format, has_tool=False)
    script = ["Hello.", *(Reply(thinking="On.", calls=[Call("Bash", {"command": f"job {n}"})]) for n in range(4))]
    with serve(FAKES[format](script)) as fake:
        for proxy in (*[start(fake)] * 3, start(fake, mode="off"), start(fake)):
            body = loop.request()
            if format == "gemini":
                del body["model"]
            response = proxy.post(PATHS[format].format(model=fake.model), json=body, headers=headers)
            assert response.is_success, response.text
            is_first = len(fake.requests) == 1
            loop.history += fake.turn(response.json(), [] if is_first else ["Fine."])
            if is_first:
                loop.say("Go on.")
    assert [notices(request) for request in fake.requests] == [1] * 5
    assert not fake.rejections
    assert not any(request.dropped_thinking for request in fake.requests)


@pytest.mark.parametrize(
    ("stages", "expected"),
    [
        (["off", "on", "on"], [0, 0, 0]),
        (["on", "off", "off"], [1, 1, 1]),
        (["on", "on", "wiped", "on"], [1, 1, 1, 1]),
    ],
)
def test_no_thinking_is_lost_to_the_notice_when_the_id_or_the_store_changes(start, config, stages, expected):
    request = messages_request(0, thinking={"type": "adaptive"})
    with serve(FAKES["anthropic"](lambda _: Reply(thinking="On.", calls=[Call("Bash")]))) as fake:
        for stage in stages:
            if stage == "wiped":
                config.directory.rename(config.directory.with_name("wiped"))  # A status line may be on its way there.
            response = start(fake, mode="off" if stage == "off" else "on").post("/v1/messages", json=request)
            request["messages"] += fake.turn(response.json(), ["Fine."])
    assert [notices(each) for each in fake.requests] == expected
    assert len(fake.rejections) == stages.count("wiped")
    assert not any(each.dropped_thinking for each in fake.requests)


@pytest.mark.parametrize(
    ("fields", "settings"),
    [
        ({"results": 2, "tokens": 10}, {}),
        ({"tools": [BASH, {"name": "read_output", "input_schema": {"type": "object"}}]}, {}),
        ({"tools": [{**BASH, "name": "run_sql"}]}, {}),
        ({"tools": []}, {}),
        ({"system": f"Be careful. {CONTEXT_NOTICE}"}, {}),
        ({}, {"notice": False}),
        ({}, {"mode": "shadow"}),
    ],
    ids=["begun without it", "has the tool", "no file tool", "no tool", "told already", "not wanted", "shadow"],
)
def test_no_notice_is_added_where_it_would_be_an_edit_or_of_no_use(start, fields, settings):
    with upstream() as server:
        start(server.origin, **settings).post(
            "/v1/messages", json=messages_request(**{"results": 0, **fields}), headers=NAMED
        )
    assert notices(server.received[0]) == 0


def test_the_proxy_gives_the_tools_definition_for_each_format(start, config):
    with upstream() as server:
        proxy = start(server.origin)
        expected = {format: Conversation("any", config).retrieval_tool(format) for format in FORMATS}
        assert proxy.get("/stubble/tool").json() == expected
        assert proxy.get("/stubble/tool?format=gemini").json() == expected["gemini"]
        refused = proxy.get("/stubble/tool?format=morse")
    assert refused.status_code == 400
    assert "openai-chat" in refused.text
    assert not server.received
