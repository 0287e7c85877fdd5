"""A 40-turn conversation with many tools and a long guide: all sent each time, against a catalog.

    python benchmarks/catalog.py FOLDER

FOLDER holds tools and queries, as for tool_retrieval.py. No model runs. Each turn is one of the queries,
which a scripted agent answers with a call to the right tool. Where it cannot see that tool, it first searches for the
query, and then for the tool's name if that fails. The bill is the simulated cost of the input.
"""

import argparse
import random
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tool_retrieval import read_folder

from cachestake import Ttl
from cachestake.adapters.blocks import blocks_of
from stubble import Catalog, Config, Conversation
from stubble.formats.anthropic_context import tool_references
from stubble.formats.plain import dumps
from stubble.models import model_facts
from stubble.replay.meter import TokenCounter
from stubble.replay.provider import Bill, Provider

Json = dict[str, Any]

MODEL, TURNS, SECONDS_PER_CALL = "claude-opus-5-6", 40, 10
SYSTEM = "You are a careful assistant. Use the tools, and follow the guide. " * 100
RESULT = "The service answered with one more line of its findings. " * 25
RULE = "Rule {}: confirm the details, keep a record of each step, and say plainly if anything went wrong."


@dataclass
class Run:
    """One conversation's history, clock and bills. An edit is a request that does not extend the one before it."""

    automatic: Ttl | None = None
    now: float = 0
    history: list[Json] = field(default_factory=list)
    bills: list[Bill] = field(default_factory=list)
    edits: int = 0
    seen: str = ""
    _keys: list[int] = field(default_factory=list)
    _provider: Provider = field(default_factory=Provider)
    _meter: TokenCounter = field(default_factory=lambda: TokenCounter("anthropic"))

    def send(self, request: Json) -> None:
        shown = as_the_model_sees_it(request)
        segments = self._meter.segments(shown)
        self.bills.append(self._provider.bill(segments, MODEL, model_facts(MODEL, {}), self.now, self.automatic))
        self.edits += [piece.key for piece in segments[: len(self._keys)]] != self._keys
        self._keys, self.seen, self.now = [piece.key for piece in segments], dumps(shown), self.now + SECONDS_PER_CALL

    def call(self, tool: str, arguments: Json, result: str) -> None:
        id_ = f"call_{len(self.history)}"
        self.history += [
            {"role": "assistant", "content": [{"type": "tool_use", "id": id_, "name": tool, "input": arguments}]},
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": id_, "content": result}]},
        ]

    def sees(self, tool: str) -> bool:
        return f'"name": "{tool}", "description"' in self.seen.replace("\\", "")

    @property
    def dollars(self) -> float:
        return sum(bill.dollars for bill in self.bills)


def as_the_model_sees_it(request: Json) -> Json:
    """The provider leaves deferred tools out, and writes a definition in place of each reference to one."""
    tools = {tool["name"]: tool for tool in request["tools"]}

    def expanded(block: Json) -> Json:
        names = tool_references(block)
        return block | {"content": "\n".join(dumps(tools[name]) for name in names)} if names else block

    messages = [
        each | {"content": list(map(expanded, blocks_of(each))) or each["content"]} for each in request["messages"]
    ]
    return request | {"messages": messages, "tools": [tool for tool in tools.values() if not tool.get("defer_loading")]}


def play(run: Run, turns: Sequence[tuple[str, str]], pause: float, prepare: Callable[[Json], Json]) -> Run:
    def ask() -> None:
        run.send(prepare({"model": MODEL, "max_tokens": 1000, "system": SYSTEM, "messages": list(run.history)}))

    for query, tool in turns:
        run.history.append({"role": "user", "content": query})
        ask()
        for words in (query, tool):
            if not run.sees(tool):
                run.call("search_tools", {"query": words}, "")
                ask()
        assert run.sees(tool), f"{tool} was not found by its name"
        run.call(tool, {"input": query}, RESULT)
        ask()
        run.history.append({"role": "assistant", "content": "Here is what I found, in a few sentences. " * 8})
        run.now += pause
    return run


def compare(
    tools: list[Json], guide: Path, turns: Sequence[tuple[str, str]], pause: float
) -> Iterator[tuple[str, Run]]:
    whole = {"tools": tools, "system": f"{SYSTEM}\n{guide.read_text(encoding='utf-8')}"}
    runs = [play(Run(ttl), turns, pause, lambda request: request | whole) for ttl in ("5m", "1h")]
    cheaper = min(runs, key=lambda run: run.dollars)
    yield f"all sent, {cheaper.automatic} cache", cheaper
    for name, defers in (("catalog, deferred loading", True), ("catalog, call_tool", False)):
        yield name, with_catalog(Catalog(tools=tools, documents=guide, deferred_loading=defers), turns, pause)


def with_catalog(catalog: Catalog, turns: Sequence[tuple[str, str]], pause: float) -> Run:
    with tempfile.TemporaryDirectory() as directory:
        run = Run()
        conversation = Conversation("run", Config(directory=Path(directory)), clock=lambda: run.now, catalog=catalog)
        return play(run, turns, pause, lambda request: conversation.prepare(request).request)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    tools, queries = read_folder(parser.parse_args().folder)
    turns = random.Random(0).sample(queries, min(TURNS, len(queries)))
    rules = " ".join(RULE.format(number) for number in range(1, 8))
    with tempfile.TemporaryDirectory() as directory:
        guide = Path(directory, "guide.md")
        sections = (f"## Policy on {tool['name']}\n{tool['description']}\n{rules}\n" for tool in tools[::2])
        guide.write_text("\n".join(sections), encoding="utf-8")
        print(f"{len(turns)} turns, {len(tools)} tools, a guide of {len(tools[::2])} sections, {MODEL}")
        for pause in (30, 600):
            print(f"\n{f'{pause} s between turns':28}  calls  first prompt  last prompt  all prompts    bill  edits")
            for name, run in compare(tools, guide, turns, pause):
                sizes = [bill.prompt for bill in run.bills]
                tokens = f"{sizes[0]:12,} {sizes[-1]:12,} {sum(sizes):12,}"
                print(f"{name:28} {len(sizes):6}  {tokens}  ${run.dollars:5.2f} {run.edits:6}")


if __name__ == "__main__":
    main()
