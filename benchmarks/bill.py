"""The simulated bill of stubble, beside LangChain's context editing and the pydantic-ai harness.

    python benchmarks/bill.py FOLDER [--only stubble --only pydantic-ai]

The rivals' own code decides what to clear. Each gets the provider's automatic caching at both lifetimes, and is
charged for re-reads exactly as stubble is. Each bill is given as a share of the fair baseline, which is the caching
that the transcript records or else the cheaper of 5m and 1h, and as a share of the API's default 5m cache.
"""

import asyncio
import sys
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Annotated, Any

import typer
from langchain.agents.middleware import ClearToolUsesEdit, ContextEditingMiddleware, ModelRequest, ModelResponse
from langchain_core.language_models import FakeListChatModel
from langchain_core.messages import AIMessage, AnyMessage, HumanMessage, ToolCall, ToolMessage
from pydantic_ai import RunContext
from pydantic_ai import messages as pai
from pydantic_ai.models import ModelRequestContext, ModelRequestParameters
from pydantic_ai.models.test import TestModel
from pydantic_ai.usage import RequestUsage, RunUsage
from pydantic_ai_harness.compaction import ClearToolResults
from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from offload import StubbleError
from stubble import Config
from stubble.cli.replay_display import SIMULATED, load_scripts, one_line, progress_bar
from stubble.cli.replay_options import Baseline, Budget, Model
from stubble.config import PRESETS
from stubble.formats import FORMATS
from stubble.formats.neutral import Block, Change, Message, Usage
from stubble.formats.plain import Json
from stubble.replay import Script, Sent, Stubble, Totals, WholeHistory, simulate, wire
from stubble.replay.baseline import run_baseline

FAIR, AT_5M = "whole history, baseline", "whole history, 5m"
_WORTH_CLEARING = 0.1


class Rival(ABC):
    """Shows a framework the history as its own messages, and carries what it clears back into the request.

    Recorded call ids can repeat, so the framework gets each result's position as its id.
    """

    placeholder: str

    def __init__(self, script: Script) -> None:
        self.sent: list[Json] = []
        self._format, self._field = FORMATS[script.transcript.format], wire.messages_field(script.transcript.format)
        self._first: Json | None = None
        self._shown = 0
        self._results: dict[str, tuple[int, int]] = {}
        self._ids: dict[str, str] = {}
        self._rewritten: dict[tuple[int, ...], Json | None] = {}
        self.usage = Usage()
        self.history: list[Any] = []

    @abstractmethod
    def translate(self, message: Message, ids: Sequence[str]) -> Iterator[Any]: ...

    @abstractmethod
    def cleared(self) -> Iterator[str]:
        """Runs the framework on `history`, and gives the ids of the results that it would send cleared."""

    def prepare(self, request: Json, now: float) -> Sent:
        messages = list(request[self._field])
        if messages[0] is not self._first:
            self._first, self._shown, self.history, self._rewritten = messages[0], 0, [], {}
        for index in range(self._shown, len(messages)):
            message = self._format.read(messages[index])
            self.history += self.translate(message, [self._id(b, index, n) for n, b in enumerate(message.blocks)])
        self._shown = len(messages)
        blocks = defaultdict(list)
        for index, number in map(self._results.__getitem__, self.cleared()):
            blocks[index].append(number)
        for index, numbers in blocks.items():
            if (key := (index, *numbers)) not in self._rewritten:
                changes = dict.fromkeys(numbers, Change("text and images", self.placeholder))
                self._rewritten[key] = self._format.rewrite(messages[index], changes)
            messages[index] = self._rewritten[key]
        self.sent.append({**request, self._field: messages})
        return WholeHistory().prepare(self.sent[-1], now)

    def observe(self, response: Json) -> None:
        self.usage = self._format.usage(response) or Usage()

    def _id(self, block: Block, index: int, number: int) -> str:
        position = f"{index}.{number}"
        if block.kind == "call":
            self._ids[block.call_id] = position
        elif block.kind == "result":
            position = self._ids.pop(block.call_id, position)
            self._results[position] = index, number
        return position


