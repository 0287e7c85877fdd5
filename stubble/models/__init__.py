"""What stubble needs to know of a model: from the user's settings, `models.toml`, or else the genai-prices package."""

from stubble.models.facts import ModelFacts, Terms
from stubble.models.lookup import billed_facts, check_overrides, model_facts

__all__ = ["ModelFacts", "Terms", "billed_facts", "check_overrides", "model_facts"]
