"""Reading the error with which a provider refuses a request. Vendors share no error codes, so this goes by wording."""

import re
from typing import Literal, NamedTuple

INVALID_THINKING = "bound to a different conversation"

Parameter = Literal["prompt_cache_breakpoint", "prompt_cache_key", "cache_control", "cachePoint", "block_binding"]


def _any_of(*wordings: str) -> re.Pattern[str]:
    return re.compile("|".join(wordings), re.IGNORECASE)


# A throttled request may be told that it has too many tokens, but it needs only to wait.
_THROTTLED = _any_of(
    r"throttl|rate[ _-]?limit|too many requests|please wait|quota",
    r"tokens per (?:sec|min|hour|day)|(?:code|status)\W{1,4}429\b",
)
_TOO_MANY_TOKENS = _any_of(
    r"(?:prompt|input) (?:is )?too long",  # Anthropic, Bedrock, Ollama
    r"exceed(?:s|ed)? (?:the |this )?(?:model's |available |max |maximum )*context",  # OpenAI, llama.cpp
    r"context[ _]?(?:length|window|size)[ _]?(?:has been )?exceed|exceed_context_size",  # OpenAI, MiniMax, LiteLLM
    r"maximum (?:context|prompt|model) length|exceed the configured limit",  # OpenAI, Mistral, xAI, vLLM
    r"(?:greater|longer) than the (?:model\S{2,3} )?context length",  # LM Studio, Together
    r"input token count.{0,20} (?:exceeds|but model only supports)",  # Gemini, Vertex
    r"too many (?:input )?tokens",  # Bedrock, Cohere
    r"reduce the length of the messages|current length is \d+ while limit",  # Groq, Cerebras
    r"prompt exceeds max length|more than max tokens allowed",  # GLM
    r"exceeded model token limit|range of input length should be",  # Kimi, Qwen
)
_TOO_MANY_BYTES = _any_of(
    r"request_too_large|request exceeds the maximum (?:size|allowed number of bytes)",
    r"(?:entity|payload|content|body) (?:is )?too large|payload size exceeds|too many total text bytes",
    r"(?:^|(?:code|status|http|error)\W{1,4})413\b",
)
_PROMPT_TOKENS = _any_of(
    r"n_prompt_tokens\W+(\d+)",
    r"(\d+) tokens >|(\d+) \+ \d+ >|\((\d+) in the messages|(?:input|request) \((\d+) tokens",
    r"(?:resulted in|contains|has) (?:at least )?(\d+) (?:input )?tokens",
    r"(?:token count(?: is|:)?|current length is|requested:|received) \(?(\d+)",
)
_WINDOW_TOKENS = _any_of(
    r"\bn_ctx\W+(\d+)",
    r"(?:\d|tokens) > (\d+)|limit of (\d+) tokens|(\d+) maximum context|should be \[\d+, ?(\d+)",
    r"(?:context|prompt|model) (?:length|size|window) (?:is |of )?(?:only )?\(?(\d+)",
    r"(?:tokens allowed|while limit is|token limit:|supports up to|cannot exceed|max input tokens:) \(?(\d+)",
)
_EXCESS_TOKENS = _any_of(r"context length by (\d+)")
_THOUSANDS_SEPARATOR = re.compile(r"(?<=\d),(?=\d{3}\b)")

_NOT_SUPPORTED = _any_of(
    r"unknown|unrecogni[sz]ed|unsupported|unexpected|extraneous|extra_forbidden|invalid beta",
    r"(?:not|n't) (?:\w+ )?(?:support|permit|allow|accept|recogni[sz]e)",
)
_PARAMETERS: dict[Parameter, re.Pattern[str]] = {
    "prompt_cache_breakpoint": _any_of("prompt_cache_breakpoint"),
    "prompt_cache_key": _any_of("prompt_cache_key"),
    "cache_control": _any_of("cache_control"),
    "cachePoint": _any_of("cache ?point", "did not allow prompt caching"),
    "block_binding": _any_of("block_binding", "thinking-binding-controls"),
}


class Refusal(NamedTuple):
    """The sizes in a "too long" error, in tokens. Each is None if the provider did not give it."""

    prompt_tokens: int | None
    window: int | None
    excess: int | None = None
    """How far the prompt was over the window."""
    in_bytes: bool = False
    """The body was too large, which says nothing about the window."""


def refusal(message: str) -> Refusal | None:
    """Returns None unless the error says that the request was too long. Takes an exception's text or a raw body."""
    # Servers that are written in Go escape ">" in JSON.
    message = _THOUSANDS_SEPARATOR.sub("", message).replace("\\u003e", ">")
    if _THROTTLED.search(message):
        return None
    if _TOO_MANY_TOKENS.search(message):
        return Refusal(_size(_PROMPT_TOKENS, message), _size(_WINDOW_TOKENS, message), _size(_EXCESS_TOKENS, message))
    if _TOO_MANY_BYTES.search(message):
        return Refusal(None, None, in_bytes=True)
    return None


def rejected_parameter(message: str) -> Parameter | None:
    """Returns the field that the error says is not supported, if it is one that stubble adds to requests."""
    if INVALID_THINKING in message or not _NOT_SUPPORTED.search(message):
        return None
    # An error may go on to quote the request, with other fields in it, so the first that it names is the one.
    named = [(found.start(), name) for name, pattern in _PARAMETERS.items() if (found := pattern.search(message))]
    return min(named)[1] if named else None


def _size(pattern: re.Pattern[str], message: str) -> int | None:
    found = pattern.search(message)
    if not found:
        return None
    # Each wording has a group of its own, so the last group that matched holds the number. Zero is no size.
    return int(found[found.lastindex or 0]) or None
