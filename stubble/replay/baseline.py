"""What stubble is compared with: the whole history, cached as the user's own agent would have cached it."""

from cachestake import TTL_SECONDS, Ttl
from stubble.replay.outcome import Baseline, Comparison
from stubble.replay.script import Script
from stubble.replay.simulation import Middleware, WholeHistory, simulate
from stubble.replay.transcript import Transcript


def compare(script: Script, middleware: Middleware) -> Comparison:
    baseline = run_baseline(script)
    steps = simulate(script, middleware)
    models = tuple(script.facts)
    return Comparison(script.transcript.name, script.budget, models, baseline.steps, steps, baseline, script.paid)


def run_baseline(script: Script) -> Baseline:
    at_5m = simulate(script, WholeHistory("5m"))
    if all(facts.family != "claude" for facts in script.facts.values()):
        return Baseline("automatic", "provider", at_5m, at_5m)
    if script.baseline == "none":
        return Baseline("none", "asked", simulate(script, WholeHistory(None)), at_5m)
    runs = {"5m": at_5m, "1h": simulate(script, WholeHistory("1h"))}
    if script.baseline in TTL_SECONDS:
        return Baseline(script.baseline, "asked", runs[script.baseline], at_5m)
    if script.baseline == "recorded" and (recorded := _recorded_ttl(script.transcript)):
        return Baseline(recorded, "recorded", runs[recorded], at_5m)
    cheaper = min(runs, key=lambda ttl: sum(step.bill.dollars for step in runs[ttl]))
    return Baseline(cheaper, "cheaper", runs[cheaper], at_5m)


def _recorded_ttl(transcript: Transcript) -> Ttl | None:
    """The lifetime that most cache writes had. Without such usage, it is the one that the request's markers ask for."""
    lifetimes = []
    for call in transcript.calls:
        use = call.recorded_cache
        if use and use.written and use.written_1h is not None:
            lifetimes.append("1h" if use.written_1h else "5m")
    if not lifetimes:
        return transcript.marked_ttl
    if lifetimes.count("1h") > lifetimes.count("5m"):
        return "1h"
    return "5m"
