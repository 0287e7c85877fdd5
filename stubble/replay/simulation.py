"""A scripted agent that repeats a transcript's calls, through some middleware, to the simulated provider."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple, Protocol

from cachestake import Ttl
from cachestake.adapters.blocks import control, top_level_ttl
from offload import MemoryBackend
from offload.tool_name import TOOL_NAME
from stubble.config import Config
from stubble.conversation import Conversation, fallback_of
from stubble.errors import ContextOverflow, InvalidRequest
from stubble.formats import FORMATS
from stubble.formats.plain import Json
from stubble.pipeline.pipeline import Request
from stubble.replay import wire
from stubble.replay.compaction import after_compaction
from stubble.replay.meter import Segment, TokenCounter
from stubble.replay.outcome import Step
from stubble.replay.provider import Bindings, Provider
from stubble.replay.rereads import Need, reread
from stubble.replay.script import Script
from stubble.replay.transcript import Call, ReplayError, Transcript
from stubble.savings.compaction import SUMMARY_TOKENS
from stubble.savings.prices import Cost


class Sent(NamedTuple):
    """A request on its way, and how many results were newly offloaded and masked in it."""

    request: Json
    offloaded: int = 0
    masked: int = 0
    overflowed: bool = False


class Middleware(Protocol):
    def prepare(self, request: Json, now: float) -> Sent: ...

    def observe(self, response: Json) -> None: ...


class WholeHistory:
    """The agent without stubble. It sends everything, with automatic caching at `ttl`, or with none.

    With `marks_system` it marks its system prompt too, as a coding client does so that this outlasts a compaction.
    """

    def __init__(self, ttl: Ttl | None = "5m", *, marks_system: bool = False) -> None:
        self._ttl, self._marks_system = ttl, marks_system

    def prepare(self, request: Json, now: float) -> Sent:
        if not self._ttl:
            return Sent(request)
        marker = {"cache_control": control(self._ttl)}
        if self._marks_system and (system := request.get("system")):
            *earlier, last = [{"type": "text", "text": system}] if isinstance(system, str) else system
            request = {**request, "system": [*earlier, last | marker]}
        return Sent(request | marker)

    def observe(self, response: Json) -> None:
        pass


class Stubble:
    """A real `Conversation`, with the transcript's clock and a store in memory."""

    def __init__(self, transcript: Transcript, config: Config) -> None:
        # The simulated provider makes no edits of its own, and a store in memory has no paths to cite.
        local: Json = {"clearing": "client", "server_compaction": False, "retrieval": "tool", "redis_url": None}
        # The question is what stubble would do, so it is on even for a user who has it in shadow.
        local |= {"mode": "on", "holdout": 0, "record": False}
        self._transcript = transcript
        self._now = 0.0
        self.backend = MemoryBackend()
        self.conversation = Conversation(
            "replay", config.model_copy(update=local), clock=lambda: self._now, backend=self.backend
        )
        self._tool = self.conversation.retrieval_tool(transcript.format)
        self.last_request: Json = {}

    def prepare(self, request: Json, now: float) -> Sent:
        self._now = now
        request = FORMATS[self._transcript.format].with_tools(request, (), [self._tool])
        try:
            prepared = self.conversation.prepare(request, format=self._transcript.format)
        except InvalidRequest as error:
            raise ReplayError(f"Cannot replay {self._transcript.name}: {error}") from None
        except ContextOverflow:  # The proxy then sends it with the earlier edits, and leaves it to the provider.
            prepared = fallback_of(self.conversation, Request(request, self._transcript.format, now))
            return Sent(prepared.request, overflowed=True)
        self.last_request = prepared.request
        return Sent(prepared.request, len(prepared.report.offloaded), len(prepared.report.masked))

    def observe(self, response: Json) -> None:
        self.conversation.observe(response)


