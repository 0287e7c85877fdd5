"""Wire formats. Nothing outside this package and cachestake's adapters knows how a provider spells things."""

from typing import Literal

from stubble.errors import InvalidRequest
from stubble.formats.anthropic import Anthropic
from stubble.formats.base import Format as Format
from stubble.formats.bedrock import Bedrock
from stubble.formats.gemini import Gemini
from stubble.formats.openai_chat import OpenAIChat
from stubble.formats.openai_responses import OpenAIResponses

FormatName = Literal["anthropic", "openai-chat", "openai-responses", "bedrock", "gemini"]

FORMATS: dict[str, Format] = {
    "anthropic": Anthropic(),
    "openai-chat": OpenAIChat(),
    "openai-responses": OpenAIResponses(),
    "bedrock": Bedrock(),
    "gemini": Gemini(),
}


def format_named(name: str) -> Format:
    if name not in FORMATS:
        raise InvalidRequest(f"There is no format {name!r}. Choose one of: {', '.join(FORMATS)}.")
    return FORMATS[name]
