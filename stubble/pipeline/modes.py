"""The modes "shadow" and "off", which send the caller's own request.

That is not always possible once stubble has edited a conversation. The model's thinking since then is bound to the
edited history, and the whole history may no longer fit its window.
"""

import logging
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from offload import StubbleError
from offload.backends.directory import conversation_key
from stubble.config import Config
from stubble.draft import Draft
from stubble.errors import ContextOverflow
from stubble.formats.plain import Json
from stubble.pipeline.finish import finish
from stubble.pipeline.pipeline import Call, Pipeline, decide
from stubble.prompt.prompt import Prompt
from stubble.prompt.room import DEFAULT_BUDGET, limits
from stubble.report import Prepared, Report
from stubble.steps.markers import has_signed_summary

logger = logging.getLogger("stubble")

KEEPS_DECISIONS = "stubble makes no new edits in this mode. Its earlier ones stay, since the request needs them."


def is_held_out(conversation_id: str, config: Config) -> bool:
    """The id's hash decides, so that every worker agrees."""
    draw = int(conversation_key(conversation_id)[:8], 16) / 16**8
    return config.mode == "on" and draw < config.holdout


def stand_back(call: Call, live: Pipeline, shadow: Pipeline, *, in_shadow: bool) -> tuple[Prepared, Pipeline]:
    """Returns what to send, and the pipeline that is to learn from the response."""
    # The request is read here and sent as well, and an iterator can be read only once.
    request = {name: list(value) if isinstance(value, Iterator) else value for name, value in call.request.items()}
    call, config = replace(call, request=request), live.replacer.config
    try:
        if draft := _with_earlier_edits(call, live):
            if (unedited := _unedited_request(draft.prompt)) is None:
                draft.warn(KEEPS_DECISIONS)
                return live.commit(draft) if in_shadow else finish(draft)[0], live
            request = unedited
        if in_shadow:
            return replace(_follow(call, shadow), request=request), shadow
    except StubbleError as error:
        logger.warning(warning := f"stubble could not follow this request, and sends it as it is. {error}")
        # The response must not be taken for the answer to the request before this one.
        if sent := (state := shadow.ledger.state).sent:
            shadow.ledger.add(state=state.model_copy(update={"sent": sent.model_copy(update={"call": None})}))
        return untouched(request, config, warning), shadow if in_shadow else live
    return untouched(request, config), live


def _with_earlier_edits(call: Call, live: Pipeline) -> Draft | None:
    """None if stubble has never edited this conversation."""
    if live.ledger.is_stored():
        live.originals.sync()
    return live.begin(call, pretend=True) if live.ledger.events else None


def _follow(call: Call, shadow: Pipeline) -> Prepared:
    """Decide as mode "on" would, but store no output and trim in place of summarising."""
    draft = shadow.begin(call, pretend=True)
    with suppress(ContextOverflow):
        decide(draft, None)
    return shadow.commit(draft, in_shadow=True)


def untouched(request: Mapping[str, Any], config: Config, *warnings: str) -> Prepared:
    return Prepared(dict(request), Report(tokens=0, budget=config.budget or DEFAULT_BUDGET, warnings=warnings))


def _unedited_request(prompt: Prompt) -> Json | None:
    """The caller's request, asking for invalid thinking to be dropped if need be. None if it would be refused."""
    request, rules, room = dict(prompt.request), prompt.rules, prompt.room
    is_replaced = prompt.view.cut or any(not row.entry or row.parsed is not row.entry.parsed for row in prompt.rows)
    if not is_replaced and not prompt.state.edited:
        return request
    unlimited = prompt.config.model_copy(update={"budget": None})
    window = limits(unlimited, prompt.facts, prompt.envelope, in_loop=True, learned=prompt.state.learned_limits).hard
    size_in_bytes = prompt.head.size_in_bytes + sum(entry.parsed.size_in_bytes for entry in prompt.history.entries)
    fits = room.at_most(prompt.whole_units) <= window and size_in_bytes <= room.limits.request_bytes
    if not fits or rules.strips or rules.preserves or rules.preserves_unless_forced:
        return None
    if not is_replaced and has_signed_summary(prompt):  # The caller fed it back, and it needs stubble's beta header.
        return None
    thinks = any(entry.parsed.message.has("thinking") for entry in prompt.history.entries)
    return prompt.format.dropping_thinking(request) if thinks and rules.asks_to_drop else request
