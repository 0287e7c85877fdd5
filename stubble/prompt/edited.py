"""Which results show a file that was edited afterwards. A model that took them for its present text would go wrong.

An edit that the history shows when a text is stored is recorded with that text. A later one is recorded in the state,
since by then the host may have dropped the read from its history.
"""

from collections.abc import Iterator, Mapping, Sequence

from masking.fields import named_paths
from masking.files import is_same_file
from stubble.ledger.records import Replacement, ShownFiles, State
from stubble.prompt.history import History
from stubble.prompt.messages import ToolResult
from stubble.prompt.prompt import Prompt

# For each file, whether the edit is known to have been made.
Edited = dict[str, bool]


def later_edits(history: History) -> dict[ToolResult, Edited]:
    """For each call that read or wrote a file which a later call edited."""
    edits: dict[str, Edited] = {}  # By the file's name, and then by its path.
    found: dict[ToolResult, Edited] = {}
    for result in _newest_first(history):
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


def shown_files(paths: Sequence[str], edited: Edited | None) -> ShownFiles:
    return {path: (edited or {}).get(path) for path in paths}


def with_files(replacements: Sequence[Replacement], history: History) -> tuple[Replacement, ...]:
    """Each with the files that its original shows: those that a result read, or that a call's arguments wrote."""
    later, files = later_edits(history), dict[str, ShownFiles]()
    for result in _newest_first(history):
        if result.files_read:
            files[result.key] = files[result.loose_key] = shown_files(result.files_read, later.get(result))
        if result.files_changed and result.call:
            files[result.call.key] = shown_files(result.files_changed, later.get(result))
    return tuple(each.model_copy(update={"files": files.get(each.key, {})}) for each in replacements)


def edits_so_far(prompt: Prompt) -> dict[str, tuple[int, int]]:
    """`State.edits`, with those that this request is the first to show."""
    edits, events = prompt.state.edits, len(prompt.ledger.events)
    if not prompt.ledger.shown_files:
        return edits
    for result in _new_results(prompt):
        for path in result.files_changed:
            for shown in (each for each in prompt.ledger.shown_files if each.endswith(_name(path))):
                if is_same_file(path, shown):
                    last_sure = events if result.surely_changed_files else edits.get(shown, (0, 0))[1]
                    edits = {**edits, shown: (events, last_sure)}
    return edits


def edited_since(files: ShownFiles, event_number: int, state: State) -> Edited:
    """Those of the files that were edited after the text which this event stored was read or written."""
    edited = {path: sure for path, sure in files.items() if sure is not None}
    for path in files:
        possible, sure = state.edits.get(path, (0, 0))
        if possible > event_number:
            edited[path] = edited.get(path) or sure > event_number
    return edited


def edited_warning(edited: Mapping[str, bool]) -> str:
    """The line that a read-back ends with."""
    verb = "Edited" if all(edited.values()) else "Perhaps edited"
    return f"[{verb} since this text was read or written: {', '.join(named_paths(list(edited)[::-1]))}.]"


def _new_results(prompt: Prompt) -> Iterator[ToolResult]:
    """A host that changes its history makes old results look new, so only those of later exchanges count."""
    sent = prompt.state.sent
    if not sent:
        return
    last_seen = min(sent.exchanges, prompt.history.exchanges - 1)
    moved = sent.messages[prompt.messages_sent :]
    for message in prompt.messages[prompt.messages_sent :]:
        if message.parsed.digest not in moved:
            yield from (result for result in message.results if result.exchange > last_seen)


def _newest_first(history: History) -> Iterator[ToolResult]:
    return (result for message in reversed(history.messages) for result in reversed(message.results))


def _name(path: str) -> str:
    return path.rpartition("/")[2]
