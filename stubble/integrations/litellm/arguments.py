"""Finds the request among the keyword arguments of a LiteLLM call, and writes the prepared request back."""

from dataclasses import replace
from typing import Any, cast

from cachestake import unmarked
from stubble.errors import reading
from stubble.formats import FormatName, format_named
from stubble.formats.anthropic_options import BETA_HEADER, with_betas
from stubble.formats.claude import thinking_behind_gateway
from stubble.formats.neutral import Envelope
from stubble.formats.plain import Json
from stubble.integrations.intercept.interceptor import NAME_HEADER, Outgoing, header

# The other arguments hold keys, clients and LiteLLM's bookkeeping, or settings that do not concern stubble.
_REQUEST_FIELDS = {
    *("model", "messages", "input", "system", "instructions", "tools", "tool_choice", "thinking", "reasoning"),
    *("max_tokens", "max_completion_tokens", "max_output_tokens", "previous_response_id", "conversation"),
    *("cache_control", "context_management", "prompt_cache_key", "prompt_cache_options", "extra_headers"),
}
# LiteLLM refuses the parameter for some other providers of the same models, such as Bedrock.
_PROVIDERS_WITH_CACHE_KEY = ("openai", "azure", "openrouter")


def unnamed(arguments: Json) -> tuple[Json, str | None]:
    """The arguments without the header that names the conversation, and the name."""
    headers = arguments.get("extra_headers") or {}
    if name := header(headers, NAME_HEADER):
        others = {key: value for key, value in headers.items() if key.lower() != NAME_HEADER}
        return arguments | {"extra_headers": others}, name
    return arguments, header((arguments.get("proxy_server_request") or {}).get("headers") or {}, NAME_HEADER)


def request_in(arguments: Json) -> Json:
    fields = arguments | (arguments.get("extra_body") or {})
    return {name: value for name, value in fields.items() if name in _REQUEST_FIELDS and value is not None}


def envelope_of(arguments: Json, format: FormatName) -> Envelope | None:
    """Only on the way to Anthropic's own API is LiteLLM sure to pass on the betas that stubble may ask for."""
    if format != "anthropic" or _provider(arguments) == "anthropic":
        return None
    with reading("The request"):
        envelope = format_named(format).envelope(request_in(arguments))
    return replace(envelope, thinking=thinking_behind_gateway(envelope.model), takes_server_edits=False)


def with_request(arguments: Json, outgoing: Outgoing) -> Json:
    request, headers = outgoing
    given, extra_body = request_in(arguments), arguments.get("extra_body") or {}
    changes = {name: value for name, value in request.items() if value is not given.get(name)}
    if _provider(arguments) not in _PROVIDERS_WITH_CACHE_KEY:
        changes.pop("prompt_cache_key", None)
    if "messages" in changes:
        changes["messages"] = list(map(_with_marker_on_message, changes["messages"]))
    if in_extra_body := {name: changes.pop(name) for name in extra_body if name in changes}:
        changes["extra_body"] = extra_body | in_extra_body
    if headers:
        changes["extra_headers"] = headers
    # The proxy server keeps its client's betas apart, and lets them replace any others.
    if (betas := headers.get(BETA_HEADER)) and (scoped := arguments.get("provider_specific_header")):
        if isinstance(scoped, dict):
            scoped = [scoped]
        changes["provider_specific_header"] = [with_betas(entry, betas.split(",")) for entry in scoped]
    return arguments | changes


def _with_marker_on_message(message: Any) -> Any:
    """LiteLLM would put the marker of a tool message's part inside the result, where Anthropic rejects it."""
    is_result = isinstance(message, dict) and message["role"] == "tool"
    if not is_result or not isinstance(parts := message["content"], list):
        return message
    marker = next((part["cache_control"] for part in parts if "cache_control" in part), None)
    if not marker:
        return message
    return message | {"content": unmarked(message)["content"], "cache_control": marker}


def _provider(arguments: Json) -> str:
    model: str = arguments["model"]
    prefix, slash, _ = model.partition("/")
    if provider := arguments.get("custom_llm_provider"):
        return cast(str, provider)
    if slash:
        return prefix
    # Without a prefix, LiteLLM sends Claude and GPT models to their makers. No other name matters here.
    if prefix.startswith("claude"):
        return "anthropic"
    return "openai"
