"""What fills the prompts of some transcripts without stubble, by tool."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate

from stubble.formats.neutral import Block
from stubble.replay import wire
from stubble.replay.meter import TokenCounter
from stubble.replay.script import Script


@dataclass
class ToolUse:
    """`sizes` are the tokens of each result. `sent` counts a call or a result again for every prompt that holds it.

    `quoted` is the number of later calls that repeat something from one of the results.
    """

    sizes: list[int] = field(default_factory=list)
    sent: float = 0
    quoted: int = 0


@dataclass
class Contents:
    """Tokens, summed over every prompt. `head` is the system prompt and the tools' definitions."""

    tools: defaultdict[str, ToolUse] = field(default_factory=lambda: defaultdict(ToolUse))
    head: float = 0
    dialogue: float = 0

    @property
    def total(self) -> float:
        return self.head + self.dialogue + sum(use.sent for use in self.tools.values())


def contents_of(scripts: Sequence[Script]) -> Contents:
    contents = Contents()
    for script in scripts:
        _add(script, contents)
    return contents


def _add(script: Script, contents: Contents) -> None:
    transcript, counter = script.transcript, TokenCounter(script.transcript.format)
    head = sum(each.units for each in counter.segments(wire.request(transcript, transcript.calls[0].model, [])))
    # Some providers repeat a call's id, so a result belongs to the latest call that has it.
    tool_of_id: dict[str, str] = {}
    tool_of_result: dict[tuple[str, str], str] = {}
    for call, needs, prompts_left in zip(transcript.calls, script.needs, _prompts_left(script), strict=True):
        scale = script.facts[call.model].tokens_per_o200k
        contents.head += scale * head
        for messages, times_sent in ((call.added, prompts_left), (call.reply, prompts_left - 1)):
            for message in messages:
                for block in counter.message(message).blocks:
                    tokens = scale * counter.block_units(block)
                    if block.kind == "call":
                        tool_of_id[block.call_id] = block.tool
                        contents.tools[block.tool].sent += tokens * times_sent
                    elif block.kind == "result":
                        tool = tool_of_result[_key(block)] = block.called or tool_of_id.get(block.call_id, "unknown")
                        contents.tools[tool].sent += tokens * times_sent
                        contents.tools[tool].sizes.append(round(tokens))
                    elif message.get("role") in ("system", "developer"):
                        contents.head += tokens * times_sent
                    else:
                        contents.dialogue += tokens * times_sent
        for tool in {tool_of_result[key] for need in needs if (key := _key(need.source)) in tool_of_result}:
            contents.tools[tool].quoted += 1


def _key(result: Block) -> tuple[str, str]:
    return result.call_id, result.text


def _prompts_left(script: Script) -> Iterator[int]:
    """For each call, how many prompts hold what it added: its own, and the rest until the history begins anew."""
    runs = accumulate(call.restarts for call in script.transcript.calls)
    for length in Counter(runs).values():
        yield from range(length, 0, -1)
