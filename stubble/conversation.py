"""One conversation, between an agent loop and its provider."""

import logging
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from masking import Describe, Result
from offload import Backend, OutputEvicted, PageSize, Query, StorageError, StubbleError, answer, tool_definition
from offload.backends.directory import conversation_key
from offload.query import TOOL_NAME
from offload.text import serialisable
from stubble.config import Config
from stubble.errors import ConfigError, InvalidRequest
from stubble.formats import FormatName, format_named
from stubble.formats.neutral import Envelope, Usage
from stubble.formats.tool_output import text_of
from stubble.ledger import feedback
from stubble.ledger.ledger import Ledger
from stubble.ledger.records import Event
from stubble.prompt.measure import counter
from stubble.prompt.prompt import Prompt
from stubble.prompt.room import DEFAULT_BUDGET
from stubble.replacing.originals import Originals
from stubble.replacing.replacer import Replacer
from stubble.report import Prepared, Report
from stubble.steps.begin import begin, read_envelope
from stubble.steps.cut import compact
from stubble.steps.draft import Draft
from stubble.steps.finish import finish
from stubble.steps.make_room import make_room
from stubble.steps.mask import mask_in_bands
from stubble.steps.offload import offload_new_results
from stubble.steps.server import clears_on_the_server
from stubble.stores import store_of
from stubble.summarizers import Summaries, Summarizer, summarizing
from stubble.threads import in_thread

logger = logging.getLogger("stubble")

# No model takes this many tokens for a unit, so a result that is small even then needs no look at the ledger.
_HIGHEST_SCALE = 4
# A page of an output must leave room for the rest of a small budget.
_PAGES_PER_BUDGET = 8


