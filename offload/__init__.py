"""A capped store for large outputs, previews of them, and retrieval by reference."""

from importlib import import_module
from typing import TYPE_CHECKING

from offload.errors import LimitExceeded, NewerFormat, OutputEvicted, StorageError, StubbleError, UnknownReference
from offload.preview import preview
from offload.tokens import estimate_tokens

# These load on first use. A program that only counts tokens should not wait for pydantic and diskcache.
_HOMES = {
    "backends": ("Backend",),
    "backends.directory": ("Directory",),
    "backends.folder": ("FolderBackend",),
    "backends.memory": ("MemoryBackend",),
    "output": ("Output",),
    "query": ("BadQuery", "Query", "tool_definition"),
    "page": ("PageSize",),
    "retrieval": ("answer",),
    "store": ("Store", "Stored"),
}

if TYPE_CHECKING:
    from offload.backends import Backend
    from offload.backends.directory import Directory
    from offload.backends.folder import FolderBackend
    from offload.backends.memory import MemoryBackend
    from offload.output import Output
    from offload.page import PageSize
    from offload.query import BadQuery, Query, tool_definition
    from offload.retrieval import answer
    from offload.store import Store, Stored
else:

    def __getattr__(name: str) -> object:
        if module := next((module for module, names in _HOMES.items() if name in names), None):
            return getattr(import_module(f"offload.{module}"), name)
        raise AttributeError(f"module 'offload' has no attribute {name!r}")


__all__ = [
    "Backend",
    "BadQuery",
    "Directory",
    "FolderBackend",
    "LimitExceeded",
    "MemoryBackend",
    "NewerFormat",
    "Output",
    "OutputEvicted",
    "PageSize",
    "Query",
    "StorageError",
    "Store",
    "Stored",
    "StubbleError",
    "UnknownReference",
    "answer",
    "estimate_tokens",
    "preview",
    "tool_definition",
]
