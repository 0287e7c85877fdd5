"""Writes the sample stores in `stores/vN/`, and opens them again as a program would after an upgrade.

`python -m tests.stubble.store_samples` writes the samples that the current format version lacks. It never changes one
that exists. Each sample is a folder with the `store` itself and an `expected.json`, which holds the last `request`,
what was `sent` for it and `at` what time, the `kinds` of event in the log, and the `originals` by reference.
From version 3 on it also has the `details`, and the `tombstones`, which are empty folders that git cannot hold.

The `resume` methods open the samples of every version, so they must keep the same ids, settings, tools and prompts.
"""

import json
import shutil
import tempfile
from collections.abc import Callable
from contextlib import chdir
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import anthropic
from langchain.agents import create_agent
from langchain_anthropic import ChatAnthropic
from langchain_core.messages import messages_from_dict, messages_to_dict

from offload.store import FORMAT_VERSION
from stubble import AnthropicCompaction, Catalog, Config, Conversation
from stubble.conversation import fallback_of
from stubble.integrations.anthropic import StubbleMiddleware as SdkMiddleware
from stubble.integrations.langchain import StubbleMiddleware as LangChainMiddleware
from stubble.ledger.recording import recorded_calls
from stubble.ledger.stored import conversation_with_id
from stubble.pipeline.pipeline import Request
from stubble.stores import backend_of, store_of
from tests.fakes import Call, Clock, FakeAnthropic, Reply, serve
from tests.loop import FORMATS, Loop, lines_of

STORES = Path(__file__).parent / "stores"
CURRENT = STORES / f"v{FORMAT_VERSION}"
TOOL_WITH_A_DOT = {"name": "builds.list", "description": "List the builds.", "input_schema": {"type": "object"}}


def config_for(directory):
    return Config(directory=directory, budget=6000, offload_over=1000, max_age_days=100_000)


def contents_of(conversation):
    log = conversation.log()
    originals = {ref: conversation.original(ref) for event in log for ref in event.refs}
    return {"kinds": [event.kind for event in log], "originals": originals}


def details_of(conversation):
    """What neither the log's kinds nor the next request would show to be lost."""
    config, name = conversation.config, conversation.id
    stored = conversation_with_id(name, config)
    recording = store_of(config, name).transact(lambda shelf, epoch: recorded_calls(shelf, name))
    previews = [each.refs[0] for event in conversation.log() for each in event.replacements if each.is_preview]
    return {
        "speeds": [call.terms.speed for call in stored.calls()],
        "twelve_hour_writes": [call.cache_write_12h for call in stored.calls()],
        "recorded_messages": [len(call.messages) for call in recording],
        "third_lines": [conversation.retrieve(ref, lines="3").splitlines()[-1] for ref in previews],
        "first_words": stored.about().first_words,
        "was_erased": bool(backend_of(config, name).tombstone()),
    }


def work_until_trimmed(loop):
    loop.read(1500)
    while not {"trim", "mask"} <= {edit.kind for edit in loop.edits}:
        name = f"part{len(loop.reports)}"
        calls = [Call("Read", {"path": name}), Call("Write", {"path": f"new {name}", "content": lines_of(300, name)})]
        loop.ask(loop.reply(calls, lines_of(300, "said")), [lines_of(400, name), "Written."])


def talk_until_compacted(loop, summarizer):
    loop.summarizer = summarizer
    loop.restart()
    while "compact" not in [edit.kind for edit in loop.edits]:
        loop.ask(loop.reply([Call("Bash", {"command": "make"})], lines_of(900, f"said{len(loop.reports)}")), ["Error."])


def compact_with_a_function(loop):
    talk_until_compacted(loop, lambda instructions, transcript: "The build is still failing.")


def compact_on_the_server(loop):
    with serve(loop.fake), anthropic.Anthropic(base_url=loop.fake.base_url, api_key="unused") as client:
        talk_until_compacted(loop, AnthropicCompaction(client))


