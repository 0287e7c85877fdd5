"""How much one answer may hold."""

from collections.abc import Callable
from dataclasses import dataclass

from offload.text import printable
from offload.tokens import estimate_tokens

_MAX_CHARS_PER_TOKEN = 4


@dataclass(frozen=True)
class PageSize:
    tokens: int = 4000
    count: Callable[[str], float] = estimate_tokens

    @property
    def chars(self) -> int:
        return self.tokens * _MAX_CHARS_PER_TOKEN

    def fitting(self, text: str) -> int:
        """How many characters from the start of `text` fit on a page."""
        length = min(len(text), self.chars)
        while length > 1 and (tokens := self.count(printable(text[:length]))) > self.tokens:
            length = max(1, int(0.95 * length * self.tokens / tokens))
        return length
