"""A framework's history, split into pieces and put together as a request that `prepare` can read.

A framework writes the real request itself, so this one is never sent. It is in Anthropic's format whatever the model,
because that format has a block for everything that stubble acts on. Each block carries its piece's number, by which the
outcome finds its way back to the framework's own object, so no field has to survive a translation.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby, takewhile
from typing import Any, Generic, NamedTuple, TypeVar

from cachestake import Ttl
from offload.former_tool import FORMER_DESCRIPTION
from stubble.conversation import Conversation
from stubble.formats import format_named
from stubble.formats.anthropic_options import BETA_HEADER
from stubble.formats.neutral import Role
from stubble.formats.parts import split_data_url
from stubble.formats.plain import Json
from stubble.models import model_facts
from stubble.report import Prepared

Source = TypeVar("Source")

_NUMBER = "piece"
# What ties a block to a server tool's call, which a cut must not come between.
_LINKS = ("id", "caller", "tool_use_id")


class Piece(NamedTuple, Generic[Source]):
    """One block of the history. `source` says where the framework keeps it."""

    source: Source
    role: Role
    block: Json


@dataclass(slots=True)
class Shown(Generic[Source]):
    """A piece that stays, with whatever changed in it. Without a `source` it is a message of stubble's own.

    `tool` is the new name of a call that goes through `call_tool`, and of its result.
    """

    source: Source | None
    role: Role
    text: str | None = None
    keeps_images: bool = True
    arguments: Any = None
    marker: Ttl | None = None
    tool: str | None = None


@dataclass(frozen=True)
class Target:
    """Where the request is going. `anthropic` holds its settings if that is Anthropic's own API, and is else None."""

    model: str
    tools: Sequence[Json]
    max_tokens: int | None = None
    anthropic: Json | None = None
    server_history: bool = False


@dataclass(frozen=True)
class Outcome(Generic[Source]):
    """`betas` and `body` are the headers and fields to add, if the request goes to Anthropic's own API.

    `withheld` names the tools that are to be left out of the request, since the model finds them in a catalog.
    `has_former_tool` says that the retrieval tool must have the definition that the conversation began with.
    """

    prepared: Prepared
    shown: list[Shown[Source]]
    tools_marker: Ttl | None = None
    betas: list[str] = field(default_factory=list)
    body: Json = field(default_factory=dict)
    withheld: frozenset[str] = frozenset()
    has_former_tool: bool = False

    def changes_nothing(self, conversation: Conversation) -> bool:
        return conversation.mode != "on" and not conversation.catalog and not self.has_former_tool


def prepare(conversation: Conversation, pieces: Sequence[Piece[Source]], target: Target) -> Outcome[Source]:
    numbered = [(piece.role, {**piece.block, _NUMBER: number}) for number, piece in enumerate(pieces)]
    system = [block for _, block in takewhile(lambda each: each[0] == "system", numbered)]
    runs = groupby(numbered[len(system) :], key=lambda each: each[0])
    messages = [{"role": role, "content": [block for _, block in run]} for role, run in runs]
    request: Json = {"model": target.model, "max_tokens": target.max_tokens, "tools": target.tools, "system": system}
    is_claude = model_facts(target.model, conversation.config.models).family == "claude"
    settings: Json = {}
    if target.anthropic is not None:
        settings = {"thinking": None, **target.anthropic}
    elif not is_claude:
        # Other models cache the end of the prompt unasked, which this format spells as a top-level marker.
        settings = {"cache_control": {"type": "ephemeral"}}
    request |= {"messages": messages, "extra_body": settings}
    envelope = format_named("anthropic").envelope(request)
    if target.anthropic is None:
        envelope = replace(envelope, takes_server_edits=False)
        if is_claude:  # Only Anthropic's API can be asked to drop Claude's invalid thinking.
            envelope = replace(envelope, thinking="unavailable")
        else:  # Other models drop theirs by themselves.
            envelope = replace(envelope, thinking="caller-drops")
    if target.server_history:
        envelope = replace(envelope, server_history=True, takes_server_edits=False)
    prepared = conversation.prepare(request, envelope=envelope)
    sent = prepared.request
    betas = []
    if "extra_headers" in sent:
        betas = sent["extra_headers"][BETA_HEADER].split(",")
    own_markers = (marker for marker in prepared.report.markers if marker.reason != "caller")
    return Outcome(
        prepared,
        shown=list(_shown([{"role": "system", "content": sent["system"]}, *sent["messages"]], pieces)),
        tools_marker=next((marker.ttl for marker in own_markers if marker.section == "tools"), None),
        betas=betas,
        body={name: value for name, value in sent["extra_body"].items() if value != settings.get(name)},
        withheld=withheld_tools(request, sent),
        has_former_tool=has_former_tool(sent),
    )