def repeat_and_inject(loop):
    """The records that version 2 added: a pointer, and a section from a catalog."""
    with tempfile.TemporaryDirectory() as scratch:
        guide = Path(scratch) / "guide.md"
        guide.write_text("# Failing build\n\nTo fix a failing build, run the linter first.\n")
        loop.conversation = Conversation("loop", loop.config, clock=loop.clock, catalog=Catalog(documents=[guide]))
        for _ in range(2):
            loop.read(300, "same")
        loop.ask("Read.")
        loop.say("Now mend the failing build.")
        loop.ask(loop.reply([Call("Bash", {"command": "make"})]), ["Error."])
    assert {"inject", "offload"} <= {event.kind for event in loop.conversation.log()}, loop.conversation.log()


def erase_record_and_withdraw(loop):
    """Some records of version 3: a tombstone, a recording, a laid-out preview, a withdrawal, a remark and terms."""

    def refused_and_sent_again(request, format):
        refused = loop.conversation.prepare(request, format)
        return fallback_of(loop.conversation, Request(request, format, loop.clock()), refused)

    loop.conversation = Conversation("loop", loop.config.replace(record=True), clock=loop.clock)
    loop.conversation.erase()
    page = "".join(f"<h2>Stop {n}</h2><p>The bus waits <b>here</b>.</p>\n" for n in range(200))
    loop.use("fetch_url", {"url": "https://example.com"}, f"<html><body>\n{page}</body></html>")
    loop.read(1200)
    loop.ask(loop.reply([Call("Bash", {"command": "[Removed to make room.]"})]), ["?"], prepare=refused_and_sent_again)
    loop.conversation.prepare(loop.request(), loop.format)
    loop.conversation.observe({"usage": {"input_tokens": 4000, "output_tokens": 9, "speed": "fast"}})
    assert any(event.withdraws for event in loop.conversation.log())
    assert any(event.remarks for event in loop.conversation.log())


def translate_and_fill_in(loop):
    """The others: a catalog's tool under another name, an answer that the host left empty, and 12-hour writes."""
    loop.extra["prompt_cache_options"] = {"ttl": "12h"}
    loop.read(1500)
    loop.use("read_output", {"grep": "line 7 "}, "")
    loop.ask()
    loop.say("Go on.")
    loop.conversation.prepare(loop.request(), loop.format)
    written = {"cache_write_tokens": 900, "cache_write_tokens_details": {"ttl_12h_tokens": 900}}
    usage = {"input_tokens": 2500, "output_tokens": 9, "input_tokens_details": written}
    loop.conversation.observe({"output": [], "usage": usage})
    assert "line 7 holds" in loop.seen[-1]
    assert any(event.tool_set and event.tool_set.translates for event in loop.conversation.log())


@dataclass
class OwnLoop:
    """A program that calls `Conversation.prepare` itself."""

    format: str
    play: Callable[[Loop], None]
    catalog: Catalog | None = None

    def write(self, config):
        loop = Loop(config, self.format, thinks=True)
        loop.conversation = Conversation("loop", config, clock=loop.clock, catalog=self.catalog)
        self.play(loop)
        request = loop.request()
        # Resuming repeats this request, and a repeat may have its cache markers elsewhere than the first attempt.
        loop.conversation.prepare(request, self.format)
        return {"at": loop.clock(), "request": request, "sent": loop.conversation.prepare(request, self.format).request}

    def open(self, config, expected):
        return Conversation("loop", config, clock=Clock(expected["at"]), catalog=self.catalog)

    def resume(self, config, expected):
        prepared = self.open(config, expected).prepare(expected["request"], self.format)
        assert not prepared.report.edited
        assert not prepared.report.warnings
        return prepared.request


def read_file(path: str) -> str:
    """Read a file."""
    return lines_of(500, path)


