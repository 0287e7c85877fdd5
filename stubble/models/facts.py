"""The facts about one model, and the terms on which it served a call."""

from typing import Literal

from pydantic import BaseModel, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

TWELVE_HOURS = 12 * 3600


class Terms(BaseModel, frozen=True):
    """What a response says of its price, in the provider's words. `model` is set if a fallback model answered."""

    speed: str = ""
    service_tier: str = ""
    region: str = ""
    model: str = ""


class ModelFacts(BaseModel, frozen=True, extra="forbid"):
    """The defaults are the safe ones, for a model that is not known. `models.toml` explains the fields."""

    known: bool = False
    """The window is real, and not a guess."""
    family: Literal["claude", "gpt", "nova", "gemini", "other"] = "other"
    window: PositiveInt = 200_000
    max_input: PositiveInt | None = None
    tokens_per_o200k: PositiveFloat = 1.5
    input_price: NonNegativeFloat = 0
    output_factor: NonNegativeFloat = 5
    cache_read: NonNegativeFloat = 0.1
    cache_write: PositiveFloat = 1.25
    cache_write_1h: PositiveFloat | None = None
    cache_write_12h: PositiveFloat | None = None
    cache_seconds: PositiveInt = 3600
    long_prompt_over: PositiveInt | None = None
    long_prompt_factor: PositiveFloat = 1
    min_cacheable: NonNegativeInt = 1024
    takes_breakpoints: bool = False
    binds_thinking: bool = False
    always_thinks: bool = False
    takes_cache_key: bool = False
    gains_from_cache_key: bool = True
    recognised: bool = False
    """The id or the user says whose model this is. A gateway's alias does not."""

    @property
    def markers_carry_ttl(self) -> bool:
        """OpenAI's markers say only where an entry ends. How long it lives is set for the whole request."""
        return self.family != "gpt"

    @property
    def takes_long_ttl(self) -> bool:
        """Nova refuses a marker that asks for an hour."""
        return self.family != "nova"
