"""What a replayed agent keeps when it compacts by itself. No model runs, so the summary is a stand-in."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import takewhile

from masking import Result, classify
from offload.text import clip
from stubble.formats import Format
from stubble.formats.neutral import Block
from stubble.formats.plain import Json
from stubble.replay.meter import text_of

# Claude Code's summaries have about this length. It then reads the latest files again.
_SUMMARY_CHARS, _FILES_CHARS = 16_000, 30_000
_REMARK_CHARS, _FILE_CHARS = 400, 10_000


def after_compaction(format: Format, history: Sequence[Json], last_exchange: Sequence[Json]) -> list[Json]:
    """The instructions, a summary of the `history` with the files that were read last, and the last exchange."""
    instructions = takewhile(lambda message: format.read(message).role == "system", history)
    blocks = [block for message in history for block in format.read(message).blocks]
    remarks = (clip(text_of(block), _REMARK_CHARS) for block in reversed(blocks) if block.kind in ("text", "call"))
    parts = [
        "This is a summary of the conversation so far.",
        _first_of(remarks, _SUMMARY_CHARS),
        _first_of(_files_read_last(blocks), _FILES_CHARS),
    ]
    return [*instructions, format.text_message("user", "\n\n".join(parts)), *last_exchange]


def _files_read_last(blocks: Sequence[Block]) -> Iterator[str]:
    calls: dict[str, Block] = {}
    files: dict[str, str] = {}
    for block in blocks:
        if block.kind == "call":
            calls[block.call_id] = block
        elif block.kind == "result" and (call := calls.get(block.call_id)):
            result = Result(call.tool, call.arguments, block.text)
            if result.path and classify(call.tool, call.arguments) == "read":
                files.pop(result.path, None)
                files[result.path] = block.text
    return (f"{path}\n{text[:_FILE_CHARS]}" for path, text in reversed(files.items()))


def _first_of(texts: Iterable[str], chars: int) -> str:
    return "\n".join(texts)[:chars]
