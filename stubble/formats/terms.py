"""Reading the speed, service tier and region from a response, which each provider spells in its own way."""

from collections.abc import Mapping
from typing import Any

from stubble.models import Terms

# Providers name their usual terms too. Those are left out, so that no price has to be looked up for them.
_USUAL = ("standard", "default", "auto", "global", "not_available", "on_demand", "unspecified")


def terms_in(fields: Mapping[str, Any], fallback_model: str = "") -> Terms:
    """`fields` are a response's, or those of its usage."""
    tier = fields.get("service_tier") or fields.get("serviceTier") or fields.get("trafficType")
    if isinstance(tier, dict):  # Bedrock wraps it.
        tier = tier.get("type")
    return Terms(
        speed=_word(fields.get("speed")),
        service_tier=_word(tier).removeprefix("on_demand_"),  # Vertex says "ON_DEMAND_FLEX" for "flex".
        region=_word(fields.get("inference_geo")),
        model=fallback_model,
    )


def _word(value: Any) -> str:
    """A gateway may put anything in these fields."""
    if not isinstance(value, str) or not value.isprintable() or value.lower() in _USUAL:
        return ""
    return value.lower()
