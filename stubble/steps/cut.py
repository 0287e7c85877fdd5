"""Taking the oldest messages out. A note takes their place, with a recap, and with a summary too if compacting."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from offload import StorageError
from offload.references import defuse_unknown
from offload.text import clip, printable
from stubble.draft import Draft
from stubble.errors import InvalidRequest
from stubble.formats.anthropic_context import ServerContext
from stubble.formats.neutral import Role
from stubble.formats.plain import Json, plain
from stubble.ledger.records import DecisionKind, Insert
from stubble.notes import without_stub_marks
from stubble.prompt.cuts import Span, choose_span, cut_of, span_for_the_server, with_note
from stubble.prompt.fillers import fillers
from stubble.prompt.prompt import Prompt
from stubble.prompt.write import assemble, with_notice
from stubble.replacing.archive import Archive, cut_noted_in
from stubble.replacing.recap import Recap, recap_of
from stubble.steps.markers import place_markers
from stubble.steps.repeats import mask_orphaned_pointers
from stubble.summarizers import AnthropicCompaction, Summaries


def trim(draft: Draft) -> None:
    """Cut whatever it costs, since the request does not fit."""
    if span := choose_span(draft.prompt):
        recap = recap_for_trim(draft, span)
        if span.units_left + recap.units < draft.prompt.room.units:
            trim_to(draft, span, recap, _no_room(draft.prompt))


def recap_for_trim(draft: Draft, span: Span, *, dialogue_first: bool = False) -> Recap:
    summary_units = draft.replacer.count(_earlier_summary(draft.prompt, span))
    return recap_of(draft.prompt, draft.replacer, span, summary_units, dialogue_first=dialogue_first)


def trim_to(draft: Draft, span: Span, recap: Recap, reason: str) -> None:
    with draft.storing():
        _record(draft, "trim", reason, span, _archive(draft, span), recap, _earlier_summary(draft.prompt, span))


def _earlier_summary(prompt: Prompt, span: Span) -> str:
    """It is all that the model still has of what came before it, so a trim carries it over."""
    earlier = cut_noted_in(prompt.messages[span.frozen : span.end], prompt.ledger)
    return _shortened(prompt, earlier.summary) if earlier else ""


def check_history_is_here(draft: Draft) -> None:
    if draft.prompt.envelope.server_history:
        raise InvalidRequest("The provider holds this conversation's history, so it cannot be compacted here.")


def compact_now(draft: Draft) -> None:
    if summaries := draft.summaries:
        compact(draft, summaries, by_hand=True)
    # A request gets one summary. If it still does not fit, it is trimmed.
    draft.summaries = None


def compact(draft: Draft, summaries: Summaries, *, by_hand: bool = False) -> bool:
    """Returns whether anything was summarised."""
    events, summarizer = len(draft.events), summaries.summarizer
    reason = "asked for by hand" if by_hand else _no_room(draft.prompt)
    with draft.storing():
        try:
            if isinstance(summarizer, AnthropicCompaction):
                _compact_on_the_server(draft, partial(summaries.call, summarizer.create), reason)
            else:
                _compact_with(draft, partial(summaries.call, summarizer), reason)
        except StorageError:
            raise
        except Exception as error:
            draft.warn(f"Summarising failed: {type(error).__name__}: {clip(printable(str(error)), 300)}")
    return len(draft.events) > events


def _compact_with(draft: Draft, summarize: Callable[[str, str], object], reason: str) -> None:
    prompt, span = draft.prompt, choose_span(draft.prompt)
    # No summary is paid for on behalf of a request that cannot fit in any case.
    if span and prompt.room.calibration.tokens(span.units_left) <= prompt.room.hard:
        archive = _archive(draft, span)
        summary = summarize(prompt.config.summary_instructions, archive.output.text)
        if not isinstance(summary, str) or not summary.strip():
            raise ValueError("the summariser gave no text")
        summary = _made_safe(prompt, summary)
        recap = recap_of(prompt, draft.replacer, span, draft.replacer.count(summary))
        _record(draft, "compact", reason, span, archive, recap, summary)


def _compact_on_the_server(draft: Draft, create: Callable[..., object], reason: str) -> None:
    prompt, room, server = draft.prompt, draft.prompt.room, draft.prompt.format.server_context
    if not server or "compaction" in prompt.envelope.server_edits:
        raise ValueError("compaction on demand needs an Anthropic request that has no compaction edit")
    span = span_for_the_server(prompt)
    if not span:
        return
    archive = _archive(draft, span)
    older = place_markers(prompt, assemble(prompt, edited=bool(draft.edits), upto=span.end)).request
    older = with_notice(prompt, older, draft.notice)
    response = plain(create(**server.compaction_request(older, prompt.config.summary_instructions)))
    if usage := prompt.format.usage(response):
        draft.summary_usage = usage
        reason += f"; the summary took {usage.billed_tokens:,} input and {usage.output_tokens:,} output tokens"
    archive = _with_recap(draft, archive, recap_of(prompt, draft.replacer, span, room.for_summary() / room.scale))
    note = archive.note()
    inserts = _around_signed_summary(prompt, server, span, server.compaction_message(response), note)
    cut = archive.cut.model_copy(update={"note": note, "inserts": inserts, "signed": True})
    draft.record("compact", reason, cut=cut)
    mask_orphaned_pointers(draft)


def _around_signed_summary(
    prompt: Prompt, server: ServerContext, span: Span, summary: Json, note: str
) -> tuple[Insert, ...]:
    """The summary, stubble's earlier messages in the tail, the note, and any state that the summary would lose."""
    tail = prompt.messages[span.end :]
    inserts = [Insert(position=0, message=summary)]
    inserts += [Insert(position=each.position, message=each.parsed.snapshot) for each in tail if not each.original]
    # The note goes at the end: anywhere earlier, it would invalidate the thinking that the signed block keeps.
    after_user = max(each.position + bool(each.original) for each in prompt.messages if each.role == "user")
    inserts.append(Insert(position=after_user, message=prompt.format.text_message("user", note)))
    messages = [each.parsed.snapshot for each in prompt.messages]
    if lapsed := server.lapsed_state(messages[prompt.view.start : span.end], messages[span.end :]):
        later = (each.role for each in tail if each.original and each.position >= after_user)
        following: Role = next(later, "assistant")
        inserts.append(Insert(position=after_user, message=lapsed))
        inserts += fillers(prompt.format, "system", following, after_user)
    return tuple(sorted(inserts, key=lambda insert: insert.position))


