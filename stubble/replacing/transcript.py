"""Writing the caller's messages to the transcript, each once, however often the host rewrites its history."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from masking import Result
from offload import StorageError, Store
from offload.json_text import readable
from offload.pdf_text import with_pdf_text
from offload.text import serialisable, shortened, uncoloured
from offload.transcript import TRANSCRIPT_NAME
from stubble.formats.plain import digest
from stubble.prompt.messages import HistoryMessage
from stubble.replacing.archive import block_lines

# Each addition ends with a hash of each of its messages. So the file itself tells any process where to go on.
_ENDING = re.compile(rb"^--- written: ([0-9a-f ]+) ---$", re.MULTILINE)
_HASH_CHARS = 12
# One huge result must not push out all that came before. It has a file of its own.
_LARGEST_SHARE_OF_CAP = 0.05
# The request waits while a PDF's text is extracted, which takes a second or two for this many pages.
_MOST_PDF_PAGES = 100


class Transcript:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._written: set[str] = set()
        self._file, self._read_to = 0, 0

    def exists(self) -> bool:
        folder = self._store.backend.folder
        return folder is not None and (folder / TRANSCRIPT_NAME).exists()

    def catch_up(self, messages: Sequence[HistoryMessage], reads_back: Callable[[Result], bool]) -> None:
        """Add the messages after the last one that it has."""
        self._read_what_is_new()
        new: dict[str, HistoryMessage] = {}
        for message in reversed(messages):
            before = messages[message.position - 1].parsed.digest if message.position else ""
            key = digest(message.reply, before, message.parsed.digest)[:_HASH_CHARS]
            if key in self._written:
                break
            new[key] = message
        if new:
            lines = [line for message in reversed(new.values()) for line in self._lines(message, reads_back)]
            lines.append(f"--- written: {' '.join(new)} ---\n")
            self._store.extend_transcript(serialisable("\n".join(lines)).encode())

    def copy_from(self, other: Store) -> None:
        with suppress(OSError):
            if other.backend.folder:
                self._store.extend_transcript((other.backend.folder / TRANSCRIPT_NAME).read_bytes())

    def _lines(self, message: HistoryMessage, reads_back: Callable[[Result], bool]) -> Iterator[str]:
        neutral = message.parsed.neutral
        if message.parsed.role == "system" and not message.exchange:  # The host sends these with every request.
            return
        chars = int(_LARGEST_SHARE_OF_CAP * self._store.max_bytes)
        # A search of the transcript would otherwise find every earlier search, and what that found.
        left_out = [result.block for result in message.results if reads_back(result.value)]
        for block in (*neutral.extras, *neutral.blocks):
            if block in left_out or (block.kind == "call" and reads_back(Result(block.tool, block.arguments, ""))):
                continue
            shown = replace(block, text=readable(uncoloured(block.text)).text)
            for line in block_lines(message.parsed.role, shown):
                yield shortened(with_pdf_text(line, most_pages=_MOST_PDF_PAGES), chars)

    def _read_what_is_new(self) -> None:
        """Another process may have added to the file, shortened it or removed it."""
        assert self._store.backend.folder
        try:
            with (self._store.backend.folder / TRANSCRIPT_NAME).open("rb") as file:
                status = os.fstat(file.fileno())
                if status.st_ino != self._file or status.st_size < self._read_to:
                    self._written, self._file, self._read_to = set(), status.st_ino, 0
                file.seek(self._read_to)
                for ending in _ENDING.finditer(file.read()):
                    self._written.update(ending[1].decode().split())
                self._read_to = file.tell()
        except FileNotFoundError:
            self._written, self._file, self._read_to = set(), 0, 0
        except OSError as error:
            raise StorageError(f"Cannot read the transcript: {error}") from error
