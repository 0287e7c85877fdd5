"""What a request's path asks for, and which server the request goes on to."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal
from urllib.parse import urlsplit

from stubble.errors import ConfigError
from stubble.integrations.proxy.clouds import has_a_google_key, is_for_a_cloud

if TYPE_CHECKING:  # `stubble run` needs this file before the client starts, and the formats are slow to import.
    from stubble.formats import FormatName

Purpose = Literal["turn", "count", "compaction", "aside"]
"""A "turn" moves the conversation on. A "count" asks only for the size of a prompt. A "compaction" is the client's own
request for a summary, and an "aside" any other that it makes for its own ends, such as for a title."""


@dataclass(frozen=True)
class Route:
    """`model` is set where the API names the model in the path and not in the body."""

    format: "FormatName"
    purpose: Purpose
    model: str | None = None


# Only the end of a path is matched, because gateways put their own prefixes in front.
_ROUTES = {
    r"/v1/messages$": Route("anthropic", "turn"),
    r"/v1/messages/count_tokens$": Route("anthropic", "count"),
    r"/chat/completions$": Route("openai-chat", "turn"),
    r"/responses$": Route("openai-responses", "turn"),
    r"/responses/input_tokens$": Route("openai-responses", "count"),
    r"/responses/compact$": Route("openai-responses", "compaction"),
    r"/models/(?P<model>[^/:]+):(generateContent|streamGenerateContent)$": Route("gemini", "turn"),
    r"/models/(?P<model>[^/:]+):countTokens$": Route("gemini", "count"),
}
# These hold a prompt too, in a form that the proxy does not read.
_UNMANAGED = {
    r":(rawPredict|streamRawPredict)$": "Vertex AI's rawPredict",
    r"/model/.+/invoke(-with-response-stream)?$": "Bedrock's InvokeModel",
    r"/model/.+/converse(-stream)?$": "Bedrock's Converse",
    r"/interactions$": "Gemini's Interactions API",
    r":(generateContent|streamGenerateContent)$": "generateContent with no model in its path",
    r"/(completions|complete)$": "a text completion API",
    r"/batches$|:batchGenerateContent$": "a batch API",
    r"/api/(chat|generate)$": "Ollama's own API",
}


def route_of(method: str, path: str) -> Route | None:
    """Returns None for a request that holds no prompt."""
    if method != "POST":
        return None
    for pattern, route in _ROUTES.items():
        if match := re.search(pattern, path):
            return replace(route, model=match.groupdict().get("model"))
    return None


def unmanaged_api(method: str, path: str) -> str | None:
    """For a request that has no route, the name of its API if it calls a model all the same."""
    if method != "POST":
        return None
    return next((name for pattern, name in _UNMANAGED.items() if re.search(pattern, path)), None)


@dataclass(frozen=True)
class Upstream:
    """A server behind the proxy. A request's path is added to `url`, less `base_path` if it starts with that.

    `base_path` is for a base URL that takes the place of "/v1", as those of OpenAI's clients do.
    """

    url: str
    base_path: str = ""

    def __post_init__(self) -> None:
        try:
            parts = urlsplit(self.url)
            is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            is_valid = False
        if not is_valid:
            # The URL is not quoted, since it may hold a password.
            raise ConfigError("The upstream must be an http:// or https:// URL, such as https://api.anthropic.com.")

    def choose(self, path: str, headers: Mapping[str, str]) -> "Upstream | None":
        """A `ChooseUpstream` that sends every request here."""
        return self

    def target(self, path: str, query: str) -> str:
        """The URL for a request. The scheme and the host are always the upstream's own."""
        parts = urlsplit(self.url)
        path = parts.path.rstrip("/") + path.removeprefix(self.base_path)
        return parts._replace(path=path, query="&".join(filter(None, [parts.query, query]))).geturl()


class _Provider(Upstream):
    """A server that the user has not named. It must not get a key, or a prompt, that was meant for another."""

    def choose(self, path: str, headers: Mapping[str, str]) -> Upstream | None:
        if is_for_a_cloud(path, headers):
            return None
        if has_a_google_key(headers) and self is not GEMINI:
            return None
        return self


ANTHROPIC = _Provider("https://api.anthropic.com")
OPENAI = _Provider("https://api.openai.com")
CHATGPT = _Provider("https://chatgpt.com/backend-api/codex", "/v1")
GEMINI = _Provider("https://generativelanguage.googleapis.com")

ChooseUpstream = Callable[[str, Mapping[str, str]], Upstream | None]
"""Takes a request's path, with its query, and its headers."""


def own_provider(path: str, headers: Mapping[str, str]) -> Upstream | None:
    """The provider whose API this request is written for. None if it does not show, so that no key goes astray."""
    if "anthropic-version" in headers or "x-api-key" in headers or path.startswith("/v1/messages"):
        return ANTHROPIC.choose(path, headers)
    if "x-goog-api-key" in headers or re.match(r"(/upload)?/v1(beta|alpha)/|/v1/models/[^/]+:[a-z]+[A-Z]", path):
        return GEMINI.choose(path, headers)
    is_openai = path.startswith(("/v1/chat/", "/v1/responses")) or "openai" in headers.get("user-agent", "").lower()
    if is_openai or "chatgpt-account-id" in headers:
        return openai_backend(path, headers)
    return None


def openai_backend(path: str, headers: Mapping[str, str]) -> Upstream | None:
    """A ChatGPT login is served by another backend than an API key is."""
    if "chatgpt-account-id" in headers:
        return CHATGPT.choose(path, headers)
    return OPENAI.choose(path, headers)