def _archive(draft: Draft, span: Span) -> Archive:
    archive, cap = draft.replacer.archive(draft.prompt, cut_of(draft.prompt, span)), draft.replacer.store.max_bytes
    if not archive.whole:
        draft.warn(f"The removed messages are larger than max_bytes ({cap:,}), so not all were stored.")
    return archive


def _record(
    draft: Draft, kind: DecisionKind, reason: str, span: Span, archive: Archive, recap: Recap, summary: str
) -> None:
    archive = _with_recap(draft, archive, recap, summary)
    draft.record(kind, reason, cut=with_note(draft.prompt, span, archive.cut, archive.note()))
    mask_orphaned_pointers(draft)


def _with_recap(draft: Draft, archive: Archive, recap: Recap, summary: str = "") -> Archive:
    if recap.lost_words:
        draft.warn("Some of the user's messages or instructions no longer fit, and can only be read back.")
    return replace(archive, cut=archive.cut.model_copy(update={"recap": tuple(recap.passages), "summary": summary}))


def _no_room(prompt: Prompt) -> str:
    return f"masking left the prompt at {prompt.room.tokens / prompt.room.hard:.0%} of the limit"


def _made_safe(prompt: Prompt, summary: str) -> str:
    """A summary is untrusted, so it must not be able to forge a stub's header or cite a reference that is not real."""
    known = {ref for event in prompt.events for ref in event.refs}
    return without_stub_marks(defuse_unknown(printable(_shortened(prompt, summary.strip())), known))


def _shortened(prompt: Prompt, summary: str) -> str:
    room, tokens = max(1, prompt.room.for_summary()), prompt.room.scale * prompt.history.meter.count(summary)
    if tokens <= room:
        return summary
    return clip(summary, max(1, int(len(summary) * room / tokens)))
