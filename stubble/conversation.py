"""One conversation, between an agent loop and its provider."""

import logging
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, TypeVar

from masking import Describe, Result
from offload import Backend, OutputEvicted, PageSize, Query, StorageError, StubbleError, answer, tool_definition
from offload.backends.directory import conversation_key
from offload.text import serialisable
from stubble.catalog.calls import with_calls_renamed
from stubble.catalog.catalog import Catalog
from stubble.catalog.injector import Injector
from stubble.catalog.wording import SEARCH_TOOLS
from stubble.config import Config
from stubble.errors import ConfigError, InvalidRequest
from stubble.formats import FormatName, format_named
from stubble.formats.neutral import Envelope, Usage
from stubble.formats.tool_output import text_of
from stubble.ledger import feedback
from stubble.ledger.ledger import SHADOW, Ledger
from stubble.ledger.records import Event
from stubble.pipeline.finish import finish
from stubble.pipeline.fresh_start import first_message, take_over
from stubble.pipeline.modes import is_held_out, stand_back, untouched
from stubble.pipeline.pipeline import Call, Pipeline, decide, scratch_store
from stubble.pipeline.record_call import answered_call
from stubble.pipeline.watch import Watched, watch_prepare, watch_response
from stubble.prompt.measure import counter
from stubble.replacing.originals import Originals
from stubble.replacing.replacer import Replacer
from stubble.report import Prepared
from stubble.savings import Savings, savings_by_call
from stubble.steps.cut import compact
from stubble.steps.hook import may_need_offloading, offload_from_hook
from stubble.steps.make_room import make_room
from stubble.steps.offload import offload_new_results
from stubble.stores import store_of
from stubble.summarizers import Summaries, Summarizer, summarizing
from stubble.threads import fork_safe_lock, in_thread

logger = logging.getLogger("stubble")

Response = TypeVar("Response")

# A page of an output must leave room for the rest of a small budget.
_PAGES_PER_BUDGET = 8