def simulate(script: Script, middleware: Middleware) -> list[Step]:
    """A step for each of the transcript's calls, and one more ahead of it for a re-read or a compaction."""
    agent = _Agent(script, middleware)
    with without_warnings():
        for call, needs in zip(script.transcript.calls, script.needs, strict=True):
            agent.repeat(call, needs)
    return agent.steps


@contextmanager
def without_warnings() -> Iterator[None]:
    """stubble warns a live caller that breaks its own cache. A recorded one is past being told."""
    logger = logging.getLogger("stubble")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)


class _Agent:
    def __init__(self, script: Script, middleware: Middleware) -> None:
        self.steps: list[Step] = []
        self._script = script
        self._middleware = middleware
        self._format = script.transcript.format
        self._counter = TokenCounter(self._format)
        self._provider = Provider()
        self._bindings = Bindings()
        self._history: list[Json] = []
        # What the recorded agent had in its history, which this one loses when it compacts.
        self._recorded: list[Json] = []
        self._last_reply: list[Json] = []
        self._last_sent: list[Segment] = []
        self._last_ttl: Ttl | None = None

    def repeat(self, call: Call, needs: Sequence[Need]) -> None:
        if call.restarts:
            self._recorded = []
            self._restart([])
        elif self._must_compact(call):
            self._compact(call)
        self._history += call.added
        sent, prompt = self._prepare(call)
        if passages := reread(needs, prompt):
            call_id = f"reread{len(self.steps)}"
            asking, answer = wire.exchange(self._format, call_id, TOOL_NAME, {"ref": call_id}, passages)
            self._send(call, sent, prompt, [asking])
            self._history.append(answer)
            sent, prompt = self._prepare(call)
        self._send(call, sent, prompt, call.reply)
        self._recorded += [*call.added, *call.reply]
        self._last_reply = call.reply

    def _restart(self, history: list[Json]) -> None:
        self._history = history
        self._last_sent = []
        self._bindings = Bindings()

    def _must_compact(self, call: Call) -> bool:
        """A client goes by the size that the provider last reported, and its own estimate of what it has added."""
        if not self._script.compacts_at or not self._last_sent:
            return False
        added = self._script.facts[call.model].tokens_per_o200k * self._counter.units([*self._last_reply, *call.added])
        return self.steps[-1].bill.prompt + added >= self._script.compacts_at

    def _compact(self, call: Call) -> None:
        """The request for a summary repeats the last one."""
        facts = self._script.facts[call.model]
        bill = self._provider.bill(self._last_sent, call.model, facts, call.at, self._last_ttl)
        writing = Cost().with_output(facts, SUMMARY_TOKENS).output_usd
        self.steps.append(Step(replace(bill, dollars=bill.dollars + writing), compaction=True))
        self._restart(after_compaction(FORMATS[self._format], self._recorded, self._last_reply))

    def _prepare(self, call: Call) -> tuple[Sent, list[Segment]]:
        sent = self._middleware.prepare(wire.request(self._script.transcript, call.model, self._history), call.at)
        return sent, self._bindings.as_read(self._counter.segments(sent.request))

    def _send(self, call: Call, sent: Sent, prompt: list[Segment], reply: list[Json]) -> None:
        facts = self._script.facts[call.model]
        self._last_ttl = top_level_ttl(sent.request)
        bill = self._provider.bill(prompt, call.model, facts, call.at, self._last_ttl)
        edited = [each.key for each in prompt[: len(self._last_sent)]] != [each.key for each in self._last_sent]
        is_reread = reply is not call.reply
        self.steps.append(Step(bill, sent.offloaded, sent.masked, edited, is_reread, sent.overflowed))
        self._last_sent = prompt
        self._history += reply
        if facts.binds_thinking:
            self._bindings.bind(prompt, [self._counter.message(message) for message in reply])
        output = round(facts.tokens_per_o200k * self._counter.units(reply))
        self._middleware.observe(
            wire.response(self._format, reply, prompt=bill.prompt, output=output, read=bill.read, written=bill.written)
        )
