"""What stubble needs to know of a model, from `models.toml` and the user's overrides."""

import re
import tomllib
from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from typing import Any, Literal

from pydantic import BaseModel, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

# OpenAI's open-weight models are served by others, who do not take its parameters.
_NAME = re.compile(r"(?:claude-|gpt-(?!oss)|(?<![\w.-])o\d).*")
_RELEASE_SUFFIX = re.compile(r"(?:-\d{8}|-\d{4}-\d\d-\d\d|-latest)?(?:-v\d+)?(?:[:@\[].*)?$")


class ModelFacts(BaseModel, frozen=True, extra="forbid"):
    """The defaults are the safe ones, for a model that is not known. `models.toml` explains the fields."""

    known: bool = False
    family: Literal["claude", "gpt", "other"] = "other"
    window: PositiveInt = 200_000
    max_input: PositiveInt | None = None
    tokens_per_o200k: PositiveFloat = 1.5
    input_price: NonNegativeFloat = 0
    cache_read: NonNegativeFloat = 0.1
    cache_write: PositiveFloat = 1.25
    cache_write_1h: PositiveFloat | None = None
    cache_seconds: PositiveInt = 3600
    long_prompt_over: PositiveInt | None = None
    long_prompt_factor: PositiveFloat = 1
    min_cacheable: NonNegativeInt = 1024
    takes_breakpoints: bool = False
    binds_thinking: bool = True
    always_thinks: bool = False

    def with_limits(self, window: int | None = None, max_input: int | None = None) -> "ModelFacts":
        """As the provider's refusals have corrected them."""
        known = self.known or window is not None
        return self.model_copy(
            update={"window": window or self.window, "max_input": max_input or self.max_input, "known": known}
        )


def model_facts(model: str, overrides: Mapping[str, Mapping[str, Any]] | None = None) -> ModelFacts:
    """Bedrock, Vertex, gateway and dated ids resolve to the model that they name."""
    name, table = _canonical(model), _table()
    listed = table["models"].get(name)
    overrides = overrides or {}
    own = overrides.get(model) or next((facts for id_, facts in overrides.items() if _canonical(id_) == name), {})
    family = own.get("family") or ("claude" if "claude" in name else "gpt" if _NAME.match(name) else "other")
    known = listed is not None or "window" in own
    base = table["families"].get(family, {})
    if listed is not None:
        base = {**base, **table["listed"]["claude" if "claude" in name else "gpt"], **listed}
    return ModelFacts(**{**base, "family": family, "known": known, **own})


def _canonical(model: str) -> str:
    found = _NAME.search(model.lower().rpartition("/")[2])
    if not found:
        return model.lower()
    name = _RELEASE_SUFFIX.sub("", found[0], count=1)
    return name.replace(".", "-") if name.startswith("claude") else name


@cache
def _table() -> dict[str, Any]:
    return tomllib.loads(files("stubble").joinpath("models.toml").read_text(encoding="utf-8"))