class LangChainAgent:
    """An agent with a thread id, whose messages are saved and loaded as a checkpointer would."""

    def write(self, config):
        calls = [Call("read_file", {"path": f"part{step}"}) for step in range(11)]
        api = FakeAnthropic([Reply(lines_of(500, "said"), "Read on.", [call]) for call in calls])
        *asked, _answer = self._run(api, config, [{"role": "user", "content": "Go."}])
        return {"at": api.clock(), "request": messages_to_dict(asked), "sent": self._sent(api)}

    def open(self, config, expected):
        return LangChainMiddleware(config, clock=Clock(expected["at"])).conversation("thread")

    def resume(self, config, expected):
        api = FakeAnthropic(clock=Clock(expected["at"]), accept_foreign_signatures=True)
        self._run(api, config, messages_from_dict(expected["request"]))
        return self._sent(api)

    def _run(self, api, config, messages):
        with serve(api):
            model = ChatAnthropic(
                model=api.model, base_url=api.base_url, api_key="unused", max_tokens=1000, thinking={"type": "adaptive"}
            )
            middleware = [LangChainMiddleware(config, clock=api.clock)]
            agent = create_agent(model, [read_file], middleware=middleware, system_prompt="Be careful.")
            return agent.invoke({"messages": messages}, {"configurable": {"thread_id": "thread"}})["messages"]

    def _sent(self, api):
        """Only the messages, since a new version of LangChain may write the other fields differently."""
        return api.requests[-1].body["messages"]


class UnnamedSdkChat:
    """A chat that is trimmed before its derived id has settled, so only the stored pin leads back to its ledger."""

    def write(self, config):
        api, history = FakeAnthropic(), []
        for said in ("Hi.", lines_of(3300, "first"), lines_of(3300, "second"), "Go on."):
            request = [*history, {"role": "user", "content": said}]
            response = self._send(api, config, request)
            history = [*request, {"role": "assistant", "content": response.content[0].text}]
        return {"at": api.clock(), "request": request, "sent": api.requests[-1].body, "response_id": response.id}

    def open(self, config, expected):
        middleware = SdkMiddleware(config, clock=Clock(expected["at"]))
        return middleware.conversation_of(SimpleNamespace(id=expected["response_id"]))

    def resume(self, config, expected):
        api, reports = FakeAnthropic(clock=Clock(expected["at"])), {}
        self._send(api, config, expected["request"], on_report=reports.__setitem__)
        [report] = reports.values()
        assert not report.edited
        assert not report.warnings
        return api.requests[-1].body

    def _send(self, api, config, messages, on_report=None):
        stubble = SdkMiddleware(config, clock=api.clock, on_report=on_report)
        with serve(api), anthropic.Anthropic(base_url=api.base_url, api_key="unused", middleware=[stubble]) as client:
            tools = [stubble.retrieval_tool()]
            return client.messages.create(model=api.model, max_tokens=1000, tools=tools, messages=messages)


SAMPLES = {
    **{format: OwnLoop(format, work_until_trimmed) for format in FORMATS},
    "summarizer-function": OwnLoop("anthropic", compact_with_a_function),
    "anthropic-compaction": OwnLoop("anthropic", compact_on_the_server),
    "pointers-and-catalog": OwnLoop("anthropic", repeat_and_inject),
    "withdrawn-and-recorded": OwnLoop("anthropic", erase_record_and_withdraw),
    "catalog-tools": OwnLoop("openai-responses", translate_and_fill_in, Catalog(tools=[TOOL_WITH_A_DOT])),
    "langchain": LangChainAgent(),
    "unnamed-sdk-chat": UnnamedSdkChat(),
}


def write_sample(sample, target):
    # A ledger stores the working folder, and the root is the same on every machine.
    with tempfile.TemporaryDirectory() as scratch, chdir("/"):
        config = config_for(scratch)
        expected = sample.write(config)
        expected |= contents_of(sample.open(config, expected))
        expected["details"] = details_of(sample.open(config, expected))
        expected["tombstones"] = [path.relative_to(scratch).as_posix() for path in Path(scratch).glob(".erased/*")]
        shutil.copytree(scratch, target / "store", ignore=shutil.ignore_patterns(".*"))
    (target / "expected.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    for name, sample in SAMPLES.items():
        if not (CURRENT / name).exists():
            write_sample(sample, CURRENT / name)
