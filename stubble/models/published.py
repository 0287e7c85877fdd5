"""Prices and windows from the data that comes with genai-prices. Nothing here uses the network."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from stubble.models.ids import canonical, family_of


def published(model: str) -> tuple[str, dict[str, Any]] | None:
    """Returns the model's main name and the `ModelFacts` fields that are published for it."""
    # The import takes a quarter of a second, which the users of listed models never pay.
    from genai_prices import Usage, calc_price

    # Some prices change with the hour, and a replay should not.
    noon = datetime.now(UTC).replace(hour=12, minute=0)
    for provider, name in _ways_to_ask(model.lower()):
        with suppress(LookupError):
            found = calc_price(Usage(), name, provider_id=provider, genai_request_timestamp=noon)
            window = {"window": found.model.context_window, "known": True} if found.model.context_window else {}
            return canonical(found.model.id), window | _prices(vars(found.model_price))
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
    if tiers := getattr(per_million["input_mtok"], "tiers", None):
        prices |= {"long_prompt_over": tiers[0].start, "long_prompt_factor": float(tiers[0].price) / input_price}
    return prices
