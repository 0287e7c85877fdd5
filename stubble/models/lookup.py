"""Putting a model's facts together from their sources."""

import difflib
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache, lru_cache
from importlib.resources import files
from typing import Any

from pydantic import ValidationError

from stubble.models.facts import ModelFacts
from stubble.models.ids import canonical, claude_version, family_of, names_a_vendor, route_rejects_cache_key

Overrides = Mapping[str, Mapping[str, Any]]
"""The user's facts, by model id."""


def model_facts(model: str, overrides: Overrides | None = None) -> ModelFacts:
    """Bedrock, Vertex, gateway and dated ids resolve to the model that they name, and an alias to its `same_as`."""
    ids, own = _follow_aliases(model, overrides or {})
    return _facts(ids, tuple(own.items()))


def check_overrides(overrides: Overrides) -> Overrides:
    """Raises `ValueError`, naming the model and the field, if the user's `models` setting is wrong."""
    for model, own in overrides.items():
        if "same_as" in own and not (isinstance(own["same_as"], str) and own["same_as"]):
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
    ids = [model]
    followed: set[str] = set()
    own: dict[str, Any] = {}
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
    same_model = (key for key in overrides if key not in aliases and canonical(key) == canonical(model))
    return next(routed, None) or next(same_model, None)


@lru_cache(maxsize=1024)
def _facts(ids: tuple[str, ...], own_items: tuple[tuple[str, Any], ...]) -> ModelFacts:
    name, own = canonical(ids[-1]), dict(own_items)
    family = own.get("family") or family_of(name)
    facts = {**_table()["families"].get(family, {}), "family": family, "recognised": names_a_vendor(name)}
    if claude_version(name) >= 5:
        facts |= _table()["claude_from_5"]
    if name in _table()["models"]:
        facts |= _listed(name)
    elif name and not {"window", "input_price"} <= own.keys():
        facts |= _unlisted(ids[-1])
    if any(route_rejects_cache_key(id_, takes_breakpoints=facts.get("takes_breakpoints", False)) for id_ in ids):
        facts["takes_cache_key"] = False
    if "window" in own:
        facts["known"] = True
    return ModelFacts(**facts | own)


def _listed(name: str) -> dict[str, Any]:
    return {**_table()["listed"][family_of(name)], **_table()["models"][name], "known": True}


def _unlisted(model: str) -> dict[str, Any]:
    if not (found := _published(model)):
        return {}
    name, facts = found
    if name in _table()["models"]:
        return _listed(name)
    if family_of(name) == "gpt":
        facts["max_input"] = _table()["gpt_max_input"].get(str(facts.get("window")))
        # OpenAI began to charge for cache writes with the models that take breakpoints.
        facts["takes_breakpoints"] = facts.get("cache_write", 1) > 1
    return {**facts, "recognised": True}


@cache
def _table() -> dict[str, Any]:
    return tomllib.loads(files("stubble").joinpath("models.toml").read_text(encoding="utf-8"))


def _published(model: str) -> tuple[str, dict[str, Any]] | None:
    """Returns the model's main name and the `ModelFacts` fields in genai-prices' own data. It needs no network."""
    # The import takes a quarter of a second, which the users of listed models never pay.
    from genai_prices import Usage, calc_price

    # Some prices change with the hour, and a replay should not.
    noon = datetime.now(UTC).replace(hour=12, minute=0)
    for provider, name in _ways_to_ask(model.lower()):
        with suppress(LookupError):
            found = calc_price(Usage(), name, provider_id=provider, genai_request_timestamp=noon)
            facts = _prices(vars(found.model_price))
            if found.model.context_window:
                facts |= {"window": found.model.context_window, "known": True}
            return canonical(found.model.id), facts
    return None


def _ways_to_ask(model: str) -> Iterator[tuple[str | None, str]]:
    """A provider, or None for the model's maker, and a name. An open model costs what its host asks, if anything."""
    route, _, routed = model.partition("/")
    bare = model.rpartition("/")[2]
    if routed:
        yield route, routed
    if family_of(canonical(model)) != "other":
        yield None, canonical(bare)
    elif ":" not in model:  # A tag, as in "deepseek-r1:8b", marks a copy that runs locally.
        yield None, model
    if "." in bare and (not routed or route.startswith(("bedrock", "arn:"))):
        yield "aws", bare


def _prices(per_million: dict[str, Any]) -> dict[str, Any]:
    """A cached token with no price of its own costs the same as any other."""

    def base(name: str) -> float | None:
        price = per_million.get(name)
        return None if price is None else float(getattr(price, "base", price))

    if not (input_price := base("input_mtok")):
        return {}
    read, write = base("cache_read_mtok"), base("cache_write_mtok")
    prices = {
        "input_price": input_price,
        "cache_read": 1 if read is None else round(read / input_price, 4),
        "cache_write": max(1, round((write or 0) / input_price, 4)),
    }
    if output := base("output_mtok"):
        prices["output_factor"] = round(output / input_price, 4)
    if tiers := getattr(per_million["input_mtok"], "tiers", None):
        prices |= {"long_prompt_over": tiers[0].start, "long_prompt_factor": float(tiers[0].price) / input_price}
    return prices
