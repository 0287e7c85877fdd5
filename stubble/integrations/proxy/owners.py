"""Keeping a proxy's callers apart. The ids of each one's conversations start with a hash of its key."""

import hashlib
import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from urllib.parse import unquote

from stubble.formats.plain import Json
from stubble.integrations.intercept.links import STORE_PREFIX
from stubble.integrations.proxy.callers import fields_in
from stubble.integrations.proxy.tokens import bearer_token, jwt_payload

_KEY_HEADERS = ("x-api-key", "x-goog-api-key", "api-key")
_HASH_CHARS = 16
# The ids of callers with no key have no prefix. So these, which are not theirs, have to be kept from them.
_NOT_FOR_THE_KEYLESS = re.compile(f"[0-9a-f]{{{_HASH_CHARS}}}/|{STORE_PREFIX}")
_KEYLESS_PREFIX = "no-key/"


@dataclass(frozen=True)
class Owner:
    """`prefix` is empty for a caller with no key, and where the proxy does not keep its callers apart."""

    prefix: str = ""
    owns_all: bool = False

    def owns(self, conversation_id: str) -> bool:
        if self.prefix or self.owns_all:
            return conversation_id.startswith(self.prefix)
        return not _NOT_FOR_THE_KEYLESS.match(conversation_id)

    def confined(self, conversation_id: str) -> str:
        """The id if it is this owner's, and otherwise one of its own in its place."""
        if self.owns(conversation_id):
            return conversation_id
        return (self.prefix or _KEYLESS_PREFIX) + conversation_id

    def id_for(self, name: str, exists: Callable[[str], bool]) -> str:
        """The id that a name stands for. The name may be a reply's header, which is a whole id, percent-encoded."""
        as_named, as_sent_back = self.confined(self.prefix + name), self.confined(unquote(name))
        if as_sent_back == as_named or not unquote(name).startswith(self.prefix):
            return as_named
        if exists(as_named):  # It began under an earlier release, or its name only looks encoded.
            return as_named
        if self.prefix or exists(as_sent_back):
            return as_sent_back
        return as_named


def owner_of(headers: Mapping[str, str], query: Mapping[str, str], body: Json) -> Owner:
    keys = [*(headers.get(name) for name in _KEY_HEADERS), query.get("key"), _bearer(headers, body)]
    if not any(keys):
        return Owner()
    return Owner(hashlib.sha256(json.dumps(keys).encode()).hexdigest()[:_HASH_CHARS] + "/")


def is_claude_login(headers: Mapping[str, str]) -> bool:
    return bearer_token(headers).startswith("sk-ant-oat") or "oauth-" in headers.get("anthropic-beta", "")


def _bearer(headers: Mapping[str, str], body: Json) -> object:
    """A login's token is replaced in mid-conversation, so the account stands in for it where the request names one."""
    if is_claude_login(headers):
        metadata = body.get("metadata")
        if not isinstance(metadata, dict):
            metadata = {}
        return ["Claude login", fields_in(metadata.get("user_id")).get("account_uuid")]
    claims, account = _jwt_claims(bearer_token(headers)), headers.get("chatgpt-account-id")
    if account or claims.get("sub"):  # A ChatGPT login, or any other JWT.
        return [account, claims.get("iss"), claims.get("sub")]
    return bearer_token(headers)


def _jwt_claims(token: str) -> Json:
    try:
        return fields_in(jwt_payload(token).decode())
    except UnicodeDecodeError:
        return {}
