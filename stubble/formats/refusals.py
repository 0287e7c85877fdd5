"""Reading the error with which a provider refuses a request."""

import re
from typing import NamedTuple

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
INVALID_THINKING = "bound to a different conversation"


class Refusal(NamedTuple):
    """The sizes in a "too long" error. Each is None if the provider did not give it."""

    prompt_tokens: int | None
    window: int | None


def refusal(message: str) -> Refusal | None:
    """Returns None unless the error says that the prompt was too long."""
    message = _THOUSANDS_SEPARATOR.sub("", message)
    if not _TOO_LONG.search(message):
        return None
    found = (pattern.search(message) for pattern in (_PROMPT_TOKENS, _WINDOW_TOKENS))
    return Refusal(*(int(match[match.lastindex or 0]) if match else None for match in found))
