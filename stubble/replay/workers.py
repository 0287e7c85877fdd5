"""Running many replays at once, on every core."""

import signal
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from itertools import chain
from multiprocessing import get_context

from stubble.config import Config
from stubble.replay.baseline import run_baseline
from stubble.replay.outcome import Totals
from stubble.replay.script import Script
from stubble.replay.simulation import Stubble, simulate
from stubble.replay.tuning import Measure

OnProgress = Callable[[str, int, int], None]
"""Given a stage's name, and how many of its calls are replayed out of how many."""


@contextmanager
def on_all_cores(on_progress: OnProgress) -> Iterator[Measure]:
    # Forking is unsafe beside a progress bar's thread. Ctrl-C is left to the parent, which cancels the rest.
    pool = ProcessPoolExecutor(None, get_context("spawn"), signal.signal, (signal.SIGINT, signal.SIG_IGN))

    def measure(stage: str, scripts: Sequence[Script], configs: Sequence[Config | None]) -> list[Totals]:
        jobs = [[pool.submit(replay_totals, script, config) for config in configs] for script in scripts]
        done = 0
        total = len(configs) * sum(len(script.transcript.calls) for script in scripts)
        on_progress(stage, done, total)
        for job in chain.from_iterable(jobs):
            done += job.result().calls
            on_progress(stage, done, total)
        return [Totals.across(job.result() for job in column) for column in zip(*jobs, strict=True)]

    try:
        yield measure
    finally:
        pool.shutdown(cancel_futures=True)


def replay_totals(script: Script, config: Config | None) -> Totals:
    if config is None:
        return Totals.of(run_baseline(script).steps, script.budget)
    return Totals.of(simulate(script, Stubble(script.transcript, config)), script.budget)
