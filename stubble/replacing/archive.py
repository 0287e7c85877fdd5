"""The full text of what a cut removes, opening with an index of the references inside it."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from masking import recap_text
from offload import Output
from offload.references import cite
from offload.text import counted
from stubble.formats.neutral import Block
from stubble.formats.plain import dumps
from stubble.ledger.ledger import Ledger
from stubble.ledger.records import Cut
from stubble.notes import cut_note
from stubble.prompt.messages import PromptMessage
from stubble.prompt.view import View


@dataclass(frozen=True)
class Archive:
    """What a cut removes. `citation` and `whole` say where it was stored, and whether all of it was."""

    cut: Cut
    output: Output
    references: list[str]
    messages: int
    earlier_summary: str
    citation: str = ""
    whole: bool = True

    def note(self) -> str:
        caveat = "" if self.whole else ", which is larger than the store's cap: its middle may be missing"
        recap = recap_text(self.cut.recap)
        return cut_note(self.messages, self.citation + caveat, len(self.references), self.cut.summary, recap)


def archive_of(view: View, cut: Cut, ledger: Ledger) -> Archive:
    """`view` is from before the cut. The same inputs give the same text, so a lost archive can be written again."""
    kept = set(cut.kept)
    before = [message for message in view.messages if _is_before(message, cut)]
    messages = [message for message in before if not (message.original and message.position in kept)]
    # From format version 3 on, the last note may have been added to a message that stays.
    previous = cut_noted_in(before if cut.recapped else messages, ledger)
    references = [*_earlier_archives(previous, ledger), *_references(view, messages, ledger)]
    index = ["References in this text:", *references, ""] if references else []
    lines = [line for message in messages for block in _blocks(message) for line in _written(message.role, block)]
    if previous and previous is not cut_noted_in(messages, ledger):
        lines[:0] = _written("user", Block("text", previous.note))
    images = tuple(image for message in messages for block in message.parsed.neutral.blocks for image in block.images)
    origin = f"{counted(len(messages), 'earlier message')} of this conversation"
    output = Output("\n".join([*index, *lines]), origin, images)
    cut = cut.model_copy(update={"previous": previous.ref if previous else ""})
    return Archive(cut, output, references, len(messages), previous.summary if previous else "")


def cuts_noted_in(messages: Sequence[PromptMessage], ledger: Ledger) -> list[Cut]:
    """The cuts whose notes are among the messages, in order."""
    texts = [block.text for message in messages for block in message.parsed.neutral.blocks if block.kind == "text"]
    return [ledger.by_note[text] for text in texts if text in ledger.by_note]


def cut_noted_in(messages: Sequence[PromptMessage], ledger: Ledger) -> Cut | None:
    return next(reversed(cuts_noted_in(messages, ledger)), None)


def _blocks(message: PromptMessage) -> list[Block]:
    return [*message.parsed.neutral.extras, *message.parsed.neutral.blocks]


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


def _written(role: str, block: Block) -> Iterator[str]:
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
