"""One conversation, between an agent loop and its provider."""

import logging
import threading
import time
from collections.abc import Callable, Mapping
from typing import Any

from masking import Describe, Result
from offload import Backend, OutputEvicted, Query, StorageError, StubbleError, answer, tool_definition
from offload.text import serialisable
from stubble.config import Config
from stubble.desk import Desk
from stubble.errors import ConfigError, InvalidRequest
from stubble.formats import FormatName, format_named
from stubble.report import Prepared, Report
from stubble.sizing.limits import DEFAULT_BUDGET
from stubble.state import feedback
from stubble.state.records import Event
from stubble.steps.batching import mask_in_bands
from stubble.steps.cutting import compact
from stubble.steps.finishing import finish
from stubble.steps.guard import make_room
from stubble.steps.offloading import offload_new_results
from stubble.steps.server import clears_on_the_server
from stubble.stores import store_of
from stubble.summarizers import Summaries, Summarizer, summarizing
from stubble.threads import in_thread
from stubble.tool_output import text_of

logger = logging.getLogger("stubble")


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
        self._desk = Desk(conversation_id, self.config, store_of(self.config, conversation_id, backend))
        # Requests are prepared one at a time, but other calls can go on while one waits for its summary.
        self._preparing = threading.Lock()
        self._lock = threading.Lock()
        self._summaries = Summaries(summarizer, self._lock) if summarizer else None

    def prepare(self, request: Mapping[str, Any], format: FormatName = "anthropic") -> Prepared:
        """Take the keyword arguments of the provider's create call, and give those to send instead."""
        if self._is_own_summary():
            return Prepared(dict(request), Report(tokens=0, budget=self.config.budget or DEFAULT_BUDGET))
        with self._preparing, self._lock:
            draft = self._desk.begin(request, format, self._clock())
            offload_new_results(draft)
            if not draft.envelope.server_history:
                if not clears_on_the_server(draft):
                    mask_in_bands(draft)
                make_room(draft, self._summaries)
            return self._desk.commit(draft, finish(draft))

    def compact(self, request: Mapping[str, Any], format: FormatName = "anthropic") -> Prepared:
        """`prepare`, but summarise the older part of the history now, whatever the pressure."""
        if self._summaries is None or self._is_own_summary():
            raise ConfigError("Compaction needs a summariser, Conversation(..., summarizer=...), that is not running.")
        with self._preparing, self._lock:
            draft = self._desk.begin(request, format, self._clock())
            if draft.envelope.server_history:
                raise InvalidRequest("The provider holds this conversation's history, so it cannot be compacted here.")
            offload_new_results(draft)
            compact(draft, self._summaries, by_hand=True)
            make_room(draft, None)
            return self._desk.commit(draft, finish(draft))

    async def aprepare(self, request: Mapping[str, Any], format: FormatName = "anthropic") -> Prepared:
        return await in_thread(self.prepare, request, format)

    async def acompact(self, request: Mapping[str, Any], format: FormatName = "anthropic") -> Prepared:
        return await in_thread(self.compact, request, format)

    def observe(self, response: Any, prepared: Prepared | None = None) -> None:
        """Learn from a response, as an SDK object or a dict. Name its request if another was prepared since."""
        if not self._is_own_summary() and (usage := feedback.usage_of(response)):
            with self._lock, self._desk.synced() as ledger:
                edits = feedback.provider_edits(usage, ledger.state)
                events = [Event(at=self._clock(), kind="provider", reason=edits)] if edits else []
                ledger.add(events, feedback.after_response(ledger.state, usage, prepared.units if prepared else None))

    def observe_error(self, error: object) -> bool:
        """Learn from a provider's error, such as "prompt too long". True if preparing the request again mends it."""
        with self._lock, self._desk.synced() as ledger:
            state = feedback.after_error(ledger.state, self.config, str(error))
            ledger.add(state=state)
            return state is not None

    def on_tool_result(self, tool: str, arguments: Any, output: Any) -> str:
        """The text to show for a tool's output: a string, bytes, a JSON value or a `CompletedProcess`."""
        result = Result(tool, arguments, text_of(output))
        with self._lock:
            try:
                return self._desk.offload(result, self._clock()) or serialisable(result.text)
            except StorageError as error:
                logger.warning("A result stays inline, because it could not be stored. %s", error)
                return serialisable(result.text)

    def register_stub(self, tool: str, describe: Describe) -> None:
        """Give the fields that head the stubs and previews of a tool. `tool` is a name or a pattern."""
        self._desk.wording.describers[tool] = describe

    def retrieval_tool(self, format: FormatName = "anthropic") -> dict[str, Any]:
        """The definition of `read_output`. Send it from the first request on: adding a tool later is an edit."""
        return format_named(format).tool(tool_definition())

    def read_output(self, arguments: Any) -> str:
        """Answer the model's call to the retrieval tool. A bad call gets an answer that says what to change."""
        return self._answer(arguments)[0]

    def read_output_content(self, arguments: Any, format: FormatName = "anthropic") -> Any:
        """`read_output` as the content of a result, with the output's images if the call asks for it from the start."""
        return format_named(format).result_content(*self._answer(arguments))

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
            output = self._desk.originals.get(ref)
        if not output.whole:
            raise OutputEvicted(f"Only the ends of {output.origin} were kept: it was larger than max_bytes.")
        return output.content

    def log(self) -> list[Event]:
        """Every decision so far: what was replaced, when, why, and what the model saw in its place."""
        with self._lock:
            return self._desk.events()

    def _is_own_summary(self) -> bool:
        """A summariser may send its request the way that the agent sends every other."""
        return self._summaries is not None and summarizing.get() is self._summaries

    def _answer(self, arguments: Any) -> tuple[str, tuple[str, ...]]:
        try:
            query = Query.parse(arguments)
            with self._lock:
                output, page = self._desk.originals.get(query.ref), self._desk.page_size()
            from_the_start = query == Query(ref=query.ref)
            return answer(output, query, page), output.images if from_the_start else ()
        except StubbleError as error:
            return f"[{error}]", ()
