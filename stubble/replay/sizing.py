"""Making simulated prompts as large as the recorded ones.

A transcript holds less than the provider was sent. It lacks the system prompt, the tools, hidden reasoning, the
client's reminders and anything redacted. Filler takes their place, where stubble can neither offload nor mask it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby, pairwise
from statistics import median
from typing import NamedTuple

from offload import estimate_tokens
from stubble.formats import FORMATS
from stubble.replay import wire
from stubble.replay.meter import Meter
from stubble.replay.transcript import Transcript, Warn

_FILLER = "This stands in for text that was sent but not recorded. "
_FILLER_UNITS = estimate_tokens(_FILLER * 100) / 100
_SMALLEST_FILLER_UNITS = 50
# No model takes a larger prompt, so a damaged count cannot ask for endless filler.
_LARGEST_PROMPT = 2_000_000
# After an input this large, the prompt's growth is mostly that input, and so shows how densely it was tokenized.
_LARGE_INPUT_UNITS = 500
_FEWEST_LARGE_INPUTS = 3
_LOWEST_DENSITY, _HIGHEST_DENSITY = 0.5, 1.5
# The largest system prompt with tools that is taken as ordinary, and how much more may be missing without a warning.
_ORDINARY_HEAD_UNITS = 60_000
_ORDINARY_MISSING_UNITS = 2000
_ORDINARY_MISSING_SHARE = 1 / 3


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
    calls, later_units = list(transcript.calls), 0.0
    for _, history in groupby(prompts, lambda prompt: prompt.history):
        # Filler joins the reply before a call, and the first call of a history has no such reply.
        numbers = [prompt.number for prompt in history][1:]
        filled = head_units
        for number, units in zip(numbers, _never_falling([missing[number] for number in numbers]), strict=True):
            if units - filled >= _SMALLEST_FILLER_UNITS:
                before = calls[number - 1]
                reply = wire.with_text(transcript.format, before.reply, _filler(units - filled))
                calls[number - 1], filled = replace(before, reply=reply), units
        later_units += filled - head_units
    _warn_if_much_is_missing(transcript, prompts, later_units + max(0, head_units - _ORDINARY_HEAD_UNITS), warn)
    tool = {"name": "unrecorded", "description": _filler(head_units), "input_schema": {"type": "object"}}
    head = {**transcript.head, "tools": [*transcript.head.get("tools", ()), FORMATS[transcript.format].tool(tool)]}
    return Sized(replace(transcript, calls=calls, head=head), density)


def _measure(transcript: Transcript, tokens_per_unit: Sequence[float]) -> Iterator[_Prompt]:
    meter = Meter(transcript.format)
    head = sum(piece.units for piece in meter.pieces(wire.request(transcript, "", [])))
    held, history = head, 0
    for number, (call, ratio) in enumerate(zip(transcript.calls, tokens_per_unit, strict=True)):
        if call.restarts:
            held, history = head, history + 1
        added = meter.units(call.added)
        if 0 < call.recorded_prompt <= _LARGEST_PROMPT:
            yield _Prompt(number, history, call.recorded_prompt / ratio, held + added, added)
        held += added + meter.units(call.reply)


def _density(prompts: Sequence[_Prompt]) -> float:
    ratios = [
        (after.sent - before.sent) / (after.held - before.held)
        for before, after in pairwise(prompts)
        if before.history == after.history and after.added >= _LARGE_INPUT_UNITS
    ]
    typical = median(ratios) if len(ratios) >= _FEWEST_LARGE_INPUTS else 1
    # Filler can only make a prompt larger, so the recorded text alone must fit in the usual prompt.
    fitting = median(prompt.sent / prompt.held for prompt in prompts)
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
            total, count = total + earlier_total, count + earlier_count
        pools.append((total, count))
    return [total / count for total, count in pools for _ in range(count)]


def _filler(units: float) -> str:
    return _FILLER * round(units / _FILLER_UNITS)


def _warn_if_much_is_missing(transcript: Transcript, prompts: Sequence[_Prompt], missing: float, warn: Warn) -> None:
    held = sum({prompt.history: prompt.held for prompt in prompts}.values())
    share = missing / (missing + held)
    if missing > _ORDINARY_MISSING_UNITS and share > _ORDINARY_MISSING_SHARE:
        warn(
            f"{transcript.name} lacks {share:.0%} of the history that its usage counts: it is redacted or incomplete. "
            "Filler that stubble cannot mask stands in for it, so the saving may be understated."
        )
