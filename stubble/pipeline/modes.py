"""The modes "shadow" and "off", which send the caller's own request.

That is not always possible once stubble has edited a conversation. The model's thinking since then is bound to the
edited history, and the whole history may no longer fit its window.
"""

import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from offload import StubbleError
from offload.backends.directory import conversation_key
from stubble.config import Config
from stubble.draft import Step
from stubble.errors import ContextOverflow
from stubble.formats.plain import Json
from stubble.ledger.records import Event
from stubble.pipeline.notice import notice_so_far
from stubble.pipeline.pipeline import Pipeline, Request
from stubble.prompt.prompt import Prompt
from stubble.prompt.room import DEFAULT_BUDGET, limits
from stubble.prompt.write import has_signed_summary, with_notice
from stubble.report import Prepared, Report

logger = logging.getLogger("stubble")

KEEPS_DECISIONS = "stubble makes no new edits in this mode. Its earlier ones stay, since the request needs them."


def is_held_out(conversation_id: str, config: Config) -> bool:
    """The id's hash decides, so that every worker agrees."""
    draw = int(conversation_key(conversation_id)[:8], 16) / 16**8
    return config.mode == "on" and draw < config.holdout


@dataclass
class Modes:
    """`shadow` keeps what mode "on" would have decided apart from the `live` decisions, which were really sent.

    `awaiting` is the one of them whose request is waiting for its response.
    """

    live: Pipeline
    shadow: Pipeline
    awaiting: Pipeline

    def pass_through(self, request: Request, steps: Sequence[Step], mode: str) -> Prepared:
        """What to send in place of a request that gets no new edit."""
        in_shadow = mode == "shadow" and not request.dry_run
        try:
            prepared, awaiting = self._follow(replace(request, dry_run=True), steps, in_shadow=in_shadow)
        except StubbleError as error:
            warning = f"stubble could not follow this request, and sends it as it is. {error}"
            logger.warning(warning)
            self._forget_last_call()
            prepared = untouched(request.body, self.live.replacer.config, warning)
            awaiting = self.shadow if in_shadow else self.live
        if not request.dry_run:
            self.awaiting = awaiting
        return prepared

    def events(self) -> list[Event]:
        """The decisions of the mode that prepared the last request."""
        ledger = self.awaiting.ledger
        if self.live.originals.store.backend.exists():
            ledger.sync()
        if self.awaiting is self.live:
            return list(ledger.events)
        # What is added to a request is really sent, whatever the mode.
        added = [event for event in self.live.ledger.events if event.kind == "inject"]
        return sorted([*ledger.events, *added], key=lambda event: event.at)

    def _follow(self, request: Request, steps: Sequence[Step], *, in_shadow: bool) -> tuple[Prepared, Pipeline]:
        """Returns what to send, and the pipeline that is to learn from the response."""
        live, body = self.live, dict(request.body)
        live.sync_if_stored()
        sent, envelope = live.ledger.state.sent, request.envelope
        has_notice = bool(sent and sent.notice) or bool(envelope and envelope.had_notice)
        # A fork has no decisions yet, but takes over those of its parent.
        if live.ledger.events or has_notice or (live.originals.parent and not sent):
            draft = live.begin(request)
            unedited = _unedited_request(draft.prompt)
            if unedited is None:
                draft.warn(KEEPS_DECISIONS)
                if in_shadow:  # The call is recorded, so that its cost is known.
                    return live.commit(draft), live
                return live.finish(draft), live
            # All that the model has thought is bound to its notice.
            body = with_notice(draft.prompt, unedited, notice_so_far(draft.prompt))
        if not in_shadow:
            return untouched(body, live.replacer.config), live
        # Decide as mode "on" would, but store no output and trim in place of summarising.
        draft = self.shadow.begin(request)
        with suppress(ContextOverflow):
            for step in steps:
                step(draft)
        return replace(self.shadow.commit(draft), request=body), self.shadow

    def _forget_last_call(self) -> None:
        """The next response must not be taken for the answer to the request before this one."""
        ledger = self.shadow.ledger
        if sent := ledger.state.sent:
            ledger.add(state=ledger.state.model_copy(update={"sent": sent.model_copy(update={"call": None})}))


def untouched(request: Mapping[str, Any], config: Config, *warnings: str) -> Prepared:
    return Prepared(dict(request), Report(tokens=0, budget=config.budget or DEFAULT_BUDGET, warnings=warnings))


def _unedited_request(prompt: Prompt) -> Json | None:
    """The caller's request, asking for invalid thinking to be dropped if need be. None if it would be refused."""
    request, rules = dict(prompt.request), prompt.rules
    is_replaced = prompt.decisions.cut or any(message.is_rewritten for message in prompt.messages)
    if not is_replaced and not prompt.state.edited:
        return request
    if not _whole_history_fits(prompt):
        return None
    if rules.strips or rules.preserves or rules.preserves_unless_forced:  # Its thinking cannot be dropped.
        return None
    if not is_replaced and has_signed_summary(prompt):  # The caller fed it back, and it needs stubble's beta header.
        return None
    thinks = any(original.parsed.neutral.has("thinking") for original in prompt.history.messages)
    if thinks and rules.asks_to_drop:
        return prompt.format.dropping_thinking(request)
    return request


def _whole_history_fits(prompt: Prompt) -> bool:
    """Only the provider's limits count here, and not the user's budget."""
    unlimited = prompt.config.model_copy(update={"budget": None})
    window = limits(unlimited, prompt.facts, prompt.envelope, in_loop=True, learned=prompt.state.learned_limits).hard
    size_in_bytes = prompt.head.size_in_bytes + sum(message.parsed.size_in_bytes for message in prompt.history.messages)
    return prompt.room.at_most(prompt.whole_units) <= window and size_in_bytes <= prompt.room.limits.request_bytes
