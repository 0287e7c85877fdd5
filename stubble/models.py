"""What stubble needs to know of a model, from `models.toml` and the user's overrides."""

import difflib
import re
import tomllib
from collections.abc import Mapping
from functools import cache, lru_cache
from importlib.resources import files
from typing import Any, Literal

from pydantic import BaseModel, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, ValidationError

# OpenAI's open-weight models are served by others, who do not take its parameters.
_NAME = re.compile(r"(?:claude-|gpt-(?!oss)|(?<![\w.-])o\d).*")
_RELEASE_SUFFIX = re.compile(r"(?:-\d{8}|-\d{4}-\d\d-\d\d|-latest)?(?:-v\d+)?(?:[:@\[].*)?$")
_CLAUDE_VERSION = re.compile(r"claude-(?:[a-z]+-)?(\d{1,2})(?![\da-z])")
_FAMILIES = {
    "claude": r"claude",
    "gpt": r"^(?:gpt-(?!oss)|o\d)",
    "nova": r"(?:amazon[./]|\b)nova-(?:\d|micro|lite|pro\b|premier)",
    "gemini": r"\bgemini\b",
}
_OTHER_VENDORS = re.compile(
    r"(?<![a-z])(?:gpt-oss|deepseek|kimi|moonshot|qwen|qwq|glm|minimax|(?:code|tiny)?llama|gemma|grok|phi|granite|jamba"
    r"|(?:mi|mini|magi|code|dev)stral|[mp]ixtral|cohere|command-[ar]|titan|nemotron|smollm|olmo|sonar)(?![a-z])"
)

Overrides = Mapping[str, Mapping[str, Any]]
"""The user's facts, by model id."""


class ModelFacts(BaseModel, frozen=True, extra="forbid"):
    """The defaults are the safe ones, for a model that is not known. `models.toml` explains the fields."""

    known: bool = False
    family: Literal["claude", "gpt", "nova", "gemini", "other"] = "other"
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
    binds_thinking: bool = False
    always_thinks: bool = False
    takes_cache_key: bool = False
    recognised: bool = False

    def with_limits(self, window: int | None = None, max_input: int | None = None) -> "ModelFacts":
        """As the provider's refusals have corrected them."""
        known = self.known or window is not None
        return self.model_copy(
            update={"window": window or self.window, "max_input": max_input or self.max_input, "known": known}
        )


def model_facts(model: str, overrides: Overrides | None = None) -> ModelFacts:
    """Bedrock, Vertex, gateway and dated ids resolve to the model that they name, and an alias to its `same_as`."""
    ids, own = _follow_aliases(model, overrides or {})
    return _facts(ids, tuple(own.items()))


def check_overrides(overrides: Overrides) -> Overrides:
    """Raises `ValueError`, naming the model and the field, if the user's `models` setting is wrong."""
    for model, own in overrides.items():
        if not isinstance(own.get("same_as", ""), str):
            raise ValueError(f"{model}.same_as: it must be the id of a model")
        try:
            ModelFacts.model_validate({name: value for name, value in own.items() if name != "same_as"})
        except ValidationError as error:
            problem = error.errors()[0]
            raise ValueError(f"{model}.{problem['loc'][0]}: {problem['msg']}") from None
    for model in (model for model, own in overrides.items() if "same_as" in own):
        target = _follow_aliases(model, overrides)[0][-1]
        facts = model_facts(target)
        if not (facts.known or facts.input_price or target in overrides):
            close = difflib.get_close_matches(target, _table()["models"], n=1)
            advice = f"did you mean {close[0]!r}? If not," if close else "instead,"
            raise ValueError(f"{model}.same_as: {target!r} is not a known model; {advice} give its family and window")
    return overrides


def _follow_aliases(model: str, overrides: Overrides) -> tuple[tuple[str, ...], dict[str, Any]]:
    """Returns the ids that lead from `model` to the real model, and the user's facts about them. The nearest wins."""
    ids, followed, own = [model], set[str](), dict[str, Any]()
    while (key := _override_key(ids[-1], overrides)) is not None:
        if key in followed:
            raise ValueError(f"{model}.same_as: it leads in a loop, {' -> '.join(ids)}")
        followed.add(key)
        own = {"recognised": True, **overrides[key], **own}
        if (target := own.pop("same_as", None)) is None:
            break
        ids.append(target)
    return tuple(ids), own


def _override_key(model: str, overrides: Overrides) -> str | None:
    """An exact id is best. A gateway may put its route before it, as in `bedrock/converse/<ARN>`."""
    if model in overrides:
        return model
    routed = (key for key in overrides if model.lower().endswith(f"/{key.lower()}"))
    # One deployment that is said to be another model says nothing of other deployments with a name like it.
    aliases = {key for key, own in overrides.items() if "same_as" in own}
    same_model = (key for key in overrides if key not in aliases and _canonical(key) == _canonical(model))
    return next(routed, None) or next(same_model, None)


@lru_cache(maxsize=1024)
def _facts(ids: tuple[str, ...], own_items: tuple[tuple[str, Any], ...]) -> ModelFacts:
    name, own, table = _canonical(ids[-1]), dict(own_items), _table()
    named_family = next((family for family, pattern in _FAMILIES.items() if re.search(pattern, name)), "other")
    family = own.get("family") or named_family
    facts = {**table["families"].get(family, {}), "family": family}
    facts["recognised"] = family != "other" or bool(_OTHER_VENDORS.search(name))
    if (version := _CLAUDE_VERSION.search(name)) and int(version[1]) >= 5:
        facts |= table["claude_from_5"]
    if name in table["models"]:
        facts |= {**table["listed"][named_family], **table["models"][name], "known": True}
    if any(_rejects_cache_key(id_.lower(), facts) for id_ in ids):
        facts["takes_cache_key"] = False
    if "window" in own:
        facts["known"] = True
    return ModelFacts(**facts | own)


def _rejects_cache_key(model: str, facts: Mapping[str, Any]) -> bool:
    """LiteLLM refuses `prompt_cache_key` on Bedrock's Converse route, and for Bedrock's GPT models before 5.6."""
    route = model.split("/")[:-1]
    return "bedrock_converse" in route or (
        "bedrock" in route and ("converse" in route or not facts.get("takes_breakpoints"))
    )


@lru_cache(maxsize=1024)
def _canonical(model: str) -> str:
    found = _NAME.search(model.lower().rpartition("/")[2])
    if not found:
        return model.lower()
    name = _RELEASE_SUFFIX.sub("", found[0], count=1)
    return name.replace(".", "-") if name.startswith("claude") else name


@cache
def _table() -> dict[str, Any]:
    return tomllib.loads(files("stubble").joinpath("models.toml").read_text(encoding="utf-8"))
