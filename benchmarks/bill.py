"""The simulated bill of stubble, beside LangChain's context editing, the pydantic-ai harness and cliffcompaction.

    python benchmarks/bill.py FOLDER [--only stubble --only pydantic-ai]
    python benchmarks/bill.py FOLDER --only client

The rivals' own code decides what to clear. Each gets the provider's automatic caching at both lifetimes, and is
charged for re-reads exactly as stubble is. Each bill is given as a share of the fair baseline, which is the caching
that the transcript records or else the cheaper of 5m and 1h, and as a share of the API's default 5m cache.

A second table has the rows that run inside a coding client, as shares of the bill of that client alone.
"""

import sys
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Annotated

import typer
from inside_client import ALONE, CLIENT_POLICIES, run_inside_client
from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text
from rivals import Again, LangChain, PydanticAI

from offload import StubbleError
from stubble import Config
from stubble.cli.replay_display import SIMULATED, load_scripts, progress_bar
from stubble.cli.replay_options import Baseline, Budget, Model
from stubble.cli.store_options import one_line
from stubble.config import PRESETS
from stubble.replay import Script, Step, Stubble, Totals, WholeHistory, simulate
from stubble.replay.baseline import run_baseline

FAIR, AT_5M = "whole history, baseline", "whole history, 5m"


RIVALS: dict[str, type[LangChain | PydanticAI]] = {"LangChain": LangChain, "pydantic-ai": PydanticAI}
POLICIES = [*RIVALS, *(f"stubble, {preset}" for preset in PRESETS), *CLIENT_POLICIES]
Only = Annotated[
    list[str] | None,
    typer.Option(metavar="WORD", help=f"Run only the policies whose name holds this word: {'; '.join(POLICIES)}."),
]
Each = Annotated[bool, typer.Option("--each", help="Also give the bills of each transcript.")]
Runs = dict[str, Totals]


def measure(script: Script, budget: int | None, policies: Sequence[str]) -> Runs:
    runs = {}
    if others := [name for name in policies if name not in CLIENT_POLICIES]:
        runs = _in_an_agent_loop(script, budget, others)
    if inside := [name for name in policies if name in CLIENT_POLICIES]:
        runs |= {name: run_inside_client(script, name) for name in dict.fromkeys([ALONE, *inside])}
    return {name: Totals.of(steps, script.budget) for name, steps in runs.items()}


def _in_an_agent_loop(script: Script, budget: int | None, policies: Sequence[str]) -> dict[str, Sequence[Step]]:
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
    return runs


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
    for reference, by_policy in ((FAIR, _by_policy), (ALONE, _by_policy_inside_client)):
        if reference not in results[0]:
            continue
        names = [name for name in results[0] if (name in CLIENT_POLICIES) == (reference == ALONE)]
        chosen = [{name: runs[name] for name in names} for runs in results]
        if each:
            Console().print(_by_transcript(scripts, chosen, reference))
        Console().print(by_policy(chosen))
    Console().print(SIMULATED)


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


def _by_policy_inside_client(results: Sequence[Runs]) -> Table:
    overall = {name: Totals.across(result[name] for result in results) for name in results[0]}
    table = _table(f"{overall[ALONE].calls:,} calls", ("Bill", "Worst", "Re-reads\n/100", "Edits\n/100", "Compactions"))
    for name, totals in overall.items():
        table.add_row(
            name,
            f"{_share(overall, name, ALONE):.2f}",
            f"{max(_share(runs, name, ALONE) for runs in results):.2f}",
            f"{totals.reread_rate:.1f}",
            f"{totals.per_100_calls(totals.history_edits):.1f}",
            f"{totals.compactions:,}",
        )
    return table


def _by_transcript(scripts: Sequence[Script], results: Sequence[Runs], reference: str) -> Table:
    names = [name for name in results[0] if name != reference and not name.startswith("whole history")]
    table = _table("Transcript", ("Calls", "Peak\nprompt", *(name.replace(", ", "\n") for name in names)))
    for script, runs in sorted(zip(scripts, results, strict=True), key=lambda pair: pair[1][reference].peak_prompt):
        sizes = f"{runs[reference].calls:,}", f"{runs[reference].peak_prompt:,}"
        label = Text(one_line(Path(script.transcript.name).name))
        table.add_row(label, *sizes, *(f"{_share(runs, name, reference):.2f}" for name in names))
    return table


def _table(first: str, headings: Sequence[str]) -> Table:
    columns = (Column(heading, justify="right") for heading in headings)
    return Table(first, *columns, box=box.SIMPLE, padding=(0, 0, 0, 1))


def _share(runs: Runs, name: str, baseline: str) -> float:
    return runs[name].input_cost_usd / runs[baseline].input_cost_usd


if __name__ == "__main__":
    try:
        typer.run(main)
    except StubbleError as error:
        sys.exit(str(error))
