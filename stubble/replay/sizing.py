"""Making simulated prompts as large as the recorded ones.

A transcript holds less than the provider was sent. It lacks the system prompt, the tools, hidden reasoning, the
client's reminders and anything redacted. Filler takes their place, where stubble can neither offload nor mask it.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby, pairwise
from statistics import median
from typing import NamedTuple

from offload import estimate_tokens
from stubble.formats import FORMATS
from stubble.formats.plain import Json
from stubble.replay import wire
from stubble.replay.meter import TokenCounter
from stubble.replay.transcript import Call, Transcript, Warn

_FILLER = "This stands in for text that was sent but not recorded. "
_FILLER_UNITS = estimate_tokens(_FILLER * 100) / 100
_SMALLEST_FILLER_UNITS = 50
# No model takes a larger prompt, so a damaged count cannot ask for endless filler.
_LARGEST_PROMPT = 2_000_000
# After an input this large, the prompt's growth is mostly that input, and so shows how densely it was tokenized.
_LARGE_INPUT_UNITS = 500
_FEWEST_LARGE_INPUTS = 3
_LOWEST_DENSITY, _HIGHEST_DENSITY = 0.5, 1.5
# A system prompt with tools can be this large. Past that, a gap between the transcript and its usage gets a warning if
# it is both this many units and this share of the history.
_ORDINARY_HEAD_UNITS = 60_000
_ORDINARY_GAP_UNITS = 2000
_ORDINARY_GAP_SHARE = 1 / 3


class Sized(NamedTuple):
    """`density` corrects the model's listed tokens per unit, for the kind of text that this transcript holds."""

    transcript: Transcript
    density: float


class _Prompt(NamedTuple):
    """One call whose size was recorded. Sizes are in units, and `history` counts the restarts before it."""

    number: int
    history: int
    sent: float
    held: int
    added: int


def size_by_usage(transcript: Transcript, tokens_per_unit: Sequence[float], warn: Warn) -> Sized:
    """`tokens_per_unit` has the listed ratio for each call's model."""
    prompts = list(_measure(transcript, tokens_per_unit))
    if not prompts:
        return Sized(transcript, 1)
    density = _density(prompts)
    missing = {prompt.number: prompt.sent / density - prompt.held for prompt in prompts}
    head_units = max(0, missing[prompts[0].number])
    wanted: dict[int, float] = {}
    for _, history in groupby(prompts, lambda prompt: prompt.history):
        # Filler joins the reply before a call, and the first call of a history has no such reply.
        numbers = [prompt.number for prompt in history][1:]
        wanted |= zip(numbers, _never_falling([missing[number] - head_units for number in numbers]), strict=True)
    calls, filled = _fill_replies(transcript, wanted)
    if doubt := _doubt(prompts, density, filled + max(0, head_units - _ORDINARY_HEAD_UNITS)):
        warn(f"{transcript.name} {doubt}")
    tool = {"name": "unrecorded", "description": _filler(head_units), "input_schema": {"type": "object"}}
    format = FORMATS[transcript.format]
    head = format.with_tools(transcript.head, (), [format.tool(tool)])
    return Sized(replace(transcript, calls=calls, head=head), density)


def _fill_replies(transcript: Transcript, wanted: Mapping[int, float]) -> tuple[list[Call], float]:
    """`wanted` is how much filler the history should hold, by call number. Also returns how much was added in all."""
    calls: list[Call] = []
    # A reply that outlives a compaction or a rewind keeps its filler. It is known again by its identity.
    filled_replies: dict[int, tuple[Json, float]] = {}
    held = total = 0.0
    for number, call in enumerate(transcript.calls):
        if call.restarts:
            kept = [filled_replies.get(id(message), (message, 0.0)) for message in call.added]
            call = replace(call, added=[message for message, _ in kept])
            held = sum(units for _, units in kept)
        if (units := wanted.get(number + 1, 0) - held) >= _SMALLEST_FILLER_UNITS:
            reply = wire.with_text(transcript.format, call.reply, _filler(units))
            filled_replies[id(call.reply[-1])] = reply[-1], units
            call = replace(call, reply=reply)
            held += units
            total += units
        calls.append(call)
    return calls, total


def _measure(transcript: Transcript, tokens_per_unit: Sequence[float]) -> Iterator[_Prompt]:
    counter = TokenCounter(transcript.format)
    head = sum(segment.units for segment in counter.segments(wire.request(transcript, "", [])))
    held = head
    history = 0
    for number, (call, ratio) in enumerate(zip(transcript.calls, tokens_per_unit, strict=True)):
        if call.restarts:
            held = head
            history += 1
        added = counter.units(call.added)
        if 0 < call.recorded_prompt <= _LARGEST_PROMPT:
            yield _Prompt(number, history, call.recorded_prompt / ratio, held + added, added)
        held += added + counter.units(call.reply)


def _density(prompts: Sequence[_Prompt]) -> float:
    ratios = [
        (after.sent - before.sent) / (after.held - before.held)
        for before, after in pairwise(prompts)
        if before.history == after.history and after.added >= _LARGE_INPUT_UNITS
    ]
    typical: float = 1
    if len(ratios) >= _FEWEST_LARGE_INPUTS:
        typical = median(ratios)
    # Filler can only add to a prompt, so the recorded text alone must fit in it, and in its growth since the start.
    fitting = median(prompt.sent / prompt.held for prompt in prompts)
    first = prompts[0]
    grown = [each for each in prompts if each.history == first.history and each.held - first.held >= _LARGE_INPUT_UNITS]
    if grown:
        fitting = min(fitting, median((each.sent - first.sent) / (each.held - first.held) for each in grown))
    return max(_LOWEST_DENSITY, min(typical, fitting, _HIGHEST_DENSITY))


def _never_falling(values: Sequence[float]) -> list[float]:
    """The closest series that never falls, with the same sum: isotonic regression, by pooling neighbours.

    A real prompt can shrink, as when the provider drops old reasoning. Filler cannot, since that would edit history.
    """
    pools: list[tuple[float, int]] = []
    for total in values:
        count = 1
        while pools and pools[-1][0] / pools[-1][1] > total / count:
            earlier_total, earlier_count = pools.pop()
            total += earlier_total
            count += earlier_count
        pools.append((total, count))
    return [total / count for total, count in pools for _ in range(count)]


def _filler(units: float) -> str:
    return _FILLER * round(units / _FILLER_UNITS)


def _doubt(prompts: Sequence[_Prompt], density: float, missing: float) -> str | None:
    """What the user should know if the transcript is far from what its usage says was sent."""
    held = sum({prompt.history: prompt.held for prompt in prompts}.values())
    share = missing / (missing + held)
    if missing > _ORDINARY_GAP_UNITS and share > _ORDINARY_GAP_SHARE:
        return (
            f"lacks {share:.0%} of the history that its usage counts: it is redacted or incomplete. "
            "Filler that stubble cannot mask stands in for it, so the saving may be understated."
        )
    for prompt in prompts:
        unsent = prompt.held - prompt.sent / density
        if unsent > max(_ORDINARY_GAP_UNITS, _ORDINARY_GAP_SHARE * prompt.held):
            return (
                "holds more history than its usage counts: the agent shortened it without recording how. "
                "The replay sends all of it, so the saving may be overstated."
            )
    return None
