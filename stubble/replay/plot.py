"""A picture of one replay: the size of each prompt, and the cost so far."""

import warnings
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any

from masking import Bands
from offload.text import clip, printable
from stubble.errors import needs_extra
from stubble.replay.outcome import Comparison, Step
from stubble.replay.transcript import ReplayError

with needs_extra("plot"):
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.ticker import EngFormatter, MaxNLocator

_PLAIN, _STUBBLE, _BAND, _BATCH, _MISS = "#7a7a7a", "#1667b1", "#c98a1b", "#1d8a55", "#c8372d"
_ALWAYS_CACHEABLE = 4096
# A line of text, as a share of the figure's height.
_LABEL_HEIGHT = 0.018


def check_destination(path: Path) -> None:
    """Called before the replay, so that a mistyped path does not waste it."""
    if path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise ReplayError(f"Cannot draw {path}: end its name in .png, .svg or .pdf.")
    if not path.parent.is_dir():
        raise ReplayError(f"Cannot draw {path}: there is no folder {path.parent}.")


def save_plot(comparison: Comparison, bands: Bands, path: Path) -> None:
    try:
        # A transcript's name may have letters that the font lacks, which is not worth a warning.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            draw(comparison, bands).savefig(path, dpi=130)
    except OSError as error:
        raise ReplayError(f"Cannot write {path}: {error.strerror}.") from None


def draw(comparison: Comparison, bands: Bands) -> Figure:
    figure = Figure(figsize=(10, 6.2), layout="constrained")
    sizes, costs = figure.subplots(2, sharex=True, height_ratios=(5, 3))
    baseline = comparison.baseline
    plain = "without stubble"
    if baseline:
        plain += f" (cache: {baseline.caching})"
    runs = [(plain, comparison.plain_steps, _PLAIN), ("with stubble", comparison.stubble_steps, _STUBBLE)]
    totals = []
    for label, steps, colour in runs:
        sizes.plot(_call_numbers(steps), [step.bill.prompt for step in steps], color=colour, label=label)
        totals.append(_draw_cost(costs, steps, colour))
    if baseline and baseline.steps_at_5m != baseline.steps:
        totals.append(_draw_cost(costs, baseline.steps_at_5m, _PLAIN, ":", "without stubble (cache: 5m)"))
    _label_margin(costs, totals)
    _draw_events(sizes, comparison)
    _draw_bands(sizes, bands, comparison.budget)
    sizes.set(ylabel="Prompt (tokens)")
    sizes.yaxis.set_major_formatter(EngFormatter(sep=""))
    costs.set(xlabel="Model call", ylabel="Input cost so far\n(US dollars, simulated)")
    costs.xaxis.set_major_locator(MaxNLocator(integer=True))
    for axes in (sizes, costs):
        axes.spines[["top", "right"]].set_visible(False)
        axes.margins(x=0.01)
    title = f"{Path(comparison.name).name}, on {', '.join(comparison.models)}"
    sizes.set_title(clip(printable(title), 90), loc="left", parse_math=False)
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    return figure


def _draw_cost(
    axes: Axes, steps: Sequence[Step], colour: str, style: str = "-", label: str | None = None
) -> tuple[float, str, str]:
    """Returns the label for the margin, which gives the total."""
    spent = list(accumulate(step.bill.dollars for step in steps))
    axes.plot(_call_numbers(steps), spent, color=colour, linestyle=style, label=label)
    return spent[-1], f"${spent[-1]:,.2f}", colour


def _draw_bands(axes: Axes, bands: Bands, budget: int) -> None:
    kinds = defaultdict(list)
    for kind, pressure in asdict(bands).items():
        kinds[pressure].append(kind)
    kinds[1].insert(0, "budget")
    labels = []
    for pressure, names in kinds.items():
        colour = "black" if pressure == 1 else _BAND
        axes.axhline(pressure * budget, color=colour, linewidth=0.7, linestyle="--", zorder=1)
        labels.append((pressure * budget, f"{pressure:.0%} {', '.join(names)}", colour))
    _label_margin(axes, labels)


def _draw_events(axes: Axes, comparison: Comparison) -> None:
    steps = comparison.stubble_steps
    numbered = list(zip(_call_numbers(steps), steps, strict=True))
    batches = [(call, step) for call, step in numbered if step.edited]
    rereads = [(call, step) for call, step in numbered if step.reread]
    misses = _misses(comparison.plain_steps) + _misses(steps)
    _draw_points(axes, batches, label="batch", marker="o", s=110, facecolors="none", edgecolors=_BATCH)
    _draw_points(axes, rereads, label="re-read", marker="^", s=35, facecolors=_STUBBLE, edgecolors=_STUBBLE)
    _draw_points(axes, misses, label="cache miss", marker="x", s=30, facecolors=_MISS)


def _draw_points(axes: Axes, points: Sequence[tuple[int, Step]], **style: Any) -> None:
    calls = [call for call, _ in points]
    prompts = [step.bill.prompt for _, step in points]
    axes.scatter(calls, prompts, zorder=3, **style)


def _misses(steps: Sequence[Step]) -> list[tuple[int, Step]]:
    """The requests that read back less than half of what they could have."""
    return [
        (call, step)
        for call, (last, step) in zip(_call_numbers(steps)[1:], pairwise(steps), strict=True)
        if min(last.bill.prompt, step.bill.prompt) > max(2 * step.bill.read, _ALWAYS_CACHEABLE)
    ]


def _call_numbers(steps: Sequence[Step]) -> list[int]:
    """A re-read shares the number of the call that it serves, so both runs stay in line."""
    return list(accumulate((step.is_recorded for step in steps[:-1]), initial=1))


def _label_margin(axes: Axes, labels: list[tuple[float, str, str]]) -> None:
    """Each is a height, a text and a colour. One that would overlap the label below it is moved up."""
    axes.set_ylim(bottom=0)
    line = _LABEL_HEIGHT * axes.get_ylim()[1] / axes.get_position().height
    margin = axes.get_yaxis_transform()
    lowest = 0.0
    for height, text, colour in sorted(labels):
        height = max(height, lowest)
        axes.text(1.005, height, text, transform=margin, color=colour, fontsize=8, va="center", parse_math=False)
        lowest = height + line
