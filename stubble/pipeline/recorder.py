"""Recording the requests that a conversation is given, as they would have been sent without stubble."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from cachestake import unmarked
from offload import StubbleError
from offload.backends import Shelf
from offload.text import serialisable
from stubble.errors import reading
from stubble.formats import Format, format_named
from stubble.formats.logged import REPLY_FIELDS, USAGE_FIELDS, Head, last_marker, without_keys
from stubble.formats.neutral import Change
from stubble.formats.plain import Json, digest, dumps, plain
from stubble.ledger.recording import Recording, RecordingEntry
from stubble.pipeline.pipeline import Request
from stubble.replacing.originals import Originals
from stubble.report import Prepared

logger = logging.getLogger("stubble")


class TrafficRecorder:
    """Trouble with the recording gets a warning, and never stops a request."""

    def __init__(self, originals: Originals) -> None:
        self._originals, self._store = originals, originals.store
        self._recording = Recording()
        # The digest under which each of the caller's messages was recorded, by the message's own.
        self._recorded_as: dict[str, str] = {}
        self._asked_at: float | None = None
        self._is_full = False

    def add_request(self, request: Request) -> None:
        self._asked_at = None
        with _warning_of_trouble():
            envelope = request.checked_envelope
            self._originals.sync()  # A tool's hook in another process may have made a preview.
            self._store.transact(self._catch_up)
            if not self._has_room():
                return
            messages = plain(envelope.messages)
            parts: dict[str, str] = {}
            chain = [self._keep(Head.of(envelope), parts)]
            chain += [self._keep_message(message, format_named(request.format), parts) for message in messages]
            entry = RecordingEntry(
                at=request.now,
                format=request.format,
                model=envelope.model,
                marked_ttl=last_marker(request.body, messages),
                previous_response=envelope.previous_response,
                server_conversation=envelope.server_conversation,
                length=len(chain),
                parts=parts,
            )
            self._append(entry, chain)
            self._asked_at = request.now

    def add_response(self, response: Any, prepared: Prepared | None, *, with_usage: bool) -> None:
        """It answers `prepared`, or else the last request. The usage of a prompt that was edited is of no use."""
        if self._asked_at is None:
            return
        with _warning_of_trouble():
            fields = plain(response)
            if not isinstance(fields, dict) or not self._store.backend.exists():
                return
            wanted = ["id", *REPLY_FIELDS, *(USAGE_FIELDS if with_usage else ())]
            kept = {name: fields[name] for name in wanted if name in fields}
            if isinstance(kept.get("output"), list):
                kept["output"] = [without_keys(item) for item in kept["output"]]
            asked_at = prepared.call.at if prepared and prepared.call else self._asked_at
            self._append(RecordingEntry(at=asked_at, response=serialisable(dumps(kept))))

    def _catch_up(self, shelf: Shelf, epoch: str) -> None:
        if epoch != self._recording.epoch:  # The store is new, or was removed since the last request.
            self._recording, self._recorded_as = Recording(epoch), {}
        self._recording.catch_up(shelf)

    def _has_room(self) -> bool:
        was_full, self._is_full = self._is_full, self._recording.size_in_bytes >= self._store.max_bytes
        if self._is_full and not was_full:
            logger.warning("A recording has reached max_bytes (%s), and ends there.", f"{self._store.max_bytes:,}")
        return not self._is_full

    def _append(self, entry: RecordingEntry, chain: Sequence[str] = ()) -> None:
        def work(shelf: Shelf, epoch: str) -> None:
            if epoch == self._recording.epoch:  # Otherwise what the entry builds on is gone.
                self._recording.append(shelf, entry, chain)

        self._store.transact(work)

    def _keep(self, part: object, new_parts: dict[str, str]) -> str:
        """Gives the part's digest, and adds it to `new_parts` unless the recording has it."""
        text = serialisable(dumps(part))
        name = digest(text)
        if name not in self._recording.digests:
            new_parts[name] = text
        return name

    def _keep_message(self, message: Json, format: Format, new_parts: dict[str, str]) -> str:
        message = without_keys(unmarked(message))
        own_digest = digest(dumps(message))
        if self._recorded_as.get(own_digest) not in self._recording.digests:
            self._recorded_as[own_digest] = self._keep(self._with_originals(message, format), new_parts)
        return self._recorded_as[own_digest]

    def _with_originals(self, message: Json, format: Format) -> Json:
        """A history holds previews and stubs if its tools are decorated, or if it is fed back."""
        changes = {}
        for index, block in enumerate(format.read(message).blocks):
            replacement = self._originals.ledger.by_shown.get(block.text)
            if replacement and replacement.refs:
                with suppress(StubbleError):  # It was evicted, so the replacement is all that there is.
                    changes[index] = Change("text", self._originals.get(replacement.refs[0]).text)
        if not changes:
            return message
        return format.rewrite(message, changes) or message


@contextmanager
def _warning_of_trouble() -> Iterator[None]:
    try:
        with reading("It"):
            yield
    except StubbleError as error:
        logger.warning("A call was not recorded. %s", error)
