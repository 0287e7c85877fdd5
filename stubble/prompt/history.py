"""The caller's history, read once and then only checked for changes."""

import re
from collections.abc import Container, Sequence
from itertools import chain
from typing import Any

from stubble.errors import reading
from stubble.formats.neutral import Block
from stubble.formats.plain import Json, digest, plain
from stubble.prompt.measure import Meter, ParsedMessage
from stubble.prompt.messages import HistoryMessage, ToolCall, ToolResult
from stubble.prompt.pairing import call_by_id, call_by_name, observation_in
from stubble.prompt.sources import Sources, written_in

_OWN_HEADER = re.compile(r"\[[^\n]{1,2000} \| (?:masked,|full text:) ref=[0-9a-f]+")


class History:
    def __init__(self, meter: Meter) -> None:
        self.meter = meter
        self.messages: list[HistoryMessage] = []
        # Each gives the position of the first message that has it.
        self.trails = {"": 0}
        self.replies: dict[str, int] = {}
        self.by_content: dict[str, list[ToolResult | ToolCall]] = {}
        self.by_call_id: dict[str, list[ToolResult]] = {}
        self.last_compaction = 0
        self.revision = 0  # It goes up with every change other than growth.
        self.plain_messages: list[Json] = []
        self._snapshots: list[Json] = []
        self.sources = Sources()

    @property
    def last_input(self) -> HistoryMessage | None:
        """This leaves out a reply that the caller has only begun, since the next history holds it in another form."""
        return next(
            (message for message in reversed(self.messages) if message.parsed.neutral.role != "assistant"), None
        )

    @property
    def opening(self) -> str:
        """The first message of the dialogue, which tells an agent from its sub-agents."""
        dialogue = (message.parsed for message in self.messages if message.parsed.neutral.role == "user")
        return next((parsed.digest for parsed in dialogue if not parsed.neutral.holds_state), "")

    @property
    def is_fed_back(self) -> bool:
        """Whether it holds stubs or notes, as a prepared history does."""
        return bool(self.messages) and self.messages[-1].fed_back

    def span(self, upto: int) -> str:
        """A hash of the first `upto` messages. It includes the format, since a cut stores messages in that format."""
        return digest(self.meter.format.stored_name, self.messages[upto - 1].prefix)

    def update(self, messages: Sequence[Any], asked: Sequence[Block] = (), own_texts: Container[str] = ()) -> None:
        """Catch up with the caller's messages.

        `asked` are the calls of a reply that only the provider holds, and `own_texts` are stubble's stubs and previews.
        """
        # Comparing with copies notices an edit in place, and is quick because the copies share their strings.
        known = len(self.messages) if messages[: len(self.messages)] == self._snapshots else 0
        plain_messages, all_parsed, same = list(messages[:known]), [], len(self.messages)
        for position, neutral in enumerate(messages[known:], known):
            message = self.messages[position] if position < len(self.messages) else None
            is_same = message and neutral == message.parsed.snapshot
            parsed = (
                message.parsed
                if message and is_same
                else self._read(position, neutral, message.parsed if message else None)
            )
            all_parsed.append(parsed)
            plain_messages.append(neutral if is_same or neutral == parsed.snapshot else parsed.outgoing())
            if message and parsed.digest != message.parsed.digest:
                same = min(same, position)
            elif message and parsed is not message.parsed:
                message.parsed, message.memo, self._snapshots[position] = parsed, None, parsed.snapshot
                self.revision += 1
        self._truncate(min(same, len(messages)))
        for parsed in all_parsed[len(self.messages) - known :]:
            self._append(parsed, asked, own_texts)
        self.plain_messages = plain_messages

    def _truncate(self, length: int) -> None:
        if (removed := len(self.messages) - length) > 0:
            del self.messages[length:], self._snapshots[length:]
            self.revision += 1
            self.trails, self.replies, self.by_content, self.last_compaction = {"": 0}, {}, {}, 0
            self.by_call_id = {}
            for message in self.messages:
                self._index(message)
            self.sources.truncate(self.messages, removed)

    def _index(self, message: HistoryMessage) -> None:
        self.last_compaction = message.position if message.parsed.neutral.has("compaction") else self.last_compaction
        self.trails.setdefault(message.trail, message.position)
        self.replies.setdefault(message.reply, message.position)
        for each in chain[ToolResult | ToolCall](message.calls, message.results, message.written):
            self.by_content.setdefault(each.content, []).append(each)
        for result in message.results:
            self.by_call_id.setdefault(result.block.call_id, []).append(result)

    def _read(self, position: int, message: Any, known: ParsedMessage | None) -> ParsedMessage:
        with reading(f"Message {position}"):
            snapshot = plain(message)
            return known if known and snapshot == known.snapshot else self.meter.parse(snapshot)

    def _append(self, parsed: ParsedMessage, asked: Sequence[Block], own_texts: Container[str]) -> None:
        last = self.messages[-1] if self.messages else HistoryMessage(parsed, -1, "", "", 0)
        blocks = list(zip(parsed.neutral.blocks, parsed.block_digests, strict=True))
        message = HistoryMessage(
            parsed, last.position + 1, last.trail, digest(last.prefix, parsed.digest), last.exchange, last.reply
        )
        message.fed_back = last.fed_back or any(_OWN_HEADER.match(block.text) for block, _ in blocks)
        if parsed.neutral.role == "assistant":
            said = [block_digest for block, block_digest in blocks if block.kind != "thinking"]
            message.trail = digest(last.trail, *said) if said else last.trail
            message.reply = digest(*said) if said else last.reply
            message.exchange += last.parsed.neutral.role != "assistant"
        self.messages.append(message)
        self._snapshots.append(parsed.snapshot)
        for index, (block, block_digest) in enumerate(blocks):
            if block.kind == "call":
                key = digest(message.trail, block_digest, str(len(message.calls)))
                message.calls.append(ToolCall(key, message.position, index, block, block_digest))
            elif block.kind == "result":
                if block.tool or block.called:
                    call, ordinal = call_by_name(self.messages, block), index
                else:
                    call, ordinal = call_by_id(self.messages, block.call_id, asked)
                key = digest(message.trail, block_digest, str(ordinal))
                message.results.append(
                    ToolResult(key, block_digest, message.position, index, message.exchange, block, call)
                )
        if observation := observation_in(message, last, self.meter.observations, own_texts):
            message.results.append(observation)
        message.written = written_in(message)
        self.sources.add(message)
        message.keys = (
            *(call.key for call in message.calls),
            *(key for result in message.results for key in (result.key, result.loose_key)),
            *(block_digest for block, block_digest in blocks if block.kind == "thinking"),
        )
        # A history that turns out to be fed back changes which decisions apply.
        self.revision += message.fed_back != last.fed_back
        unseen = sum(parsed.block_units[result.index] for result in message.results if result.by_program)
        message.units_so_far = last.units_so_far + parsed.units - unseen
        self._index(message)
