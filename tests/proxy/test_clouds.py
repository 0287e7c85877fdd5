"""With no --upstream, what is meant for a cloud goes nowhere. A server on loopback stands in for every provider."""

import base64

import anthropic
import openai
import pytest

from stubble.integrations.proxy.routes import ANTHROPIC, GEMINI, OPENAI, Upstream, openai_backend, own_provider
from tests.proxy.wire import upstream

CLAUDE, GPT = {"anthropic-version": "2023-06-01"}, {"user-agent": "OpenAI/Python 3"}
ENTRA = b"e30.%b.c2ln" % base64.urlsafe_b64encode(b'{"iss":"https://sts.windows.net/tenant/"}').rstrip(b"=")
QUESTION = {"model": "m", "max_tokens": 1, "messages": [{"role": "user", "content": "Hello"}]}


def bearer(key):
    return {"authorization": f"Bearer {key}"}


@pytest.mark.parametrize(
    ("target", "headers"),
    [
        ("/openai/deployments/d/chat/completions", GPT),
        ("/openai/v1/responses", GPT),
        ("/v1/chat/completions?api-version=preview", {}),
        ("/v1/chat/completions", {"api-key": "k"}),
        ("/v1/responses", bearer(ENTRA.decode())),
        ("/v1/responses", bearer("0a" * 16)),
        ("/v1/responses", bearer("A" * 52 + "JQQJ" + "9" * 28)),
        ("/anthropic/v1/messages", {"x-api-key": "k"}),
        ("/v1/projects/p/locations/l/publishers/anthropic/models/m:rawPredict", CLAUDE),
        ("/v1/projects/p/locations/l/endpoints/openapi/chat/completions", GPT),
        ("/v1beta1/publishers/google/models/m:generateContent", {"x-goog-api-key": "k"}),
        ("/v1/messages", bearer("ya29.token")),
        ("/v1/chat/completions", bearer("ya29.token")),
        ("/model/m/invoke", CLAUDE),
    ],
)
def test_a_clouds_request_goes_only_to_a_server_that_the_user_named(target, headers):
    for default in (own_provider, openai_backend, ANTHROPIC.choose, OPENAI.choose):
        assert default(target, headers) is None
    assert Upstream("https://gateway.example").choose(target, headers)


@pytest.mark.parametrize(
    ("target", "headers", "provider"),
    [
        ("/v1/messages?beta=true", bearer("sk-ant-oat01-token"), ANTHROPIC),
        ("/v1/deployments?", CLAUDE, ANTHROPIC),
        ("/v1/organization/projects/p/users?", GPT | bearer("sk-admin-key"), OPENAI),
        ("/v1beta/openai/chat/completions?", GPT | bearer("AIzaKey"), GEMINI),
        ("/v1beta/models/m:generateContent?", bearer("ya29.token"), GEMINI),
    ],
)
def test_a_providers_own_request_is_not_taken_for_a_clouds(target, headers, provider):
    assert own_provider(target, headers) is provider


@pytest.mark.parametrize(
    "create",
    [
        lambda url: openai.AzureOpenAI(azure_endpoint=url, api_key="k", api_version="v").chat.completions.create,
        lambda url: (
            openai.AzureOpenAI(base_url=f"{url}/v1", azure_ad_token="t", api_version="v").chat.completions.create
        ),
        lambda url: anthropic.AnthropicFoundry(base_url=url, api_key="k").messages.create,
        lambda url: (
            anthropic.AnthropicVertex(base_url=url, region="r", project_id="p", access_token="t").messages.create
        ),
    ],
)
def test_the_clouds_own_sdks_are_told_to_name_an_upstream(start, create):
    with upstream() as server:
        client = start(lambda target, headers: own_provider(target, headers) and Upstream(server.origin))
        with pytest.raises((openai.NotFoundError, anthropic.NotFoundError), match="--upstream"):
            create(str(client.base_url))(**QUESTION)
        assert not server.received
        assert client.post("/v1/messages", json=QUESTION).status_code == 200
