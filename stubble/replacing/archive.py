"""The full text of what a cut removes, opening with an index of the references inside it."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import masking
from masking import Result, recap_text
from offload import Output
from offload.references import cite
from offload.text import counted
from offload.tool_name import is_retrieval_tool
from stubble.formats.neutral import Block
from stubble.formats.plain import dumps
from stubble.ledger.ledger import Ledger
from stubble.ledger.records import ArchivedBlock, Cut, ShownFiles
from stubble.notes import cut_note
from stubble.prompt.edited import Edited, later_edits, shown_files
from stubble.prompt.messages import PromptMessage, ToolResult
from stubble.prompt.view import View

INDEX_HEADING = "References in this text:"
_SPEAKERS = {"user": "a user message", "assistant": "your reply", "system": "a system message"}


class _Piece(NamedTuple):
    lines: list[str]
    origin: str
    files: ShownFiles


@dataclass(frozen=True)
class Archive:
    """What a cut removes. `citation` and `whole` say where it was stored, and whether all of it was."""

    cut: Cut
    output: Output
    messages: int
    earlier_summary: str
    citation: str = ""
    whole: bool = True
    how_to_find: str = ""

    def note(self) -> str:
        caveat = "" if self.whole else ", which is larger than the store's cap: its middle may be missing"
        recap = recap_text(self.cut.recap)
        return cut_note(self.messages, self.citation + caveat, self.how_to_find, self.cut.summary, recap)


def archive_of(view: View, cut: Cut, ledger: Ledger) -> Archive:
    """`view` is from before the cut. The same inputs give the same text, so a lost archive can be written again."""
    kept = set(cut.kept)
    before = [message for message in view.messages if _is_before(message, cut)]
    messages = [message for message in before if not (message.original and message.position in kept)]
    # From format version 3 on, the last note may have been added to a message that stays.
    previous = cut_noted_in(before if cut.recapped else messages, ledger)
    references = [*_earlier_archives(previous, ledger), *_references(view, messages, ledger)]
    index = [INDEX_HEADING, *references, ""] if references else []
    later = later_edits(view.decisions.history)
    pieces = [piece for message in messages for piece in _pieces(message, view, ledger, later)]
    if previous and previous is not cut_noted_in(messages, ledger):
        pieces.insert(0, _Piece(list(block_lines("user", Block("text", previous.note))), "", {}))
    lines = [line for piece in pieces for line in piece.lines]
    images = tuple(image for message in messages for block in message.parsed.neutral.blocks for image in block.images)
    origin = f"{counted(len(messages), 'earlier message')} of this conversation"
    output = Output("\n".join([*index, *lines]), origin, images)
    blocks = tuple(_places(pieces, sum(len(line) + 1 for line in index)))
    cut = cut.model_copy(update={"previous": previous.ref if previous else "", "blocks": blocks})
    return Archive(cut, output, len(messages), previous.summary if previous else "")


def cuts_noted_in(messages: Sequence[PromptMessage], ledger: Ledger) -> list[Cut]:
    """The cuts whose notes are among the messages, in order."""
    texts = [block.text for message in messages for block in message.parsed.neutral.blocks if block.kind == "text"]
    return [ledger.by_note[text] for text in texts if text in ledger.by_note]


def cut_noted_in(messages: Sequence[PromptMessage], ledger: Ledger) -> Cut | None:
    return next(reversed(cuts_noted_in(messages, ledger)), None)


def _pieces(message: PromptMessage, view: View, ledger: Ledger, later: Mapping[ToolResult, Edited]) -> Iterator[_Piece]:
    neutral = message.parsed.neutral
    results = iter(message.results)
    observation = next((result for result in message.results if not neutral.has("result")), None)
    for index, block in enumerate([*neutral.extras, *neutral.blocks], -len(neutral.extras)):
        result = observation if observation and observation.index == index else None
        if block.kind == "result":
            result = next(results, None)
        origin, files = _SPEAKERS[message.role], ShownFiles()
        if result:
            origin, files = masking.origin(result.value), shown_files(result.files_read, later.get(result))
        elif block.kind == "call":
            origin = f"an argument of {masking.origin(Result(block.tool, block.arguments, ''))}"
            answers = view.decisions.history.by_call_id.get(block.call_id, ())
            if answer := next((each for each in answers if each.position > message.position), None):
                files = shown_files(answer.files_changed, later.get(answer))
        elif block.kind == "thinking":
            origin = "your thinking"
        if _is_stored_elsewhere(block, result, view, ledger):
            origin = ""
        yield _Piece(list(block_lines(message.role, block)), origin, files)


def _is_stored_elsewhere(block: Block, result: ToolResult | None, view: View, ledger: Ledger) -> bool:
    """A search should find the original, and not a stub of it, a note that quotes it or an earlier search for it."""
    if block.text in ledger.by_shown or block.text in ledger.by_note:
        return True
    if result and view.decisions.replacement(result):  # The ledger does not yet have this request's own.
        return True
    return is_retrieval_tool(result.value.tool if result else block.tool)


def _places(pieces: Sequence[_Piece], start: int) -> Iterator[ArchivedBlock]:
    for piece in pieces:
        heading, *text = piece.lines
        start += len(heading) + 1
        end = start + sum(len(line) + 1 for line in text)
        if text and (piece.origin or piece.files):
            yield ArchivedBlock(start, end, piece.origin, piece.files)
        start = end


def _is_before(message: PromptMessage, cut: Cut) -> bool:
    return message.position < cut.upto or (message.position == cut.upto and not message.original)


def _earlier_archives(cut: Cut | None, ledger: Ledger) -> list[str]:
    cuts = {each.ref: each for each in ledger.by_note.values()}
    lines = []
    while cut:
        lines.append(f"{cite(cut.ref)}: messages removed before these")
        cuts.pop(cut.ref, None)
        cut = cuts.get(cut.previous)
    return lines[::-1]


def _references(view: View, messages: Sequence[PromptMessage], ledger: Ledger) -> Iterator[str]:
    """A stub is found among the decisions, or by its text in a history that was fed back."""
    decisions, by_shown = view.decisions, ledger.by_shown
    for message in messages:
        if not message.original:
            continue
        for call in message.original.calls:
            if stubbed := decisions.by_key.get(call.key) or by_shown.get(json.dumps(call.block.arguments, default=str)):
                yield from (f"{cite(ref)}: {stubbed.origin}" for ref in stubbed.refs)
        for result in message.results:
            if current := decisions.replacement(result) or by_shown.get(result.block.text):
                yield f"{cite(current.refs[0])}: {current.origin}"


def block_lines(role: str, block: Block) -> Iterator[str]:
    """A heading, and then the text."""
    if block.kind == "call":
        yield f"--- {role} calls {block.tool} ({block.call_id}) ---"
        arguments = block.arguments if isinstance(block.arguments, dict) else {"input": block.arguments}
        yield from (f"{name}: {value if isinstance(value, str) else dumps(value)}" for name, value in arguments.items())
    elif block.kind == "result":
        yield f"--- {'failure' if block.failed else 'result'} of {block.call_id} ---"
    elif block.kind == "text":
        yield f"--- {role} ---"
    else:
        yield f"--- {role}, {block.kind} ---"
    if block.text:
        yield block.text
    if block.opaque and block.kind in ("result", "other"):
        yield dumps(block.opaque)
