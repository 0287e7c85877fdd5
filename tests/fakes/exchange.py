"""What goes into a fake and what comes out, the same for every provider."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

Json = dict[str, Any]


@dataclass(frozen=True)
class Call:
    name: str
    input: Json = field(default_factory=dict)
    id: str | None = None  # The fake makes one up unless the test needs a particular one.


@dataclass(frozen=True)
class Reply:
    text: str = ""
    thinking: str | None = None
    calls: Sequence[Call] = ()
    stop_reason: str | None = None  # In the provider's own words; normally derived from the calls.


@dataclass
class Request:
    body: Json
    headers: dict[str, str]  # Names are in lower case.
    tools: list[str] = field(default_factory=list)  # The names on offer.
    results: list[str] = field(default_factory=list)  # The text of each result that the model sees, oldest first.
    tokens: int = 0  # The whole prompt, cached or not.
    cache_read: int = 0
    cache_written: int = 0
    dropped_thinking: list[str] = field(default_factory=list)  # Paths, or ids of reasoning items.
    response: Json | None = None

    @property
    def betas(self) -> set[str]:
        return {name.strip() for name in self.headers.get("anthropic-beta", "").split(",")} - {""}


class Rejected(Exception):
    """An error answer. `body` is in the provider's own shape."""

    def __init__(self, message: str, status: int = 400, *, code: str | None = None, param: str | None = None) -> None:
        super().__init__(message)
        self.message, self.status, self.code, self.param = message, status, code, param
        self.body: Json = {}
        self.request: Request | None = None
