"""The caller's history with what a catalog added to it: a pure function of that history and the ledger's records."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import groupby

from stubble.catalog.calls import with_calls_renamed
from stubble.catalog.entries import Entry, tool_entry
from stubble.catalog.read_backs import answer_to
from stubble.catalog.wording import OWN_TOOLS
from stubble.formats import Format
from stubble.formats.plain import Json, digest, dumps
from stubble.ledger.records import Injection
from stubble.notes import CALL_TOOL
from stubble.prompt.history import History
from stubble.prompt.messages import HistoryMessage, ToolResult, added_text


def unanswered(history: History) -> list[HistoryMessage]:
    """The messages since the model's last reply."""
    if history.last_input:
        for position in reversed(range(history.last_input.position)):
            if history.messages[position].parsed.role == "assistant":
                return history.messages[position + 1 :]
    return history.messages[:]


def empty_records(history: History, held: str) -> dict[int, Injection]:
    """One for each person's message, by its position. `held` names any earlier history that only the provider has."""
    records, times = {}, Counter[tuple[str, str]]()
    for message in history.messages:
        if (text := message.user_text) is not None:
            words = digest(text)
            times[message.trail, words] += 1
            key = digest(held, message.trail, words, str(times[message.trail, words]))
            records[message.position] = Injection(key=key, words=words, reply=message.reply)
    return records


def answer_key(result: ToolResult) -> str:
    """Empty for a result of any tool but stubble's own."""
    if not result.call or (call := result.call.block).tool not in OWN_TOOLS:
        return ""
    return digest(call.call_id, call.tool, dumps(call.arguments, sort_keys=True))


def by_message(history: History, records: Sequence[Injection], held: str) -> dict[int, Injection]:
    """The record of each person's message that has one, by the message's position."""
    spare = {record.key: record for record in reversed(records) if record.words}
    if not spare:
        return {}
    own = empty_records(history, held)
    found = {position: spare.pop(own[position].key) for position in own if own[position].key in spare}
    if held or history.is_fed_back or any(added_text(message.parsed.neutral) for message in history.messages):
        return found
    # A host that drops old messages changes every key. A message is then known by its words and the reply before it.
    # The oldest go first, so messages that are alike are paired with their records from the end.
    first_new = len(history.messages) - len(unanswered(history))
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
    as_sent: Callable[[Entry], Entry],
    stand_ins: Mapping[str, str],
) -> list[Json]:
    """The messages to send. The `hidden` tools are loaded `late` by the provider, or else called through `call_tool`.

    An answer that came back as one of the `stubs`, in a history that was fed back, stays a stub. `stand_ins` has the
    name that is sent for each tool whose own the provider would refuse.
    """
    added, answers = by_message(history, records, held), {record.key: record for record in reversed(records)}
    loaded = set[str]()
    if late:
        loaded = {name for message in history.messages for name in format.tools_loaded_by(message.parsed.snapshot)}
    outgoing: list[Json] = []
    # Nothing may come between the results of one reply, so the tools that they found are loaded after the last.
    for _, run in groupby(history.messages, key=lambda message: bool(message.results)):
        found: dict[str, Entry] = {}
        for message in run:
            written = message.parsed.outgoing()
            for result in message.results:
                answer = answers.get(answer_key(result)) or answer_to(result, answers)
                if not answer or result.block.text in stubs:
                    continue
                tools = {tool.name: tool for tool in map(as_sent, map(tool_entry, answer.tools if late else ()))}
                if tools or result.block.text != answer.text:
                    written = format.with_answer(written, result.index, answer.text, list(tools))
                found |= {name: tool for name, tool in tools.items() if name not in loaded}
                loaded.update(tools)
            record = added.get(message.position)
            if record and record.text and not added_text(message.parsed.neutral):
                written = format.with_text(written, record.text)
            outgoing.append(_as_the_model_called(written, message, () if late else hidden, stand_ins))
        if found:
            outgoing += format.loading_messages([format.tool_as_given(t.definition, t.tool) for t in found.values()])
    return outgoing


def _as_the_model_called(
    written: Json, message: HistoryMessage, wrapped: Collection[str], stand_ins: Mapping[str, str]
) -> Json:
    """The caller was shown an ordinary call, but the model has to see the call that it made."""

    def as_called(name: str, arguments: object) -> tuple[str, object] | None:
        if name in wrapped:
            return CALL_TOOL, {"name": name, "arguments": arguments}
        if name in stand_ins:
            return stand_ins[name], arguments
        return None

    calls = [*message.calls, *(result.call for result in message.results if result.call)]
    if any(call.block.tool in wrapped or call.block.tool in stand_ins for call in calls):
        written = with_calls_renamed(written, as_called)
    return written
