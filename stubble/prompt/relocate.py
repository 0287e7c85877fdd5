"""Finding a stored cut in a history that the host has changed since, so that it need not be made again.

Hosts put the time in a system message, and slide a window over their history. Neither touches most of what a cut took.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence

from stubble.formats.neutral import Role
from stubble.ledger.records import Cut, Insert
from stubble.prompt.fillers import fillers
from stubble.prompt.history import History
from stubble.prompt.messages import HistoryMessage

_DIGEST_CHARS = 10


def short_digests(messages: Sequence[HistoryMessage]) -> tuple[str, ...]:
    """A reply is known by what it says, since many hosts drop the thinking of finished turns."""
    digests = []
    for message in messages:
        digest = message.reply if _is_reply(message) else message.parsed.digest
        digests.append(digest[:_DIGEST_CHARS])
    return tuple(digests)


def locate(cut: Cut, history: History) -> Cut | None:
    """The cut with its positions in this history, or None if it does not apply.

    A message that is new or changed stays in the prompt, since the cut has not stored it.
    """
    messages = history.messages
    if cut.upto <= len(messages) and history.span(cut.upto) == cut.span:
        return cut
    # A history that is fed back has had its cuts made already.
    if history.is_fed_back:
        return None
    digests = short_digests(messages)
    if (upto := _end_of(cut.digests, digests, messages)) is None:
        return None
    moved = _moved_positions(cut.digests, digests[:upto])
    new = set(range(upto)).difference(moved.values())
    kept = {moved[old] for old in cut.kept if old in moved} | _staying_with(new, messages[:upto], cut)
    words = {moved[old] for old in cut.words if old in moved} - kept
    inserts = list(_moved_inserts(cut, moved, upto))
    staying = sorted({*kept, *words, upto})
    if cut.recapped and not cut.signed:
        inserts = _with_note_in_place(inserts, [messages[position] for position in staying])
    elif not cut.signed:
        inserts = _with_new_fillers(inserts, staying, history)
    positions = {"upto": upto, "kept": tuple(sorted(kept)), "words": tuple(sorted(words))}
    return cut.model_copy(update={**positions, "inserts": tuple(inserts)})


def _staying_with(new: set[int], messages: Sequence[HistoryMessage], cut: Cut) -> set[int]:
    """The new messages, and those that they need beside them."""

    def is_tied(message: HistoryMessage) -> bool:
        # Whole exchanges keep the roles in a legal order. Before format version 3, fillers did that.
        if cut.recapped and message.exchange:
            return True
        return message.parsed.role == "assistant" or message.parsed.neutral.has("result")

    exchanges = {messages[position].exchange for position in new if is_tied(messages[position])}
    return new | {message.position for message in messages if message.exchange in exchanges and is_tied(message)}


def _is_reply(message: HistoryMessage) -> bool:
    neutral = message.parsed.neutral
    return neutral.role == "assistant" and any(block.kind != "thinking" for block in neutral.blocks)


def _end_of(old: Sequence[str], now: Sequence[str], messages: Sequence[HistoryMessage]) -> int | None:
    """The position of the first message after the cut."""
    times, present = Counter(old), set(now)
    # A message such as "Go on." comes many times, so the end is found from the last one that came only once.
    landmark = next((n for n in reversed(range(len(old))) if times[old[n]] == 1 and old[n] in present), None)
    if landmark is None:
        return None
    found = now.index(old[landmark])
    end = found + len(old) - landmark
    if end >= len(messages) or messages[end].parsed.neutral.has("result"):
        return None
    # If the model has said something else since the landmark, this history has forked before the cut's end.
    pairs = zip(old[landmark:], now[found:end], messages[found:end], strict=True)
    if any(was != now_is and _is_reply(message) for was, now_is, message in pairs):
        return None
    return end


def _moved_positions(old: Sequence[str], now: Sequence[str]) -> dict[int, int]:
    """From each message's position when the cut was made to its position now, if it is still there."""
    moved, unmatched, known = {}, len(old), set(old)
    for position in (position for position in reversed(range(len(now))) if now[position] in known):
        found = next((n for n in reversed(range(unmatched)) if old[n] == now[position]), None)
        if found is not None:
            moved[found], unmatched = position, found
    return moved


def _moved_inserts(cut: Cut, moved: dict[int, int], upto: int) -> Iterator[Insert]:
    """Each goes ahead of the next message that is still there."""
    survivors = sorted(moved)
    places = [*(moved[old] for old in survivors), upto]
    for insert in cut.inserts:
        if insert.position == 0:  # The provider's summary has to stay first.
            position = 0
        elif insert.position >= cut.upto:
            position = insert.position - cut.upto + upto
        else:
            position = places[bisect_left(survivors, insert.position)]
        yield insert.model_copy(update={"position": position})


def _with_note_in_place(inserts: Sequence[Insert], staying: Sequence[HistoryMessage]) -> list[Insert]:
    """The message that the note followed may be gone. `staying` ends with the first message after the cut."""
    dialogue = [message for message in staying if message.parsed.role != "system"] or staying[-1:]
    speaking = [message for message in dialogue[:-1] if message.parsed.role == "user" and not message.results]
    position = dialogue[0].position
    if speaking and dialogue[0].parsed.role == "user":
        position = speaking[-1].position + 1
    placed = [insert.model_copy(update={"position": position}) if insert.joins else insert for insert in inserts]
    return sorted(placed, key=lambda insert: insert.position)


def _with_new_fillers(inserts: Sequence[Insert], staying: Sequence[int], history: History) -> list[Insert]:
    """`staying` are the positions of the caller's messages, up to the first one after the cut."""
    format, upto = history.meter.format, staying[-1]
    waiting = [insert for insert in inserts if not insert.is_filler and insert.position <= upto]
    placed: list[Insert] = []
    before: Role | None = None
    neighbour = None
    for position in staying:
        while waiting and waiting[0].position <= position:
            role = format.read(waiting[0].message).role
            placed += [
                *fillers(format, before, role, position),
                waiting.pop(0).model_copy(update={"position": position}),
            ]
            before, neighbour = role, None
        role = history.messages[position].parsed.role
        if position != neighbour:  # Messages that the caller put side by side need nothing between them.
            placed += fillers(format, before, role, position)
        before, neighbour = role, position + 1
    return [*placed, *(insert for insert in inserts if insert.position > upto)]
