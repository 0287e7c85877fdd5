"""Middleware for LLM agent loops: offload large results, mask old ones, stake the prompt cache."""

# Names load on first use: `stubble hook` imports this package after every tool call, and has to start fast.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from cachestake import CacheHint
    from masking import Bands, Result
    from offload import LimitExceeded, OutputEvicted, StorageError, StubbleError, UnknownReference
    from stubble.catalog.catalog import Catalog
    from stubble.config import Config
    from stubble.conversation import Conversation
    from stubble.errors import ConfigError, ContextOverflow, InvalidRequest, MissingExtra
    from stubble.notes import CONTEXT_NOTICE
    from stubble.report import Prepared, Report
    from stubble.savings import Savings
    from stubble.summarizers import AnthropicCompaction

__all__ = [
    "CONTEXT_NOTICE",
    "AnthropicCompaction",
    "Bands",
    "CacheHint",
    "Catalog",
    "Config",
    "ConfigError",
    "ContextOverflow",
    "Conversation",
    "InvalidRequest",
    "LimitExceeded",
    "MissingExtra",
    "OutputEvicted",
    "Prepared",
    "Report",
    "Result",
    "Savings",
    "StorageError",
    "StubbleError",
    "UnknownReference",
]

_HOMES = {
    "cachestake": ("CacheHint",),
    "masking": ("Bands", "Result"),
    "offload": ("LimitExceeded", "OutputEvicted", "StorageError", "StubbleError", "UnknownReference"),
    "stubble.config": ("Config",),
    "stubble.conversation": ("Conversation",),
    "stubble.errors": ("ConfigError", "ContextOverflow", "InvalidRequest", "MissingExtra"),
    "stubble.catalog.catalog": ("Catalog",),
    "stubble.notes": ("CONTEXT_NOTICE",),
    "stubble.report": ("Prepared", "Report"),
    "stubble.savings": ("Savings",),
    "stubble.summarizers": ("AnthropicCompaction",),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        from importlib import import_module

        for module, names in _HOMES.items():
            if name in names:
                return getattr(import_module(module), name)
        raise AttributeError(f"module 'stubble' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
