"""Writing the first message of a conversation that takes over from a long one, and reading it in the new one."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

from offload import Output, Store, StubbleError
from offload.references import CITATION, cited_in
from offload.text import clip, fragment, printable, to_bytes
from stubble.draft import Draft
from stubble.errors import InvalidRequest
from stubble.formats.plain import Json
from stubble.ledger.records import Cut
from stubble.notes import FILLER
from stubble.prompt.prompt import Prompt
from stubble.replacing.originals import Originals
from stubble.replacing.replacer import Replacer
from stubble.stores import store_of

_HEADER = re.compile(r'\[This continues the conversation ("(?:[^"\\]|\\.)+") \| full text: ' + CITATION.pattern)
_TASK_CHARS, _MESSAGE_CHARS, _PATH_CHARS = 20_000, 2_000, 300
_REQUESTS, _FILES, _REFERENCES = 3, 40, 8


def first_message(prompt: Prompt, replacer: Replacer, originals: Originals, conversation_id: str) -> Json:
    """The whole prompt is stored first, so that whatever the message leaves out can be read back."""
    requests = [text for text in _users_texts(prompt) if text != FILLER and text not in prompt.ledger.by_note]
    if not requests or prompt.envelope.continues:
        raise InvalidRequest("A fresh start needs a request that holds the conversation, with the user's task.")
    archive = replacer.archive(prompt, Cut(upto=len(prompt.history.messages), span=""))
    earlier = requests[0] if _HEADER.match(requests[0]) else ""
    blocks = [
        (message.role, block) for message in prompt.messages for block in message.parsed.neutral.blocks if block.text
    ]
    summaries = [archive.earlier_summary, *(block.text for _, block in blocks if block.kind == "compaction")]
    replies = [block.text for role, block in blocks if (role, block.kind) == ("assistant", "text")]
    files = dict.fromkeys([*_section(earlier, "files").splitlines(), *_files(prompt, replacer)])
    sections = {
        "task": _section(earlier, "task") or clip(requests[0], _TASK_CHARS),
        "summary": next(filter(None, [*summaries[::-1], _section(earlier, "summary")]), ""),
        "files": "\n".join(list(files)[-_FILES:]),
        "last_requests": "\n\n".join(clip(text, _MESSAGE_CHARS) for text in requests[1:][-_REQUESTS:]),
        "last_reply": clip(next((text for text in replies[::-1] if text != FILLER), ""), _MESSAGE_CHARS),
        "references": "\n".join(_readable(archive.references[-_REFERENCES:], originals)),
    }
    lines = [
        f"[This continues the conversation {json.dumps(conversation_id)} | full text: {archive.citation}]",
        "It grew long, so it begins again here. Only the task and the last requests are the user's words. "
        "A summary is a model's, and may be wrong.",
        *(f"<{tag}>\n{_enclosed(text, list(sections))}\n</{tag}>" for tag, text in sections.items() if text),
    ]
    return prompt.format.text_message("user", "\n".join(lines))


def take_over(draft: Draft) -> None:
    """A conversation that opens with such a message copies what it cites, and what that cites in turn."""
    prompt, store = draft.prompt, draft.replacer.store
    if prompt.state.sent or draft.is_dry_run:
        return
    opening = next(_users_texts(prompt), "")
    if header := _HEADER.match(opening):
        with suppress(ValueError), draft.storing():
            # A pack that filled the store would be evicted by the next write.
            outputs = list(_cited(opening, store_of(prompt.config, json.loads(header[1])), store.max_bytes // 2))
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


def _files(prompt: Prompt, replacer: Replacer) -> Iterator[str]:
    for value in (result.value for message in prompt.history.messages for result in message.results):
        verb = {"read": "read", "edit": "changed"}.get(replacer.kind(value))
        if verb and value.path and not value.failed and not replacer.reads_back(value):
            yield f"{verb} {fragment(value.path, _PATH_CHARS)}"


def _readable(lines: Sequence[str], originals: Originals) -> Iterator[str]:
    """Reading an output also stores it again if it was evicted and the history still holds it."""
    for line in lines:
        with suppress(StubbleError):
            originals.get(cited_in(line)[0])
            yield line


def _section(message: str, tag: str) -> str:
    return message.partition(f"\n<{tag}>\n")[2].partition(f"\n</{tag}>")[0]


def _enclosed(text: str, tags: Sequence[str]) -> str:
    """No section's text can close it, or open another."""
    return re.sub(rf"<(?=/?(?:{'|'.join(tags)})>)", "&lt;", printable(text))
