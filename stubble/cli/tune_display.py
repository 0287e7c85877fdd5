"""What `stubble tune` shows: the trade-off that it found, and whether its choice held up."""

from collections.abc import Iterable, Sequence
from statistics import median_low

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from masking import classify
from offload.text import counted
from stubble.cli.replay_display import SIMULATED, describe_baselines, say
from stubble.cli.store_options import one_line
from stubble.config import Config
from stubble.replay import Baseline
from stubble.replay.by_tool import Contents
from stubble.replay.tuning import Results, Settings, Tuning, frontier

_HEADINGS = (
    "Bands %",
    "Batch",
    "Off-\nload",
    "Reads",
    "TTL",
    "Skip\nreps",
    "Keep\nnames",
    "Keep\nfiles",
    "Bill",
    "Re-\nreads",
    "Edits",
)
_LEGEND = (
    "Bands are those for look-ups, the shell and edits. Batch is clear_at_least. Offload and Reads are the sizes over "
    "which results and file reads are offloaded. The bill is a share of the baseline's. Re-reads and edits are per 100 "
    "calls."
)
_TOOLS_SHOWN = 12
_TOOL_HEADINGS = ("Share", "Results", "Median", "Largest", "Quoted", "Band %")
_TOOL_LEGEND = (
    "Share is of all input tokens, with the tool's calls. Median and Largest are the tokens of a result. Quoted counts "
    "the calls that repeat something from one. Set tool_bands or tool_offload_over for a tool that has a large share "
    "and is seldom quoted."
)


def show_contents(contents: Contents, config: Config) -> None:
    def share(tokens: float) -> str:
        return f"{tokens / contents.total:.0%}"

    say("What fills the prompt without stubble", "bold")
    figures = (Column(heading, justify="right", no_wrap=True) for heading in _TOOL_HEADINGS)
    table = Table(Column("Tool", overflow="fold"), *figures, box=box.SIMPLE, padding=0)
    ranked = sorted(contents.tools.items(), key=lambda each: -each[1].sent)
    for tool, use in ranked[:_TOOLS_SHOWN]:
        sizes = use.sizes or [0]
        counts = (len(use.sizes), median_low(sizes), max(sizes), use.quoted)
        band = config.policy.band_of(classify(tool, None, config.tool_kinds), tool)
        table.add_row(Text(one_line(tool)), share(use.sent), *(f"{count:,}" for count in counts), f"{100 * band:.0f}")
    if rest := ranked[_TOOLS_SHOWN:]:
        table.add_row(f"({counted(len(rest), 'other tool')})", share(sum(use.sent for _, use in rest)))
    table.add_row("(system prompt and tools)", share(contents.head))
    table.add_row("(dialogue and thinking)", share(contents.dialogue))
    Console().print(table)
    say(_TOOL_LEGEND + "\n", "dim")
    if contents.tools and not any(use.quoted for use in contents.tools.values()):
        say("No call quotes a result, so the re-reads below cannot show what a smaller prompt would lose.\n")


def show_tuning(tuning: Tuning, baselines: Sequence[Baseline]) -> None:
    searched, held_out = tuning.searched, tuning.held_out
    say(f"Bill against re-reads: the best of {len(searched.trials)} settings on {_size(searched)}", "bold")
    shown = {*frontier(searched.trials), tuning.current, tuning.best}
    order = sorted(searched.trials, key=lambda each: searched.trials[each].rereads)
    _show_trials(tuning, searched, (settings for settings in order if settings in shown))
    if held_out:
        say(f"Checked on {_size(held_out)} that the search did not see", "bold")
        _show_trials(tuning, held_out, held_out.trials)
    say(describe_baselines(baselines))
    fair = sum(step.bill.dollars for baseline in baselines for step in baseline.steps)
    at_5m = sum(step.bill.dollars for baseline in baselines for step in baseline.steps_at_5m)
    if at_5m != fair:
        ours = sum(part.trials[tuning.choice].input_cost_usd for part in (searched, held_out) if part)
        say(f"Overall the chosen settings cost {ours / fair:.0%} of that, and {ours / at_5m:.0%} of the 5m cache.")
    say(_LEGEND, "dim")
    say(SIMULATED, "dim")
    if tuning.untimed:
        say(f"ttl stays as it is, since no times are recorded in {counted(tuning.untimed, 'transcript')}.")
    say(_verdict(tuning))


def _show_trials(tuning: Tuning, results: Results, shown: Iterable[Settings]) -> None:
    table = Table("", *(Column(heading, justify="right") for heading in _HEADINGS), box=box.SIMPLE, padding=0)
    for settings in shown:
        totals, bands = results.trials[settings], settings.bands
        table.add_row(
            _label(settings, tuning),
            "/".join(f"{100 * band:.0f}" for band in (bands.lookup, bands.shell, bands.edit)),
            "auto" if settings.clear_at_least is None else f"{settings.clear_at_least:g}",
            f"{settings.thresholds.offload_over:,}",
            f"{max(settings.thresholds):,}",
            settings.ttl,
            "yes" if settings.skip_repeats else "no",
            str(settings.keep_names),
            "yes" if settings.keep_files else "no",
            f"{totals.input_cost_usd / results.without_stubble.input_cost_usd:.1%}",
            f"{totals.reread_rate:.1f}",
            f"{totals.per_100_calls(totals.history_edits):.1f}",
            style="bold" if settings == tuning.best else "",
        )
    Console().print(table)


def _label(settings: Settings, tuning: Tuning) -> str:
    if settings == tuning.current:
        return "current"
    if settings == tuning.best:
        return "best"
    return ""


def _size(results: Results) -> str:
    return f"{counted(results.transcripts, 'transcript')} ({counted(results.without_stubble.calls, 'call')})"


def _verdict(tuning: Tuning) -> str:
    limit = f"{tuning.reread_limit:.1f} re-reads per 100 calls (--max-rereads)"
    found = f"The best is the cheapest within {limit}."
    if tuning.searched.trials[tuning.best].reread_rate > tuning.reread_limit:
        found = f"Nothing stayed within {limit}, and the best is the nearest."
    if tuning.best == tuning.current:
        return f"{found} That is the current settings, so they stay."
    if not tuning.held_out:
        return f"{found} It is unchecked: holding a transcript out takes at least two."
    if tuning.choice != tuning.best:
        return f"{found} It did not hold up on the other transcripts, so the current settings stay."
    return f"{found} It held up on the other transcripts."
