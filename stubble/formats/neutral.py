"""A request and a response in terms that belong to no provider."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from stubble.formats.plain import Json

Role = Literal["system", "user", "assistant"]

ThinkingControl = Literal["on", "unset", "unavailable", "automatic", "caller-drops", "caller-refuses"]
"""How a request stands toward dropping invalid thinking on the server.

"on" and "unset" follow its thinking parameter. "unavailable" cannot ask for it, and "automatic" need not. The last two
are the caller's own `block_binding`.
"""


@dataclass(frozen=True, slots=True)
class Block:
    """`images` are data URLs that can be stored with a result. `opaque` is what stubble counts but leaves alone."""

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


@dataclass(frozen=True, slots=True)
class Message:
    """`needs` says what must come earlier for this message to be valid: its server tool's call, or its reasoning."""

    role: Role
    blocks: Sequence[Block]
    needs: Literal["call", "thinking", None] = None

    def has(self, kind: str) -> bool:
        return any(block.kind == kind for block in self.blocks)


class Change(NamedTuple):
    """New text for a result, in place of its text or its "text and images"; new "arguments"; or the block's removal."""

    of: Literal["text", "text and images", "arguments", "block"]
    value: Any = None


Changes = Mapping[int, Change]
REMOVAL = Change("block")


@dataclass(frozen=True)
class Envelope:
    """A request apart from its messages' content.

    With `server_history` the provider holds the conversation, and with `continues` the request is only its new part.
    It names that history by `previous_response` or `server_conversation`. `server_edits` are the ways to make room that
    the caller has asked the server for, and `takes_server_edits` says whether stubble may ask for its own.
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
class Usage:
    """What a response says of its request. `prompt_tokens` includes cached ones, and is 0 where it cannot be told.

    `billed_tokens` adds the input of any compaction or server tool that ran within the request. `calls` are those of
    the reply, in the formats whose provider can hold the history.
    """

    prompt_tokens: int = 0
    billed_tokens: int = 0
    cache_read: int = 0
    cache_write: int = 0
    output_tokens: int = 0
    calls: Sequence[Block] = ()
    thinking_dropped: int = 0
    applied_edits: Sequence[Json] = ()
