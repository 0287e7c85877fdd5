"""The two kinds of stored file: one output as it is, or a pack of many, each under a heading line."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from pydantic import BaseModel

from offload.output import REFERENCE_CHARS, Output, address
from offload.text import fragment, from_bytes, to_bytes

FILE_NAME = re.compile(rf"(?:pack-)?[0-9a-f]{{{REFERENCE_CHARS}}}\.txt")
_HEADING = re.compile(rb"=== ref=([0-9a-f]+), (\d+) bytes, (\d+) images, from (.*) ===\n")
_ORIGIN_CHARS = 160


class Record(BaseModel, frozen=True):
    """Where an output lies. It outlives the file, to say what was evicted."""

    digest: str
    file: str
    start: int = 0
    size: int
    origin: str
    images: int = 0
    lines: tuple[int, int] | None = None
    whole: bool = True

    @property
    def ref(self) -> str:
        return self.digest[:REFERENCE_CHARS]

    def output(self, data: bytes) -> Output:
        text, *images = from_bytes(data).rsplit("\n", self.images)
        return Output(text, self.origin, tuple(images), self.whole)


@dataclass(frozen=True)
class File:
    name: str
    data: bytes
    records: tuple[Record, ...]


def is_pack(name: str) -> bool:
    return name.startswith("pack-")


def single_file(output: Output) -> File:
    data = to_bytes(output.content)
    digest = address(data)
    name = f"{digest[:REFERENCE_CHARS]}.txt"
    origin = fragment(output.origin, _ORIGIN_CHARS)
    record = Record(
        digest=digest, file=name, size=len(data), origin=origin, images=len(output.images), whole=output.whole
    )
    return File(name, data, (record,))


def pack_file(outputs: Iterable[Output]) -> File:
    """The same outputs give the same file, so a lost pack can be written again under its old name."""
    pieces = []
    for output in outputs:
        member = single_file(output)
        (record,) = member.records
        origin = record.origin.replace("\n", " ")
        heading = f"=== ref={record.ref}, {record.size} bytes, {record.images} images, from {origin} ===\n"
        pieces += [heading.encode(), member.data, b"\n"]
    data = b"".join(pieces)
    name = f"pack-{address(data)[:REFERENCE_CHARS]}.txt"
    return File(name, data, tuple(_members(name, data)))


def recover_file(name: str, data: bytes) -> File | None:
    """Rebuild the records of a file found without an index, if its content still matches its name."""
    digest = address(data)
    if name == f"pack-{digest[:REFERENCE_CHARS]}.txt":
        return File(name, data, tuple(_members(name, data)))
    if name == f"{digest[:REFERENCE_CHARS]}.txt":
        return File(name, data, (Record(digest=digest, file=name, size=len(data), origin=""),))
    return None


def _members(name: str, data: bytes) -> Iterator[Record]:
    position, line = 0, 1
    while heading := _HEADING.match(data, position):
        start, size = heading.end(), int(heading[2])
        content = data[start : start + size]
        last_line = line + 1 + content.count(b"\n")
        yield Record(
            digest=address(content),
            file=name,
            start=start,
            size=size,
            origin=heading[4].decode(),
            images=int(heading[3]),
            lines=(line + 1, last_line),
        )
        position, line = start + size + 1, last_line + 1