class LangChain(Rival):
    """Its defaults, whose trigger of 100,000 tokens is half of the default budget."""

    def __init__(self, script: Script) -> None:
        super().__init__(script)
        edit = ClearToolUsesEdit(trigger=script.budget // 2)
        self.placeholder = edit.placeholder
        self._middleware: ContextEditingMiddleware[Any, Any] = ContextEditingMiddleware(edits=[edit])

    def translate(self, message: Message, ids: Sequence[str]) -> Iterator[AnyMessage]:
        blocks = list(zip(message.blocks, ids, strict=True))
        text = "".join(block.text for block in message.blocks if block.kind != "result")
        yield from (ToolMessage(block.text, tool_call_id=id_) for block, id_ in blocks if block.kind == "result")
        if message.role == "assistant":
            calls = [ToolCall(name=b.tool, args=_arguments(b), id=id_) for b, id_ in blocks if b.kind == "call"]
            # The Responses format spreads one reply over several items, which LangChain holds as one message.
            if self.history and isinstance(self.history[-1], AIMessage):
                self.history[-1].content = self.history[-1].text + text
                self.history[-1].tool_calls += calls
            else:
                yield AIMessage(text, tool_calls=calls)
        elif text:
            yield HumanMessage(text)

    def cleared(self) -> Iterator[str]:
        sent: list[AnyMessage] = []

        def model_call(request: ModelRequest[Any]) -> ModelResponse[Any]:
            sent.extend(request.messages)
            return ModelResponse([])

        request: ModelRequest[Any] = ModelRequest(model=FakeListChatModel(responses=[]), messages=self.history)
        self._middleware.wrap_model_call(request, model_call)
        return (m.tool_call_id for m in sent if isinstance(m, ToolMessage) and m.content == self.placeholder)


class PydanticAI(Rival):
    """`ClearToolResults` as the harness's own coding agent sets it, with the budget as the window.

    It also gets the harness's guard for the cache, without which it edits on every call once little is left to clear.
    """

    def __init__(self, script: Script) -> None:
        super().__init__(script)
        least = round(_WORTH_CLEARING * script.budget)
        self._capability = ClearToolResults[None](
            max_fraction=0.7, context_window=script.budget, min_clear_tokens=least
        )
        self.placeholder = self._capability.placeholder
        self._model = TestModel()
        self._run = RunContext(deps=None, model=self._model, usage=RunUsage())

    def translate(self, message: Message, ids: Sequence[str]) -> Iterator[pai.ModelMessage]:
        blocks = list(zip(message.blocks, ids, strict=True))
        if message.role == "assistant":
            usage = RequestUsage(input_tokens=self.usage.prompt_tokens, output_tokens=self.usage.output_tokens)
            calls = [pai.ToolCallPart(b.tool, _arguments(b), id_) for b, id_ in blocks if b.kind == "call"]
            texts = [pai.TextPart(block.text) for block in message.blocks if block.kind != "call"]
            yield pai.ModelResponse([*texts, *calls], usage=usage if self.history else RequestUsage())
        else:
            results = [pai.ToolReturnPart("tool", b.text, id_) for b, id_ in blocks if b.kind == "result"]
            prompts = [pai.UserPromptPart(block.text) for block in message.blocks if block.kind != "result"]
            yield pai.ModelRequest([*results, *prompts])

    def cleared(self) -> Iterator[str]:
        request = ModelRequestContext(
            model=self._model,
            messages=self.history,
            model_settings=None,
            model_request_parameters=ModelRequestParameters(),
        )
        # The harness documents that its edits persist, which is also what serves its cache best.
        self.history = asyncio.run(self._capability.before_model_request(self._run, request)).messages
        results = (part for message in self.history for part in message.parts if isinstance(part, pai.ToolReturnPart))
        return (result.tool_call_id for result in results if result.content == self.placeholder)


class Again(WholeHistory):
    """A rival's requests once more, with the one-hour cache. What it clears does not depend on the lifetime."""

    def __init__(self, rival: Rival) -> None:
        super().__init__("1h")
        self._requests = iter(rival.sent)

    def prepare(self, request: Json, now: float) -> Sent:
        return super().prepare(next(self._requests), now)


RIVALS: dict[str, type[LangChain | PydanticAI]] = {"LangChain": LangChain, "pydantic-ai": PydanticAI}
POLICIES = [*RIVALS, *(f"stubble, {preset}" for preset in PRESETS)]
Only = Annotated[
    list[str] | None,
    typer.Option(metavar="WORD", help=f"Run only the policies whose name holds this word: {'; '.join(POLICIES)}."),
]
Each = Annotated[bool, typer.Option("--each", help="Also give the bills of each transcript.")]
Runs = dict[str, Totals]


def measure(script: Script, budget: int | None, policies: Sequence[str]) -> Runs:
    baseline = run_baseline(script)
    runs = {
        FAIR: baseline.steps,
        AT_5M: baseline.steps_at_5m,
        "whole history, 1h": simulate(script, WholeHistory("1h")),
    }
    for name in policies:
        if name in RIVALS:
            rival = RIVALS[name](script)
            runs[f"{name}, 5m"] = simulate(script, rival)
            runs[f"{name}, 1h"] = simulate(script, Again(rival))
        else:
            config = Config.model_construct(budget=budget, **PRESETS[name.removeprefix("stubble, ")])
            runs[name] = simulate(script, Stubble(script.transcript, config))
    return {name: Totals.of(steps, script.budget) for name, steps in runs.items()}


def main(
    folder: Path,
    budget: Budget = None,
    model: Model = None,
    baseline: Baseline = "recorded",
    only: Only = None,
    each: Each = False,
) -> None:
    policies = [name for name in POLICIES if not only or any(word.lower() in name.lower() for word in only)]
    if not policies:
        raise typer.BadParameter(f"--only matches none of: {'; '.join(POLICIES)}")
    with progress_bar() as progress, ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        config = Config.model_construct(budget=budget)
        scripts = list(load_scripts([folder], config, model, progress, "Reading", baseline))
        jobs = [pool.submit(measure, script, budget, policies) for script in scripts]
        results = [job.result() for job in progress.track(jobs, description="Replaying")]
    if each:
        Console().print(_by_transcript(scripts, results))
    Console().print(_by_policy(results), SIMULATED)


def _by_policy(results: Sequence[Runs]) -> Table:
    overall = {name: Totals.across(result[name] for result in results) for name in results[0]}
    headings = ("Bill", "Worst", "Bill\nvs 5m", "Worst\nvs 5m", "Re-reads\n/100", "Edits\n/100", "Over\nbudget")
    table = _table(f"{overall[FAIR].calls:,} calls", headings)
    for name, totals in overall.items():
        shares = [
            share
            for baseline in (FAIR, AT_5M)
            for share in (_share(overall, name, baseline), max(_share(runs, name, baseline) for runs in results))
        ]
        table.add_row(
            name,
            *(f"{share:.2f}" for share in shares),
            f"{totals.reread_rate:.1f}",
            f"{totals.per_100_calls(totals.history_edits):.1f}",
            f"{totals.over_budget / (totals.calls + totals.rereads):.1%}",
        )
    return table


def _by_transcript(scripts: Sequence[Script], results: Sequence[Runs]) -> Table:
    names = [name for name in results[0] if not name.startswith("whole history")]
    table = _table("Transcript", ("Calls", "Peak\nprompt", *(name.replace(", ", "\n") for name in names)))
    for script, runs in sorted(zip(scripts, results, strict=True), key=lambda pair: pair[1][FAIR].peak_prompt):
        sizes = f"{runs[FAIR].calls:,}", f"{runs[FAIR].peak_prompt:,}"
        label = Text(one_line(Path(script.transcript.name).name))
        table.add_row(label, *sizes, *(f"{_share(runs, name, FAIR):.2f}" for name in names))
    return table


def _table(first: str, headings: Sequence[str]) -> Table:
    columns = (Column(heading, justify="right") for heading in headings)
    return Table(first, *columns, box=box.SIMPLE, padding=(0, 0, 0, 1))


def _share(runs: Runs, name: str, baseline: str) -> float:
    return runs[name].input_cost_usd / runs[baseline].input_cost_usd


def _arguments(call: Block) -> dict[str, Any]:
    return call.arguments if isinstance(call.arguments, dict) else {"input": call.arguments}


if __name__ == "__main__":
    try:
        typer.run(main)
    except StubbleError as error:
        sys.exit(str(error))
