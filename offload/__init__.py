"""A capped store for large outputs, previews of them, and retrieval by reference."""

from typing import TYPE_CHECKING

from offload.backends import Backend
from offload.backends.directory import Directory
from offload.backends.memory import MemoryBackend
from offload.errors import LimitExceeded, NewerFormat, OutputEvicted, StorageError, StubbleError, UnknownReference
from offload.output import Output
from offload.preview import preview
from offload.query import BadQuery, Query, tool_definition
from offload.retrieval import PageSize, answer
from offload.store import Store, Stored
from offload.tokens import estimate_tokens

if TYPE_CHECKING:
    from offload.backends.folder import FolderBackend
else:

    def __getattr__(name: str) -> object:
        """Load `FolderBackend` on first use, so that `masking`, which stores nothing, does not load diskcache."""
        if name != "FolderBackend":
            raise AttributeError(f"module 'offload' has no attribute {name!r}")
        from offload.backends.folder import FolderBackend

        return FolderBackend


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
