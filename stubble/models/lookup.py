"""Putting a model's facts together from their sources."""

import difflib
import tomllib
from collections.abc import Mapping
from functools import cache, lru_cache
from importlib.resources import files
from typing import Any

from pydantic import ValidationError

from stubble.models.facts import ModelFacts, Terms
from stubble.models.ids import (
    canonical,
    claude_version,
    family_of,
    gpt_version,
    names_a_vendor,
    route_rejects_cache_key,
)
from stubble.models.published import bedrock_factor, published_factor, published_facts

Overrides = Mapping[str, Mapping[str, Any]]
"""The user's facts, by model id."""


def model_facts(model: str, overrides: Overrides | None = None) -> ModelFacts:
    """Bedrock, Vertex, gateway and dated ids resolve to the model that they name, and an alias to its `same_as`."""
    ids, own = _follow_aliases(model, overrides or {})
    return _facts(ids, tuple(own.items()))


def billed_facts(model: str, terms: Terms, overrides: Overrides) -> ModelFacts:
    """The facts of the model that answered a request for `model`, at the price that holds on these terms."""
    ids, own = _follow_aliases(terms.model or model, overrides)
    return _billed_facts(ids, tuple(own.items()), terms)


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
    if gpt_version(name) >= (5, 6) or (facts | own).get("takes_breakpoints"):
        facts["gains_from_cache_key"] = False
    if "window" in own:
        facts["known"] = True
    return ModelFacts(**facts | own)


@lru_cache(maxsize=1024)
def _billed_facts(ids: tuple[str, ...], own_items: tuple[tuple[str, Any], ...], terms: Terms) -> ModelFacts:
    facts, model = _facts(ids, own_items), ids[-1]
    price = facts.input_price
    # Any other price is already that of the id as it is written.
    if canonical(model) in _table()["models"] and "input_price" not in dict(own_items):
        price *= bedrock_factor(model)
    for term, value in terms.model_dump(exclude={"model"}, exclude_defaults=True).items():
        in_its_family = _table()["terms"].get(facts.family, {}).get(term, {}).get(value, 1)
        price *= published_factor(model, term, value) or in_its_family
    return facts.model_copy(update={"input_price": price})


def _listed(name: str) -> dict[str, Any]:
    return {**_table()["listed"][family_of(name)], **_table()["models"][name], "known": True}


def _unlisted(model: str) -> dict[str, Any]:
    if not (found := published_facts(model)):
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
