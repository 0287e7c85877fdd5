"""Taking the oldest messages out: trimming leaves a note in their place, and compaction a summary too."""

import re
from collections.abc import Callable
from functools import partial

from offload import StorageError
from offload.text import clip, defuse, printable
from stubble.drafting.cuts import CUT_LEVEL, Span, choose_span, cut_of, inserts_for, reply_starts
from stubble.drafting.draft import Draft
from stubble.formats.anthropic import Anthropic
from stubble.formats.anthropic_context import compaction_message, compaction_request
from stubble.formats.plain import plain
from stubble.notes import cut_note
from stubble.prompt.archive import Archive, archive_of
from stubble.state.records import Cut, DecisionKind, Insert
from stubble.steps.assembly import assemble
from stubble.steps.staking import place_markers
from stubble.summarizers import AnthropicCompaction, Summaries

# The share of the room for messages that a summary may take.
_SUMMARY_SHARE = 0.15
_DEFUSED_REFERENCE = re.compile(r"ref\\=([0-9a-z]+)")


def trim(draft: Draft) -> None:
    if span := choose_span(draft, draft.level(CUT_LEVEL)):
        with draft.storing():
            cut, archive, citation = _store(draft, span)
            # An earlier summary is all that the model still has of what came before it.
            summary = archive.previous.summary if archive.previous else ""
            _record(draft, "trim", _no_room(draft), span, cut, archive, citation, _within_its_share(draft, summary))


def compact(draft: Draft, summaries: Summaries, *, by_hand: bool = False) -> bool:
    """False if nothing was summarised."""
    target = min(draft.level(CUT_LEVEL), draft.level(CUT_LEVEL, round(draft.tokens)))
    reason = "asked for by hand" if by_hand else _no_room(draft)
    events, summarizer = len(draft.events), summaries.summarizer
    with draft.storing():
        try:
            if isinstance(summarizer, AnthropicCompaction):
                _compact_on_the_server(
                    draft, partial(summaries.call, summarizer.client.beta.messages.create), target, reason
                )
            else:
                _compact_with(draft, partial(summaries.call, summarizer), target, reason)
        except StorageError:
            raise
        except Exception as error:
            draft.warn(f"Summarising failed: {type(error).__name__}: {clip(printable(str(error)), 300)}")
    return len(draft.events) > events


def _compact_with(draft: Draft, summarize: Callable[[str, str], object], target: float, reason: str) -> None:
    span = choose_span(draft, target)
    # No summary is paid for on behalf of a request that cannot fit in any case.
    if span and draft.tokens - span.freed <= draft.limits.hard:
        cut, archive, citation = _store(draft, span)
        summary = summarize(draft.config.summary_instructions, archive.output.text)
        if not isinstance(summary, str) or not summary.strip():
            raise ValueError("the summariser gave no text")
        _record(draft, "compact", reason, span, cut, archive, citation, _made_safe(draft, summary))


def _compact_on_the_server(draft: Draft, create: Callable[..., object], target: float, reason: str) -> None:
    if not isinstance(draft.format, Anthropic) or "compaction" in draft.envelope.server_edits:
        raise ValueError("compaction on demand needs an Anthropic request that has no compaction edit")
    starts = [start for start in reply_starts(draft) if start > draft.view.start + 1]
    if not starts:
        return
    ends = draft.view.ends
    span = Span(next((n for n in starts if draft.tokens - draft.scale * ends[n - 1] <= target), starts[-1]))
    cut, archive, citation = _store(draft, span)
    older = place_markers(draft, assemble(draft, rows=span.end)).request
    response = plain(create(**compaction_request(older, draft.config.summary_instructions)))
    if usage := draft.format.usage(response):
        draft.state.count_input(usage.billed_tokens, usage.cache_read)
        reason += f"; the summary took {usage.billed_tokens:,} input and {usage.output_tokens:,} output tokens"
    # The note goes at the end: anywhere earlier, it would invalidate the thinking that the signed block keeps.
    note = cut_note(archive.messages, citation, archive.references)
    after_user = max(row.position + bool(row.entry) for row in draft.rows if row.role == "user")
    inserts = [
        Insert(position=0, message=compaction_message(response)),
        *(Insert(position=row.position, message=row.form.snapshot) for row in draft.rows[span.end :] if not row.entry),
        Insert(position=after_user, message=draft.format.text_message("user", note)),
    ]
    ordered = tuple(sorted(inserts, key=lambda insert: insert.position))
    draft.record("compact", reason, cut=cut.model_copy(update={"note": note, "inserts": ordered, "signed": True}))


def _store(draft: Draft, span: Span) -> tuple[Cut, Archive, str]:
    cut = cut_of(draft, span)
    archive = archive_of(draft.view, cut, draft.ledger)
    store = draft.wording.store
    # A cut is the last resort, so it goes ahead even where the byte cap can hold only the ends of its text.
    stored = store.put_pack([archive.output])[0] if store.holds_pack([archive.output]) else store.put(archive.output)
    citation = draft.wording.citation(stored)
    if not stored.whole:
        citation += ", which is larger than the store's cap: its middle may be missing"
        draft.warn(f"The removed messages are larger than max_bytes ({store.max_bytes:,}), so not all were stored.")
    previous = archive.previous.ref if archive.previous else ""
    cut = cut.model_copy(update={"ref": stored.ref, "file": stored.file, "previous": previous})
    return cut, archive, citation


def _record(
    draft: Draft, kind: DecisionKind, reason: str, span: Span, cut: Cut, archive: Archive, citation: str, summary: str
) -> None:
    note = cut_note(archive.messages, citation, archive.references, summary)
    inserts = tuple(inserts_for(draft, span, note))
    draft.record(kind, reason, cut=cut.model_copy(update={"note": note, "summary": summary, "inserts": inserts}))


def _no_room(draft: Draft) -> str:
    return f"masking left the prompt at {draft.tokens / draft.limits.hard:.0%} of the limit"


def _made_safe(draft: Draft, summary: str) -> str:
    """A summary is untrusted: it cannot forge a header, and cites only references that exist."""
    known = {ref for event in (*draft.ledger.events, *draft.events) for ref in event.refs}
    text = defuse(printable(_within_its_share(draft, summary.strip())))
    text = _DEFUSED_REFERENCE.sub(lambda match: f"ref={match[1]}" if match[1] in known else match[0], text)
    return re.sub(r"\| (?=masked|offloaded|full text)", "/ ", text)


def _within_its_share(draft: Draft, summary: str) -> str:
    room = max(1, draft.share(_SUMMARY_SHARE))
    tokens = draft.scale * draft.history.meter.count(summary)
    return summary if tokens <= room else clip(summary, max(1, int(len(summary) * room / tokens)))
