"""The caller's history, read once and then only checked for changes."""

import re
from collections.abc import Container, Sequence
from itertools import chain
from typing import Any

from stubble.errors import reading
from stubble.formats.neutral import Block
from stubble.formats.plain import Json, digest, plain
from stubble.prompt.entries import Call, Entry, Slot
from stubble.prompt.measure import Meter, ParsedMessage
from stubble.prompt.pairing import call_by_id, call_by_name, observation_in
from stubble.prompt.sources import Sources, written_in

_OWN_HEADER = re.compile(r"\[[^\n]{1,2000} \| (?:masked,|full text:) ref=[0-9a-f]+")


class History:
    def __init__(self, meter: Meter) -> None:
        self.meter = meter
        self.entries: list[Entry] = []
        # Each gives the position of the first message that has it.
        self.trails = {"": 0}
        self.replies: dict[str, int] = {}
        self.by_content: dict[str, list[Slot | Call]] = {}
        self.by_call_id: dict[str, list[Slot]] = {}
        self.last_compaction = 0
        self.revision = 0  # It goes up with every change other than growth.
        self.plain_messages: list[Json] = []
        self._snapshots: list[Json] = []
        self.sources = Sources()

    @property
    def last_input(self) -> Entry | None:
        """This leaves out a reply that the caller has only begun, since the next history holds it in another form."""
        return next((entry for entry in reversed(self.entries) if entry.parsed.message.role != "assistant"), None)

    @property
    def opening(self) -> str:
        """The first message of the dialogue, which tells an agent from its sub-agents."""
        dialogue = (entry.parsed for entry in self.entries if entry.parsed.message.role == "user")
        return next((parsed.digest for parsed in dialogue if not parsed.message.holds_state), "")

    @property
    def is_fed_back(self) -> bool:
        """Whether it holds stubs or notes, as a prepared history does."""
        return bool(self.entries) and self.entries[-1].fed_back

    def span(self, upto: int) -> str:
        """A hash of the first `upto` messages. It includes the format, since a cut stores messages in that format."""
        return digest(self.meter.format.stored_name, self.entries[upto - 1].prefix)

    def update(self, messages: Sequence[Any], asked: Sequence[Block] = (), own_texts: Container[str] = ()) -> None:
        """Catch up with the caller's messages.

        `asked` are the calls of a reply that only the provider holds, and `own_texts` are stubble's stubs and previews.
        """
        # Comparing with copies notices an edit in place, and is quick because the copies share their strings.
        known = len(self.entries) if messages[: len(self.entries)] == self._snapshots else 0
        plain_messages, all_parsed, same = list(messages[:known]), [], len(self.entries)
        for position, message in enumerate(messages[known:], known):
            entry = self.entries[position] if position < len(self.entries) else None
            is_same = entry and message == entry.parsed.snapshot
            parsed = (
                entry.parsed if entry and is_same else self._read(position, message, entry.parsed if entry else None)
            )
            all_parsed.append(parsed)
            plain_messages.append(message if is_same or message == parsed.snapshot else parsed.outgoing())
            if entry and parsed.digest != entry.parsed.digest:
                same = min(same, position)
            elif entry and parsed is not entry.parsed:
                entry.parsed, entry.memo, self._snapshots[position] = parsed, None, parsed.snapshot
                self.revision += 1
        self._truncate(min(same, len(messages)))
        for parsed in all_parsed[len(self.entries) - known :]:
            self._append(parsed, asked, own_texts)
        self.plain_messages = plain_messages

    def _truncate(self, length: int) -> None:
        if (removed := len(self.entries) - length) > 0:
            del self.entries[length:], self._snapshots[length:]
            self.revision += 1
            self.trails, self.replies, self.by_content, self.last_compaction = {"": 0}, {}, {}, 0
            self.by_call_id = {}
            for entry in self.entries:
                self._index(entry)
            self.sources.truncate(self.entries, removed)

    def _index(self, entry: Entry) -> None:
        self.last_compaction = entry.position if entry.parsed.message.has("compaction") else self.last_compaction
        self.trails.setdefault(entry.trail, entry.position)
        self.replies.setdefault(entry.reply, entry.position)
        for each in chain[Slot | Call](entry.calls, entry.slots, entry.written):
            self.by_content.setdefault(each.content, []).append(each)
        for slot in entry.slots:
            self.by_call_id.setdefault(slot.block.call_id, []).append(slot)

    def _read(self, position: int, message: Any, known: ParsedMessage | None) -> ParsedMessage:
        with reading(f"Message {position}"):
            snapshot = plain(message)
            return known if known and snapshot == known.snapshot else self.meter.parse(snapshot)

    def _append(self, parsed: ParsedMessage, asked: Sequence[Block], own_texts: Container[str]) -> None:
        last = self.entries[-1] if self.entries else Entry(parsed, -1, "", "", 0)
        blocks = list(zip(parsed.message.blocks, parsed.block_digests, strict=True))
        entry = Entry(
            parsed, last.position + 1, last.trail, digest(last.prefix, parsed.digest), last.exchange, last.reply
        )
        entry.fed_back = last.fed_back or any(_OWN_HEADER.match(block.text) for block, _ in blocks)
        if parsed.message.role == "assistant":
            said = [block_digest for block, block_digest in blocks if block.kind != "thinking"]
            entry.trail = digest(last.trail, *said) if said else last.trail
            entry.reply = digest(*said) if said else last.reply
            entry.exchange += last.parsed.message.role != "assistant"
        self.entries.append(entry)
        self._snapshots.append(parsed.snapshot)
        for index, (block, block_digest) in enumerate(blocks):
            if block.kind == "call":
                key = digest(entry.trail, block_digest, str(len(entry.calls)))
                entry.calls.append(Call(key, entry.position, index, block, block_digest))
            elif block.kind == "result":
                if block.tool or block.called:
                    call, ordinal = call_by_name(self.entries, block), index
                else:
                    call, ordinal = call_by_id(self.entries, block.call_id, asked)
                key = digest(entry.trail, block_digest, str(ordinal))
                entry.slots.append(Slot(key, block_digest, entry.position, index, entry.exchange, block, call))
        if observation := observation_in(entry, last, self.meter.observations, own_texts):
            entry.slots.append(observation)
        entry.written = written_in(entry)
        self.sources.add(entry)
        entry.keys = (
            *(call.key for call in entry.calls),
            *(key for slot in entry.slots for key in (slot.key, slot.loose_key)),
            *(block_digest for block, block_digest in blocks if block.kind == "thinking"),
        )
        # A history that turns out to be fed back changes which decisions apply.
        self.revision += entry.fed_back != last.fed_back
        unseen = sum(parsed.block_units[slot.index] for slot in entry.slots if slot.by_program)
        entry.units_so_far = last.units_so_far + parsed.units - unseen
        self._index(entry)
