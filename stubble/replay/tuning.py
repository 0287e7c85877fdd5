"""Searching for the settings that give the lowest bill without more re-reads than are allowed."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass
from itertools import pairwise, product
from typing import Any, NamedTuple

from masking import Bands
from stubble.config import PRESETS, Config
from stubble.replay.outcome import Totals
from stubble.replay.readers.recorder import SECONDS_A_CALL
from stubble.replay.script import Script

_BAND_SHIFTS = (-0.4, -0.2, 0.15)
_CLEAR_AT_LEAST = (None, 0.2, 0.4)
_CAREFUL_READS = PRESETS["careful"]["offload_reads_over"]
_THRESHOLDS = ((2000, 0), (2000, 6000), (4000, 0), (8000, 0), (8000, _CAREFUL_READS), (16_000, 0))
_TTLS = ("auto", "5m", "1h")
_NAME_ALLOWANCES = (0, 200)
_COMBINATIONS_TRIED = 5
_HELD_OUT_EVERY = 3


class Thresholds(NamedTuple):
    """They are searched as one, since the second does nothing unless the first is lower."""

    offload_over: int
    offload_reads_over: int


class Settings(NamedTuple):
    """The part of a `Config` that is searched."""

    bands: Bands
    clear_at_least: float | None
    thresholds: Thresholds
    ttl: str
    skip_repeats: bool
    keep_names: int
    keep_files: bool

    @classmethod
    def of(cls, config: Config) -> "Settings":
        thresholds = Thresholds(config.offload_over, config.offload_reads_over)
        plain = {name: getattr(config, name) for name in cls._fields if name != "thresholds"}
        return cls(thresholds=thresholds, **plain)

    def as_table(self) -> dict[str, Any]:
        """Under the names that `Config` and its file have."""
        table = {**self._asdict(), **self.thresholds._asdict(), "bands": asdict(self.bands)}
        del table["thresholds"]
        return table


Trials = dict[Settings, Totals]
Measure = Callable[[str, Sequence[Script], Sequence[Config | None]], list[Totals]]
"""Given a stage's name, totals over the scripts for each config. None stands for the baseline, without stubble."""


@dataclass(frozen=True)
class Results:
    """What was tried on one set of transcripts."""

    transcripts: int
    without_stubble: Totals
    trials: Trials


@dataclass(frozen=True)
class Tuning:
    """`best` won the search. It is the `choice` unless it did worse than `current` on the held-out transcripts.

    `untimed` counts the transcripts that have no times. If there is one, the cache's lifetime was not searched.
    """

    current: Settings
    best: Settings
    choice: Settings
    reread_limit: float
    searched: Results
    held_out: Results | None
    untimed: int = 0

    def as_table(self) -> dict[str, Any]:
        """The settings to save."""
        table = self.choice.as_table()
        if self.untimed:
            del table["ttl"]
        return table


def tune(scripts: Sequence[Script], config: Config, measure: Measure, max_rereads: float | None = None) -> Tuning:
    """`max_rereads` is per 100 calls. Unset, it is the rate that the current settings have."""

    def trials(stage: str, on: Sequence[Script], candidates: Iterable[Settings]) -> Results:
        distinct = list(dict.fromkeys(candidates))
        *totals, plain = measure(stage, on, [*(config.replace(**each.as_table()) for each in distinct), None])
        return Results(len(on), plain, dict(zip(distinct, totals, strict=True)))

    searched, held_out = split(scripts)
    current = Settings.of(config)
    values = _values(current)
    untimed = sum(map(_lacks_times, scripts))
    if untimed:  # Nothing ever expires in such a transcript, so the shortest lifetime would always win.
        values["ttl"] = [current.ttl]
    changes = (current._replace(**{name: value}) for name, options in values.items() for value in options)
    results = trials("Changing one setting at a time", searched, [current, *changes])
    limit = max_rereads
    if limit is None:
        limit = results.trials[current].reread_rate
    promising = _promising(values, results.trials, current, limit)
    results.trials.update(trials("Trying combinations", searched, promising).trials)
    best = _best(results.trials, current, limit)
    if not held_out:
        return Tuning(current, best, best, limit, results, None, untimed)
    check = trials("Checking on held-out transcripts", held_out, [current, best])
    # Transcripts differ widely in re-reads, so the allowance carries over as a margin on the current settings.
    allowed = check.trials[current].reread_rate + limit - results.trials[current].reread_rate
    return Tuning(current, best, _best(check.trials, current, max(limit, allowed)), limit, results, check, untimed)


