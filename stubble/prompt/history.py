"""The caller's history, read once and then only checked for changes."""

from collections.abc import Container, Sequence
from itertools import chain, islice, takewhile
from typing import Any

from offload.references import is_stub_or_note
from stubble.errors import reading
from stubble.formats.neutral import Block
from stubble.formats.plain import Json, digest, plain
from stubble.observations import ObservedCall, observed_call
from stubble.prompt.measure import Meter, ParsedMessage
from stubble.prompt.messages import HistoryMessage, ToolCall, ToolResult
from stubble.prompt.repeats import Sources, written_in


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
        self.size_in_bytes = 0
        self.revision = 0  # It goes up with every change other than growth.
        self.plain_messages: list[Json] = []
        self._snapshots: list[Json] = []
        self.sources = Sources()

    def __del__(self) -> None:
        _forget_memos(self.messages)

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
    def first_reply(self) -> str:
        """A hash of the model's first message. It changes when the host compacts or drops the oldest messages."""
        if self.is_fed_back:  # Then stubble's own cuts change it too, so it would tell nothing.
            return ""
        return next(filter(None, self.replies), "")

    @property
    def is_fed_back(self) -> bool:
        """Whether it holds stubs or notes, as a prepared history does."""
        return bool(self.messages) and self.messages[-1].fed_back

    @property
    def units(self) -> int:
        return self.messages[-1].units_so_far if self.messages else 0

    @property
    def exchanges(self) -> int:
        """How many times the model has replied."""
        return self.messages[-1].exchange if self.messages else 0

    def span(self, upto: int) -> str:
        """A hash of the first `upto` messages. It includes the format, since a cut stores messages in that format."""
        return digest(self.meter.format.stored_name, self.messages[upto - 1].prefix)

    def holds(self, result: ToolResult) -> bool:
        """False for a result or an argument of a message that the caller has since changed or removed."""
        if result.position >= len(self.messages):
            return False
        message = self.messages[result.position]
        return result in message.results or result in message.written

    def update(self, given: Sequence[Any], asked: Sequence[Block] = (), own_texts: Container[str] = ()) -> None:
        """Catch up with the caller's messages.

        `asked` are the calls of a reply that only the provider holds, and `own_texts` are stubble's stubs and previews.
        """
        # Comparing with copies notices an edit in place, and is quick because the copies share their strings.
        has_only_grown = given[: len(self.messages)] == self._snapshots
        checked = len(self.messages) if has_only_grown else 0
        plain_messages, all_parsed = list(given[:checked]), []
        unchanged = min(len(self.messages), len(given))
        for position, message in enumerate(given[checked:], checked):
            parsed = self._read(position, message)
            all_parsed.append(parsed)
            if message == parsed.snapshot:
                plain_messages.append(message)
            else:  # It holds an SDK's objects, or an iterator that has now been read.
                plain_messages.append(parsed.outgoing())
            if position >= len(self.messages):
                continue
            known = self.messages[position]
            if parsed.digest != known.parsed.digest:
                unchanged = min(unchanged, position)
            elif parsed is not known.parsed:  # Only something such as a cache marker has changed.
                known.parsed, known.memo, self._snapshots[position] = parsed, None, parsed.snapshot
                self.revision += 1
        self._truncate(unchanged)
        for parsed in all_parsed[len(self.messages) - checked :]:
            self._append(parsed, asked, own_texts)
        self.plain_messages = plain_messages

    def _truncate(self, length: int) -> None:
        if (removed := len(self.messages) - length) > 0:
            _forget_memos(self.messages[length:])
            del self.messages[length:], self._snapshots[length:]
            self.revision += 1
            self.trails, self.replies, self.by_content, self.last_compaction = {"": 0}, {}, {}, 0
            self.by_call_id, self.size_in_bytes = {}, 0
            for message in self.messages:
                self._index(message)
            self.sources.truncate(self.messages, removed)

    def _index(self, message: HistoryMessage) -> None:
        self.size_in_bytes += message.parsed.size_in_bytes
        if message.parsed.neutral.has("compaction"):
            self.last_compaction = message.position
        self.trails.setdefault(message.trail, message.position)
        self.replies.setdefault(message.reply, message.position)
        for each in chain[ToolResult | ToolCall](message.calls, message.results, message.written):
            self.by_content.setdefault(each.content, []).append(each)
        for result in message.results:
            self.by_call_id.setdefault(result.block.call_id, []).append(result)

    def _read(self, position: int, message: Any) -> ParsedMessage:
        """A message is parsed only if it differs from the one that was in its place."""
        known = self.messages[position].parsed if position < len(self.messages) else None
        if known and message == known.snapshot:
            return known
        with reading(f"Message {position}"):
            snapshot = plain(message)
            if known and snapshot == known.snapshot:
                return known
            return self.meter.parse(snapshot)

    def _append(self, parsed: ParsedMessage, asked: Sequence[Block], own_texts: Container[str]) -> None:
        last = self.messages[-1] if self.messages else HistoryMessage(parsed, -1, "", "", 0)
        message = _following(last, parsed)
        self.messages.append(message)
        self._snapshots.append(parsed.snapshot)
        self._find_calls_and_results(message, asked)
        if observation := _observation_in(message, last, self.meter, own_texts):
            message.results.append(observation)
        message.written = written_in(message)
        self.sources.add(message)
        blocks = zip(parsed.neutral.blocks, parsed.block_digests, strict=True)
        message.keys = (
            *[call.key for call in message.calls],
            *[key for result in message.results for key in (result.key, result.loose_key)],
            *[block_digest for block, block_digest in blocks if block.kind == "thinking"],
        )
        if message.fed_back != last.fed_back:  # This changes which decisions apply.
            self.revision += 1
        unseen = sum(parsed.block_units[result.index] for result in message.results if result.by_program)
        message.units_so_far = last.units_so_far + parsed.units - unseen
        self._index(message)

    def _find_calls_and_results(self, message: HistoryMessage, asked: Sequence[Block]) -> None:
        parsed, position = message.parsed, message.position
        for index, (block, content) in enumerate(zip(parsed.neutral.blocks, parsed.block_digests, strict=True)):
            if block.kind == "call":
                key = digest(message.trail, content, str(len(message.calls)))
                message.calls.append(ToolCall(key, position, index, block, content))
            elif block.kind == "result":
                if block.tool or block.called:
                    call, ordinal = _call_by_name(self.messages, block), index
                else:
                    call, ordinal = _call_by_id(self.messages, block.call_id, asked)
                key, units = digest(message.trail, content, str(ordinal)), parsed.text_units[index]
                message.results.append(ToolResult(key, content, position, index, message.exchange, block, call, units))


