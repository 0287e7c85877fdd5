"""Adding a line to a new result that would mislead the model without it. Like a preview, it is added before sending."""

import re
from pathlib import Path

from masking.stubs import is_argument_stub
from offload.backends.directory import FOLDER_NAME
from offload.files import FILE_NAME
from offload.references import is_stub_or_note
from offload.text import quote
from offload.tool_name import is_retrieval_tool
from offload.transcript import TRANSCRIPT_NAME
from stubble.draft import Draft
from stubble.formats.plain import flattened_text
from stubble.notes import FILLER, PLACEHOLDER_REMARK, transcript_line
from stubble.prompt.edited import edited_warning
from stubble.prompt.messages import ToolResult
from stubble.replacing.documents import known_outputs
from stubble.steps.offload import new_messages
from stubble.stores import find_folder

# A model may copy a pointer, or write a stub for only a part of a file.
_IN_A_TEXT = re.compile(r"\| repeated, ref=[0-9a-f]+|\| masked, ref=[0-9a-f]+[^\n\]]{0,1000}\]$", re.MULTILINE)
_STORED_FILE = re.compile(rf"(?:({FOLDER_NAME.pattern})[/\\]+)?({FILE_NAME.pattern}|{re.escape(TRANSCRIPT_NAME)})")


def add_remarks(draft: Draft) -> None:
    prompt = draft.prompt
    remarks = {}
    for message in new_messages(prompt):
        # A model reads only the latest results for the first time. A history that is new to stubble has older ones.
        for result in (each for each in message.results if each.exchange == prompt.history.exchanges):
            lines = [*_on_placeholder(draft, result), *_on_read_back(draft, result)]
            if lines and result.key not in prompt.decisions.remarks:
                remarks[result.key] = "".join(f"\n{line}" for line in lines)
    if remarks:
        draft.remark("a result would mislead as it is", remarks)


def _on_placeholder(draft: Draft, result: ToolResult) -> list[str]:
    """A model that has seen stubs as the arguments of its own calls may write one in place of a file's text."""
    value = result.value
    if not any(map(_is_placeholder, flattened_text(value.arguments))) or is_retrieval_tool(value.tool):
        return []
    draft.warn(f"The model gave one of stubble's placeholders as an argument of {quote(value.tool)}.")
    return [PLACEHOLDER_REMARK]


def _is_placeholder(text: str) -> bool:
    return is_argument_stub(text) or is_stub_or_note(text) or text == FILLER or bool(_IN_A_TEXT.search(text))


def _on_read_back(draft: Draft, result: ToolResult) -> list[str]:
    """The retrieval tool says by itself what the model must know of an output. A file that the model opens cannot."""
    value, folder = result.value, draft.replacer.store.backend.folder
    if not folder or is_retrieval_tool(value.tool) or not draft.replacer.reads_back(value):
        return []
    ledger, lines = draft.prompt.ledger, []
    known, files = known_outputs(ledger), ledger.files()
    for cited_folder, name in dict.fromkeys(_STORED_FILE.findall("\n".join(flattened_text(value.arguments)))):
        refs = [ref for ref, file in files.items() if file == name]
        cited = folder.with_name(cited_folder or folder.name) / name
        if not cited.parent.exists() and (elsewhere := find_folder(draft.prompt.config, cited.parent.name)):
            cited = elsewhere[1] / name
        if cited.exists():
            # The file of a decision that was withdrawn is still there, but nothing is known of it.
            lines += [edited_warning(known[ref].edited) for ref in refs if ref in known and known[ref].edited]
        elif not draft.is_dry_run:
            lines.append(_on_missing_file(draft, cited, folder / name, refs))
    return list(dict.fromkeys(lines))


def _on_missing_file(draft: Draft, cited: Path, own: Path, refs: list[str]) -> str:
    """A fork's history cites its parent's folder, so the file that was `cited` may not be this conversation's `own`."""
    if refs and not own.exists():
        draft.originals.restore(refs)
    if own.exists() and own == cited:
        return f"[{own.name} had been evicted from the store, and has now been restored. Try again.]"
    if own.exists():
        return f"[{own.name} was evicted from that folder. Try again with {own}]"
    fate = "was evicted from the store, and cannot be restored"
    if not refs:
        fate = "is not in the store: it was evicted, or its name is mistyped"
    if transcript := draft.replacer.transcript:
        return f"[{own.name} {fate}. {transcript_line(transcript)}]"
    return f"[{own.name} {fate}.]"