def split(scripts: Sequence[Script]) -> tuple[list[Script], list[Script]]:
    """Those to search on and those to hold out, each with long and short transcripts, the longest first."""
    ranked = sorted(scripts, key=lambda script: -len(script.transcript.calls))
    searched = [each for rank, each in enumerate(ranked) if rank % _HELD_OUT_EVERY != 1]
    held_out = ranked[1::_HELD_OUT_EVERY]
    return searched, held_out


def frontier(trials: Trials) -> list[Settings]:
    """The settings that no other beats on both re-reads and the bill, from the fewest re-reads to the lowest bill."""
    kept = []
    lowest = math.inf
    for settings in sorted(trials, key=lambda each: (trials[each].rereads, trials[each].input_cost_usd)):
        if trials[settings].input_cost_usd < lowest:
            kept.append(settings)
            lowest = trials[settings].input_cost_usd
    return kept


def _lacks_times(script: Script) -> bool:
    """A reader spaces out calls that have no time evenly from 0. A logger may give them all the time of writing."""
    times = [call.at for call in script.transcript.calls]
    gaps = {later - earlier for earlier, later in pairwise(times)}
    return gaps == {0} or (times[0] == 0 and gaps <= {SECONDS_A_CALL})


def _values(current: Settings) -> dict[str, list[Any]]:
    """For each setting its current value, then the others to try. The bands move together, and so keep their order."""
    bands = asdict(current.bands).items()
    shifted = [Bands(**{kind: round(min(1, max(0.1, at + by)), 2) for kind, at in bands}) for by in _BAND_SHIFTS]
    others: dict[str, Sequence[Any]] = {
        "bands": shifted,
        "clear_at_least": _CLEAR_AT_LEAST,
        "thresholds": [Thresholds(*pair) for pair in _THRESHOLDS],
        "ttl": _TTLS,
        "skip_repeats": (True, False),
        "keep_names": _NAME_ALLOWANCES,
        "keep_files": (False, True),
    }
    return {name: list(dict.fromkeys([getattr(current, name), *options])) for name, options in others.items()}


def _promising(values: dict[str, list[Any]], trials: Trials, current: Settings, limit: float) -> list[Settings]:
    """Untried combinations that would be on the frontier if single changes added up, the nearest to the limit first."""
    base = trials[current]
    forecast = Trials()
    for settings in map(Settings._make, product(*values.values())):
        singles = [trials[current._replace(**{name: value})] for name, value in settings._asdict().items()]
        forecast[settings] = Totals(
            calls=base.calls,
            rereads=base.rereads + sum(single.rereads - base.rereads for single in singles),
            input_cost_usd=base.input_cost_usd * math.prod(s.input_cost_usd / base.input_cost_usd for s in singles),
        )
    untried = [settings for settings in frontier(forecast) if settings not in trials]
    return sorted(untried, key=lambda each: abs(forecast[each].reread_rate - limit))[:_COMBINATIONS_TRIED]


def _best(trials: Trials, current: Settings, limit: float) -> Settings:
    """The cheapest within the limit, or else the nearest to it. A tie goes to the current settings, which are first."""
    fitting = [each for each in trials if trials[each].over_budget <= trials[current].over_budget]
    return min(fitting, key=lambda each: (max(limit, trials[each].reread_rate), trials[each].input_cost_usd))
