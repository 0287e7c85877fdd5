"""stubble in LiteLLM: `StubbleCallback().install()` for its SDK, and `callback` for its proxy server's config."""

from functools import cache

from stubble.errors import needs_extra
from stubble.integrations.intercept.interceptor import named

with needs_extra("litellm"):
    from stubble.integrations.litellm.hooks import StubbleCallback

__all__ = ["StubbleCallback", "named"]

_default_callback = cache(StubbleCallback)


def __getattr__(name: str) -> StubbleCallback:
    """`callback` is made on first use, so that importing this package reads no settings."""
    if name == "callback":
        return _default_callback()
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
