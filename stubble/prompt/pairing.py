"""Finding the call that a result in the latest message answers: by its id, by its tool, or in plain text."""

from collections.abc import Container, Sequence
from itertools import islice, takewhile

from stubble.formats.neutral import Block
from stubble.formats.plain import digest
from stubble.observations import ObservedCall, observed_call
from stubble.prompt.messages import HistoryMessage, ToolCall, ToolResult


def observation_in(
    message: HistoryMessage, before: HistoryMessage, observations: str, own_texts: Container[str]
) -> ToolResult | None:
    """The result in a user's message, if the reply before it took its action in plain text."""
    neutral, reply = message.parsed.neutral, before.parsed.neutral
    if observations == "off" or (reply.role, neutral.role) != ("assistant", "user") or message.results or before.calls:
        return None
    index, text = next(((n, block.text) for n, block in enumerate(neutral.blocks) if block.kind == "text"), (0, ""))
    said = "\n".join(block.text for block in reply.blocks if block.kind == "text")
    seen = observed_call(text, said, None if observations == "auto" else observations)
    if not (seen := seen or (ObservedCall("", None, len(text)) if text in own_texts else None)):
        return None
    end, block_digest = seen.end if text[seen.end :].strip() else len(text), message.parsed.block_digests[index]
    result = Block("result", text[:end], failed=seen.failed, exit_code=seen.exit_code)
    call = ToolCall("", -1, 0, Block("call", tool=seen.tool, arguments=seen.arguments), message.reply)
    key = digest(message.trail, block_digest)
    return ToolResult(key, block_digest, message.position, index, message.exchange, result, call, text[end:])


def call_by_name(messages: Sequence[HistoryMessage], value: Block) -> ToolCall | None:
    """The last reply's call of the tool that a result names: the one with its id, or else the first unanswered."""
    earlier = islice(reversed(messages), 1, None)
    reply = list(takewhile(lambda message: message.parsed.neutral.role == "assistant", earlier))
    answered = {result.call.key for result in messages[-1].results if result.call}
    calls = [call for message in reversed(reply) for call in message.calls if call.block.tool == value.called]
    waiting = [call for call in calls if call.key not in answered]
    return next((call for call in waiting if call.block.call_id == value.call_id), next(iter(waiting), None))


def call_by_id(messages: Sequence[HistoryMessage], call_id: str, asked: Sequence[Block]) -> tuple[ToolCall | None, int]:
    """The call that the next result with this id answers, and how many results with the id came since."""
    calls: list[ToolCall] = []
    answered = 0
    for message in reversed(messages):
        if calls and message.parsed.neutral.role != "assistant":
            break
        calls[:0] = [call for call in message.calls if call.block.call_id == call_id]
        # An old-style function call is not among the blocks, so it can be named but not changed.
        unlisted = [block for block in message.parsed.neutral.extras if block.kind == "call" and not call_id]
        if unlisted and not calls:
            asked = asked or unlisted
        answered += sum(result.block.call_id == call_id and not result.block.tool for result in message.results)
    calls = calls or [ToolCall("", -1, 0, block) for block in asked if block.call_id == call_id]
    return (calls[min(answered, len(calls) - 1)] if calls else None), answered
