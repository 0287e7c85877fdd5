"""One conversation, between an agent loop and its provider."""

import logging
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

from masking import Describe, Result
from offload import Backend, OutputEvicted, StorageError, tool_definition
from offload.backends.patience import limited_waiting
from offload.former_tool import former_definition
from offload.pdf import forget_extracted_texts
from offload.text import serialisable
from stubble.catalog.catalog import Catalog
from stubble.config import Config
from stubble.draft import Step
from stubble.errors import ConfigError
from stubble.formats import FormatName, format_named
from stubble.formats.neutral import Envelope, Usage
from stubble.formats.tool_output import text_of
from stubble.ledger.erasure import erase, erase_backend
from stubble.ledger.feedback import usage_of
from stubble.ledger.records import Event
from stubble.loaded import Loaded
from stubble.pipeline.fresh_start import first_message, take_over
from stubble.pipeline.modes import is_held_out, untouched
from stubble.pipeline.pipeline import Request
from stubble.pipeline.watch import watch_response, watching
from stubble.report import Prepared
from stubble.savings import Savings, savings_by_call
from stubble.steps.cut import check_history_is_here, compact_now
from stubble.steps.cut_by_choice import cut_at_a_break, cut_if_nearly_full
from stubble.steps.make_room import make_room
from stubble.steps.mask import mask_in_bands
from stubble.steps.offload import may_need_offloading, offload_from_hook, offload_new_results
from stubble.steps.remarks import add_remarks
from stubble.steps.repeats import mask_orphaned_pointers, point_at_repeats
from stubble.steps.way_back import if_readable, keep_transcript
from stubble.stores import backend_of, is_in_store
from stubble.summarizers import Summaries, Summarizer, summarizing
from stubble.threads import fork_safe_lock, in_thread

logger = logging.getLogger("stubble")

