"""How far replay's simulated baseline is from the bill that was really paid.

    python benchmarks/baseline.py FOLDER

The real bill is each call's recorded cache reads, cache writes and uncached input, at list prices. The simulation is
given the recorded prompt sizes, times and cache lifetime. It is not told what was read from the cache or written to it,
so this measures the model of the cache, and how well filler can follow the recorded sizes.
"""

import statistics
import sys
from pathlib import Path

import typer
from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from offload import StubbleError
from stubble import Config
from stubble.cli.replay_display import load_scripts, progress_bar, say
from stubble.cli.store_options import one_line
from stubble.replay.baseline import run_baseline
from stubble.savings.totals import in_dollars

MEDIAN_TARGET, WORST_TARGET = 0.08, 0.30


def main(folder: Path) -> None:
    columns = (Column(heading, justify="right") for heading in ("Calls", "Cache", "Paid", "Simulated", "Error"))
    table = Table("Transcript", *columns, box=box.SIMPLE)
    errors, unscored = [], 0
    with progress_bar() as progress:
        for script in load_scripts([folder], Config.model_construct(), None, progress, "Replaying"):
            if not script.paid:
                unscored += 1
                continue
            baseline = run_baseline(script)
            # A call whose bill is not known is left out of both sides.
            simulated = sum(baseline.steps[number].bill.dollars for number in script.paid)
            paid = sum(bill.dollars for bill in script.paid.values())
            errors.append(abs(simulated / paid - 1))
            name = Text(one_line(Path(script.transcript.name).name))
            costs = in_dollars(paid), in_dollars(simulated), f"{simulated / paid - 1:+.1%}"
            table.add_row(name, f"{len(script.paid):,}", baseline.caching, *costs)
    if not errors:
        sys.exit("None of these transcripts records the cache use of a model that has a price.")
    Console().print(table)
    say(f"Median error: {statistics.median(errors):.1%} (target {MEDIAN_TARGET:.0%})")
    say(f"Worst error: {max(errors):.1%} (target {WORST_TARGET:.0%})")
    say(f"Scored: {len(errors)}. Left out for having no recorded bill: {unscored}.")


if __name__ == "__main__":
    try:
        typer.run(main)
    except StubbleError as error:
        sys.exit(str(error))
