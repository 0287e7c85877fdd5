"""The kinds of stored file: one output as it is, the ends of one, or a pack of many, each under a heading line."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Annotated

from msgspec import Meta, Struct, structs

from offload.output import Output, address
from offload.references import REFERENCE_CHARS
from offload.text import fragment, from_bytes, to_bytes

FILE_NAME = re.compile(rf"(?:pack-|ends-)?[0-9a-f]{{{REFERENCE_CHARS}}}\.txt")
_HEADING = re.compile(rb"=== ref=([0-9a-f]+), (\d+) bytes, (\d+) images, from (.*) ===\n")
_ORIGIN_CHARS = 300
_GAP = b"\n[... the middle of this output was not stored ...]\n"


class Record(Struct, frozen=True, kw_only=True):
    """Where an output lies. It outlives the file, to say what was evicted."""

    ref: str
    digest: str
    file: Annotated[str, Meta(pattern=rf"\A{FILE_NAME.pattern}\Z")]
    start: int = 0
    size: int
    origin: str
    images: int = 0
    lines: tuple[int, int] | None = None
    whole: bool = True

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
    ref = digest[:REFERENCE_CHARS]
    record = Record(
        ref=ref,
        digest=digest,
        file=f"{ref}.txt",
        size=len(data),
        origin=fragment(output.origin, _ORIGIN_CHARS),
        images=len(output.images),
        whole=output.whole,
    )
    return File(record.file, data, (record,))


def ends_name(file: File) -> str:
    return f"ends-{file.name}"


def ends_file(file: File, room: int) -> File:
    """As much of an output's start and end as fits in `room` bytes, under the reference of the whole."""
    each_end = (room - len(_GAP)) // 2
    data = b""
    if each_end > 0:
        # A cut can fall inside a character.
        data = (file.data[:each_end] + _GAP + file.data[-each_end:]).decode(errors="ignore").encode()
    cut = {"digest": address(data), "file": ends_name(file), "size": len(data), "images": 0, "whole": False}
    return File(ends_name(file), data, (structs.replace(file.records[0], **cut),))


def pack_file(outputs: Iterable[Output]) -> File:
    """The same outputs give the same file, so a lost pack can be written again under its old name."""
    pieces = []
    for output in outputs:
        member = single_file(output)
        (record,) = member.records
        heading = f"=== ref={record.ref}, {record.size} bytes, {record.images} images, from {record.origin} ===\n"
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
        return File(
            name, data, (Record(ref=digest[:REFERENCE_CHARS], digest=digest, file=name, size=len(data), origin=""),)
        )
    return None


def _members(name: str, data: bytes) -> Iterator[Record]:
    position, line = 0, 1
    while heading := _HEADING.match(data, position):
        start, size = heading.end(), int(heading[2])
        content = data[start : start + size]
        last_line = line + 1 + content.count(b"\n")
        yield Record(
            ref=heading[1].decode(),
            digest=address(content),
            file=name,
            start=start,
            size=size,
            origin=heading[4].decode(),
            images=int(heading[3]),
            lines=(line + 1, last_line),
        )
        position, line = start + size + 1, last_line + 1
