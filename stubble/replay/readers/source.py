"""The JSON values in a file, each with its line, and the faults of the lines that are of no use."""

import gzip
import json
import zlib
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from io import BufferedIOBase
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import ValidationError

from cachestake import unmarked
from offload import LimitExceeded
from offload.json_shape import parse_json
from stubble.formats import FORMATS
from stubble.formats.plain import Json
from stubble.replay.transcript import RecordedFormat, ReplayError
from stubble.replay.wire import messages_field

MAX_LINE_BYTES = 64_000_000
# A file with this many bad lines is something other than a damaged transcript.
MAX_SKIPPED_LINES = 20


class Record(NamedTuple):
    line: int
    value: Any


class Source:
    def __init__(self, path: Path) -> None:
        self.path = path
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
    def skipping(self, line: int) -> Iterator[None]:
        """Wraps the reading of one line. If its shape is wrong, the rest of the file is still read."""
        try:
            yield
        except LimitExceeded as error:
            raise self._refusal(line, str(error)) from None
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            place = f"line {line}"
            if not isinstance(error, UnicodeError):  # From Python 3.12 a codec adds a note, which names no place.
                place = ", ".join([place, *getattr(error, "__notes__", ())])
            self.faults.append(f"{self.path}, {place}: {_cause(error)}.")
            if len(self.faults) > MAX_SKIPPED_LINES:
                raise ReplayError(f"{self.faults[0]} Too many later lines are malformed as well.") from None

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


def checked(message: Json, format: RecordedFormat) -> Json:
    """The message, if its format can read it. A fault found now can still be traced to its line."""
    for block in FORMATS[format].read(message).blocks:
        if not all(isinstance(value, str) for value in (block.text, block.call_id, block.tool)):
            raise ValueError("a text, name or id is not a string")
    return message


def head_with(tools: Iterable[Json] | None, format: RecordedFormat) -> Json:
    """The start of a transcript's `head`: its tools, if any, checked and without their cache markers."""
    with within("tools"):
        head = {}
        if tools:
            head["tools"] = [unmarked(tool) for tool in tools]
        FORMATS[format].envelope({**head, messages_field(format): []})
    return head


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
