"""Telling from a request's headers whose it is, and which of their conversations it belongs to."""

import base64
import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import unquote

from stubble.config import Config
from stubble.formats.plain import Json
from stubble.formats.streams import json_objects
from stubble.integrations.intercept.interceptor import NAME_HEADER
from stubble.ledger.ledger import Ledger
from stubble.stores import store_of

_KEY_HEADERS = ("x-api-key", "x-goog-api-key", "api-key")
_OWNER_CHARS = 16


@dataclass(frozen=True)
class Caller:
    """`parent` is the conversation that started a sub-agent. An aside is a side request or a compaction.

    `may_compact` is false for an aside that the client has labelled as something else.
    """

    conversation: str | None = None
    parent: str | None = None
    is_aside: bool = False
    may_compact: bool = True


def caller_of(headers: Mapping[str, str], body: Json) -> Caller:
    # Where a coding client does not label its requests, the tools tell: it offers none when it asks for a title.
    has_no_tools = not body.get("tools")
    if name := headers.get(NAME_HEADER):
        return Caller(name)
    if session := headers.get("x-claude-code-session-id"):
        return _claude_code_caller(session, headers, body)
    if thread := headers.get("thread-id"):
        turn = _fields(headers.get("x-codex-turn-metadata"))
        kind = turn.get("request_kind")
        is_aside = kind in ("compaction", "prewarm") or turn.get("thread_source") == "thread_title"
        return Caller(thread, headers.get("x-codex-parent-thread-id"), is_aside, kind == "compaction")
    if session := headers.get("x-opencode-session-id"):
        return Caller(session, headers.get("x-opencode-parent-session-id"), has_no_tools)
    is_aside = has_no_tools and headers.get("user-agent", "").startswith("GeminiCLI")
    # Gemini CLI also sends the history to choose a model and to look for loops, and asks for JSON when it does.
    return Caller(is_aside=is_aside, may_compact="responseMimeType" not in (body.get("generationConfig") or ()))


def _claude_code_caller(session: str, headers: Mapping[str, str], body: Json) -> Caller:
    if kind := headers.get("x-claude-code-request-class"):
        is_aside = kind in ("auxiliary", "compaction")
    else:  # It labels its requests only if it is told to.
        is_aside = not body.get("tools") and len(body["messages"]) == 1
    may_compact = kind == "compaction"
    agent = headers.get("x-claude-code-agent-id")
    if not agent:
        return Caller(session, None, is_aside, may_compact)
    if parent := headers.get("x-claude-code-parent-agent-id"):  # One sub-agent started another.
        return Caller(f"{session}/{agent}", f"{session}/{parent}", is_aside, may_compact)
    return Caller(f"{session}/{agent}", session, is_aside, may_compact)


def owner_of(headers: Mapping[str, str], query: Mapping[str, str], body: Json) -> str:
    """A prefix for conversation ids that keeps users apart. It is a one-way hash, and empty if there is no key."""
    keys = [*(headers.get(name) for name in _KEY_HEADERS), query.get("key"), _bearer(headers, body)]
    if not any(keys):
        return ""
    return hashlib.sha256(json.dumps(keys).encode()).hexdigest()[:_OWNER_CHARS] + "/"


def has_an_owner(conversation_id: str) -> bool:
    return bool(re.match(f"[0-9a-f]{{{_OWNER_CHARS}}}/", conversation_id))


def whole_id(name: str, owner: str, config: Config) -> str:
    """The id that a caller's name stands for. That may be a reply's header, which is a whole id, percent-encoded."""
    as_named, as_sent_back = owner + name, unquote(name)
    if as_sent_back == as_named or not as_sent_back.startswith(owner):
        return as_named
    if _is_stored(as_named, config):  # It began under an earlier release, or its name only looks encoded.
        return as_named
    if owner or _is_stored(as_sent_back, config):
        return as_sent_back
    return as_named


def _is_stored(conversation_id: str, config: Config) -> bool:
    return Ledger(store_of(config, conversation_id)).is_stored()


def _bearer(headers: Mapping[str, str], body: Json) -> object:
    """A login's token is replaced in mid-conversation, so the account stands in for it where the request names one."""
    token = headers.get("authorization", "").rpartition(" ")[2]
    if token.startswith("sk-ant-oat") or "oauth-" in headers.get("anthropic-beta", ""):
        metadata = body.get("metadata")
        if not isinstance(metadata, dict):
            metadata = {}
        return ["Claude login", _fields(metadata.get("user_id")).get("account_uuid")]
    claims, account = _jwt_claims(token), headers.get("chatgpt-account-id")
    if account or claims.get("sub"):  # A ChatGPT login, or any other JWT.
        return [account, claims.get("iss"), claims.get("sub")]
    return token


def _jwt_claims(token: str) -> Json:
    """The signature is not checked here. The provider does that, and answers a forged token with an error."""
    try:
        _, claims, _ = token.split(".")
        return _fields(base64.urlsafe_b64decode(claims + "==").decode())
    except ValueError:
        return {}


def _fields(text: object) -> Json:
    if not isinstance(text, str):
        return {}
    return next(iter(json_objects(text)), {})
