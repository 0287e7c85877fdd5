"""Adding a line to a new result that would mislead the model without it. Like a preview, it is added before sending."""

import re

from masking.stubs import is_argument_stub
from offload.references import is_stub_or_note
from offload.text import quote
from offload.tool_name import is_retrieval_tool
from stubble.draft import Draft
from stubble.formats.plain import flattened_text
from stubble.notes import FILLER, PLACEHOLDER_REMARK
from stubble.prompt.messages import ToolResult
from stubble.steps.offload import new_messages

# A model may copy a pointer, or write a stub for only a part of a file.
_IN_A_TEXT = re.compile(r"\| repeated, ref=[0-9a-f]+|\| masked, ref=[0-9a-f]+[^\n\]]{0,1000}\]$", re.MULTILINE)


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
    """The retrieval tool says by itself that a file was edited since. A stored file that the model opens cannot."""
    prompt, value = draft.prompt, result.value
    if not prompt.state.edited_since or is_retrieval_tool(value.tool) or not draft.replacer.reads_back(value):
        return []
    arguments = "\n".join(flattened_text(value.arguments))
    refs = [ref for ref, file in prompt.ledger.files().items() if file in arguments]
    return list(dict.fromkeys(filter(None, map(prompt.state.edited_since.get, refs))))
