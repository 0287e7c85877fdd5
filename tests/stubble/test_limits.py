import pytest

from stubble.formats.neutral import Envelope
from stubble.models import model_facts
from stubble.prompt.room import NO_LIMIT, limits


@pytest.mark.parametrize(
    ("model", "budget", "max_output", "learned", "expected"),
    [
        ("claude-opus-5-6", None, 4000, None, (200_000, 996_000)),
        ("claude-opus-5-6", 50_000, 4000, None, (50_000, 50_000)),
        ("claude-haiku-4-5", None, 64_000, None, (136_000, 136_000)),
        ("claude-haiku-4-5", 500_000, 4000, None, (196_000, 196_000)),
        ("gpt-5", None, 4000, None, (200_000, 272_000)),
        ("unlisted", 500_000, 4000, None, (500_000, 500_000)),
        ("unlisted", 500_000, 4000, 32_000, (28_000, 28_000)),
        ("gpt-7", None, 128_000, None, (64_000, NO_LIMIT)),
    ],
)
def test_the_budget_and_the_hard_limit(config, model, budget, max_output, learned, expected):
    envelope = Envelope(model, [], max_output=max_output)
    assert (
        limits(
            config.replace(budget=budget),
            model_facts(model),
            envelope,
            in_loop=False,
            learned={"window": learned} if learned else {},
        )[:2]
        == expected
    )


@pytest.mark.parametrize(("window", "reserves"), [(1_000_000, [8000, 32_000]), (8000, [500, 2000])])
def test_an_unstated_reserve_follows_the_phase_and_the_window(config, window, reserves):
    facts, envelope = model_facts("own", {"own": {"window": window}}), Envelope("own", [])
    assert [limits(config, facts, envelope, in_loop=in_loop).reserve for in_loop in (True, False)] == reserves
