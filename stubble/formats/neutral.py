"""A request and a response in terms that belong to no provider."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from stubble.formats.plain import Json
from stubble.models import Terms

Role = Literal["system", "user", "assistant"]

ThinkingControl = Literal["on", "unset", "unavailable", "automatic", "caller-drops", "caller-refuses"]
"""How a request stands toward dropping invalid thinking on the server.

"on" and "unset" follow its thinking parameter. "unavailable" cannot ask for it, and "automatic" need not. The last two
are the caller's own `block_binding`.
"""


@dataclass(frozen=True, slots=True)
class Block:
    """`images` are data URLs that can be stored with a result. `opaque` is what stubble counts but leaves alone.

    `attachments` are the documents and search results within `opaque`, which can be stored if there is no other way to
    fit. `by_program` marks a call that running code made: neither it nor its result enters the model's context.
    `called` is the tool that a result names, in a format where the result or its call may have no id.
    `failure_is_flagged` says that the format has a flag for `failed`, so that its absence means something.
    `identity` is the block as format version 1 read it, where that differs, since stored keys are digests of that.
    """

    kind: Literal["text", "thinking", "call", "result", "compaction", "other"]
    text: str = ""
    call_id: str = ""
    tool: str = ""
    arguments: Any = None
    images: tuple[str, ...] = ()
    opaque: Any = None
    failed: bool = False
    exit_code: int | None = None
    stderr: str | None = None
    attachments: tuple[Json, ...] = ()
    by_program: bool = False
    called: str = ""
    failure_is_flagged: bool = False
    refused: bool = False
    identity: "Block | None" = None


@dataclass(frozen=True, slots=True)
class Message:
    """`needs` says what must come earlier for this message to be valid: its server tool's call, or its reasoning.

    A cut may take talk, but not a message that `holds_state`, such as a tool's definition or anything that the format
    does not know. `extras` are fields beside the blocks, which are counted and archived but never changed. `acts_as`
    is the role that the message plays in the prompt, where that is not the one in its stored keys.
    """

    role: Role
    blocks: Sequence[Block]
    needs: Literal["call", "thinking", None] = None
    holds_state: bool = False
    extras: Sequence[Block] = ()
    acts_as: Role | None = None

    def has(self, kind: str) -> bool:
        return any(block.kind == kind for block in self.blocks)


Replaced = Literal["text", "text and images", "text and attachments", "text, images and attachments", "arguments"]


class Change(NamedTuple):
    """New text in place of some parts of a result, new arguments for a call, or the removal of a block."""

    of: Literal[Replaced, "block"]
    value: Any = None


Changes = Mapping[int, Change]
REMOVAL = Change("block")


@dataclass(frozen=True)
class Envelope:
    """A request apart from its messages' content.

    With `server_history` the provider holds the conversation, and with `continues` the request is only its new part.
    It names that history by `previous_response` or `server_conversation`. `server_edits` are the ways to make room that
    the caller has asked the server for, and `takes_server_edits` says whether stubble may ask for its own.
    `from_framework` says that a framework will write the real request, and carries only some changes over to it.
    `relayed` says that the request is a client's own, which the proxy passes on.
    `had_notice` says that a request with the same first message was given stubble's notice.
    `project` is the root folder of the client's project, if the proxy knows it. With `single_user` the proxy serves
    one person's coding client. `may_read` says whether the caller may copy from the conversation with a given id.
    """

    model: str
    messages: Sequence[Any]
    tools: Mapping[str, Json] = field(default_factory=dict)
    system: Sequence[Block] = ()
    max_output: int | None = None
    thinking: ThinkingControl = "unavailable"
    server_history: bool = False
    continues: bool = False
    server_edits: frozenset[Literal["clearing", "compaction"]] = frozenset()
    takes_server_edits: bool = False
    previous_response: str | None = None
    server_conversation: str | None = None
    cache_seconds: int | None = None
    from_framework: bool = False
    relayed: bool = False
    had_notice: bool = False
    project: str = ""
    single_user: bool = False
    may_read: Callable[[str], bool] | None = None

    @property
    def deferred_tools(self) -> set[str]:
        """The tools that the model is shown only once it has searched for them."""
        return {name for name, tool in self.tools.items() if tool.get("defer_loading")}


class ServerEditing(NamedTuple):
    """What stubble asks of a server that clears old results itself."""

    trigger: int
    keep: int
    clear_at_least: int
    exclude_tools: Sequence[str]
    clear_tool_inputs: Sequence[str]
    thinks: bool
    compact_at: int | None
    instructions: str


@dataclass(frozen=True)
class SideUsage:
    """What a model other than the one that answered used within a request: an advisor, or one that declined.

    `input_tokens` includes cached ones. An empty `model` is the one that the request named.
    """

    model: str
    input_tokens: int
    cache_read: int
    cache_write: int
    cache_write_1h: int
    output_tokens: int


@dataclass(frozen=True)
class Usage:
    """What a response says of its request. `prompt_tokens` includes cached ones, and is 0 where it cannot be told.

    `billed_tokens` adds the input of any compaction or server tool that ran within the request. `calls` are those of
    the reply, in the formats whose provider can hold the history. What `other_models` used is in no other figure.
    """

    prompt_tokens: int = 0
    billed_tokens: int = 0
    cache_read: int = 0
    cache_write: int = 0
    output_tokens: int = 0
    calls: Sequence[Block] = ()
    thinking_dropped: int = 0
    applied_edits: Sequence[Json] = ()
    cache_write_1h: int | None = None  # None if the provider does not say how long its entries last.
    cache_write_12h: int | None = None
    terms: Terms = field(default_factory=Terms)
    other_models: tuple[SideUsage, ...] = ()
