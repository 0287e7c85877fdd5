"""Requests that get no new edit: those of the modes "shadow" and "off", and the fallback when a request has failed.

The caller's own request is not always valid once stubble has changed a conversation. The model's thinking since then
is bound to what was really sent, and the whole history may no longer fit its window.
"""

import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from offload import StubbleError
from offload.backends.directory import conversation_key
from stubble.config import Config
from stubble.draft import Draft, Step
from stubble.errors import ContextOverflow
from stubble.formats.plain import Json
from stubble.ledger.records import Event
from stubble.pipeline.notice import notice_so_far
from stubble.pipeline.pipeline import Pipeline, Request, provider_has_room
from stubble.prompt.prompt import Prompt
from stubble.prompt.room import DEFAULT_BUDGET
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

    def fall_back(self, request: Request, *, was_refused: bool) -> Prepared:
        """What mode "on" sends when a request could not be prepared, or was refused as it was prepared.

        Unlike the other modes, it keeps the earlier edits even where it need not: the next request will have them.
        """
        draft = self._as_sent_so_far(request)
        unedited = None
        # With no edit to keep, markers are worth sending only if they were sent before and are not in doubt.
        if not _is_replaced(draft.prompt) and (was_refused or not draft.prompt.state.sent):
            unedited = _unedited_request(draft)
        prepared = self.live.finish(draft)
        if unedited is None:
            return prepared
        return replace(prepared, request=unedited, report=replace(prepared.report, markers=()))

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
            draft = self._as_sent_so_far(request)
            unedited = _unedited_request(draft)
            if unedited is None:
                draft.warn(KEEPS_DECISIONS)
                if in_shadow:  # The call is recorded, so that its cost is known.
                    return live.commit(draft), live
                return live.finish(draft), live
            body = unedited
        if not in_shadow:
            return untouched(body, live.replacer.config), live
        # Decide as mode "on" would, but store no output and trim in place of summarising.
        draft = self.shadow.begin(request)
        with suppress(ContextOverflow):
            for step in steps:
                step(draft)
        return replace(self.shadow.commit(draft), request=body), self.shadow

    def _as_sent_so_far(self, request: Request) -> Draft:
        """The decisions so far, a fork's parent's among them, and the notice as it last was."""
        draft = self.live.begin(request)
        draft.notice = notice_so_far(draft.prompt)
        return draft

    def _forget_last_call(self) -> None:
        """The next response must not be taken for the answer to the request before this one."""
        ledger = self.shadow.ledger
        if sent := ledger.state.sent:
            ledger.add(state=ledger.state.model_copy(update={"sent": sent.model_copy(update={"call": None})}))


def untouched(request: Mapping[str, Any], config: Config, *warnings: str) -> Prepared:
    return Prepared(dict(request), Report(tokens=0, budget=config.budget or DEFAULT_BUDGET, warnings=warnings))


def _is_replaced(prompt: Prompt) -> bool:
    return bool(prompt.decisions.cut) or any(message.is_rewritten for message in prompt.messages)


def _unedited_request(draft: Draft) -> Json | None:
    """The caller's request, asking for invalid thinking to be dropped if need be. None if it would be refused."""
    prompt, rules = draft.prompt, draft.prompt.rules
    # All that the model has thought is bound to its notice.
    request = with_notice(prompt, dict(prompt.request), draft.notice)
    is_replaced = _is_replaced(prompt)
    if not is_replaced and not prompt.state.edited:
        return request
    size_in_bytes = prompt.head.size_in_bytes + prompt.history.size_in_bytes
    if not provider_has_room(prompt, prompt.whole_units, size_in_bytes):
        return None
    if rules.strips or rules.preserves or rules.preserves_unless_forced:  # Its thinking cannot be dropped.
        return None
    if not is_replaced and has_signed_summary(prompt):  # The caller fed it back, and it needs stubble's beta header.
        return None
    thinks = any(original.parsed.neutral.has("thinking") for original in prompt.history.messages)
    if thinks and rules.asks_to_drop:
        return prompt.format.dropping_thinking(request)
    return request
