"""What a request's headers say of it: the name of its conversation, and whether it is a side request."""

from collections.abc import Mapping
from dataclasses import dataclass

from stubble.formats.plain import Json
from stubble.formats.streams import json_objects
from stubble.integrations.intercept.interceptor import NAME_HEADER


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
        turn = fields_in(headers.get("x-codex-turn-metadata"))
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


def fields_in(text: object) -> Json:
    """The JSON object that a client has written into a string. Empty if there is none."""
    if not isinstance(text, str):
        return {}
    return next(iter(json_objects(text)), {})
