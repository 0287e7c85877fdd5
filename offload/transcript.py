"""A conversation's transcript: the one file of its folder that grows, and that an agent can grep for anything."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from offload.backends.directory import open_private

TRANSCRIPT_NAME = "transcript.txt"

# Room is made for it in steps of this share of the byte cap, so that most additions need no transaction.
_STEPS_IN_CAP = 100
_LARGEST_SHARE = 0.5
# Once it is full it loses more than it must, or each addition would write it all again.
_SHARE_KEPT = 0.75
_START_EVICTED = b"[The start of this transcript was evicted, to stay within the store's cap.]\n"


@dataclass(frozen=True)
class TranscriptFile:
    """`max_bytes` is the cap on the whole folder."""

    folder: Path
    max_bytes: int

    @property
    def path(self) -> Path:
        return self.folder / TRANSCRIPT_NAME

    def size(self) -> int:
        with suppress(FileNotFoundError):
            return self.path.stat().st_size
        return 0

    def reserved(self) -> int:
        """Its size, and what it may grow by before anything has to be evicted."""
        step = max(1, self.max_bytes // _STEPS_IN_CAP)
        return -(-self.size() // step) * step

    def append(self, data: bytes) -> None:
        with open(self.path, "ab", opener=open_private) as file:
            file.write(data)

    def shorten_to(self, room: int) -> None:
        room = min(room, int(_LARGEST_SHARE * self.max_bytes))
        if self.reserved() <= room:
            return
        kept = int(_SHARE_KEPT * room) - len(_START_EVICTED)
        if kept <= 0:
            self.path.unlink(missing_ok=True)
            return
        whole_lines = self.path.read_bytes()[-kept:].partition(b"\n")[2]
        shorter = self.path.with_suffix(".partial")
        with open(shorter, "wb", opener=open_private) as file:
            file.write(_START_EVICTED + whole_lines)
        shorter.replace(self.path)
