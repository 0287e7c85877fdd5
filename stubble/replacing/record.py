"""The record of what was said and done in some messages, from which a recap is chosen."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby

import masking
from masking import Kind, Passage, wordings
from masking.fields import WRITTEN_TEXT
from masking.files import only_looks
from masking.kept import Kept, without_attachments
from masking.outcome import is_refused, outcome
from masking.passages import Sort, passages_in
from masking.stubs import step_line
from masking.todo import is_about_todos, open_items
from masking.work import SORTS
from offload.text import clip, fragment, quote, shortened
from stubble.formats.neutral import Block
from stubble.formats.plain import dumps, flattened_text
from stubble.notes import FILLER, FRESH_START_HEADER, RECAP_OPENING
from stubble.prompt.messages import PromptMessage, ToolResult, added_text
from stubble.prompt.prompt import Prompt
from stubble.replacing.replacer import Replacer

# The reply that the user answered last may be the proposal that is being carried out.
_LAST_REPLY_CHARS, _RECENT_REPLY_CHARS, _OLD_REPLY_CHARS = 12_000, 3000, 1000
_RECENT_REPLIES = 5
_REMARK_CHARS = 300
_FIRST_WORDS_CHARS = 200
_REPORT_CHARS = 1000
_CHANGED_FILES, _PATH_CHARS = 40, 300
_DECISIONS = ("answer", "refusal", "plan")
_FROM_A_PERSON = ("typed", "answer", "refusal")
_LATEST_ONLY: tuple[Sort, ...] = ("plan", "summary")
_GIVEN_ONCE: tuple[Sort, ...] = ("system", "notice", "instructions", "skill", "pinned", "look", "gap")


def record_of(
    prompt: Prompt, replacer: Replacer, messages: Iterable[PromptMessage], earlier: Sequence[Passage]
) -> list[Passage]:
    """`earlier` is the last recap. The to-do list is as the whole prompt leaves it."""
    record = _Record(prompt, replacer, earlier)
    for message in messages:
        record.add(message)
    todos = open_items(
        (each.text for each in earlier or carried_over(prompt) if each.of == "to do"),
        (result.value for message in prompt.messages for result in message.results),
    )
    return [
        *_tidied(record.passages),
        *(Passage("to do", line) for line in todos),
        *(Passage("changed", path) for path in _changed_files(prompt, earlier)),
    ]


def _changed_files(prompt: Prompt, earlier: Sequence[Passage]) -> list[str]:
    """The latest last. The history still has what a small note left out, unless it was fed back."""
    paths = [each.text for each in earlier if each.of == "changed"]
    for result in (result for message in prompt.history.messages for result in message.results):
        if result.surely_changed_files:
            paths += [fragment(path, _PATH_CHARS) for path in result.files_changed]
    return list(dict.fromkeys(reversed(paths)))[:_CHANGED_FILES][::-1]


def carried_over(prompt: Prompt) -> list[Passage]:
    """The recap that opens a conversation which is a fresh start."""
    opening = next(filter(None, (message.user_text for message in prompt.history.messages)), "")
    if not FRESH_START_HEADER.match(opening):
        return []
    return list(passages_in(opening.partition(RECAP_OPENING)[2]))


def first_words(prompt: Prompt) -> str:
    """The start of what the person typed first, on one line, by which they can tell their conversations apart."""
    messages = (message.parsed.neutral for message in prompt.history.messages if message.user_text is not None)
    texts = (_words_in(block) for message in messages for block in message.blocks)
    typed = (each.text for text in texts for each in _input_passages(text, is_system=False) if each.of == "user")
    return fragment(" ".join(next(typed, "").split()), _FIRST_WORDS_CHARS)


def last_answered(passages: Sequence[Passage]) -> int | None:
    """The index of the reply that the user's latest message answers."""
    latest = max((index for index, each in enumerate(passages) if each.of == "user"), default=0)
    return max((index for index in range(latest) if passages[index].of == "reply"), default=None)


