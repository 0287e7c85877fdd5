"""pi's sessions: rows that form a tree, in which a fork is a rewind. Calls on abandoned branches were paid for too."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any, NamedTuple

from pydantic import BaseModel
from pydantic.alias_generators import to_camel

from stubble.formats.plain import Json
from stubble.replay.readers.recorder import Count, Counts, Recorder, assistant, result, said, tool_call
from stubble.replay.readers.source import Record, Source
from stubble.replay.transcript import Transcript


class _Usage(BaseModel, alias_generator=to_camel):
    input: Count = 0
    output: Count = 0
    cache_read: Count = 0
    cache_write: Count = 0

    @property
    def counts(self) -> Counts:
        return Counts.from_parts(self.input, self.cache_read, self.cache_write, self.output)


class _Message(BaseModel, alias_generator=to_camel):
    role: str
    content: str | list[Json] = ""
    model: str | None = None
    usage: _Usage = _Usage()
    tool_call_id: str = ""
    command: str = ""
    output: str = ""
    exclude_from_context: bool | None = None

    def as_sent(self) -> Json | None:
        """None for what the model was never shown, and for the empty reply that a failed request leaves."""
        match self.role:
            case "assistant" if self.content:
                if isinstance(self.content, str):
                    return assistant(self.content)
                blocks = [block for block in self.content if block["type"] == "toolCall"]
                calls = [tool_call(block["id"], block["name"], block.get("arguments")) for block in blocks]
                return assistant(self.content, calls)
            case "toolResult":
                return result(self.tool_call_id, self.content)
            case "bashExecution" if not self.exclude_from_context:
                return said("user", f"Ran `{self.command}`\n```\n{self.output}\n```")
        if self.content:
            return said("user", self.content)
        return None


class _Row(BaseModel, alias_generator=to_camel):
    type: str
    timestamp: datetime
    id: str | None = None
    parent_id: str | None = None
    message: _Message | None = None
    summary: str | None = None
    content: str | list[Json] | None = None
    first_kept_entry_id: str | None = None
    first_kept_entry_index: int | None = None

    def as_sent(self) -> Json | None:
        if self.message:
            return self.message.as_sent()
        if content := self.summary or self.content:
            return said("user", content)
        return None


class _Node(NamedTuple):
    row: _Row
    position: int
    parent: "_Node | None"
    message: Json | None


def recognises(value: Any) -> bool:
    match value:
        case {"type": "session", "id": _} | {"type": "message", "parentId": _, "message": {"role": _}}:
            return True
    return False


def read(records: Iterable[Record], source: Source) -> Iterator[Transcript]:
    recorder = Recorder()
    nodes: dict[str | None, _Node] = {}
    last: _Node | None = None
    for position, (line, value) in enumerate(records):
        with source.skipping(line):
            row = _Row.model_validate(value)
            if row.parent_id:  # If the parent was on a damaged line, the row follows the last one.
                parent = nodes.get(row.parent_id, last)
            elif "parentId" in value:  # It is a root.
                parent = None
            else:  # Version 1 has no ids.
                parent = last
            node = _Node(row, position, parent, row.as_sent())
            if row.type == "compaction":
                recorder.restart(_history_at(node))
            else:
                if parent is not last:
                    recorder.restart(_history_at(parent))
                _record(node, recorder)
            nodes[row.id] = last = node
    yield recorder.transcript(str(source.path))


def _record(node: _Node, recorder: Recorder) -> None:
    at = node.row.timestamp
    logged = node.row.message
    if node.message and logged and logged.role == "assistant":
        recorder.reply(node.message, logged.model, at, logged.usage.counts)
    elif node.message:
        recorder.add(node.message, at)


def _history_at(node: _Node | None) -> list[Json]:
    """The messages on the way from the root. The latest compaction's summary replaces those before its first kept."""
    newest_first: list[Json | None] = []
    compaction: _Node | None = None
    while node:
        if node.row.type == "compaction":
            compaction = compaction or node
        else:
            newest_first.append(node.message)
        if compaction and _is_first_kept(node, compaction.row):
            break
        node = node.parent
    if compaction:
        newest_first.append(compaction.message)
    return [message for message in reversed(newest_first) if message]


def _is_first_kept(node: _Node, compaction: _Row) -> bool:
    if compaction.first_kept_entry_id:
        return node.row.id == compaction.first_kept_entry_id
    return compaction.first_kept_entry_index in (None, node.position)
