"""Telling the format of logged messages, and refusing those whose calls or results no format understands."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from cachestake import unmarked
from cachestake.adapters.blocks import blocks_of
from stubble.formats import FORMATS
from stubble.formats.neutral import Block, Message
from stubble.formats.plain import Json, digest, dumps
from stubble.replay.readers.source import SHAPE_ERRORS, checked, numbered
from stubble.replay.transcript import ReplayError

# How frameworks name a call or a result in messages of their own, as a type or as a field.
_TOOL_USE = re.compile(r"(tool|function)[-_]?(call|use|result|return|output|response|invocation)", re.IGNORECASE)
_POINTS = {"call": 10, "result": 10, "text": 1, "thinking": 1}
ADVICE = "Log the provider's own requests, or let stubble record them with `record = true`."


@dataclass(frozen=True)
class Known:
    """A message without its markers. `points` says how much of it each format that can read it understands.

    `key` is the same however its text is spelled, and leaves out its thinking, which some clients drop later.
    """

    message: Json
    points: dict[str, int]
    role: str
    key: str


class Messages:
    """A log repeats each message in every later request. It is examined and held only once."""

    def __init__(self) -> None:
        self._by_digest: dict[str, Known] = {}
        self._by_identity: dict[int, Known] = {}
        self._checked: set[tuple[int, str]] = set()

    def known(self, message: Json) -> Known:
        if known := self._by_identity.get(id(message)):
            return known
        name = digest(dumps(message))
        if name not in self._by_digest:
            known = self._by_digest[name] = _examined(unmarked(message))
            self._by_identity[id(known.message)] = known
        return self._by_digest[name]

    def read(self, given: Sequence[Json], likely_format: str, name: str) -> tuple[str, list[Json]]:
        """The format that understands most of the messages, and the messages, checked against it."""
        known = []
        for place, message in numbered("message", given):
            with place:
                known.append(self.known(message))
        format = max([likely_format, *FORMATS], key=lambda each: sum(one.points.get(each, -1) for one in known))
        messages = [each.message for each in known]
        self.check(messages, format, name)
        return format, messages

    def check(self, messages: Sequence[Json], format: str, name: str) -> None:
        for number, (place, message) in enumerate(numbered("message", messages), 1):
            if (id(message), format) in self._checked:
                continue
            with place:
                if cause := _what_is_missed(message, format in self.known(message).points, format):
                    raise ReplayError(f"{name}, message {number}: {cause}. {ADVICE}")
                checked(message, format)
            self._checked.add((id(message), format))

    def check_alone(self, message: Json) -> None:
        """For a message on a line of its own, so that a fault costs only that line."""
        if not self.known(message).points and not _what_is_missed(message, False, "anthropic"):
            checked(message, "anthropic")


def check_pairs(messages: Sequence[Json], format: str, name: str) -> None:
    """A few calls may have been interrupted. If most lack a result, the results are in a form that was not read."""
    read = [FORMATS[format].read(message) for message in messages]
    last_reply = max((number for number, each in enumerate(read) if each.role == "assistant"), default=0)
    while last_reply and read[last_reply - 1].role == "assistant":
        last_reply -= 1
    asked = [block for each in read if each.role == "assistant" for block in _blocks(each)]
    results = [block for each in read if each.role == "user" for block in each.blocks if block.kind == "result"]
    # The calls of the last reply may not have been run yet.
    calls = [block for each in read[:last_reply] for block in _blocks(each) if block.kind == "call"]
    if len(results) < len(calls) / 2:
        raise ReplayError(f"{name}: only {len(results)} of its {len(calls)} tool calls have a result. {ADVICE}")
    ids = {block.call_id for block in asked if block.kind == "call" or block.call_id}
    tools = {block.tool for block in asked if block.kind == "call"}
    strays = [result for result in results if result.call_id not in ids and result.called not in tools]
    if len(strays) > len(results) / 2:
        raise ReplayError(f"{name}: {len(strays)} of its {len(results)} tool results answer no call. {ADVICE}")


def _examined(message: Json) -> Known:
    readings: dict[str, Message] = {}
    for name, format in FORMATS.items():
        with suppress(*SHAPE_ERRORS):
            readings[name] = format.read(checked(message, name))
    points = {name: sum(_POINTS.get(block.kind, 0) for block in _blocks(read)) for name, read in readings.items()}
    if not readings:
        return Known(message, points, "", "")
    best = readings[max(points, key=points.__getitem__)]
    role = best.acts_as or best.role
    said = [(b.text, b.call_id, b.tool, b.arguments, b.opaque) for b in best.blocks if b.kind != "thinking"]
    return Known(message, points, role, digest(role, dumps(said, sort_keys=True)) if said else "")


def _blocks(message: Message) -> list[Block]:
    return [*message.blocks, *message.extras]


def _what_is_missed(message: Json, is_readable: bool, format: str) -> str | None:
    """Says which call or result the format would pass over, or take for an empty one."""
    unread_fields = ["content", "parts"]
    if is_readable:
        read = FORMATS[format].read(message)
        uses = [block for block in _blocks(read) if block.kind in ("call", "result")]
        if any(map(_is_unread_result, uses)) and not FORMATS[format].tools_loaded_by(message):
            return "a tool's result holds no text or media in a form that stubble reads"
        if uses:
            return None
        if not read.holds_state:  # The format knows each of its own parts, such as a hosted tool's result.
            unread_fields.remove("parts" if format == "gemini" else "content")
    parts = [part for field in unread_fields for part in blocks_of(message, field) if isinstance(part, dict)]
    for place in (message, *parts):
        for name in (place.get("type"), *(field for field, value in place.items() if value)):
            if isinstance(name, str) and _TOOL_USE.match(name):
                return f"{name!r:.60} is not a call or a result as any of the five wire formats spells one"
    return None


def _is_unread_result(block: Block) -> bool:
    return isinstance(block.opaque, list) and not (block.text or block.images or block.attachments)