class Conversation:
    """Any number of these, in any process, may share an id: what they must agree on is in the store.

    A `summarizer` opts in to compaction. A `backend` replaces the one that the settings name.
    """

    def __init__(
        self,
        conversation_id: str,
        config: Config | None = None,
        *,
        clock: Callable[[], float] = time.time,
        summarizer: Summarizer | None = None,
        backend: Backend | None = None,
    ) -> None:
        if not isinstance(conversation_id, str) or not conversation_id:
            raise ConfigError(f"A conversation's id must be a string that is not empty, not {conversation_id!r:.80}.")
        self.id = conversation_id
        self.config = config or Config()
        self._clock = clock
        store = store_of(self.config, conversation_id, backend)
        self._ledger = Ledger(store)
        self._originals = Originals(store, self._ledger)
        self._replacer = Replacer(self.config, store, counter(self.config.tokenizer))
        self._last: Prompt | None = None
        # Requests are prepared one at a time, but other calls can go on while one waits for its summary.
        self._preparing = threading.Lock()
        self._lock = threading.Lock()
        self._summaries = Summaries(summarizer, self._lock) if summarizer else None

    def prepare(
        self, request: Mapping[str, Any], format: FormatName = "anthropic", *, envelope: Envelope | None = None
    ) -> Prepared:
        """Take the keyword arguments of the provider's create call, and give those to send instead.

        `envelope` is for integrations that know more about the call than the request says.
        """
        if self._is_own_summary():
            return Prepared(dict(request), Report(tokens=0, budget=self.config.budget or DEFAULT_BUDGET))
        with self._preparing, self._lock:
            draft = self._begin(request, format, envelope)
            offload_new_results(draft)
            if not draft.prompt.envelope.server_history:
                if not clears_on_the_server(draft.prompt):
                    mask_in_bands(draft)
                make_room(draft, self._summaries)
            return self._commit(draft)

    def compact(self, request: Mapping[str, Any], format: FormatName = "anthropic") -> Prepared:
        """`prepare`, but summarise the older part of the history now, whatever the pressure."""
        if self._summaries is None or self._is_own_summary():
            raise ConfigError("Compaction needs a summariser, Conversation(..., summarizer=...), that is not running.")
        with self._preparing, self._lock:
            draft = self._begin(request, format)
            if draft.prompt.envelope.server_history:
                raise InvalidRequest("The provider holds this conversation's history, so it cannot be compacted here.")
            offload_new_results(draft)
            compact(draft, self._summaries, by_hand=True)
            make_room(draft, None)
            return self._commit(draft)

    async def aprepare(self, request: Mapping[str, Any], format: FormatName = "anthropic") -> Prepared:
        return await in_thread(self.prepare, request, format)

    async def acompact(self, request: Mapping[str, Any], format: FormatName = "anthropic") -> Prepared:
        return await in_thread(self.compact, request, format)

    def observe(self, response: Any, prepared: Prepared | None = None) -> None:
        """Learn from a response, as an SDK object or a dict. Name its request if another was prepared since."""
        usage = response if isinstance(response, Usage) else feedback.usage_of(response)
        if usage and not self._is_own_summary():
            with self._synced() as ledger:
                edits = feedback.provider_edits(usage, ledger.state)
                events = [Event(at=self._clock(), kind="provider", reason=edits)] if edits else []
                ledger.add(events, feedback.after_response(ledger.state, usage, prepared.units if prepared else None))

    def observe_error(self, error: object) -> bool:
        """Learn from a provider's error, such as "prompt too long". True if preparing the request again mends it."""
        with self._synced() as ledger:
            state = feedback.after_error(ledger.state, self.config, str(error))
            ledger.add(state=state)
            return state is not None

    def on_tool_result(self, tool: str, arguments: Any, output: Any) -> str:
        """The text to show for a tool's output: a string, bytes, a JSON value or a `CompletedProcess`."""
        result = Result(tool, arguments, text_of(output))
        try:
            return self._offloaded(result) or serialisable(result.text)
        except StorageError as error:
            logger.warning("A result stays inline, because it could not be stored. %s", error)
            return serialisable(result.text)

    def register_stub(self, tool: str, describe: Describe) -> None:
        """Give the fields that head the stubs and previews of a tool. `tool` is a name or a pattern."""
        self._replacer.describers[tool] = describe

    def retrieval_tool(self, format: FormatName = "anthropic") -> dict[str, Any]:
        """The definition of `read_output`. Send it from the first request on: adding a tool later is an edit."""
        return format_named(format).tool(tool_definition())

    def read_output(self, arguments: Any) -> str:
        """Answer the model's call to the retrieval tool. A bad call gets an answer that says what to change."""
        return self.read_page(arguments)[0]

    def read_output_content(self, arguments: Any, format: FormatName = "anthropic") -> Any:
        """`read_output` as the content of a result, with the output's images if the call asks for it from the start."""
        return format_named(format).result_content(*self.read_page(arguments))

    def read_page(self, arguments: Any) -> tuple[str, tuple[str, ...]]:
        """`read_output` as its text, and any images as data URLs."""
        config = self.config
        tokens = max(
            100, min(config.offload_over // 2, (config.budget or config.offload_over * 4) // _PAGES_PER_BUDGET)
        )
        try:
            query = Query.parse(arguments)
            with self._lock:
                output, scale = self._originals.get(query.ref), self._ledger.state.calibration.scale
            page = answer(output, query, PageSize(tokens, lambda text: scale * self._replacer.count(text)))
            return page, output.images if query == Query(ref=query.ref) else ()
        except StubbleError as error:
            return f"[{error}]", ()

    def retrieve(
        self,
        ref: str,
        *,
        lines: tuple[int, int | None] | str | None = None,
        grep: str | None = None,
        context: int | None = None,
        offset: int | None = None,
        query: str | None = None,
    ) -> str:
        """`read_output`, for programs."""
        arguments = {"ref": ref, "lines": lines, "grep": grep, "context": context, "offset": offset, "query": query}
        return self.read_output(arguments)

    def original(self, ref: str) -> str:
        """The whole output, exactly. Images follow the text, each as a data URL on a line of its own."""
        with self._lock:
            output = self._originals.get(ref)
        if not output.whole:
            raise OutputEvicted(f"Only the ends of {output.origin} were kept: it was larger than max_bytes.")
        return output.content

    def log(self) -> list[Event]:
        """Every decision so far: what was replaced, when, why, and what the model saw in its place."""
        with self._lock:
            if self._originals.store.backend.exists():
                self._ledger.sync()
            return list(self._ledger.events)

    def _is_own_summary(self) -> bool:
        """A summariser may send its request the way that the agent sends every other."""
        return self._summaries is not None and summarizing.get() is self._summaries

    def _begin(self, request: Mapping[str, Any], format_name: str, envelope: Envelope | None = None) -> Draft:
        format, now, key = format_named(format_name), self._clock(), f"stubble-{conversation_key(self.id)}"
        envelope = read_envelope(request, format, envelope)
        return begin(request, format, envelope, self._originals, self._replacer, self._last, now=now, cache_key=key)

    def _commit(self, draft: Draft) -> Prepared:
        prepared, state = finish(draft)
        self._ledger.add(draft.events, state)
        self._last, report = draft.prompt, prepared.report
        trouble = [warning for warning in self._originals.sync() if warning not in report.warnings]
        return replace(prepared, report=replace(report, warnings=(*report.warnings, *trouble)))

    @contextmanager
    def _synced(self) -> Iterator[Ledger]:
        with self._lock:
            self._originals.sync()
            yield self._ledger
            self._originals.sync()

    def _offloaded(self, result: Result) -> str | None:
        """The preview of a result that comes from a tool hook, if it needs one."""
        config, count, threshold = self.config, self._replacer.count, self._replacer.threshold(result)
        if (units := count(result.text)) * _HIGHEST_SCALE <= config.offload_over or self._replacer.stays_inline(result):
            return None
        with self._synced() as ledger:
            scale, replacer = ledger.state.calibration.scale, self._replacer.for_request(ledger.state.retrieval_tool)
            if round(units * scale) <= threshold or len(result.text) <= config.preview_chars:
                return None
            if not replacer.tool and not replacer.store.backend.folder:
                replacer = replace(replacer, tool=TOOL_NAME)
            preview = replacer.preview("hook", result, config.preview_chars)
            reason, freed = f"over {threshold:,} tokens", round(units * scale) - round(count(preview.shown) * scale)
            ledger.add([Event(at=self._clock(), kind="offload", reason=reason, freed=freed, replacements=(preview,))])
            return preview.shown
