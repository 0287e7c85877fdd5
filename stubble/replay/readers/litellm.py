"""Chat messages and responses as LiteLLM gives them, which is how SWE-agent, mini-swe-agent and OpenHands log them."""

from typing import Any

from pydantic import AliasChoices, BaseModel, Field, NonNegativeInt

from stubble.formats.plain import Json
from stubble.replay.readers.recorder import Count, Counts, assistant, result, said, tool_call
from stubble.replay.transcript import CacheUse


class _Function(BaseModel):
    name: str
    arguments: Any = None


class _ToolCall(BaseModel):
    id: str
    function: _Function


class ChatMessage(BaseModel):
    role: str
    content: Any = None
    tool_calls: list[_ToolCall] | None = None
    tool_call_id: str | None = None

    def as_sent(self) -> Json:
        """Without the fields that the agent keeps for itself."""
        if self.role == "assistant":
            calls = [tool_call(call.id, call.function.name, call.function.arguments) for call in self.tool_calls or ()]
            return assistant(self.content, calls)
        if self.role == "tool":
            return result(self.tool_call_id or "", self.content)
        return said(self.role, self.content)


class _Lifetimes(BaseModel):
    ephemeral_1h_input_tokens: Count = 0


class _Details(BaseModel):
    cached_tokens: NonNegativeInt | None = None
    cache_creation_token_details: _Lifetimes | None = None


class _Usage(BaseModel):
    """Each field has one name in Chat Completions and another in the Responses API."""

    prompt: Count = Field(0, validation_alias=AliasChoices("prompt_tokens", "input_tokens"))
    output: Count = Field(0, validation_alias=AliasChoices("completion_tokens", "output_tokens"))
    details: _Details | None = Field(
        None, validation_alias=AliasChoices("prompt_tokens_details", "input_tokens_details")
    )
    cache_read_input_tokens: NonNegativeInt | None = None
    cache_creation_input_tokens: NonNegativeInt | None = None


class _Choice(BaseModel):
    message: ChatMessage


class Response(BaseModel):
    id: str | None = None
    model: str | None = None
    choices: list[_Choice] = []
    usage: _Usage | None = None

    @property
    def counts(self) -> Counts:
        usage = self.usage or _Usage()
        details = usage.details or _Details()
        read = usage.cache_read_input_tokens or details.cached_tokens
        written = usage.cache_creation_input_tokens or 0
        if read is None and not written:
            return Counts(usage.prompt, usage.output)
        lifetimes = details.cache_creation_token_details
        cache = CacheUse(read or 0, written, lifetimes.ephemeral_1h_input_tokens if lifetimes else None)
        prompt = usage.prompt
        if prompt < cache.read + written:  # Some versions of LiteLLM leave cache writes out of the prompt's size.
            prompt += written
        return Counts(prompt, usage.output, cache)
