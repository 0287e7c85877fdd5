"""Finding the call that a result in the latest message answers: by its id, by its tool, or in plain text."""

from collections.abc import Container, Sequence
from itertools import islice, takewhile

from stubble.formats.neutral import Block
from stubble.formats.plain import digest
from stubble.observations import ObservedCall, observed_call
from stubble.prompt.entries import Call, Entry, Slot


def observation_in(entry: Entry, before: Entry, observations: str, own_texts: Container[str]) -> Slot | None:
    """The result in a user's message, if the reply before it took its action in plain text."""
    message, reply = entry.parsed.message, before.parsed.message
    if observations == "off" or (reply.role, message.role) != ("assistant", "user") or entry.slots or before.calls:
        return None
    index, text = next(((n, block.text) for n, block in enumerate(message.blocks) if block.kind == "text"), (0, ""))
    said = "\n".join(block.text for block in reply.blocks if block.kind == "text")
    seen = observed_call(text, said, None if observations == "auto" else observations)
    if not (seen := seen or (ObservedCall("", None, len(text)) if text in own_texts else None)):
        return None
    end, block_digest = seen.end if text[seen.end :].strip() else len(text), entry.parsed.block_digests[index]
    result = Block("result", text[:end], failed=seen.failed, exit_code=seen.exit_code)
    call = Call("", -1, 0, Block("call", tool=seen.tool, arguments=seen.arguments), entry.reply)
    key = digest(entry.trail, block_digest)
    return Slot(key, block_digest, entry.position, index, entry.exchange, result, call, text[end:])


def call_by_name(entries: Sequence[Entry], result: Block) -> Call | None:
    """The last reply's call of the tool that a result names: the one with its id, or else the first unanswered."""
    earlier = islice(reversed(entries), 1, None)
    reply = list(takewhile(lambda entry: entry.parsed.message.role == "assistant", earlier))
    answered = {slot.call.key for slot in entries[-1].slots if slot.call}
    calls = [call for entry in reversed(reply) for call in entry.calls if call.block.tool == result.called]
    waiting = [call for call in calls if call.key not in answered]
    return next((call for call in waiting if call.block.call_id == result.call_id), next(iter(waiting), None))


def call_by_id(entries: Sequence[Entry], call_id: str, asked: Sequence[Block]) -> tuple[Call | None, int]:
    """The call that the next result with this id answers, and how many results with the id came since."""
    calls: list[Call] = []
    answered = 0
    for entry in reversed(entries):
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
