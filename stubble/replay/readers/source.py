"""The JSON values in a file, each with its line, and the faults of the lines that are of no use."""

import gzip
import json
import zlib
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from io import BufferedIOBase
from pathlib import Path
from typing import Any, NamedTuple, get_args

from pydantic import ValidationError

from offload import LimitExceeded
from offload.json_shape import parse_json
from stubble.formats import FORMATS
from stubble.formats.neutral import Role
from stubble.formats.plain import Json
from stubble.replay.transcript import ReplayError, Warn

MAX_LINE_BYTES = 64_000_000
# A file with this many bad lines is something other than a damaged transcript.
MAX_SKIPPED_LINES = 20
SHAPE_ERRORS = (ValueError, KeyError, TypeError, AttributeError)


class Record(NamedTuple):
    line: int
    value: Any


class Source:
    def __init__(self, path: Path, warn: Warn) -> None:
        self.path = path
        self.warn = cache(warn)  # Each warning is given once.
        self.faults: list[str] = []

    def records(self) -> Iterator[Record]:
        """One for each line of JSON Lines, or one in all for a JSON document that spans lines."""
        try:
            with self._open() as file:
                yield from self._parse(file)
        except EOFError:
            self.faults.append(f"{self.path}: the end of the compressed data is cut off.")
        except (OSError, zlib.error) as error:
            raise ReplayError(f"Cannot read {self.path}: {getattr(error, 'strerror', None) or error}.") from None

    @contextmanager
    def skipping(self, line: int | str) -> Iterator[None]:
        """Wraps the reading of one line, or of a named part. If its shape is wrong, the rest is still read."""
        place = line if isinstance(line, str) else f"{self.path}, line {line}"
        try:
            yield
        except LimitExceeded as error:
            raise ReplayError(f"{place}: {error}") from None
        except SHAPE_ERRORS as error:
            if not isinstance(error, UnicodeError):  # From Python 3.12 a codec adds a note, which names no place.
                place = ", ".join([place, *reversed(getattr(error, "__notes__", []))])
            self.faults.append(f"{place}: {_cause(error)}.")
            if len(self.faults) > MAX_SKIPPED_LINES:
                raise ReplayError(f"{self.faults[0]} Too many later lines are malformed as well.") from None

    def warn_of_faults(self) -> None:
        for fault in self.faults:
            self.warn(f"{fault} The rest is read without it.")

    def _open(self) -> BufferedIOBase:
        if self.path.suffix.lower() == ".gz":
            return gzip.open(self.path)
        return self.path.open("rb")

    def _parse(self, file: BufferedIOBase) -> Iterator[Record]:
        started = False
        for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_BYTES + 1), b""), 1):
            if len(line) > MAX_LINE_BYTES:
                raise self._refusal(number, f"the line is over the limit of {MAX_LINE_BYTES:,} bytes.")
            with self.skipping(number):
                text = line.decode("utf-8-sig").rstrip()
                if not text:
                    continue
                is_first = not started
                started = True
                try:
                    value = parse_json(text)
                except json.JSONDecodeError as error:
                    # A document's first line is sound as far as it goes, but so is a row that was cut short.
                    has_rows = ".jsonl" in self.path.suffixes and text not in ("[", "{")
                    if not is_first or error.pos < len(text) or has_rows:
                        raise
                    value = self._document(line + file.read(MAX_LINE_BYTES + 1 - len(line)), number)
                yield Record(number, value)

    def _document(self, data: bytes, first_line: int) -> Any:
        if len(data) > MAX_LINE_BYTES:
            raise self._refusal(first_line, f"the JSON document is over the limit of {MAX_LINE_BYTES:,} bytes.")
        try:
            return parse_json(data.decode("utf-8-sig"))
        except UnicodeDecodeError as error:
            raise self._refusal(first_line + data.count(b"\n", 0, error.start), f"{_cause(error)}.") from None
        except json.JSONDecodeError as error:
            raise self._refusal(first_line + error.lineno - 1, f"{_cause(error)}.") from None

    def _refusal(self, line: int, cause: str) -> ReplayError:
        return ReplayError(f"{self.path}, line {line}: {cause}")


@contextmanager
def within(place: str) -> Iterator[None]:
    """Names a part of a value that holds a whole conversation, where the line alone would not lead to a fault."""
    try:
        yield
    except Exception as error:
        error.add_note(place)
        raise


def numbered(noun: str, items: Iterable[Any]) -> Iterator[tuple[AbstractContextManager[None], Any]]:
    """Each item with a `within` that names it, such as "message 3"."""
    return ((within(f"{noun} {number}"), item) for number, item in enumerate(items, 1))


def checked(message: Json, format: str) -> Json:
    """The message, if its format can read it. A fault found now can still be traced to its line."""
    read = FORMATS[format].read(message)
    if read.role not in get_args(Role):
        raise ValueError(f"the role is {read.role!r}")
    for block in read.blocks:
        if not all(isinstance(value, str) for value in (block.text, block.call_id, block.tool)):
            raise ValueError("a text, name or id is not a string")
    return message


def _cause(error: Exception) -> str:
    match error:
        case UnicodeDecodeError():
            return "the text is not UTF-8"
        case json.JSONDecodeError():
            return f"not valid JSON ({error.msg.removesuffix(' at')} at column {error.colno})"
        case ValidationError():
            problem = error.errors()[0]
            return f"{'.'.join(map(str, problem['loc'])) or 'the value'}: {problem['msg']}"
        case KeyError():
            return f"{error!s:.80} is missing or not allowed"
    return f"the shape is wrong ({error!s:.120})"
