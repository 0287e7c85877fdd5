"""Answering the calls to the retrieval tool that a host leaves empty, so that it need not be able to call Python."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from offload.tool_name import is_retrieval_tool
from stubble.formats import Format
from stubble.formats.neutral import Block, Envelope
from stubble.formats.plain import digest, dumps, plain
from stubble.ledger.records import Injection
from stubble.prompt.history import History
from stubble.prompt.messages import ToolResult

# What the SDKs make of an empty string or of no value, such as {"result": ""}.
_EMPTY = re.compile(r"""\s*(?:""|null|None|\{\s*(?:"\w{1,20}":\s*(?:""|null)\s*)?\})?\s*""")
_LONGEST_EMPTY = 100


def may_await_an_answer(envelope: Envelope, format: Format) -> bool:
    """A quick look at the latest exchange alone, since most requests have no such call."""
    has_empty_result = has_reply = False
    for given in reversed(envelope.messages):
        if _holds_iterator(given):  # Looking would use it up.
            return True
        message = format.read(plain(given))
        if message.role == "assistant" and not has_empty_result:
            return False
        if message.role != "assistant" and has_reply:
            return False
        has_reply |= message.role == "assistant"
        has_empty_result |= any(block.kind == "result" and _is_empty(block) for block in message.blocks)
        if any(block.kind == "call" and is_retrieval_tool(block.tool) for block in message.blocks):
            return True
    return has_empty_result and not has_reply  # The provider holds the call.


def new_answers(history: History, records: Sequence[Injection], read: Callable[[Any], str]) -> Iterator[Injection]:
    """An answer never changes once it was sent, though the same search may find more by now."""
    answered = {record.key for record in records}
    for message in reversed(history.messages):
        if message.exchange < history.exchanges:
            return
        for result in filter(awaits_answer, message.results):
            if result.key not in answered:
                yield Injection(key=result.key, reply=_call_key(result), text=read(result.value.arguments))


def answer_to(result: ToolResult, records: Mapping[str, Injection]) -> Injection | None:
    """A host that drops old messages changes each result's key. It is then known by its call alone."""
    if not awaits_answer(result):
        return None
    if answer := records.get(result.key):
        return answer
    call_key = _call_key(result)
    return next((record for record in records.values() if record.reply == call_key), None)


def awaits_answer(result: ToolResult) -> bool:
    return is_retrieval_tool(result.value.tool) and _is_empty(result.block)


def _call_key(result: ToolResult) -> str:
    return digest(result.block.call_id, dumps(result.value.arguments, sort_keys=True))


def _is_empty(result: Block) -> bool:
    return (
        not result.images
        and not result.opaque
        and len(result.text) < _LONGEST_EMPTY
        and bool(_EMPTY.fullmatch(result.text))
    )


def _holds_iterator(value: Any) -> bool:
    if isinstance(value, dict):
        return any(map(_holds_iterator, value.values()))
    if isinstance(value, list):
        return any(map(_holds_iterator, value))
    return isinstance(value, Iterator)
