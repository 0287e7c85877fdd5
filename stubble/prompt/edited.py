"""Which results show a file that was edited afterwards. A model that took them for its present text would go wrong."""

from collections.abc import Iterable, Iterator
from itertools import pairwise

from masking.fields import named_paths
from masking.files import is_same_file
from stubble.prompt.history import History
from stubble.prompt.messages import ToolResult
from stubble.prompt.prompt import Prompt

# For each file, whether the edit is known to have been made.
Edited = dict[str, bool]


def later_edits(history: History) -> dict[ToolResult, Edited]:
    """For each call that read or wrote a file which a later call edited."""
    edits: dict[str, Edited] = {}  # By the file's name, and then by its path.
    found: dict[ToolResult, Edited] = {}
    for result in _results(history, newest_first=True):
        for path in (*result.files_read, *result.files_changed):
            later = [sure for other, sure in edits.get(_name(path), {}).items() if is_same_file(path, other)]
            if later:
                found.setdefault(result, {})[path] = any(later)
        for path in result.files_changed:
            same_name = edits.setdefault(_name(path), {})
            same_name[path] = same_name.get(path) or result.surely_changed_files
    return found


def edited_field(edited: Edited) -> str:
    """What a stub's header says."""
    return "edited since" if any(edited.values()) else "perhaps edited since"


def warnings_by_ref(prompt: Prompt) -> dict[str, str]:
    """The line that a read-back ends with, for each stored output that needs one."""
    later, by_ref = later_edits(prompt.history), dict[str, Edited]()
    # The positions of a cut say nothing of a history that is fed back.
    cuts = [event.cut for event in prompt.events if event.cut and not prompt.history.is_fed_back]
    for result in _results(prompt.history, newest_first=False):
        edited = later.get(result, {})
        # The same text may have been read again after the edit, so the latest result decides.
        by_ref.update(dict.fromkeys(_refs_of(prompt, result), edited))
        if edited and (cut := next((cut for cut in cuts if result.position < cut.upto), None)):
            by_ref[cut.ref] = by_ref.get(cut.ref, {}) | edited
    for earlier, cut in pairwise(cuts):  # What a cut stores includes the last note, with the text of some files.
        shown = {each.about for each in earlier.recap}
        quoted = {path: sure for path, sure in by_ref.get(earlier.ref, {}).items() if path in shown}
        by_ref[cut.ref] = quoted | by_ref.get(cut.ref, {})
    warnings = {ref: _warning(edited) for ref, edited in by_ref.items() if edited}
    if prompt.history.is_fed_back:
        return {ref: line for ref, line in _warnings_on_what_was_cut(prompt).items() if ref not in by_ref} | warnings
    return warnings


def may_be_stored(prompt: Prompt, paths: Iterable[str]) -> bool:
    """A quick test of whether a stored output can show one of these files."""
    if prompt.history.is_fed_back or prompt.decisions.cut:
        return True
    names = set(map(_name, paths))
    stored = (result for result in _results(prompt.history, newest_first=False) if _refs_of(prompt, result))
    return any(_name(path) in names for result in stored for path in (*result.files_read, *result.files_changed))


def _warnings_on_what_was_cut(prompt: Prompt) -> dict[str, str]:
    """A history that is fed back has lost the reads that a cut took, so only the ledger still names their files."""
    edits: Edited = {}
    for result in _results(prompt.history, newest_first=False):
        for path in result.files_changed:
            edits[path] = edits.get(path) or result.surely_changed_files
    names = {path: named_paths([path])[0] for path in edits}
    calls = {each.refs[0]: each.origin for each in prompt.ledger.by_shown.values() if each.of != "arguments"}
    calls |= {cut.ref: cut.note for cut in prompt.ledger.by_note.values()}
    present = (result.block.text for result in _results(prompt.history, newest_first=False))
    for text in filter(prompt.ledger.by_shown.__contains__, present):  # It may have come after the edit.
        calls.pop(prompt.ledger.by_shown[text].refs[0], None)
    warnings = dict(prompt.state.edited_since)
    for cut in (event.cut for event in prompt.events if event.cut):
        if cut.previous in warnings:  # It has stored the last note.
            warnings.setdefault(cut.ref, warnings[cut.previous])
    for ref, text in calls.items():
        if edited := {path: sure for path, sure in edits.items() if names[path] in text}:
            warnings[ref] = _warning(edited)
    return warnings


def _warning(edited: Edited) -> str:
    verb = "Edited" if all(edited.values()) else "Perhaps edited"
    return f"[{verb} since this text was read or written: {', '.join(named_paths(list(edited)[::-1]))}.]"


def _refs_of(prompt: Prompt, result: ToolResult) -> Iterable[str]:
    if result.files_read and (shown := prompt.replacement(result)):
        return shown.refs
    if result.files_changed and result.call and (arguments := prompt.decisions.by_key.get(result.call.key)):
        return arguments.refs
    return ()


def _results(history: History, *, newest_first: bool) -> Iterator[ToolResult]:
    step = -1 if newest_first else 1
    return (result for message in history.messages[::step] for result in message.results[::step])


def _name(path: str) -> str:
    return path.rpartition("/")[2]
