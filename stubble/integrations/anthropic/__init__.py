"""stubble in the Anthropic SDK: `Anthropic(middleware=[StubbleMiddleware()])`."""

from stubble.integrations.anthropic.middleware import StubbleMiddleware
from stubble.integrations.intercept.interceptor import named

__all__ = ["StubbleMiddleware", "named"]
