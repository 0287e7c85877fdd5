"""A provider's usage, as the agents that log whole responses keep it."""

from pydantic import BaseModel, NonNegativeInt

from stubble.replay.transcript import CacheUse

Count = NonNegativeInt | None


class _Lifetimes(BaseModel):
    ephemeral_1h_input_tokens: Count = None


class Usage(BaseModel):
    """Anthropic's usage, whose `input_tokens` leaves out what was read from the cache or written to it."""

    input_tokens: NonNegativeInt = 0
    cache_read_input_tokens: Count = None
    cache_creation_input_tokens: Count = None
    cache_creation: _Lifetimes | None = None

    @property
    def prompt(self) -> int:
        return self.input_tokens + self.cache.read + self.cache.written

    @property
    def cache(self) -> CacheUse:
        for_an_hour = self.cache_creation.ephemeral_1h_input_tokens or 0 if self.cache_creation else None
        return CacheUse(self.cache_read_input_tokens or 0, self.cache_creation_input_tokens or 0, for_an_hour)