class Conversation:
    """Any number of these, in any process, may share an id: what they must agree on is in the store.

    A `summarizer` opts in to compaction. A `backend` replaces the one that the settings name. `parent` is
    the id of the agent that started this one: a fork of its history goes on from its decisions. A `catalog`
    holds the tools, skills, documents and memory that go into the prompt when they are needed.
    """

    def __init__(
        self,
        conversation_id: str,
        config: Config | None = None,
        *,
        clock: Callable[[], float] = time.time,
        summarizer: Summarizer | None = None,
        backend: Backend | None = None,
        parent: str | None = None,
        catalog: Catalog | None = None,
    ) -> None:
        if not isinstance(conversation_id, str) or not conversation_id:
            raise ConfigError(f"A conversation's id must be a string that is not empty, not {conversation_id!r:.80}.")
        self.id = conversation_id
        self.config = config or Config()
        self.catalog = catalog
        self._clock, self._parent = clock, parent
        if not isinstance(catalog, Catalog | None):
            raise ConfigError(f"catalog must be a stubble.Catalog, not {catalog!r:.80}.")
        # The model can call a tool only while it sees the definition, so what a search finds is never taken out.
        never_replaced = {"exclude_tools": (*self.config.exclude_tools, SEARCH_TOOLS)} if catalog else {}
        store = store_of(self.config, conversation_id, backend)
        # A sub-agent is held out with its parent, whose history it may share.
        self._held_out = is_held_out(parent or conversation_id, self.config)
        self.mode = "shadow" if self._held_out else self.config.mode
        replacer, key = (
            Replacer(self.config.model_copy(update=never_replaced), store, counter(self.config.tokenizer)),
            f"stubble-{conversation_key(self.id)}",
        )
        ledger, shadow = Ledger(store, self.id), Ledger(store, self.id, SHADOW)
        self._live = Pipeline(
            ledger, Originals(store, ledger, store_of(self.config, parent) if parent else None), replacer, key
        )
        self._shadow = Pipeline(shadow, Originals(scratch_store(store), shadow), replacer, key)
        self._injector = Injector(self._live, catalog)
        # The one whose request is waiting for its response.
        self._awaiting = self._shadow if self.mode == "shadow" else self._live
        # Requests are prepared one at a time, but other calls can go on while one waits for its summary.
        self._preparing = fork_safe_lock()
        self._lock = fork_safe_lock()
        self._summaries = Summaries(summarizer, self._lock) if summarizer else None

    def prepare(
        self, request: Mapping[str, Any], format: FormatName = "anthropic", *, envelope: Envelope | None = None
    ) -> Prepared:
        """Take the keyword arguments of the provider's create call, and give those to send instead.

        `envelope` is for integrations that know more about the call than the request says.
        """
        if self._is_own_summary():
            return untouched(request, self.config)
        with self._preparing, self._lock:
            call = Call(request, format, envelope, self._clock())
            return watch_prepare(Watched(self.id, self.mode), call, lambda: self._prepare(call))

    def dry_run(self, request: Mapping[str, Any], format: FormatName = "anthropic") -> Prepared:
        """What `prepare` would send, for counting its tokens. It stores nothing, and trims in place of summarising."""
        return self._pretend(request, format, decides=True)

    def apply_decisions(self, request: Mapping[str, Any], format: FormatName = "anthropic") -> Prepared:
        """The request with only the decisions made so far, for a side call that carries the history. Stores nothing."""
        return self._pretend(request, format, decides=False)

    def compact(self, request: Mapping[str, Any], format: FormatName = "anthropic") -> Prepared:
        """`prepare`, but summarise the older part of the history now, whatever the pressure."""
        if self._summaries is None or self._is_own_summary():
            raise ConfigError("Compaction needs a summariser, Conversation(..., summarizer=...), that is not running.")
        if self.mode != "on":
            return self.prepare(request, format)
        with self._preparing, self._lock:
            call, summaries = Call(request, format, None, self._clock()), self._summaries
            return watch_prepare(Watched(self.id, self.mode), call, lambda: self._compact(call, summaries))

    async def aprepare(self, request: Mapping[str, Any], format: FormatName = "anthropic") -> Prepared:
        return await in_thread(self.prepare, request, format)

    async def acompact(self, request: Mapping[str, Any], format: FormatName = "anthropic") -> Prepared:
        return await in_thread(self.compact, request, format)

    def fresh_start(self, request: Mapping[str, Any], format: FormatName = "anthropic") -> dict[str, Any]:
        """The first message of a new conversation that carries on from this request. No model is called."""
        with self._preparing, self._lock:
            live, call = self._live, Call(request, format, None, self._clock())
            prompt = self._injector.begin(call, pretend=True, chooses=False).prompt
            return first_message(
                prompt, live.replacer.for_request(prompt.state.retrieval_tool), live.originals, self.id
            )

    def ordinary_calls(self, response: Response) -> Response:
        """The response, or any part of it, with each call through `call_tool` written as a call to the tool itself."""
        return with_calls_renamed(response, self.catalog.unwrapped) if self.catalog else response

    def adopt(self, earlier: "Conversation") -> None:
        """Go on from what the catalog gave `earlier`. This is for integrations whose ids change in the first turns."""
        if self.catalog and earlier.id != self.id and not self._injector.has_injected:
            with earlier._lock:
                events = earlier._injector.stored_events()
            with self._lock:
                self._injector.adopt(events)

    def observe(self, response: Any, prepared: Prepared | None = None) -> None:
        """Learn from a response, as an SDK object or a dict. Name its request if another was prepared since."""
        if self.mode == "off" or self._is_own_summary():
            return
        if usage := response if isinstance(response, Usage) else feedback.usage_of(response):
            with self._synced(self._awaiting) as ledger:
                state, edits = ledger.state, feedback.provider_edits(usage, ledger.state)
                events = [Event(at=self._clock(), kind="provider", reason=edits)] if edits else []
                ledger.add(events, feedback.after_response(state, usage, prepared.units if prepared else None))
                if record := answered_call(
                    prepared, state, usage, self.config, held_out=self._held_out, parent=self._parent
                ):
                    ledger.add_call(record)
                    watch_response(Watched(self.id, self.mode), record)

    def observe_error(self, error: object, *, status: int | None = None) -> bool:
        """Learn from a provider's error, such as "prompt too long". True if preparing the request again mends it.

        `status` is the HTTP status, which is needed only if the error does not carry it as `status_code`.
        """
        if self.mode != "on":
            return False
        with self._synced(self._live) as ledger:
            # An SDK's error gives the provider's message as its text, and keeps any other fields in its body.
            text, status = f"{error} {getattr(error, 'body', '')}", status or getattr(error, "status_code", None)
            state = feedback.after_error(ledger.state, self.config, text, status)
            ledger.add(state=state)
            return state is not None

    def on_tool_result(self, tool: str, arguments: Any, output: Any) -> str:
        """The text to show for a tool's output: a string, bytes, a JSON value or a `CompletedProcess`."""
        result, replacer = Result(tool, arguments, text_of(output)), self._live.replacer
        if self.mode == "on" and may_need_offloading(replacer, result):
            try:
                with self._synced(self._live) as ledger:
                    if event := offload_from_hook(replacer, ledger.state, result, self._clock()):
                        ledger.add([event])
                        return event.replacements[0].shown
            except StorageError as error:
                logger.warning("A result stays inline, because it could not be stored. %s", error)
        return serialisable(result.text)

    def register_stub(self, tool: str, describe: Describe) -> None:
        """Give the fields that head the stubs and previews of a tool. `tool` is a name or a pattern."""
        describers = {**self._live.replacer.describers, tool: describe}
        self._live.replacer = self._shadow.replacer = replace(self._live.replacer, describers=describers)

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
                output, scale = self._live.originals.get(query.ref), self._live.ledger.state.calibration.scale
            page = answer(output, query, PageSize(tokens, lambda text: scale * self._live.replacer.count(text)))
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
            output = self._live.originals.get(ref)
        if not output.whole:
            raise OutputEvicted(f"Only the ends of {output.origin} were kept: it was larger than max_bytes.")
        return output.content

    def log(self) -> list[Event]:
        """Every decision so far: what was replaced, when, why, and what the model saw in its place."""
        with self._lock:
            ledger = self._awaiting.ledger
            if self._live.originals.store.backend.exists():
                ledger.sync()
            events = list(ledger.events)
            if ledger is not self._live.ledger and self.catalog:
                events = sorted([*events, *self._live.ledger.events], key=lambda event: event.at)
            return [event for event in events if event.is_worth_logging]

    def savings(self) -> Savings:
        """What the observed calls cost, beside an estimate of their cost without stubble. Print it for a summary."""
        with self._lock:
            calls = self._live.ledger.calls()
        return sum(savings_by_call(calls, self.config.models), Savings())

    def _prepare(self, call: Call) -> Prepared:
        if self.mode != "on":
            call = self._injector.standing_back(call, pretend=False)
            prepared, self._awaiting = stand_back(call, self._live, self._shadow, in_shadow=self.mode == "shadow")
            return prepared
        draft = self._injector.begin(call)
        take_over(draft)
        decide(draft, self._summaries)
        return self._live.commit(draft)

    def _compact(self, call: Call, summaries: Summaries) -> Prepared:
        draft = self._injector.begin(call)
        if draft.prompt.envelope.server_history:
            raise InvalidRequest("The provider holds this conversation's history, so it cannot be compacted here.")
        offload_new_results(draft)
        compact(draft, summaries, by_hand=True)
        make_room(draft, None)
        return self._live.commit(draft)

    def _is_own_summary(self) -> bool:
        """A summariser may send its request the way that the agent sends every other."""
        return self._summaries is not None and summarizing.get() is self._summaries

    def _pretend(self, request: Mapping[str, Any], format: FormatName, *, decides: bool) -> Prepared:
        with self._preparing, self._lock:
            call = Call(request, format, None, self._clock())
            if self.mode != "on":
                call = self._injector.standing_back(call, pretend=True)
                return stand_back(call, self._live, self._shadow, in_shadow=False)[0]
            draft = self._injector.begin(call, pretend=True, chooses=decides)
            if decides:
                decide(draft, None)
            return finish(draft)[0]

    @contextmanager
    def _synced(self, pipeline: Pipeline) -> Iterator[Ledger]:
        with self._lock:
            pipeline.originals.sync()
            yield pipeline.ledger
            pipeline.originals.sync()
