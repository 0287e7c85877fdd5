"""Writing the draft out as a request that the provider accepts."""

from stubble.drafting.draft import Draft
from stubble.formats.anthropic_context import COMPACTION_BETA, is_signed_summary
from stubble.formats.anthropic_options import with_betas
from stubble.formats.plain import Json
from stubble.steps.staking import outgoing_messages


def assemble(draft: Draft, rows: int | None = None) -> Json:
    """The request without stubble's markers. `rows` limits it to the first so many."""
    cache_key = "" if draft.config.ttl == "off" else draft.cache_key
    request = draft.format.assemble(draft.request, outgoing_messages(draft)[:rows], draft.facts, cache_key)
    # The provider does not remember this setting, so it goes on every request from the first edit on.
    if draft.state.edited and draft.rules.asks_to_drop and _needs_dropping(draft):
        request = draft.format.dropping_thinking(request)
    return with_betas(request, [COMPACTION_BETA]) if has_signed_summary(draft) else request


def has_signed_summary(draft: Draft) -> bool:
    return bool(draft.rows) and draft.rows[0].compacts and is_signed_summary(draft.rows[0].form.snapshot)


def _needs_dropping(draft: Draft) -> bool:
    if draft.rules.preserves:
        return any(event.invalidated for event in draft.ledger.events)
    return any(row.thinks for row in draft.rows)
