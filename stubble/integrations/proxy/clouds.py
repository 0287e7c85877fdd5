"""Telling a request for Azure, Vertex AI or Bedrock, which speak the providers' APIs but have keys of their own."""

import re
from collections.abc import Mapping

from stubble.integrations.proxy.tokens import bearer_token, jwt_payload

_TARGET = re.compile(
    r"^(/v1)?/(openai|anthropic)/|^/deployments/|[?&]api-version="  # Azure
    r"|/projects/[^/]+/locations/|/publishers/|:(raw|streamRaw)Predict"  # Vertex AI
    r"|^(/v1)?/model/"  # Bedrock
)
_HEADERS = ("api-key", "ocp-apim-subscription-key", "x-amz-date")
_SDK = re.compile(r"(Async)?(AzureOpenAI|Anthropic(Foundry|Vertex|Bedrock))")
# A plain SDK can be given one of these keys, and then nothing else shows whose it is.
_KEY = re.compile(
    r"[0-9a-f]{32}$|\w{52}JQQJ"  # Azure
    r"|ABSK|bedrock-api-key-"
)
_MICROSOFT_ISSUER = re.compile(rb'"iss": ?"[^"]*(sts\.windows\.net|microsoftonline)')
_GOOGLE_KEYS = ("ya29.", "AIza", "AQ.")


def is_for_a_cloud(target: str, headers: Mapping[str, str]) -> bool:
    """`target` is the request's path, with its query."""
    if _TARGET.search(target) or any(name in headers for name in _HEADERS):
        return True
    if _SDK.match(headers.get("user-agent", "")):
        return True
    return any(_KEY.match(key) or _MICROSOFT_ISSUER.search(jwt_payload(key)) for key in _keys(headers))


def has_a_google_key(headers: Mapping[str, str]) -> bool:
    """Vertex AI and the Gemini API take the same kinds."""
    return "x-goog-api-key" in headers or any(key.startswith(_GOOGLE_KEYS) for key in _keys(headers))


def _keys(headers: Mapping[str, str]) -> list[str]:
    return [bearer_token(headers), headers.get("x-api-key", "")]