class _Record:
    def __init__(self, prompt: Prompt, replacer: Replacer, earlier: Sequence[Passage]) -> None:
        self._prompt, self._replacer = prompt, replacer
        self.passages = [each for each in earlier if each.of not in ("to do", "changed", "name", *SORTS)]
        self._work = [each for each in earlier if each.of == "file" and _may_be_a_plan(each.about)]
        self._last_said: int | None = None

    def add(self, message: PromptMessage) -> None:
        if not message.original:
            return
        neutral = message.original.parsed.neutral
        results = {result.index: result for result in message.results}
        for index, block in enumerate(neutral.blocks):
            if index in results:
                self._add_result(results[index])
                self._add_input(results[index].rest, message)
            elif block.text == FILLER or block.text in self._prompt.ledger.by_note or block is added_text(neutral):
                continue
            elif message.role == "assistant" and block.kind == "text" and block.text.strip():
                self._last_said = len(self.passages)
                self.passages.append(Passage("remark", block.text.strip()))
            elif _is_launched_skill(block, results.get(index - 1)):
                self.passages.append(Passage("instructions", block.text))
            elif message.role != "assistant" and not neutral.holds_state:
                self._add_input(_words_in(block), message)
        if message.role == "assistant" and not message.original.calls and self._ends_reply(message):
            self._close_turn()

    def _ends_reply(self, message: PromptMessage) -> bool:
        following = self._prompt.history.messages[message.position + 1 : message.position + 2]
        return not any(each.parsed.role == "assistant" or each.results for each in following)

    def _close_turn(self) -> None:
        """What the assistant said last is its turn's closing reply, or what the user's words answer."""
        if self._last_said is not None:
            self.passages[self._last_said] = replace(self.passages[self._last_said], of="reply")

    def _add_input(self, text: str, message: PromptMessage) -> None:
        for passage in _input_passages(text, is_system=message.role == "system"):
            if passage.of == "user":
                self._add_plan_in_reply(passage.text)
                self._close_turn()
            self.passages.append(passage)

    def _add_plan_in_reply(self, answer: str) -> None:
        if self._last_said is None or not answer.startswith(wordings.PLAN_APPROVAL_IN_MESSAGE):
            return
        if wordings.PLAN_IN_REPLY in (reply := self.passages[self._last_said].text):
            self.passages[self._last_said], self._last_said = Passage("plan", reply, "the user's next message"), None

    def _add_result(self, result: ToolResult) -> None:
        value = result.value
        if result.by_program:
            return
        kind = self._replacer.kind(value)
        if kind == "edit" and _may_be_a_plan(value.path):
            self._work = masking.work_after(self._work, [(value, kind)])
        # A result with no output of its own is named by what is kept of it, and the to-do list has its own section.
        is_only_words = not result.parts.output and any(each.sort in _DECISIONS for each in result.parts.kept)
        if not is_only_words and not is_about_todos(value):
            self.passages.append(self._call(result, kind))
        # One passage for each sort, or a single output could push out the user's words with many short forgeries.
        for sort, group in groupby(sorted(result.parts.kept, key=_is_instructions), key=lambda each: each.sort):
            text = "\n\n".join(each.text for each in group)
            if sort in _FROM_A_PERSON:
                self._close_turn()
            if sort == "answer":
                asked = "\n".join(flattened_text(value.arguments))
                # The question may find no room, and the answer means nothing without some of it.
                about = f"{fragment(value.tool, _PATH_CHARS)}: {quote(asked, _REMARK_CHARS)}"
                self.passages += [Passage("question", dumps(value.arguments)), Passage("in result", text, about)]
            elif sort == "plan":
                self.passages.append(Passage("plan", self._plan(value, text), value.tool))
            elif sort == "refusal":
                about = step_line(value, kind) if is_refused(value) else f"{masking.origin(value)}, failed"
                self.passages.append(Passage("in result", text, about))
            else:
                self.passages.append(Passage("in result", text, masking.origin(value)))

    def _call(self, result: ToolResult, kind: Kind) -> Passage:
        value, output = result.value, result.parts.output
        if masking.is_instructions(value) and output:
            return Passage("skill", output, masking.origin(value))
        is_look = kind in ("search", "read", "lookup") or (kind == "shell" and only_looks(value))
        if is_look and outcome(value, kind) != "failed":
            return Passage("look", masking.origin(value))
        # Of a result that came back as its stub, only the ledger still knows the outcome.
        if stub := self._prompt.ledger.by_shown.get(value.text):
            ending = f", ending {quote(stub.ending, len(stub.ending))}" if stub.ending else ""
            return Passage("step", (stub.title or stub.origin) + ending)
        if kind == "agent" and "\n" in output:
            return Passage("report", shortened(output, _REPORT_CHARS), masking.origin(value))
        return Passage("step", step_line(value, kind))

    def _plan(self, approval: masking.Result, text: str) -> str:
        if wordings.PLAN_IN_APPROVAL.search(text):
            return text
        plan = approval.argument("plan", *WRITTEN_TEXT)
        if not isinstance(plan, str):
            name = str(approval.argument(*wordings.PLAN_FILE_ARGUMENTS)).rpartition("/")[2]
            files = [each for each in self._work if each.of == "file"]
            named = [each for each in files if each.about.rpartition("/")[2] == name]
            files = named or [each for each in files if wordings.PLAN_FILE.search(each.about)]
            plan = "\n".join(each.text for each in files if each.about == files[-1].about)
        return f"{text}\n\n{plan}".strip()


