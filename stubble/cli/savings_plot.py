"""A picture of the cost so far, call by call, with stubble and without."""

import warnings
from collections.abc import Sequence
from itertools import accumulate
from pathlib import Path

from offload import StubbleError
from stubble.errors import needs_extra
from stubble.replay.plot import check_destination
from stubble.savings import Savings

with needs_extra("plot"):
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator

_WITHOUT, _WITH = "#7a7a7a", "#1667b1"


def save_plot(calls: Sequence[Savings], title: str, path: Path) -> None:
    check_destination(path)
    if not calls:
        raise StubbleError("There are no recorded calls to draw.")
    # An id may have letters that the font lacks, which is not worth a warning.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        _draw(calls, title).savefig(path, dpi=130)


def _draw(calls: Sequence[Savings], title: str) -> Figure:
    """If any model has no price, the picture is of tokens, so that no call is left out of it."""
    total = sum(calls, Savings())
    tallies = [call.on + call.shadow for call in calls]
    is_baseline_measured = total.shadow.baseline == total.shadow.spent and not total.on.calls
    lines = [
        ("without stubble", [tally.baseline for tally in tallies], is_baseline_measured, _WITHOUT),
        ("with stubble", [tally.with_stubble for tally in tallies], not total.shadow.calls, _WITH),
    ]
    figure = Figure(figsize=(9, 4.5), layout="constrained")
    axes = figure.subplots()
    for label, costs, is_measured, colour in lines:
        if total.unpriced_models:
            amounts: list[float] = [cost.tokens for cost in costs]
        else:
            amounts = [cost.usd for cost in costs]
        so_far = [0, *accumulate(amounts)]
        if is_measured:
            axes.plot(so_far, "-", color=colour, label=f"{label} (measured)")
        else:
            axes.plot(so_far, "--", color=colour, label=f"{label} (estimated)")
    axes.set_xlabel("Call")
    axes.set_ylabel("Input so far (tokens)" if total.unpriced_models else "Input cost so far (USD)")
    axes.set_title(title, parse_math=False)
    axes.set_xlim(0, len(calls))
    axes.set_ylim(bottom=0)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    return figure
