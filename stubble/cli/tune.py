"""`stubble tune`: the settings that suit the user's own transcripts."""

from pathlib import Path
from typing import Annotated

import typer

from stubble.cli.replay_options import Baseline, Budget, CompactsAt, Model, Paths, Preset, Recorded, given

MaxRereads = Annotated[
    float | None,
    typer.Option(min=0, metavar="RATE", help="Re-reads allowed per 100 calls. By default, no more than now."),
]
Output = Annotated[
    Path, typer.Option("--output", "-o", metavar="FILE", help="Where to write. A file already there is backed up.")
]


def tune(
    paths: Paths = None,
    budget: Budget = None,
    model: Model = None,
    preset: Preset = None,
    max_rereads: MaxRereads = None,
    output: Output = Path("stubble.toml"),
    baseline: Baseline = "recorded",
    compacts_at: CompactsAt = None,
    recorded: Recorded = False,
) -> None:
    """Find the settings that suit your transcripts.

    Searches the bands, batch size, offload thresholds, TTL, skip_repeats, keep_names and keep_files for the lowest
    simulated bill, and saves them. It also shows which tools fill the prompt. With no PATH, it finds your own Claude
    Code and Codex transcripts.
    """
    from stubble.cli.replay_display import load_scripts, progress_bar, say
    from stubble.cli.store_options import one_line
    from stubble.cli.tune_display import show_contents, show_tuning
    from stubble.config import Config
    from stubble.replay import tuning
    from stubble.replay.baseline import run_baseline
    from stubble.replay.by_tool import contents_of
    from stubble.replay.saving import check_destination, save_settings
    from stubble.replay.workers import on_all_cores

    options = given(budget=budget, preset=preset)
    # It is not saved, since in a settings file it would override what `stubble run` finds for each model.
    config = Config(**options, **given(compacts_at=compacts_at))
    check_destination(output)
    with progress_bar() as progress:
        scripts = list(load_scripts(paths, config, model, progress, "Reading", baseline, recorded=recorded))
        task = progress.add_task("Starting")

        def advance(stage: str, done: int, total: int) -> None:
            progress.update(task, description=stage, completed=done, total=total)

        with on_all_cores(advance) as measure:
            result = tuning.tune(scripts, config, measure, max_rereads)
    show_contents(contents_of(scripts), config)
    show_tuning(result, [run_baseline(script) for script in scripts])
    backup = save_settings(output, {**options, **result.as_table()})
    notice = f"Wrote {output}."
    if backup:
        notice += f" The earlier file is kept as {backup}."
    say(one_line(notice))
