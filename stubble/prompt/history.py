"""The caller's history, read once and then only checked for changes.

Call ids cannot identify a result: some providers repeat them. A result's key is its content and its *trail*, a hash of
the replies before it, so a decision made on one history never lands on another. Where a host has removed old messages
the trails change, and a decision then finds its result by a hash of that result and its call alone.
"""

import re
from collections import deque
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, islice, takewhile
from typing import Any

from masking import Result
from masking.fields import REPLACED_TEXT
from stubble.errors import reading
from stubble.formats.neutral import Block, Message
from stubble.formats.plain import Json, digest, dumps, plain
from stubble.injection.wording import CALL_TOOL, is_reference_material
from stubble.observations import ObservedCall, observed_call
from stubble.prompt.measure import Meter, ParsedMessage
from stubble.prompt.repeats import LONGEST_INDEXED_CHARS, SHORTEST_RUN, Lines, RepeatIndex

_OWN_HEADER = re.compile(r"\[[^\n]{1,2000} \| (?:masked,|full text:) ref=[0-9a-f]+")


@dataclass(frozen=True, slots=True)
class Call:
    """`position` is its message's index in the history, and `index` its block's in that message."""

    key: str
    position: int
    index: int
    block: Block
    content: str = ""


@dataclass(eq=False, slots=True)
class Slot:
    """A result's place in the history. `loose_key` is its content alone, for when the provider holds the history.

    Some agents send a result as the user's text. `rest` is what follows the result in that text, such as a new task.
    With `argument`, it stands for that text among its call's arguments, which a later result may repeat.
    """

    key: str
    loose_key: str
    position: int
    index: int
    exchange: int
    block: Block
    call: Call | None
    rest: str = ""
    argument: str = ""
    memo: Any = None
    content: str = field(init=False)

    def __post_init__(self) -> None:
        self.content = digest(self.call.content if self.call else "", self.loose_key)

    @property
    def by_program(self) -> bool:
        return self.block.by_program or bool(self.call and self.call.block.by_program)

    @property
    def result(self) -> Result:
        block = self.block
        tool, arguments = (self.call.block.tool, self.call.block.arguments) if self.call else (block.tool, None)
        # Stubs and settings go by the tool that ran, and not by the one that a catalog passed the call through.
        if tool == CALL_TOOL and isinstance(arguments, dict) and isinstance(arguments.get("name"), str):
            tool, arguments = arguments["name"], arguments.get("arguments")
        return Result(tool, arguments, block.text, block.failed, block.exit_code, block.stderr, len(block.images))

    @property
    def with_attachments(self) -> Result:
        """The result with each of its documents as a further line of JSON."""
        return replace(
            self.result, text="\n".join(filter(None, [self.block.text, *map(dumps, self.block.attachments)]))
        )


