"""Stubs and previews keep the names that only their result held."""

import pytest

from offload import estimate_tokens
from stubble import Config
from tests.host import Host
from tests.loop import lines_of

NAMES = ["depot/routes/night_plan.yaml", "ORD-58213-KX", "https://depot.example/track/77", "reweigh_parcel"]


def result_with(names, tokens=3000):
    """The names are in the middle, where neither an excerpt nor a stub's fragments reach."""
    return "\n".join([lines_of(tokens / 2, "early"), *(f"see {name}" for name in names), lines_of(tokens / 2, "late")])


def names_in(shown):
    lines = [line for line in shown.split("\n") if line.startswith("Names in it:")]
    return lines[0].split()[3:] if lines else []


def replaced(how, format, results, task="Fix the failing build.", **settings):
    """What the model sees of each result once it has been offloaded or masked."""
    masking = {"bands": {"lookup": 0.01}, "keep": 0, "spare": 0, "clear_at_least": 0, "skip_repeats": False}
    config = Config(**masking, **settings) if how == "masked" else Config(offload_over=2000, **settings)
    host = Host(config.replace(mode="off"), format)
    host.rewrite_history([])
    host.say(task)
    for n, result in enumerate(results):
        host.use("Grep", {"pattern": f"parcel {n}"}, result)
    host.use("Bash", {"command": "true"}, "ok")
    host.config = config
    host.rewrite_history(host.history)
    host.restart()
    host.ask()
    assert all(f"| {how}, ref=" in shown for shown in host.seen[:-1])
    return host.seen[:-1]


either_way = pytest.mark.parametrize("how", ["offloaded", "masked"])


@either_way
def test_names_are_kept_unless_the_prompt_holds_them(how, format):
    [shown] = replaced(how, format, [result_with(NAMES)], task=f"Find out why {NAMES[1]} is late.")
    assert sorted(names_in(shown)) == sorted({*NAMES} - {NAMES[1]})


@either_way
def test_a_name_that_two_results_hold_is_kept_once(how):
    shown = replaced(how, "anthropic", [result_with(NAMES[:3]), result_with(NAMES[1:])])
    assert sorted(name for each in shown for name in names_in(each)) == sorted(NAMES)


@either_way
@pytest.mark.parametrize("allowance", [0, 60, 200])
def test_names_stay_within_their_allowance(how, allowance):
    [shown] = replaced(
        how, "openai-chat", [result_with(f"depot/bay_{n}/manifest.csv" for n in range(90))], keep_names=allowance
    )
    assert allowance / 2 <= estimate_tokens(" ".join(names_in(shown))) <= allowance


def test_a_stub_without_fragments_has_its_names():
    host = Host(Config(budget=30_000, keep_names=400))
    host.use("Grep", {"pattern": "parcel"}, result_with(NAMES))
    for _ in range(4):
        host.read(100)
    host.clock.advance(4000)
    host.ask()
    assert "early line 1 " not in host.seen[0]
    assert sorted(names_in(host.seen[0])) == sorted(NAMES)
