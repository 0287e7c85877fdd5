"""Which of a conversation's files are evicted when a cap is passed."""

from collections.abc import Collection

import msgspec

from offload.files import is_pack

# The newest outputs keep this share of the cap whatever else is stored, since the model may be about to read them.
_SHARE_FOR_NEWEST = 0.1


class Queue(msgspec.Struct):
    """The size of each file by name, oldest first."""

    sizes: dict[str, int] = msgspec.field(default_factory=dict)

    @property
    def size(self) -> int:
        return sum(self.sizes.values())

    def evict(self, max_files: int, max_bytes: int, spare: Collection[str], lasting: Collection[str]) -> None:
        """Take files off until both caps hold: the old outputs first, then the `lasting`, and the `spare` last."""
        for name in [name for name in self.sizes if not is_pack(name)][:-max_files]:
            del self.sizes[name]
        excess = self.size - max_bytes
        if excess > 0:
            newest = self._newest(_SHARE_FOR_NEWEST * max_bytes)
            for name in sorted(self.sizes, key=lambda name: (name in spare, name in newest, name in lasting)):
                if excess <= 0:
                    break
                excess -= self.sizes.pop(name)

    def _newest(self, room: float) -> set[str]:
        names = set()
        for name in reversed(self.sizes):
            room -= self.sizes[name]
            if room < 0:
                break
            names.add(name)
        return names
