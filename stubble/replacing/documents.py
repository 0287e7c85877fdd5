"""What the ledger knows of each stored output: where its parts came from, and which of its files were edited since."""

from typing import NamedTuple

from offload.documents import Document, Section
from offload.tool_name import is_retrieval_tool
from stubble.ledger.ledger import Ledger
from stubble.ledger.records import Cut, Replacement, State
from stubble.prompt.edited import Edited, edited_field, edited_since


class Known(NamedTuple):
    document: Document
    edited: Edited
    is_file: bool = False
    is_cut: bool = False


def known_outputs(ledger: Ledger) -> dict[str, Known]:
    """By reference, oldest first. The same text may have been stored again, and the latest event then decides."""
    known: dict[str, Known] = {}
    cuts: dict[str, Cut] = {}
    for number, event in enumerate(ledger.events):
        for replacement in event.replacements:
            for ref in replacement.refs:
                source = _reads_as_source(replacement) or (ref in known and known[ref].document.source)
                if not replacement.reuses_ref:
                    known.pop(ref, None)
                known[ref] = _replaced(ref, replacement, source, number, ledger.state)
        if cut := event.cut:
            cuts[cut.ref], quoted = cut, Edited()
            if cut.previous in cuts:  # What a cut stores includes the last note, with the text of some files.
                shown = {passage.about for passage in cuts[cut.previous].recap}
                quoted = {path: sure for path, sure in known[cut.previous].edited.items() if path in shown}
            known[cut.ref] = _archived(cut, number, ledger.state, quoted)
    return known


def _reads_as_source(replacement: Replacement) -> bool:
    """The line numbers in a preview must go on working, and the model has to quote a file or an argument exactly."""
    if replacement.is_preview:
        return not replacement.is_laid_out
    return bool(replacement.files) or replacement.of == "arguments"


def _replaced(ref: str, replacement: Replacement, source: bool, number: int, state: State) -> Known:
    edited = edited_since(replacement.files, number, state)
    sections = [_section(Section(replacement.origin, shows_file=bool(replacement.files)), edited)]
    if is_retrieval_tool(replacement.origin.partition(": ")[0]):  # It only repeats what is stored elsewhere.
        sections = []
    return Known(Document(ref, sections, replacement.title, source), edited, is_file=bool(replacement.files))


def _archived(cut: Cut, number: int, state: State, quoted: Edited) -> Known:
    sections, all_edited = [], dict(quoted)
    for block in cut.blocks:
        edited = edited_since(block.files, number, state)
        all_edited |= edited
        if block.origin:
            sections.append(_section(Section(block.origin, block.start, block.end, bool(block.files)), edited))
    if not cut.blocks:  # Format versions 1 and 2 did not record them.
        sections = [Section("earlier messages of this conversation")]
    return Known(Document(cut.ref, sections, source=True), all_edited, is_cut=True)


def _section(section: Section, edited: Edited) -> Section:
    if edited:
        return section._replace(caveat=edited_field(edited))
    return section
