"""What the genai-prices package knows of a model. Its data comes with it, so no network is needed."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from stubble.models.ids import canonical, family_of

if TYPE_CHECKING:
    from genai_prices.types import PriceCalculation


def published_facts(model: str) -> tuple[str, dict[str, Any]] | None:
    """Returns the model's main name and its `ModelFacts` fields."""
    for provider, name in _ways_to_ask(model.lower()):
        if found := _ask(name, provider):
            facts = _prices(vars(found.model_price))
            if found.model.context_window:
                facts |= {"window": found.model.context_window, "known": True}
            return canonical(found.model.id), facts
    return None


def published_factor(model: str, term: str, value: str) -> float | None:
    """The price at this speed or service tier, as a multiple of the usual one. None if it has no price of its own."""
    context = {term: value}
    if value == "batch":  # Anthropic calls this a tier, and genai-prices does not.
        context = {"processing": value}
    for provider, name in _ways_to_ask(model.lower()):
        if usual := _input_price(name, provider):
            price = _input_price(name, provider, context)
            return price / usual if price != usual else None
    return None


def bedrock_factor(model: str) -> float:
    """A Bedrock id names its region, and most regions cost more than the model's maker asks."""
    profile = model.lower().rpartition("/")[2]
    if "anthropic." not in profile and "openai." not in profile:
        return 1
    on_bedrock, from_maker = _input_price(profile, "aws"), _input_price(canonical(profile), None)
    if not on_bedrock or not from_maker:
        return 1
    return on_bedrock / from_maker


def _ask(name: str, provider: str | None, context: Mapping[str, str] | None = None) -> "PriceCalculation | None":
    # The import takes a quarter of a second, which is not paid for a listed model at its usual price.
    from genai_prices import Usage, calc_price

    # Some prices change with the hour, and a replay should not.
    noon = datetime.now(UTC).replace(hour=12, minute=0)
    with suppress(LookupError):
        return calc_price(Usage(), name, provider_id=provider, genai_request_timestamp=noon, price_context=context)
    return None


def _input_price(name: str, provider: str | None, context: Mapping[str, str] | None = None) -> float:
    """0 if there is none."""
    found = _ask(name, provider, context)
    if not found:
        return 0
    return float(_prices(vars(found.model_price)).get("input_price", 0))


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
