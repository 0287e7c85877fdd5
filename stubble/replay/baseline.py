"""What stubble is compared with: the whole history, cached as the user's own agent would have cached it."""

from functools import cache

from cachestake import TTL_SECONDS, Ttl
from stubble.replay.outcome import Baseline, Comparison, Reason, Step
from stubble.replay.script import Script
from stubble.replay.simulation import Middleware, WholeHistory, simulate
from stubble.replay.transcript import Transcript


def compare(script: Script, middleware: Middleware) -> Comparison:
    baseline = run_baseline(script)
    steps = simulate(script, middleware)
    models = tuple(script.facts)
    return Comparison(script.transcript.name, script.budget, models, baseline.steps, steps, baseline, script.paid)


def run_baseline(script: Script) -> Baseline:
    @cache
    def run(ttl: Ttl | None) -> list[Step]:
        return simulate(script, WholeHistory(ttl, marks_system=bool(script.compacts_at)))

    def baseline(caching: str, reason: Reason, ttl: Ttl | None) -> Baseline:
        return Baseline(caching, reason, run(ttl), run("5m"), script.compacts_at)

    if all(facts.family != "claude" for facts in script.facts.values()):
        return baseline("automatic", "provider", "5m")
    if script.baseline == "none":
        return baseline("none", "asked", None)
    if script.baseline in TTL_SECONDS:
        return baseline(script.baseline, "asked", script.baseline)
    if script.baseline == "recorded" and (recorded := _recorded_ttl(script.transcript)):
        return baseline(recorded, "recorded", recorded)
    cheaper = min(TTL_SECONDS, key=lambda ttl: sum(step.bill.dollars for step in run(ttl)))
    return baseline(cheaper, "cheaper", cheaper)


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
