"""What a client's rule for its own compaction is given. Each client's rule is in its module under `clients/`."""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from stubble.models import ModelFacts


class ModelInUse(NamedTuple):
    """The model that a request names, by its plain `name`. `betas` is the request's `anthropic-beta` header."""

    name: str
    facts: "ModelFacts"
    max_output: int | None = None
    betas: str = ""


CompactsAt = Callable[[ModelInUse], int | None]
"""Gives the reported prompt size at which the client compacts, or None if it never does."""