def _is_launched_skill(block: Block, before: ToolResult | None) -> bool:
    """Claude Code gives the text of a command that the model launched with no wording of its own, after the result."""
    if not before or not wordings.SKILL_FOLLOWS.match(before.block.text):
        return False
    return block.kind == "text" and not wordings.TYPED_IN_MESSAGE.match(block.text)


def _may_be_a_plan(path: str) -> bool:
    """Gemini CLI lets the model write its plan under a bare name, which only the call for approval gives away."""
    return bool(wordings.PLAN_FILE.search(path)) or (path.endswith(".md") and "/" not in path)


def _is_instructions(kept: Kept) -> bool:
    return kept.sort == "instructions"


def _input_passages(text: str, *, is_system: bool) -> Iterator[Passage]:
    """A text that is not in the client's own wording is taken for a person's, since losing that would be worse."""
    start = text.lstrip()
    if wordings.SUMMARY_IN_MESSAGE.match(start):
        yield Passage("summary", text)
        return
    if wordings.INSTRUCTIONS_IN_MESSAGE.match(start):
        yield Passage("instructions", text)
        return
    own, kept = without_attachments(text)
    if wordings.NOTICE_IN_MESSAGE.match(own.lstrip()):
        notice, own = _split_notice(own)
        yield Passage("notice", shortened(notice, _REPORT_CHARS))
    if own.strip():
        yield Passage("system" if is_system else "user", own)
    for sort, attached in kept:
        yield Passage("user" if sort == "typed" else "instructions", attached)


def _split_notice(text: str) -> tuple[str, str]:
    """Some hosts put the user's own words in the same text, after the notices."""
    notices = wordings.NOTICES_AHEAD_OF_WORDS.match(text)
    if not notices:
        return text, ""
    return notices[0], text[notices.end() :]


def _words_in(block: Block) -> str:
    """A framework may give a prompt with images as one opaque block, which has the user's words inside."""
    if block.kind == "text":
        return block.text
    match block.opaque:
        case {"value": {"content": list(items)}}:
            return "\n".join(item for item in items if isinstance(item, str))
    return ""


def _tidied(passages: Sequence[Passage]) -> Iterator[Passage]:
    """Each text at its length, and without those that a later one repeats or supersedes."""
    replies = [index for index, each in enumerate(passages) if each.of in ("reply", "question")]
    chars: dict[int | None, int] = dict.fromkeys(replies, _OLD_REPLY_CHARS)
    chars |= dict.fromkeys(replies[-_RECENT_REPLIES:], _RECENT_REPLY_CHARS)
    chars[last_answered(passages)] = _LAST_REPLY_CHARS
    last = {_identity(each): index for index, each in enumerate(passages)}
    modes = [index for index, each in enumerate(passages) if _is_mode_change(each)]
    for index, passage in enumerate(passages):
        if index in modes[:-1]:
            continue
        if passage.of in (*_GIVEN_ONCE, *_LATEST_ONLY) and last[_identity(passage)] != index:
            continue
        if passage.of == "remark":
            yield replace(passage, text=clip(passage.text, _REMARK_CHARS))
        elif index in chars:
            yield replace(passage, text=shortened(passage.text, chars[index]))
        else:
            yield passage


def _is_mode_change(passage: Passage) -> bool:
    return passage.of in ("instructions", "in result") and bool(wordings.MODE_CHANGE.match(passage.text))


def _identity(passage: Passage) -> tuple[str, str]:
    if passage.of in _LATEST_ONLY:
        return passage.of, ""
    if passage.of == "pinned":  # The same call has been made again.
        return passage.of, passage.about
    return passage.of, passage.text
