"""Replacing large results with previews before they are first sent, which costs no cache and no thinking."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

from masking import Result
from masking.files import files_read
from masking.kept import parts_of, pinned
from masking.kinds import setting_for
from offload import StorageError
from offload.tool_name import TOOL_NAME
from stubble.config import Config
from stubble.draft import Draft
from stubble.ledger.records import Event, State
from stubble.presets import OFFLOAD_OVER
from stubble.prompt.messages import PromptMessage, ToolResult
from stubble.prompt.prompt import Prompt
from stubble.prompt.room import DENSE_CHARS_PER_UNIT
from stubble.replacing.names import NameKeeper
from stubble.replacing.replacer import Replacer

# A preview is its excerpt, a header and a path.
_PREVIEW_FRAME_UNITS = 100
_SHORTEST_PREVIEW_CHARS = 100
_LOWEST_THRESHOLD = 250
# No model takes this many tokens for a unit, so a result that is small even then needs no look at the ledger.
_HIGHEST_SCALE = 4


class _Candidate(NamedTuple):
    result: ToolResult
    units: float
    with_attachments: bool = False

    @property
    def value(self) -> Result:
        return self.result.with_attachments if self.with_attachments else self.result.value


def offload_new_results(draft: Draft) -> None:
    """Offload each result over its threshold, then the largest of each exchange until that is within its budget."""
    prompt, config, scale = draft.prompt, draft.prompt.config, draft.prompt.room.scale
    chars = _usual_preview_chars(prompt)
    budget = max(config.parallel_budget, config.offload_over, config.offload_reads_over)
    oversized: list[_Candidate] = []
    crowding: list[_Candidate] = []
    for _, group in groupby(new_messages(prompt), key=lambda message: message.results[0].exchange):
        exchange = list(group)
        smaller, units = [], float(sum(message.units for message in exchange))
        # Most exchanges are so small that none of their results needs a closer look.
        if units * scale <= _lowest_threshold(config) and not prompt.room.is_small:
            continue
        for each in _candidates(prompt, exchange):
            if stays_whole(draft, each.result):
                continue
            if each.units * scale > threshold_for(draft, each.result):
                oversized.append(each)
                units -= each.units - _preview_units(chars)
            else:
                smaller.append(each)
        # A result that its tool's own threshold lets through must not then go for being over the exchange's budget.
        allowed = max([budget, *(_own_threshold(config, each.result) or 0 for each in smaller)])
        crowding += _largest(draft, smaller, units - allowed / scale, chars)
    if oversized:
        lowest = min(threshold_for(draft, each.result) for each in oversized)
        _offload(draft, oversized, f"over {lowest:,} tokens")
    _offload(draft, crowding, f"the exchange's results were over {budget:,} tokens in all")


def new_messages(prompt: Prompt) -> list[PromptMessage]:
    """The messages with results that have not been sent yet."""
    first = max(prompt.messages_sent, prompt.first_editable(forced=True))
    messages = [message for message in prompt.messages[first:] if message.results and message.role == "user"]
    # Only a request that has changed before its end can hold a message that was sent in another place.
    sent = set(prompt.state.sent.messages[prompt.messages_sent :] if prompt.state.sent else ())
    return [message for message in messages if message.parsed.digest not in sent]


def stays_whole(draft: Draft, result: ToolResult) -> bool:
    return draft.replacer.stays_inline(result.value) or result in draft.prompt.pinned


def threshold_for(draft: Draft, result: ToolResult) -> int:
    """In a small window the threshold comes down, unless the user has raised it, for the results of the latest call."""
    prompt, threshold = draft.prompt, draft.replacer.threshold(result.value)
    own = _own_threshold(prompt.config, result)
    if result.files_read and not own and _reads_files_whole(prompt):
        threshold = max(threshold, round(prompt.room.for_whole_file()))
    if not prompt.room.is_small or result.exchange != prompt.history.exchanges:
        return threshold
    if (own or prompt.config.offload_over) > OFFLOAD_OVER:
        return threshold
    return min(threshold, max(_LOWEST_THRESHOLD, round(prompt.room.for_one_result())))


def _own_threshold(config: Config, result: ToolResult) -> int | None:
    return setting_for(result.value.tool, config.tool_offload_over)


def _lowest_threshold(config: Config) -> int:
    return min([config.offload_over, *config.tool_offload_over.values()])


def _reads_files_whole(prompt: Prompt) -> bool:
    """An agent that edits files will quote what it reads, and paging through a file would take it several calls."""
    config = prompt.config
    if config.offload_reads_over or config.offload_over != OFFLOAD_OVER:  # The user has chosen a threshold.
        return False
    return prompt.can_edit


def offload_latest_results(draft: Draft, excess_units: float) -> None:
    """This is for a latest exchange that cannot fit. Even results that would stay inline go then, but last."""
    prompt = draft.prompt
    # The latest reply may hold the results of the provider's own tools, so the search starts where it does.
    first = max(0, prompt.view.last_reply)
    while first and prompt.messages[first - 1].role == "assistant":
        first -= 1
    messages = prompt.messages[max(first, prompt.first_editable(forced=True)) :]
    by_result = {each.result: each for each in _candidates(prompt, messages)}
    if not prompt.envelope.from_framework:  # A framework writes the request itself, and keeps the attachments.
        by_result |= {each.result: each for each in _with_attachments(prompt, messages)}
    latest = [each for each in by_result.values() if each.result not in prompt.pinned]
    chosen = _largest(draft, latest, excess_units, _preview_chars(prompt, latest))
    _offload(draft, chosen, "the latest exchange did not fit")


def may_need_offloading(replacer: Replacer, result: Result) -> bool:
    """A quick test for a tool hook's result, which reads nothing from the store."""
    if len(result.text) <= replacer.config.preview_chars:
        return False
    if replacer.count(result.text) * _HIGHEST_SCALE <= _lowest_threshold(replacer.config):
        return False
    return not replacer.stays_inline(result) and not pinned([result], replacer.config.pin)


