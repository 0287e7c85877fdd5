"""How many tokens a prompt may take, and what a provider's refusal says of that."""

import re
from typing import NamedTuple

from stubble.config import Config
from stubble.formats.neutral import Envelope
from stubble.models import ModelFacts

DEFAULT_BUDGET = 200_000
_TOOL_LOOP_RESERVE = 8000
_REPLY_RESERVE = 32_000
_RESERVES_ARE_FOR_A_WINDOW_OF = 128_000

_TOO_LONG = re.compile(
    r"(?:prompt|input) is too long|exceeds? (?:the )?context (?:limit|window)|maximum context length"
    r"|context_length_exceeded|exceed the configured limit|maximum prompt length|exceeds the available context size"
    r"|input token count.{0,20} exceeds",
    re.IGNORECASE,
)
_PROMPT_TOKENS = re.compile(
    r"(\d+) tokens >|(\d+) \+ \d+ >|\((\d+) in the messages|(?:resulted in|contains) (\d+) tokens|token count \((\d+)"
)
_WINDOW_TOKENS = re.compile(
    r"> (\d+)|(?:context|prompt) length is (\d+)|limit of (\d+) tokens|tokens allowed \(?(\d+)|(\d+) maximum context"
)
_THOUSANDS_SEPARATOR = re.compile(r"(?<=\d),(?=\d{3}\b)")


class Limits(NamedTuple):
    """The bands work against `budget`. Only `hard` forces trimming or an error."""

    budget: int
    hard: int
    reserve: int


class Refusal(NamedTuple):
    """None stands for what the provider did not say."""

    prompt_tokens: int | None
    window: int | None


def limits(config: Config, facts: ModelFacts, envelope: Envelope, *, in_loop: bool) -> Limits:
    window = facts.window
    by_phase = _TOOL_LOOP_RESERVE if in_loop else _REPLY_RESERVE
    reserve = envelope.max_output or min(by_phase, by_phase * window // _RESERVES_ARE_FOR_A_WINDOW_OF)
    if not facts.known:
        # The window is only a guess, and a reply that would fill it shows the guess to be low.
        reserve = min(reserve, window // 2)
    room = max(1, min(window - reserve, facts.max_input or window))
    if config.budget is None:
        return Limits(min(DEFAULT_BUDGET, room), room, reserve)
    # The user's budget is better evidence of an unknown model's window than the default is.
    hard = min(config.budget, room if facts.known else facts.max_input or config.budget)
    return Limits(hard, hard, reserve)


def refusal(message: str) -> Refusal | None:
    """None unless the error says that the prompt was too long."""
    message = _THOUSANDS_SEPARATOR.sub("", message)
    if not _TOO_LONG.search(message):
        return None
    found = (pattern.search(message) for pattern in (_PROMPT_TOKENS, _WINDOW_TOKENS))
    return Refusal(*(int(match[match.lastindex or 0]) if match else None for match in found))
