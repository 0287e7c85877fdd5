"""A message as the caller gave it and as the model is shown it, with the calls and results in it.

Call ids cannot identify a result, since some providers repeat them. docs/architecture.md lists the hashes that do.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from masking import Result
from masking.files import files_edited, files_read
from masking.kept import Parts, parts_of
from masking.outcome import may_have_changed_files, outcome
from offload.references import is_stub_or_note
from stubble.formats.neutral import Block, Message, Role
from stubble.formats.plain import digest, dumps
from stubble.notes import ADDED_TEXT_OPENING, CALL_TOOL
from stubble.prompt.measure import ParsedMessage


@dataclass(frozen=True, slots=True)
class ToolCall:
    """`position` is its message's index in the history, and `index` its block's in that message."""

    key: str
    position: int
    index: int
    block: Block
    content: str = ""


@dataclass(eq=False)
class ToolResult:
    """A result's place in the history. `loose_key` is its content alone, for when the provider holds the history.

    Some agents send a result as the user's text. `rest` is what follows the result in that text, such as a new task.
    With `argument`, it stands for that text among its call's arguments, at which format version 2 made pointers.
    """

    key: str
    loose_key: str
    position: int
    index: int
    exchange: int
    block: Block
    call: ToolCall | None
    text_units: int = 0
    rest: str = ""
    argument: str = ""
    memo: Any = None
    content: str = field(init=False)

    def __post_init__(self) -> None:
        self.content = digest(self.call.content if self.call else "", self.loose_key)

    @property
    def place(self) -> tuple[int, int]:
        """Results sort by this as they stand in the history."""
        return self.position, self.index

    @property
    def by_program(self) -> bool:
        return self.block.by_program or bool(self.call and self.call.block.by_program)

    @cached_property
    def value(self) -> Result:
        """The result in the terms of the `masking` package."""
        block, tool, arguments = self.block, self.block.tool, None
        if self.call:
            tool, arguments = self.call.block.tool, self.call.block.arguments
        # Stubs and settings go by the tool that ran, and not by the one that a catalog passed the call through.
        if tool == CALL_TOOL and isinstance(arguments, dict) and isinstance(arguments.get("name"), str):
            tool, arguments = arguments["name"], arguments.get("arguments")
        status = block.failed, block.exit_code, block.stderr
        return Result(tool, arguments, block.text, *status, len(block.images), block.failure_is_flagged, block.refused)

    @cached_property
    def parts(self) -> Parts:
        """The tool's output, which may leave the prompt, and what came with it that must stay."""
        return parts_of(self.value)

    @cached_property
    def files_read(self) -> list[str]:
        return files_read(self.value)

    @cached_property
    def files_changed(self) -> list[str]:
        """The files that the call has edited, or may have."""
        paths = files_edited(self.value)
        if paths and may_have_changed_files(self.value):
            return paths
        return []

    @cached_property
    def surely_changed_files(self) -> bool:
        return bool(self.files_changed) and outcome(self.value, "edit") == "done"

    @property
    def with_attachments(self) -> Result:
        """The result with each of its documents as a further line of JSON."""
        return replace(self.value, text="\n".join(filter(None, [self.block.text, *map(dumps, self.block.attachments)])))


@dataclass(eq=False, slots=True)
class HistoryMessage:
    """One of the caller's messages. `prefix` is a hash of all the messages up to it.

    `keys` are those of its results, calls and thinking blocks: a decision names what it replaces by one of them.
    `reply` is a hash of the model's latest message, up to this one.
    """

    parsed: ParsedMessage
    position: int
    trail: str
    prefix: str
    exchange: int
    reply: str = ""
    fed_back: bool = False
    units_so_far: int = 0
    calls: list[ToolCall] = field(default_factory=list)
    results: list[ToolResult] = field(default_factory=list)
    written: list[ToolResult] = field(default_factory=list)
    keys: tuple[str, ...] = ()
    memo: Any = None

    @property
    def user_text(self) -> str | None:
        """What a person wrote in the message, or None if it is not a person's."""
        message = self.parsed.neutral
        if message.role != "user" or message.holds_state:
            return None
        results = {result.index for result in self.results}
        blocks = [block for index, block in enumerate(message.blocks) if index not in results]
        own = (added_text(message), joined_note(message))
        texts = [block.text for block in blocks if block.kind == "text" and not any(block is each for each in own)]
        if texts:
            return "\n".join(texts)
        if blocks and not results:  # A person may send an image alone.
            return ""
        return None


@dataclass(slots=True)
class PromptMessage:
    """One message of the prompt. Without an `original` it is stubble's own, and `position` is that of the next.

    `thinks` says whether it has any thinking. `thinking` holds the digests of the blocks that are still valid, and
    `units` leaves out the others, which the provider will drop.
    """

    parsed: ParsedMessage
    role: Role
    position: int
    original: HistoryMessage | None
    units: int
    results: Sequence[ToolResult] = ()
    thinking: tuple[str, ...] = ()
    thinks: bool = False
    compacts: bool = False
    by_program: bool = False

    @property
    def is_rewritten(self) -> bool:
        return not self.original or self.parsed is not self.original.parsed

    @property
    def starts_turn(self) -> bool:
        return self.role == "user" and not self.results


def joined_note(message: Message) -> Block | None:
    """The note that a cut added after the user's own words."""
    notes = (block for block in message.blocks[:0:-1] if block.kind == "text" and is_stub_or_note(block.text))
    return next(notes, None)


def added_text(message: Message) -> Block | None:
    """The reference material that a catalog added after the user's own words."""
    if message.role != "user":
        return None
    for block in message.blocks[1:]:
        if block.kind == "text" and block.text.startswith(ADDED_TEXT_OPENING):
            return block
    return None