def offload_from_hook(replacer: Replacer, state: State, result: Result, now: float) -> Event | None:
    """Offload a result outside any request. The event holds the preview, and there is none under the threshold."""
    scale, threshold = state.calibration.scale, replacer.threshold(result)
    tokens = round(scale * replacer.count(result.text))
    if tokens - scale * replacer.count(parts_of(result).kept_text()) <= threshold:
        return None
    replacer = replacer.for_request(state.retrieval_tool)
    if not replacer.is_readable:  # With no files to open, the tool is the only way to read it back.
        replacer = replace(replacer, tool=TOOL_NAME)
    [preview] = filter(None, replacer.previews([result], replacer.config.preview_chars))
    return Event(
        at=now,
        kind="offload",
        reason=f"over {threshold:,} tokens",
        freed=tokens - round(scale * replacer.count(preview.shown)),
        replacements=(preview.model_copy(update={"key": "hook", "files": dict.fromkeys(files_read(result))}),),
    )


def _candidates(prompt: Prompt, messages: Iterable[PromptMessage]) -> Iterator[_Candidate]:
    """The results that a preview would shorten."""
    chars = _usual_preview_chars(prompt)
    for message in messages:
        for result in message.results:
            if len(result.block.text) <= chars or result.by_program:
                continue
            current = prompt.replacement(result)
            if not current:
                kept = result.parts.kept_text(_kept_chars(prompt, message.results))
                yield _Candidate(result, result.text_units - prompt.history.meter.count(kept))
            elif current.sources and prompt.decisions.replacement(result):  # What its pointers left may be long.
                yield _Candidate(result, prompt.history.meter.count(current.shown))


def _kept_chars(prompt: Prompt, exchange: Iterable[ToolResult]) -> int:
    return prompt.room.for_kept_chars(sum(bool(result.parts.kept) for result in exchange))


def _with_attachments(prompt: Prompt, messages: Iterable[PromptMessage]) -> Iterator[_Candidate]:
    """The results whose documents are still in the prompt."""
    for message in messages:
        for result in message.results:
            if not result.block.attachments or result.by_program:
                continue
            current = prompt.replacement(result)
            if not current or "attachments" not in current.of:
                yield _Candidate(result, message.parsed.block_units[result.index], with_attachments=True)


def _largest(draft: Draft, candidates: Sequence[_Candidate], excess_units: float, chars: int) -> list[_Candidate]:
    chosen = []
    for each in sorted(candidates, key=lambda each: (draft.replacer.stays_inline(each.result.value), -each.units)):
        if excess_units > 0 and each.units > _preview_units(chars):
            chosen.append(each)
            excess_units -= each.units - _preview_units(chars)
    return chosen


def _preview_units(chars: int) -> float:
    return _PREVIEW_FRAME_UNITS + chars / DENSE_CHARS_PER_UNIT


def _usual_preview_chars(prompt: Prompt) -> int:
    """In a small window, an excerpt has about a quarter of the tokens at which a result is offloaded."""
    chars = prompt.config.preview_chars
    if prompt.room.is_small:
        return min(chars, max(_SHORTEST_PREVIEW_CHARS, round(prompt.room.for_one_result())))
    return chars


def _preview_chars(prompt: Prompt, chosen: Sequence[_Candidate]) -> int:
    """It is less than the setting only where the latest exchange's previews alone would crowd a small budget."""
    latest = sum(each.result.exchange == chosen[-1].result.exchange for each in chosen)
    units_each = prompt.room.for_previews() / prompt.room.scale / max(1, latest)
    return min(_usual_preview_chars(prompt), max(_SHORTEST_PREVIEW_CHARS, int(units_each * DENSE_CHARS_PER_UNIT)))


def _offload(draft: Draft, chosen: Sequence[_Candidate], reason: str) -> None:
    if not chosen:
        return
    prompt, chars = draft.prompt, _preview_chars(draft.prompt, chosen)
    names = None
    if chars == prompt.config.preview_chars:  # Where previews have to be shortened, there is no room for names either.
        names = NameKeeper(prompt, [each.result for each in chosen])
    latest = [each.result for each in chosen if each.result.exchange == chosen[-1].result.exchange]
    previews = []
    with draft.storing():
        stored = draft.replacer.previews([each.value for each in chosen], chars, names, _kept_chars(prompt, latest))
        for each, preview in zip(chosen, stored, strict=True):
            if not preview:
                continue
            update = {"key": each.result.key, "content": each.result.content}
            if prompt.envelope.continues:  # The replies before it, which its key rests on, are not in the request.
                update["key"] = each.result.loose_key
            if each.with_attachments:
                update["of"] = "text and attachments"
            previews.append(preview.model_copy(update=update))
        if len(previews) < len(chosen):
            raise StorageError(f"These results together are larger than max_bytes ({prompt.config.max_bytes:,}).")
    if previews:
        draft.record("offload", reason, previews)
