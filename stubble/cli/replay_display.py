"""What `replay`, `tune` and `demo` show. Text from a transcript is passed as `Text`, so it is never read as markup."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.table import Column, Table
from rich.text import Text

from offload.text import counted, printable
from stubble.cli.store_options import one_line
from stubble.config import Config
from stubble.replay import (
    Baseline,
    Comparison,
    ReplayError,
    Script,
    Totals,
    read_recordings,
    read_transcripts,
    write_script,
)
from stubble.replay.readers import find_own_transcripts, read_files
from stubble.replay.script import BaselineChoice
from stubble.savings.totals import in_dollars

_ROWS = {
    "Peak prompt (tokens)": "peak_prompt",
    "Requests over budget": "over_budget",
    "Results offloaded": "offloaded",
    "Results masked": "masked",
    "History edits": "history_edits",
    "Re-reads": "rereads",
    "Cache reads (tokens)": "cache_read_tokens",
    "Cache writes (tokens)": "cache_write_tokens",
    "Uncached input (tokens)": "uncached_tokens",
}
_CACHES = {"5m": "the 5m cache", "1h": "the 1h cache", "none": "no cache", "automatic": "automatic caching"}
_REASONS = {
    "recorded": "as recorded",
    "cheaper": "the cheaper of 5m and 1h",
    "asked": "as asked",
    "provider": "the provider's own",
}
# Months of daily use leave thousands of transcripts, which would take an hour to replay.
_MOST_OWN_FILES = 50
SIMULATED = "Costs are simulated, for input only. No model ran, so they say nothing of task success."


def say(text: str, style: str = "") -> None:
    Console().print(Text(printable(text), style), soft_wrap=True)


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """On standard error, which leaves standard output to the result."""
    console = Console(stderr=True)
    columns = TextColumn("{task.description}"), BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    progress = Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
    if console.is_terminal:
        with progress:
            yield progress
    else:  # It is never started: before rich 14.3, even a disabled bar prints an empty line when it stops.
        yield progress


def load_scripts(
    paths: Sequence[Path] | None,
    config: Config,
    model: str | None,
    progress: Progress,
    stage: str,
    baseline: BaselineChoice = "recorded",
    *,
    recorded: bool = False,
) -> Iterator[Script]:
    """With no paths, and unless the `recorded` traffic is asked for, it reads the user's own newest transcripts."""

    @cache  # A warning about a model would otherwise come once for every transcript.
    def warn(message: str) -> None:
        progress.console.print(Text(f"Warning: {one_line(message)}", "yellow"), soft_wrap=True)

    def track(files: list[Path]) -> Iterable[Path]:
        return progress.track(files, description=stage)

    if paths and recorded:
        raise ReplayError("Give either a PATH or --recorded, which reads the store.")
    if recorded:
        transcripts = read_recordings(config, warn)
    elif paths:
        transcripts = read_transcripts(paths, warn, track)
    else:
        found = find_own_transcripts()
        folders = sorted(set(found.values()))
        notice = f"Found {counted(len(found), 'transcript')} of your own in {' and '.join(map(str, folders))}."
        if len(found) > _MOST_OWN_FILES:
            notice += f" Reading the newest {_MOST_OWN_FILES}; name a folder to read all of it."
        progress.console.print(Text(one_line(notice)), soft_wrap=True)
        transcripts = read_files(list(found)[:_MOST_OWN_FILES], folders, warn, track)
    return (write_script(transcript, config, warn, model, baseline) for transcript in transcripts)


def describe_baselines(baselines: Sequence[Baseline]) -> str:
    kinds = Counter(f"{_CACHES[each.caching]}, {_REASONS[each.reason]}" for each in baselines)
    if len(kinds) == 1:
        parts = list(kinds)
    else:
        parts = [f"{kind} ({counted(number, 'transcript')})" for kind, number in kinds.most_common()]
    text = f"Baseline: the whole history with {'; '.join(parts)}"
    if compacts_at := next((each.compacts_at for each in baselines), None):
        text += f"\nOn both sides the agent compacts at {compacts_at:,} tokens, and pays for writing its summary"
    return text


def show_comparison(comparisons: Sequence[Comparison]) -> None:
    plain = Totals.across(each.without_stubble for each in comparisons)
    ours = Totals.across(each.with_stubble for each in comparisons)
    models = sorted({model for each in comparisons for model in each.models})
    budgets = " or ".join(f"{budget:,}" for budget in sorted({each.budget for each in comparisons}))
    say(f"{counted(len(comparisons), 'transcript')}, {counted(plain.calls, 'call')}, budget {budgets} tokens", "bold")
    say(one_line(f"Priced as {', '.join(models)}"))
    say(describe_baselines([each.baseline for each in comparisons if each.baseline]))
    sides = (Column(heading, justify="right") for heading in ("Without stubble", "With stubble"))
    table = Table("", *sides, box=box.SIMPLE)
    for label, name in _ROWS.items():
        table.add_row(label, f"{getattr(plain, name):,}", f"{getattr(ours, name):,}")
    if plain.compactions or ours.compactions:
        table.add_row("The agent's compactions", f"{plain.compactions:,}", f"{ours.compactions:,}")
    table.add_row(
        "Input cost (simulated)", in_dollars(plain.input_cost_usd), in_dollars(ours.input_cost_usd), style="bold"
    )
    table.add_row("Share of the bill", "100%", f"{ours.input_cost_usd / plain.input_cost_usd:.0%}")
    Console().print(table)
    _show_other_bills(comparisons, plain, ours)
    if ours.overflows:
        requests = counted(ours.overflows, "request")
        say(f"stubble could not fit {requests} into the budget. Each is billed with only the earlier edits.", "yellow")
    say(SIMULATED, "dim")


def _show_other_bills(comparisons: Sequence[Comparison], plain: Totals, ours: Totals) -> None:
    paid = Totals.across(each.paid for each in comparisons)
    if paid.calls:
        part = ""
        if paid.calls != plain.calls:
            part = f" for {paid.calls:,} of the {plain.calls:,} calls"
        cost = in_dollars(paid.input_cost_usd)
        say(f"Really paid{part}: {cost} (recorded usage, at the recorded models' list prices).")
    at_5m = Totals.across(each.without_stubble_5m for each in comparisons).input_cost_usd
    if at_5m != plain.input_cost_usd:
        cost, share = in_dollars(at_5m), ours.input_cost_usd / at_5m
        say(f"With the API's default 5m cache the baseline would be {cost}, and stubble's share {share:.0%}.")
    if len(comparisons) > 1:
        shares = [each.with_stubble.input_cost_usd / each.without_stubble.input_cost_usd for each in comparisons]
        dearer = sum(share > 1 for share in shares)
        say(f"By transcript the share runs from {min(shares):.0%} to {max(shares):.0%}; {dearer} would cost more.")
