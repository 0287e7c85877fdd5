"""The time and memory of a warm `prepare`, beside LangChain's context editing, as ratios in one run.

python benchmarks/overhead.py
"""

import logging
import statistics
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from pathlib import Path
from typing import Any

from langchain.agents.middleware import ContextEditingMiddleware, ModelRequest, ModelResponse
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, AnyMessage, HumanMessage, ToolMessage

from stubble import Config, Conversation

CALLS = 200
TOKENS_PER_CALL = 750
TIMED_CALLS = 40
MODEL = "claude-opus-5-6"
TOOLS = ("Read", "Bash", "Grep", "Edit")

Json = dict[str, Any]


def exchange(n: int) -> list[Json]:
    result = "\n".join(f"{line}\tvalue_{n} = compute(items[{line}], limit=limit)" for line in range(36))
    call = {"type": "tool_use", "id": f"call_{n}", "name": TOOLS[n % len(TOOLS)], "input": {"path": f"src/file_{n}.py"}}
    return [
        {"role": "assistant", "content": [{"type": "text", "text": f"Next, file {n}."}, call]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": call["id"], "content": result}]},
    ]


def as_langchain(messages: list[Json]) -> list[AnyMessage]:
    (text, call), (result,) = (message["content"] for message in messages)
    asking = AIMessage(text["text"], tool_calls=[{"id": call["id"], "name": call["name"], "args": call["input"]}])
    return [asking, ToolMessage(result["content"], tool_call_id=call["id"])]


class StubbleLoop:
    """The budget and window grow with the history, so that both sizes run at the same pressure."""

    def __init__(self, calls: int, directory: Path, pressure: float) -> None:
        budget = round(calls * TOKENS_PER_CALL / pressure)
        config = Config(directory=directory, budget=budget, models={MODEL: {"window": 2 * budget}})
        self.conversation = Conversation(f"{calls} at {pressure}", config)
        self.history = [{"role": "user", "content": "Tidy up."}, *(m for n in range(calls) for m in exchange(n))]
        self.whole_tokens = (report := self.prepare().report).tokens + report.withheld

    def prepare(self) -> Any:
        tools = [self.conversation.retrieval_tool()]
        return self.conversation.prepare({"model": MODEL, "max_tokens": 8000, "tools": tools, "messages": self.history})

    def step(self) -> Callable[[], object]:
        self.history += exchange(len(self.history))
        return self.prepare

    def notices_an_edit_in_place(self) -> bool:
        self.history[1]["content"][0]["text"] = "Edited in place."
        return any("message 1 " in warning for warning in self.prepare().report.warnings)


class LangChainLoop:
    def __init__(self, calls: int) -> None:
        self.middleware = ContextEditingMiddleware()
        self.model = GenericFakeChatModel(messages=iter(()))
        self.history = [HumanMessage("Tidy up."), *(m for n in range(calls) for m in as_langchain(exchange(n)))]

    def step(self) -> Callable[[], object]:
        self.history += as_langchain(exchange(len(self.history)))
        request: ModelRequest[Any] = ModelRequest(model=self.model, messages=list(self.history))
        return lambda: self.middleware.wrap_model_call(request, lambda _: ModelResponse([]))


def median_seconds(*loops: StubbleLoop | LangChainLoop) -> list[float]:
    """The loops take turns, so that a busy machine slows them alike. Each call has one more exchange."""
    samples: list[list[float]] = [[] for _ in loops]
    for _ in range(TIMED_CALLS):
        for loop, own in zip(loops, samples, strict=True):
            call = loop.step()
            start = time.perf_counter()
            call()
            own.append(time.perf_counter() - start)
    return [statistics.median(own) for own in samples]


def peak_bytes(calls: int, directory: Path, pressure: float) -> int:
    """Of the history, the first call and a warm one."""
    tracemalloc.start()
    StubbleLoop(calls, directory / "memory", pressure).step()()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def main() -> None:
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as scratch:
        for pressure in (0.4, 0.75):
            short, long = (StubbleLoop(calls, Path(scratch), pressure) for calls in (CALLS, 10 * CALLS))
            ours, theirs, ours_long = median_seconds(short, LangChainLoop(CALLS), long)
            memory, memory_long = (peak_bytes(calls, Path(scratch), pressure) for calls in (CALLS, 10 * CALLS))
            print(f"{CALLS} calls, {short.whole_tokens:,} tokens, pressure {pressure:.0%} before masking")
            print(f"  warm prepare {ours * 1000:.2f} ms, LangChain {theirs * 1000:.2f} ms: {ours / theirs:.2f}x")
            print(f"  ten times the history: {ours_long / ours:.1f}x the time, {memory_long / memory:.1f}x the memory")
            print(f"  notices a message edited in place: {short.notices_an_edit_in_place()}")


if __name__ == "__main__":
    main()
