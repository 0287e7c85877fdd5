"""Taking the oldest messages out. A note takes their place, with a recap if trimming and a summary if compacting."""

from collections.abc import Callable, Sequence
from functools import partial

from masking import Passage, recap_text
from offload import StorageError
from offload.references import defuse_unknown
from offload.text import clip, printable
from stubble.draft import Draft
from stubble.errors import InvalidRequest
from stubble.formats.neutral import Role
from stubble.formats.plain import plain
from stubble.ledger.records import DecisionKind, Insert
from stubble.notes import without_stub_marks
from stubble.prompt.cuts import Span, choose_span, cut_of, inserts_for, reply_starts
from stubble.prompt.fillers import fillers
from stubble.prompt.prompt import Prompt
from stubble.prompt.write import assemble
from stubble.replacing.archive import Archive
from stubble.replacing.recap import recap_of
from stubble.steps.markers import place_markers
from stubble.steps.repeats import mask_orphaned_pointers
from stubble.summarizers import AnthropicCompaction, Summaries


def trim(draft: Draft) -> None:
    prompt, room, replacer = draft.prompt, draft.prompt.room, draft.replacer
    if not (span := choose_span(prompt, room.after_cut())):
        return
    # The cut goes deeper by half of the recap's size, which is known only once there is a cut to recap.
    if recap := recap_of(prompt, replacer, span):
        span = choose_span(prompt, room.after_cut() - room.scale * replacer.count(recap_text(recap)) / 2) or span
        recap = recap_of(prompt, replacer, span)
    with draft.storing():
        archive = _archive(draft, span, recap)
        # An earlier summary is all that the model still has of what came before it, so it is carried over.
        _record(draft, "trim", _no_room(prompt), span, archive, _shortened(prompt, archive.earlier_summary))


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
    room, events, summarizer = draft.prompt.room, len(draft.events), summaries.summarizer
    target = min(room.after_cut(), room.after_cut(round(room.tokens)))
    reason = "asked for by hand" if by_hand else _no_room(draft.prompt)
    with draft.storing():
        try:
            if isinstance(summarizer, AnthropicCompaction):
                _compact_on_the_server(draft, partial(summaries.call, summarizer.create), target, reason)
            else:
                _compact_with(draft, partial(summaries.call, summarizer), target, reason)
        except StorageError:
            raise
        except Exception as error:
            draft.warn(f"Summarising failed: {type(error).__name__}: {clip(printable(str(error)), 300)}")
    return len(draft.events) > events


def _compact_with(draft: Draft, summarize: Callable[[str, str], object], target: float, reason: str) -> None:
    prompt, span = draft.prompt, choose_span(draft.prompt, target)
    # No summary is paid for on behalf of a request that cannot fit in any case.
    if span and prompt.room.tokens - span.freed <= prompt.room.hard:
        archive = _archive(draft, span)
        summary = summarize(prompt.config.summary_instructions, archive.output.text)
        if not isinstance(summary, str) or not summary.strip():
            raise ValueError("the summariser gave no text")
        _record(draft, "compact", reason, span, archive, _made_safe(prompt, summary))


def _compact_on_the_server(draft: Draft, create: Callable[..., object], target: float, reason: str) -> None:
    prompt, room, server = draft.prompt, draft.prompt.room, draft.prompt.format.server_context
    if not server or "compaction" in prompt.envelope.server_edits:
        raise ValueError("compaction on demand needs an Anthropic request that has no compaction edit")
    starts = [start for start in reply_starts(prompt) if start > prompt.view.start + 1]
    if not starts:
        return
    span = Span(next((n for n in starts if room.tokens - room.scale * prompt.view.ends[n - 1] <= target), starts[-1]))
    archive = _archive(draft, span)
    older = place_markers(prompt, assemble(prompt, edited=bool(draft.edits), upto=span.end)).request
    response = plain(create(**server.compaction_request(older, prompt.config.summary_instructions)))
    if usage := prompt.format.usage(response):
        draft.summary_usage = usage
        reason += f"; the summary took {usage.billed_tokens:,} input and {usage.output_tokens:,} output tokens"
    # The note goes at the end: anywhere earlier, it would invalidate the thinking that the signed block keeps.
    note, kept = archive.note(), prompt.messages[span.end :]
    after_user = max(message.position + bool(message.original) for message in prompt.messages if message.role == "user")
    inserts = [
        Insert(position=0, message=server.compaction_message(response)),
        *(
            Insert(position=message.position, message=message.parsed.snapshot)
            for message in kept
            if not message.original
        ),
        Insert(position=after_user, message=prompt.format.text_message("user", note)),
    ]
    messages = [message.parsed.snapshot for message in prompt.messages]
    if lapsed := server.lapsed_state(messages[prompt.view.start : span.end], messages[span.end :]):
        following: Role = next(
            (message.role for message in kept if message.original and message.position >= after_user), "assistant"
        )
        inserts.append(Insert(position=after_user, message=lapsed))
        inserts += fillers(prompt.format, "system", following, after_user)
    ordered = tuple(sorted(inserts, key=lambda insert: insert.position))
    draft.record(
        "compact", reason, cut=archive.cut.model_copy(update={"note": note, "inserts": ordered, "signed": True})
    )
    mask_orphaned_pointers(draft)


def _archive(draft: Draft, span: Span, recap: Sequence[Passage] = ()) -> Archive:
    cut = cut_of(draft.prompt, span).model_copy(update={"recap": tuple(recap)})
    archive, cap = draft.replacer.archive(draft.prompt, cut), draft.replacer.store.max_bytes
    if not archive.whole:
        draft.warn(f"The removed messages are larger than max_bytes ({cap:,}), so not all were stored.")
    return archive


def _record(draft: Draft, kind: DecisionKind, reason: str, span: Span, archive: Archive, summary: str) -> None:
    note = archive.note(summary)
    update = {"note": note, "summary": summary, "inserts": tuple(inserts_for(draft.prompt, span, note))}
    draft.record(kind, reason, cut=archive.cut.model_copy(update=update))
    mask_orphaned_pointers(draft)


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