def _forget_memos(messages: Sequence[HistoryMessage]) -> None:
    """A memo points back at its owner. Only a full garbage collection would free the two, and those are rare."""
    for message in messages:
        message.memo = None
        for result in message.results:
            result.memo = None


def _following(last: HistoryMessage, parsed: ParsedMessage) -> HistoryMessage:
    """The message that follows `last`, with the hashes that place it in the history."""
    prefix = digest(last.prefix, parsed.digest)
    message = HistoryMessage(parsed, last.position + 1, last.trail, prefix, last.exchange, last.reply)
    message.fed_back = last.fed_back or any(is_stub_or_note(block.text) for block in parsed.neutral.blocks)
    if parsed.neutral.role != "assistant":
        return message
    if last.parsed.neutral.role != "assistant":  # One reply may be several messages.
        message.exchange += 1
    # Thinking is left out of the hashes, since many hosts drop that of finished turns.
    blocks = zip(parsed.neutral.blocks, parsed.block_digests, strict=True)
    if said := [block_digest for block, block_digest in blocks if block.kind != "thinking"]:
        message.trail, message.reply = digest(last.trail, *said), digest(*said)
    return message


def _observation_in(
    message: HistoryMessage, before: HistoryMessage, meter: Meter, own_texts: Container[str]
) -> ToolResult | None:
    """The result in a user's message, if the reply before it took its action in plain text."""
    blocks, reply = message.parsed.neutral.blocks, before.parsed.neutral
    if meter.observations == "off" or message.results or before.calls:
        return None
    if reply.role != "assistant" or message.parsed.neutral.role != "user":
        return None
    index, text = next(((n, block.text) for n, block in enumerate(blocks) if block.kind == "text"), (0, ""))
    said = "\n".join(block.text for block in reply.blocks if block.kind == "text")
    seen = observed_call(text, said, None if meter.observations == "auto" else meter.observations)
    if not seen and text in own_texts:  # A stub that was fed back has lost what marked it as a result.
        seen = ObservedCall("", None, len(text))
    if not seen:
        return None
    output, rest = text[: seen.end], text[seen.end :]
    if not rest.strip():
        output, rest = text, ""
    block = Block("result", output, failed=seen.failed, exit_code=seen.exit_code)
    call = ToolCall("", -1, 0, Block("call", tool=seen.tool, arguments=seen.arguments), message.reply)
    content = message.parsed.block_digests[index]
    key = digest(message.trail, content)
    return ToolResult(key, content, message.position, index, message.exchange, block, call, meter.count(output), rest)


def _call_by_name(messages: Sequence[HistoryMessage], result: Block) -> ToolCall | None:
    """The last reply's call of the tool that a result names: the one with its id, or else the first unanswered."""
    earlier = islice(reversed(messages), 1, None)
    reply = list(takewhile(lambda message: message.parsed.neutral.role == "assistant", earlier))
    answered = {each.call.key for each in messages[-1].results if each.call}
    calls = [call for message in reversed(reply) for call in message.calls if call.block.tool == result.called]
    waiting = [call for call in calls if call.key not in answered]
    with_its_id = [call for call in waiting if call.block.call_id == result.call_id]
    return next(iter(with_its_id or waiting), None)


def _call_by_id(
    messages: Sequence[HistoryMessage], call_id: str, asked: Sequence[Block]
) -> tuple[ToolCall | None, int]:
    """The call that the next result with this id answers, and how many results with the id came since."""
    calls: list[ToolCall] = []
    answered = 0
    for message in reversed(messages):
        if calls and message.parsed.neutral.role != "assistant":
            break
        calls[:0] = [call for call in message.calls if call.block.call_id == call_id]
        # An old-style function call is not among the blocks, so it can be named but not changed.
        if not (call_id or calls or asked):
            asked = [block for block in message.parsed.neutral.extras if block.kind == "call"]
        answered += sum(result.block.call_id == call_id and not result.block.tool for result in message.results)
    calls = calls or [ToolCall("", -1, 0, block) for block in asked if block.call_id == call_id]
    if not calls:
        return None, answered
    return calls[min(answered, len(calls) - 1)], answered
