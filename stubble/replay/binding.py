"""Some Claude models bind thinking to all that came before it. After an edit they drop it, unread and unbilled."""

from collections.abc import Sequence

from stubble.replay.meter import Piece


class Bindings:
    """The prefix that each piece of thinking was written after. Other thinking is no part of a prefix."""

    def __init__(self) -> None:
        self._prefixes: dict[int, set[int]] = {}

    def bind(self, prompt: Sequence[Piece], reply: Sequence[Piece]) -> None:
        prefix = 0
        for piece in prompt:
            prefix = _extended(prefix, piece)
        for piece in reply:
            if piece.thinking:
                self._prefixes.setdefault(piece.thinking.key, set()).add(prefix)
            prefix = _extended(prefix, piece)

    def as_read(self, prompt: Sequence[Piece]) -> list[Piece]:
        """The prompt without its invalid thinking. Thinking from before the recording began counts as valid."""
        pieces, prefix = [], 0
        for piece in prompt:
            if piece.thinking and prefix not in self._prefixes.get(piece.thinking.key, (prefix,)):
                pieces.append(piece.thinking.rest._replace(marker=piece.marker))
            else:
                pieces.append(piece)
            prefix = _extended(prefix, piece)
        return pieces


def _extended(prefix: int, piece: Piece) -> int:
    return hash((prefix, piece.thinking.rest.key if piece.thinking else piece.key))
