"""How much memory a conversation holds between requests. Walking its objects would take too long, so this estimates."""

from collections.abc import Iterable

from stubble.pipeline.pipeline import Pipeline
from stubble.prompt.history import History

# Text is held as it was first read, as the last request had it, and in the index of its lines or as a data URL.
_COPIES_OF_TEXT = 4
# The objects around it, as tracemalloc shows them.
_BYTES_PER_PIPELINE, _BYTES_PER_MESSAGE, _BYTES_PER_REPLACEMENT = 20_000, 4000, 2000


def memory_held(pipelines: Iterable[Pipeline], callers_history: History | None) -> int:
    """`callers_history` is the one that a catalog keeps, from before its additions."""
    total = _of_history(callers_history)
    for pipeline in pipelines:
        total += _BYTES_PER_PIPELINE + _BYTES_PER_REPLACEMENT * len(pipeline.ledger.by_shown)
        total += _of_history(pipeline.originals.history)
        if last := pipeline.last:
            total += _COPIES_OF_TEXT * last.head.size_in_bytes
    return total


def _of_history(history: History | None) -> int:
    if history is None:
        return 0
    return _COPIES_OF_TEXT * history.size_in_bytes + _BYTES_PER_MESSAGE * len(history.messages)
