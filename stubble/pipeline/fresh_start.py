"""Writing the first message of a conversation that takes over from a long one, and reading it in the new one."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from masking import Passage, recap_text
from offload import Output, Store, StubbleError
from offload.references import cited_in
from offload.text import to_bytes
from stubble.draft import Draft
from stubble.errors import InvalidRequest
from stubble.formats.plain import Json
from stubble.ledger.records import Cut
from stubble.notes import FRESH_START_HEADER, fresh_start_note
from stubble.prompt.cuts import NOTE_UNITS, Span
from stubble.prompt.prompt import Prompt
from stubble.replacing.recap import recap_of
from stubble.replacing.replacer import Replacer
from stubble.stores import store_of


def first_message(prompt: Prompt, replacer: Replacer, conversation_id: str) -> Json:
    """The whole prompt is stored first, so that whatever the message leaves out can be read back."""
    if not any(_users_texts(prompt)) or prompt.envelope.continues:
        raise InvalidRequest("A fresh start needs a request that holds the conversation, with the user's task.")
    archive = replacer.archive(prompt, Cut(upto=len(prompt.history.messages), span=""))
    blocks = (block for message in prompt.messages for block in message.parsed.neutral.blocks)
    summaries = [archive.earlier_summary, *(block.text for block in blocks if block.kind == "compaction")]
    summary = [Passage("summary", text) for text in summaries if text][-1:]
    # No cut takes a conversation's first message, so it must leave the new conversation room to work in.
    limits = prompt.room.limits._replace(hard=round(prompt.room.after_batch(prompt.room.working)))
    roomy = replace(prompt, room=replace(prompt.room, limits=limits))
    # The host sends its opening instructions to the new conversation as well.
    opening = frozenset(range(next(n for n, message in enumerate(prompt.messages) if message.role != "system")))
    span = Span(len(prompt.messages), opening, units_left=prompt.room.head_units + NOTE_UNITS)
    recap = recap_of(roomy, replacer, span, replacer.count(recap_text(summary))).passages
    if summary:
        recap = [*summary, *(each for each in recap if each.of != "summary")]
    text = recap_text(recap)
    return prompt.format.text_message("user", fresh_start_note(conversation_id, archive.citation, text))


def take_over(draft: Draft) -> None:
    """A conversation that opens with such a message copies what it cites, and what that cites in turn."""
    prompt, store = draft.prompt, draft.replacer.store
    if prompt.state.sent or draft.is_dry_run:
        return
    opening = next(_users_texts(prompt), "")
    if header := FRESH_START_HEADER.match(opening):
        with suppress(ValueError), draft.storing():
            earlier, may_read = json.loads(header[1]), prompt.envelope.may_read
            outputs = []
            if may_read is None or may_read(earlier):  # Anyone can write such a message, with anyone's id.
                # A pack that filled the store would be evicted by the next write.
                outputs = list(_cited(opening, store_of(prompt.config, earlier), store.max_bytes // 2))
            store.put_pack(outputs)
            if not outputs:
                draft.warn("The conversation that this one continues is not in the store, so nothing was copied.")


def _users_texts(prompt: Prompt) -> Iterator[str]:
    return filter(None, (message.user_text for message in prompt.history.messages))


def _cited(text: str, store: Store, room: int) -> Iterator[Output]:
    refs = cited_in(text)
    for ref in refs:
        with suppress(StubbleError):
            output = store.get(ref)
            if output.whole and (size := len(to_bytes(output.content))) <= room:
                room -= size
                refs += [each for each in cited_in(output.text) if each not in refs]
                yield output