@dataclass(eq=False, slots=True)
class Entry:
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
    calls: list[Call] = field(default_factory=list)
    slots: list[Slot] = field(default_factory=list)
    written: list[Slot] = field(default_factory=list)
    keys: tuple[str, ...] = ()
    memo: Any = None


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
        self.repeat_index = RepeatIndex[Slot]()
        self._unindexed: deque[Slot] = deque()
        self._removed_since_indexing = 0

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

    def index_lines_through(self, last: Slot) -> Lines:
        """Add the results up to `last` to the index of repeats, and give the lines of that one."""
        end = last.position, last.index
        while self._unindexed and (self._unindexed[0].position, self._unindexed[0].index) <= end:
            slot = self._unindexed.popleft()
            lines = Lines.of(slot.block.text)
            self.repeat_index.add(slot, lines)
            if slot is last:
                return lines
        return Lines.of(last.block.text)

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
            # Removed results may stay in the index of repeats for a while, since none of them counts as shown.
            self._unindexed = deque(slot for slot in self._unindexed if slot.position < length)
            self._removed_since_indexing += removed
            if self._removed_since_indexing > length:
                self.repeat_index, self._removed_since_indexing = RepeatIndex[Slot](), 0
                self._unindexed = deque(slot for entry in self.entries for slot in _sources(entry))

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
                by_name = block.tool or block.called
                call, ordinal = (self._call_by_name(block), index) if by_name else self._call_of(block.call_id, asked)
                key = digest(entry.trail, block_digest, str(ordinal))
                entry.slots.append(Slot(key, block_digest, entry.position, index, entry.exchange, block, call))
        if self.meter.observations != "off" and (observation := self._observation(entry, last, own_texts)):
            entry.slots.append(observation)
        entry.written = [slot for call in entry.calls for slot in _written(call, entry) if can_hold_repeats(slot)]
        self._unindexed += _sources(entry)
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

    def _observation(self, entry: Entry, before: Entry, own_texts: Container[str]) -> Slot | None:
        """The result in a user's message, if the reply before it took its action in plain text."""
        message, reply = entry.parsed.message, before.parsed.message
        if (reply.role, message.role) != ("assistant", "user") or entry.slots or before.calls:
            return None
        index, text = next(((n, block.text) for n, block in enumerate(message.blocks) if block.kind == "text"), (0, ""))
        said = "\n".join(block.text for block in reply.blocks if block.kind == "text")
        seen = observed_call(text, said, None if self.meter.observations == "auto" else self.meter.observations)
        if not (seen := seen or (ObservedCall("", None, len(text)) if text in own_texts else None)):
            return None
        end, block_digest = seen.end if text[seen.end :].strip() else len(text), entry.parsed.block_digests[index]
        result = Block("result", text[:end], failed=seen.failed, exit_code=seen.exit_code)
        call = Call("", -1, 0, Block("call", tool=seen.tool, arguments=seen.arguments), entry.reply)
        key = digest(entry.trail, block_digest)
        return Slot(key, block_digest, entry.position, index, entry.exchange, result, call, text[end:])

    def _call_by_name(self, result: Block) -> Call | None:
        """The last reply's call of the tool that a result names: the one with its id, or else the first unanswered."""
        earlier = islice(reversed(self.entries), 1, None)
        reply = list(takewhile(lambda entry: entry.parsed.message.role == "assistant", earlier))
        answered = {slot.call.key for slot in self.entries[-1].slots if slot.call}
        calls = [call for entry in reversed(reply) for call in entry.calls if call.block.tool == result.called]
        waiting = [call for call in calls if call.key not in answered]
        return next((call for call in waiting if call.block.call_id == result.call_id), next(iter(waiting), None))

    def _call_of(self, call_id: str, asked: Sequence[Block]) -> tuple[Call | None, int]:
        """The call that the next result with this id answers, and how many results with the id came since."""
        calls: list[Call] = []
        answered = 0
        for entry in reversed(self.entries):
            if calls and entry.parsed.message.role != "assistant":
                break
            calls[:0] = [call for call in entry.calls if call.block.call_id == call_id]
            # An old-style function call is not among the blocks, so it can be named but not changed.
            unlisted = [block for block in entry.parsed.message.extras if block.kind == "call" and not call_id]
            if unlisted and not calls:
                asked = asked or unlisted
            answered += sum(slot.block.call_id == call_id and not slot.block.tool for slot in entry.slots)
        calls = calls or [Call("", -1, 0, block) for block in asked if block.call_id == call_id]
        return (calls[min(answered, len(calls) - 1)] if calls else None), answered


def material_in(message: Message) -> Block | None:
    """The reference material that a catalog added after the user's own words."""
    texts = (block for block in message.blocks[1:] if block.kind == "text" and message.role == "user")
    return next((block for block in texts if is_reference_material(block.text)), None)


def _written(call: Call, entry: Entry) -> Iterator[Slot]:
    """The long texts that a call wrote, such as a new file. The text that an edit replaced is soon stubbed."""
    arguments = call.block.arguments if isinstance(call.block.arguments, dict) and not call.block.by_program else {}
    for name, text in arguments.items():
        if isinstance(text, str) and "\n" in text and name not in REPLACED_TEXT:
            block = Block("result", text, call.block.call_id)
            yield Slot(call.key, str(name), call.position, call.index, entry.exchange, block, call, argument=str(name))


def _sources(entry: Entry) -> list[Slot]:
    return [*entry.written, *filter(can_hold_repeats, entry.slots)]


def can_hold_repeats(slot: Slot) -> bool:
    text = slot.block.text
    return len(text) <= LONGEST_INDEXED_CHARS and text.count("\n") >= SHORTEST_RUN - 1 and not slot.by_program
