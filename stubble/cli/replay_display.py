"""What `replay`, `tune` and `demo` show. Text from a transcript is passed as `Text`, so it is never read as markup."""

from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.table import Column, Table
from rich.text import Text

from offload.text import counted, printable
from stubble.config import Config
from stubble.replay import Comparison, Script, Totals, read_transcripts, write_script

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
SIMULATED = "Costs are simulated, for input only. No model ran, so they say nothing of task success."


def say(text: str, style: str = "") -> None:
    Console().print(Text(printable(text), style), soft_wrap=True)


def progress_bar() -> Progress:
    """On standard error, which leaves standard output to the result."""
    console = Console(stderr=True)
    columns = TextColumn("{task.description}"), BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    return Progress(*columns, console=console, transient=True, disable=not console.is_terminal)


def load_scripts(
    paths: Sequence[Path], config: Config, model: str | None, progress: Progress, stage: str
) -> Iterator[Script]:
    @cache  # A warning about a model would otherwise come once for every transcript.
    def warn(message: str) -> None:
        progress.console.print(Text(f"Warning: {one_line(message)}", "yellow"), soft_wrap=True)

    transcripts = read_transcripts(paths, warn, lambda files: progress.track(files, description=stage))
    return (write_script(transcript, config, warn, model) for transcript in transcripts)


def one_line(text: str) -> str:
    return printable(text).replace("\n", "\\n")


def dollars(amount: float) -> str:
    return f"${amount:,.2f}" if amount >= 0.1 else f"${amount:.4f}"


def show_comparison(comparisons: Sequence[Comparison]) -> None:
    plain = Totals.across(each.without_stubble for each in comparisons)
    ours = Totals.across(each.with_stubble for each in comparisons)
    models = sorted({model for each in comparisons for model in each.models})
    budgets = " or ".join(f"{budget:,}" for budget in sorted({each.budget for each in comparisons}))
    say(f"{counted(len(comparisons), 'transcript')}, {counted(plain.calls, 'call')}, budget {budgets} tokens", "bold")
    say(one_line(f"Priced as {', '.join(models)}"))
    sides = (Column(heading, justify="right") for heading in ("Without stubble", "With stubble"))
    table = Table("", *sides, box=box.SIMPLE)
    for label, name in _ROWS.items():
        table.add_row(label, f"{getattr(plain, name):,}", f"{getattr(ours, name):,}")
    table.add_row("Input cost (simulated)", dollars(plain.input_cost_usd), dollars(ours.input_cost_usd), style="bold")
    table.add_row("Share of the bill", "100%", f"{ours.input_cost_usd / plain.input_cost_usd:.0%}")
    Console().print(table)
    if ours.overflows:
        requests = counted(ours.overflows, "request")
        say(f"stubble would have refused {requests} as too large for the budget. Each is billed unedited.", "yellow")
    say(SIMULATED, "dim")