def by_message(shown: Iterable[Shown[Source]], number_of: Callable[[Source], int]) -> list[list[Shown[Source]]]:
    """The pieces of each message that stays. A message of stubble's own is always one piece."""
    messages: list[list[Shown[Source]]] = []
    last: Source | None = None
    for each in shown:
        if each.source and last and number_of(each.source) == number_of(last):
            messages[-1].append(each)
        else:
            messages.append([each])
        last = each.source
    return messages


def withheld_tools(request: Json, sent: Json) -> frozenset[str]:
    return frozenset(tool["name"] for tool in request["tools"]) - {tool["name"] for tool in sent.get("tools", ())}


def has_former_tool(sent: Json) -> bool:
    return any(tool.get("description") == FORMER_DESCRIPTION for tool in sent.get("tools", ()))


def text(value: str) -> Json:
    return {"type": "text", "text": value}


def image(data_url: str) -> Json:
    media_type, data = split_data_url(data_url)
    return {"type": "image", "source": {"type": "base64", "media_type": media_type, "data": data}}


def thinking(summary: str | None, seal: str | None) -> Json:
    return {"type": "thinking", "thinking": summary, "signature": seal}


def compaction(summary: str | None) -> Json:
    """Some providers give a summary only in encrypted form, and an empty block would mean a failed compaction."""
    return {"type": "compaction", "content": summary or "encrypted"}


def call(call_id: str | None, tool: str, arguments: Any) -> Json:
    return {"type": "tool_use", "id": call_id or "", "name": tool, "input": arguments}


def result(call_id: str, content: list[Json], *, failed: bool = False, refused: bool = False) -> Json:
    """`refused` says that a person turned the call down, which its text may not tell."""
    block = {"type": "tool_result", "tool_use_id": call_id, "content": content, "is_error": failed}
    if refused:
        block["status"] = "refused"
    return block


def other(value: Json) -> Json:
    """A block that stubble counts and never changes. It poses as a document so that it can take a marker."""
    links = {name: value[name] for name in _LINKS if name in value}
    return {"type": "document", "value": value, **links}


def tool(name: str, description: str | None, schema: Json | None) -> Json:
    return {"name": name, "description": description, "input_schema": schema}


def _shown(messages: Sequence[Json], pieces: Sequence[Piece[Source]]) -> Iterator[Shown[Source]]:
    last_input: Shown[Source] | None = None
    renamed: dict[str, str | None] = {}
    for message in messages:
        for block in message["content"]:
            if _NUMBER in block:
                piece = pieces[block[_NUMBER]]
                shown, was_marked = _compared(piece, block), "cache_control" in piece.block
                if block["type"] == "tool_use":
                    renamed[block["id"]] = shown.tool
                elif block["type"] == "tool_result":
                    shown.tool = renamed.get(block["tool_use_id"])
            else:
                shown, was_marked = Shown(None, message["role"], block["text"]), False
            # Frameworks drop a marker that is set on a reply, so it goes on the input ahead of that.
            if shown.role != "assistant":
                last_input = shown
            if last_input and not was_marked and "cache_control" in block:
                last_input.marker = last_input.marker or block["cache_control"].get("ttl", "5m")
            yield shown


def _compared(piece: Piece[Source], block: Json) -> Shown[Source]:
    shown = Shown(piece.source, piece.role)
    if block["type"] == "tool_use" and block["name"] != piece.block["name"]:
        shown.tool = block["name"]
    if block["type"] == "tool_use" and block["input"] != piece.block["input"]:
        shown.arguments = block["input"]
    elif block["type"] == "text" and block["text"] != piece.block["text"]:
        shown.text = block["text"]
    elif block["type"] == "tool_result" and block["content"] != piece.block["content"]:
        shown.text = next(part["text"] for part in block["content"] if part["type"] == "text")
        shown.keeps_images = any(part["type"] == "image" for part in block["content"])
    return shown