Response = TypeVar("Response")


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
        if not isinstance(catalog, Catalog | None):
            raise ConfigError(f"catalog must be a stubble.Catalog, not {catalog!r:.80}.")
        self.id = conversation_id
        self.config = config or Config()
        self.catalog = catalog
        self._clock, self._parent = clock, parent
        # A sub-agent is held out with its parent, whose history it may share.
        self._held_out = is_held_out(parent or conversation_id, self.config)
        self.mode = "shadow" if self._held_out else self.config.mode
        # Requests are prepared one at a time, but other calls can go on while one waits for its summary.
        self._preparing = fork_safe_lock()
        self._lock = fork_safe_lock()
        self._summaries = Summaries(summarizer, self._lock) if summarizer else None

        self._backend = backend or backend_of(self.config, conversation_id)
        self._loaded = self._load(describers={})

    def prepare(
        self, request: Mapping[str, Any], format: FormatName = "anthropic", *, envelope: Envelope | None = None
    ) -> Prepared:
        """Take the keyword arguments of the provider's create call, and give those to send instead.

        `envelope` is for integrations that know more about the call than the request says.
        """
        if self._is_own_summary():
            return untouched(request, self.config)
        return self._run(self._STEPS, request, format, envelope)

    # Every technique, the cheapest first. Each one looks for itself whether it has anything to do.
    _STEPS = (
        take_over,
        keep_transcript,
        add_remarks,
        mask_orphaned_pointers,  # The host may have dropped what they point at.
        if_readable(point_at_repeats),
        if_readable(offload_new_results),
        if_readable(cut_at_a_break),
        if_readable(mask_in_bands),
        make_room,
        if_readable(cut_if_nearly_full),
        mask_orphaned_pointers,  # So may any step above.
    )
    _COMPACTING_STEPS = (
        check_history_is_here,
        keep_transcript,
        if_readable(offload_new_results),
        compact_now,
        make_room,
        mask_orphaned_pointers,
    )

    def _run(
        self,
        steps: Sequence[Step],
        body: Mapping[str, Any],
        format: FormatName,
        envelope: Envelope | None = None,
        *,
        dry_run: bool = False,
    ) -> Prepared:
        """The one path that every request takes."""
        if self.mode != "on":  # The request is read here and sent as well, and an iterator can be read only once.
            body = {name: list(value) if isinstance(value, Iterator) else value for name, value in body.items()}
        with self._preparing, self._serving() as loaded:
            request = Request(body, format, self._clock(), envelope, self._summaries, dry_run)
            with watching(self.id, self.mode, request) as watch:
                request = loaded.live.with_own_tool(request)
                request = loaded.injector.added_to(request, may_edit=self.mode == "on", chooses=bool(steps))
                if self.config.record and self.mode != "off" and not dry_run:
                    loaded.recorder.add_request(request)
                if self.mode != "on":
                    return watch.finished(loaded.modes.pass_through(request, steps, self.mode))
                draft = loaded.live.begin(request)
                for step in steps:
                    step(draft)
                return watch.finished(loaded.live.finish(draft))

    def dry_run(self, request: Mapping[str, Any], format: FormatName = "anthropic") -> Prepared:
        """What `prepare` would send, for counting its tokens. It stores nothing, and trims in place of summarising."""
        return self._run(self._STEPS, request, format, dry_run=True)

    def apply_decisions(self, request: Mapping[str, Any], format: FormatName = "anthropic") -> Prepared:
        """The request with only the decisions made so far, for a side call that carries the history. Stores nothing."""
        return self._run((), request, format, dry_run=True)

    def compact(self, request: Mapping[str, Any], format: FormatName = "anthropic") -> Prepared:
        """`prepare`, but summarise the older part of the history now, whatever the pressure."""
        if self._summaries is None or self._is_own_summary():
            raise ConfigError("Compaction needs a summariser, Conversation(..., summarizer=...), that is not running.")
        if self.mode != "on":
            return self.prepare(request, format)
        return self._run(self._COMPACTING_STEPS, request, format)

    async def aprepare(self, request: Mapping[str, Any], format: FormatName = "anthropic") -> Prepared:
        return await in_thread(self.prepare, request, format)

    async def acompact(self, request: Mapping[str, Any], format: FormatName = "anthropic") -> Prepared:
        return await in_thread(self.compact, request, format)

    def fresh_start(self, request: Mapping[str, Any], format: FormatName = "anthropic") -> dict[str, Any]:
        """The first message of a new conversation that carries on from this request. No model is called."""
        # Syncing stores the id and the parent's, by which an erasure finds the text that is stored here.
        with self._preparing, self._serving() as loaded, loaded.live.synced():
            given = Request(request, format, self._clock(), dry_run=True)
            prompt = loaded.live.begin(loaded.injector.added_to(given, may_edit=True, chooses=False)).prompt
            return first_message(prompt, loaded.live.replacer.for_prompt(prompt), self.id)

    def ordinary_calls(self, response: Response) -> Response:
        """The response, or any part of it, with each call through `call_tool` written as a call to the tool itself."""
        return self._loaded.injector.ordinary_calls(response)

    def adopt(self, earlier: "Conversation") -> None:
        """Go on from what the catalog gave `earlier`. This is for integrations whose ids change in the first turns."""
        if earlier.id == self.id:
            return
        with limited_waiting():
            # Two that adopted each other would wait for ever if either held both locks.
            with earlier._in_use() as loaded:
                theirs = loaded.injector
            with self._in_use() as loaded:
                ours = loaded.injector
            ours.adopt(theirs)

    def observe(self, response: Any, prepared: Prepared | None = None) -> None:
        """Learn from a response, as an SDK object or a dict. Name its request if another was prepared since."""
        if self.mode == "off" or self._is_own_summary():
            return
        usage = response if isinstance(response, Usage) else usage_of(response)
        if not usage:
            return
        with self._serving() as loaded:
            if loaded.stays_erased():
                return
            loaded.recorder.add_response(response, prepared, with_usage=self.mode == "shadow")
            pipeline = loaded.modes.awaiting
            record = pipeline.observe(usage, prepared, self._clock(), held_out=self._held_out, parent=self._parent)
        if record:
            watch_response(self.mode, record)

    def observe_error(self, error: object, *, status: int | None = None) -> bool:
        """Learn from a provider's error, such as "prompt too long". True if preparing the request again mends it.

        `status` is the HTTP status, which is needed only if the error does not carry it as `status_code`.
        """
        if self.mode != "on":
            return False
        # An SDK's error gives the provider's message as its text, and keeps any other fields in its body.
        text = f"{error} {getattr(error, 'body', '')}"
        with self._serving() as loaded:
            if loaded.stays_erased():
                return False
            return loaded.live.observe_error(text, status or getattr(error, "status_code", None))

    def on_tool_result(self, tool: str, arguments: Any, output: Any) -> str:
        """The text to show for a tool's output: a string, bytes, a JSON value or a `CompletedProcess`."""
        result = Result(tool, arguments, text_of(output))
        if self.mode == "on" and may_need_offloading(self._loaded.live.replacer, result):
            try:
                with self._serving() as loaded, loaded.live.synced() as ledger:
                    if event := offload_from_hook(loaded.live.replacer, ledger.state, result, self._clock()):
                        ledger.add([event])
                        return event.replacements[0].shown
            except StorageError as error:
                logger.warning("A result stays inline, because it could not be stored. %s", error)
        return serialisable(result.text)

    def register_stub(self, tool: str, describe: Describe) -> None:
        """Give the fields that head the stubs and previews of a tool. `tool` is a name or a pattern."""
        self._loaded.register_stub(tool, describe)

    def retrieval_tool(self, format: FormatName = "anthropic") -> dict[str, Any]:
        """The definition of `read_output`. Send it from the first request on: adding a tool later is an edit."""
        definition = tool_definition()
        with self._serving() as loaded, suppress(StorageError):
            if loaded.live.predates_search():
                definition = former_definition()
        return format_named(format).tool(definition)

    def read_output(self, arguments: Any) -> str:
        """Answer the model's call to the retrieval tool. A bad call gets an answer that says what to change."""
        return self.read_page(arguments)[0]

    def read_output_content(self, arguments: Any, format: FormatName = "anthropic") -> Any:
        """`read_output` as the content of a result, with the images or the pages of a PDF that the call asks for."""
        wire = format_named(format)
        with self._serving() as loaded:
            return wire.result_content(*loaded.live.read_back(arguments, takes_documents=wire.results_hold_media))

    def read_page(self, arguments: Any) -> tuple[str, tuple[str, ...]]:
        """`read_output` as its text, and any images as data URLs."""
        with self._serving() as loaded:
            return loaded.live.read_back(arguments)

    def retrieve(
        self,
        ref: str | Sequence[str] | None = None,
        *,
        search: str | None = None,
        lines: tuple[int, int | None] | str | None = None,
        grep: str | None = None,
        context: int | None = None,
        offset: int | None = None,
        query: str | None = None,
        pages: tuple[int, int | None] | str | None = None,
        source: bool = False,
    ) -> str:
        """`read_output`, for programs."""
        part = {"lines": lines, "context": context, "offset": offset, "query": query, "pages": pages, "source": source}
        return self.read_output({"ref": ref, "search": search, "grep": grep, **part})

    def original(self, ref: str) -> str:
        """The whole output, exactly. Images follow the text, each as a data URL on a line of its own."""
        with self._in_use() as loaded:
            output = loaded.live.originals.get(ref)
        if not output.whole:
            raise OutputEvicted(f"Only the ends of {output.origin} were kept: it was larger than max_bytes.")
        return output.content

    def log(self) -> list[Event]:
        """Every decision so far: what was replaced, when, why, and what the model saw in its place."""
        with self._in_use() as loaded:
            return [event for event in loaded.modes.events() if event.is_worth_logging]

    def savings(self) -> Savings:
        """What the observed calls cost, beside an estimate of their cost without stubble. Print it for a summary."""
        with self._in_use() as loaded:
            calls = loaded.live.ledger.calls()
        return sum(savings_by_call(calls, self.config.models), Savings())

    def erase(self) -> bool:
        """Remove all that is stored of this conversation and of its sub-agents. False if there was nothing.

        Workers that have it in memory forget it. A later request under the same id begins a new conversation.
        """
        try:
            if is_in_store(self._backend, self.config):
                return erase(self.config, self.id) > 0
            return erase_backend(self._backend)
        finally:
            with self._lock:
                self._forget()

    def __sizeof__(self) -> int:
        """A pool asks this of every conversation, so it takes no lock and never waits for a request."""
        return self._loaded.size_in_bytes()

    @contextmanager
    def _serving(self) -> Iterator[Loaded]:
        """`_in_use` for work that an agent is waiting on, which a slow store may delay only by a few seconds."""
        with limited_waiting(), self._in_use() as loaded:
            yield loaded

    @contextmanager
    def _in_use(self) -> Iterator[Loaded]:
        """Takes the lock, and forgets the conversation first if any worker has erased it."""
        with self._lock:
            with suppress(StorageError):  # No transaction will pass either, and that gets a warning.
                while self._loaded.tombstones.has_new():
                    self._forget()
            yield self._loaded

    def _forget(self) -> None:
        self._loaded = self._load(self._loaded.live.replacer.describers)
        forget_extracted_texts()

    def _load(self, describers: dict[str, Describe]) -> Loaded:
        return Loaded(
            self.id,
            self.config,
            self._backend,
            parent=self._parent,
            catalog=self.catalog,
            describers=describers,
            in_shadow=self.mode == "shadow",
            lock=self._lock,
        )

    def _is_own_summary(self) -> bool:
        """A summariser may send its request the way that the agent sends every other."""
        return self._summaries is not None and summarizing.get() is self._summaries


def fallback_of(conversation: Conversation, request: Request, refused: Prepared | None = None) -> Prepared:
    """The best valid request with no new decision, for a host that fails open. `refused` was sent for it before.

    It is not a method, since every method is promised to users and this is only for stubble's own integrations.
    """
    with conversation._preparing, conversation._serving() as loaded:
        return loaded.fall_back(request, refused, conversation.mode)


def forget_if_erased(conversation: Conversation) -> None:
    """Every call does this first. A host that keeps idle conversations in memory does it for them."""
    with conversation._serving():
        pass
