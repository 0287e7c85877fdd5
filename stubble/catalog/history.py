"""The caller's history with what a catalog added to it: a pure function of that history and the ledger's records."""

from collections import Counter
from collections.abc import Collection, Sequence
from itertools import groupby

from stubble.catalog.calls import with_calls_renamed
from stubble.catalog.entries import tool_entry
from stubble.catalog.wording import OWN_TOOLS
from stubble.formats import Format
from stubble.formats.plain import Json, digest, dumps
from stubble.ledger.records import Injection
from stubble.notes import CALL_TOOL
from stubble.prompt.entries import Entry, Slot, added_text
from stubble.prompt.history import History


def unanswered(history: History) -> list[Entry]:
    """The messages since the model's last reply."""
    before = history.entries[: history.last_input.position] if history.last_input else []
    replies = (each for each in reversed(before) if _role(each) == "assistant")
    return history.entries[next((each.position + 1 for each in replies), 0) :]


def empty_records(history: History, held: str) -> dict[int, Injection]:
    """One for each person's message, by its position. `held` names any earlier history that only the provider has."""
    records, times = {}, Counter[tuple[str, str]]()
    for entry in history.entries:
        if (text := entry.user_text) is not None:
            words = digest(text)
            times[entry.trail, words] += 1
            key = digest(held, entry.trail, words, str(times[entry.trail, words]))
            records[entry.position] = Injection(key=key, words=words, reply=entry.reply)
    return records


def answer_key(slot: Slot) -> str:
    """Empty for a result of any tool but stubble's own."""
    if not slot.call or (call := slot.call.block).tool not in OWN_TOOLS:
        return ""
    return digest(call.call_id, call.tool, dumps(call.arguments, sort_keys=True))


def by_message(history: History, records: Sequence[Injection], held: str) -> dict[int, Injection]:
    """The record of each person's message that has one, by the message's position."""
    spare = {record.key: record for record in reversed(records) if record.words}
    own = empty_records(history, held)
    found = {position: spare.pop(own[position].key) for position in own if own[position].key in spare}
    if held or history.is_fed_back or any(added_text(entry.parsed.message) for entry in history.entries):
        return found
    # A host that drops old messages changes every key. A message is then known by its words and the reply before it.
    # The oldest go first, so messages that are alike are paired with their records from the end.
    first_new = len(history.entries) - len(unanswered(history))
    for position in (position for position in reversed(own) if position < first_new and position not in found):
        mine = own[position]
        if key := next((k for k, r in spare.items() if r.words == mine.words and mine.reply in ("", r.reply)), None):
            found[position] = spare.pop(key)
    return found


def put_back(
    history: History,
    records: Sequence[Injection],
    held: str,
    format: Format,
    hidden: Collection[str],
    stubs: Collection[str],
    *,
    late: bool,
) -> list[Json]:
    """The messages to send. The `hidden` tools are loaded `late` by the provider, or else called through `call_tool`.

    An answer that came back as one of the `stubs`, in a history that was fed back, stays a stub.
    """
    materials, answers = by_message(history, records, held), {record.key: record for record in reversed(records)}
    loaded = {name for entry in history.entries for name in format.tools_loaded_by(entry.parsed.snapshot)}

    def wrapped(name: str, arguments: object) -> tuple[str, Json] | None:
        return (CALL_TOOL, {"name": name, "arguments": arguments}) if name in hidden else None

    messages: list[Json] = []
    # Nothing may come between the results of one reply, so the tools that they found are loaded after the last.
    for _, run in groupby(history.entries, key=lambda entry: bool(entry.slots)):
        found: list[Json] = []
        for entry in run:
            message = entry.parsed.outgoing()
            for slot in entry.slots:
                if (answer := answers.get(answer_key(slot))) and slot.block.text not in stubs:
                    tools = {tool.name: tool for tool in map(tool_entry, answer.tools if late else ())}
                    if tools or slot.block.text != answer.text:
                        message = format.with_answer(message, slot.index, answer.text, list(tools))
                    found += [
                        format.tool_as_given(t.definition, t.tool) for name, t in tools.items() if name not in loaded
                    ]
                    loaded.update(tools)
            if (record := materials.get(entry.position)) and record.text and not added_text(entry.parsed.message):
                message = format.with_text(message, record.text)
            calls = [*entry.calls, *(slot.call for slot in entry.slots if slot.call)]
            is_wrapped = not late and any(call.block.tool in hidden for call in calls)
            messages.append(with_calls_renamed(message, wrapped) if is_wrapped else message)
        messages += format.loading_messages(found) if found else []
    return messages


def _role(entry: Entry) -> str:
    return entry.parsed.message.acts_as or entry.parsed.message.role
