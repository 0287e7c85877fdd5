"""stubble in pydantic-ai: `Agent(..., capabilities=[StubbleCapability()])`."""

from stubble.errors import needs_extra

with needs_extra("pydantic-ai"):
    from stubble.integrations.pydantic_ai.capability import StubbleCapability

__all__ = ["StubbleCapability"]
