"""`stubble replay`: what recorded conversations would have cost with and without stubble."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

import typer

from stubble.cli.replay_options import Baseline, Budget, CompactsAt, Model, Paths, Plot, Preset, Recorded, given

if TYPE_CHECKING:
    from stubble.replay import Comparison


def replay(
    paths: Paths = None,
    budget: Budget = None,
    model: Model = None,
    preset: Preset = None,
    plot: Plot = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, with figures for each transcript.")] = False,
    baseline: Baseline = "recorded",
    compacts_at: CompactsAt = None,
    recorded: Recorded = False,
) -> None:
    """Simulate transcripts' bills with and without stubble.

    Reads logs of requests, and the transcripts of Claude Code, Codex and other agents. With no PATH, it finds your own.
    """
    from stubble.cli.replay_display import load_scripts, progress_bar, say, show_comparison
    from stubble.cli.store_options import one_line
    from stubble.config import Config
    from stubble.replay import Stubble, compare

    config = Config(**given(budget=budget, preset=preset, compacts_at=compacts_at))
    if plot:
        from stubble.replay.plot import check_destination, save_plot

        check_destination(plot)
    with progress_bar() as progress:
        scripts = load_scripts(paths, config, model, progress, "Replaying", baseline, recorded=recorded)
        comparisons = [compare(script, Stubble(script.transcript, config)) for script in scripts]
    if as_json:
        print(json.dumps(_summary(comparisons), indent=2))
    else:
        show_comparison(comparisons)
    if plot:
        costliest = max(comparisons, key=lambda each: each.without_stubble.input_cost_usd)
        save_plot(costliest, config.bands, plot)
        if not as_json:
            shown = costliest.name
            if len(comparisons) > 1:
                shown += ", the costliest"
            say(one_line(f"{plot} shows {shown}."))


def _summary(comparisons: "Sequence[Comparison]") -> dict[str, Any]:
    transcripts = [_described(each) for each in comparisons]
    return {"simulated": True, **_sides(comparisons), "transcripts": transcripts}


def _described(comparison: "Comparison") -> dict[str, Any]:
    baseline = None
    if comparison.baseline:
        baseline = {"caching": comparison.baseline.caching, "reason": comparison.baseline.reason}
    return {
        "name": comparison.name,
        "models": comparison.models,
        "budget": comparison.budget,
        "baseline": baseline,
        "compacts_at": comparison.baseline and comparison.baseline.compacts_at,
        **_sides([comparison]),
    }


def _sides(comparisons: "Sequence[Comparison]") -> dict[str, Any]:
    from stubble.replay import Totals

    sides: dict[str, Any] = {}
    for side in ("without_stubble", "with_stubble", "without_stubble_5m", "paid"):
        totals = Totals.across(getattr(each, side) for each in comparisons)
        if totals.calls:
            sides[side] = asdict(totals)
        else:  # Not every transcript records what was paid.
            sides[side] = None
    return sides
