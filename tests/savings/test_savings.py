"""`Conversation.savings()`, beside what the strict fakes really bill."""

import pytest

from stubble import Conversation, Savings
from tests.loop import FORMATS, Loop


@pytest.mark.parametrize("format", FORMATS)
def test_every_observed_call_is_counted_and_survives_a_restart(config, format):
    loop = Loop(config, format)
    for tokens in (500, 30_000, 500):
        loop.read(tokens)
    savings = Conversation("loop", config).savings()
    assert savings == loop.conversation.savings()
    assert savings.calls == 3
    assert savings.spent_tokens == sum(request.tokens for request in loop.fake.requests)
    assert 0 < savings.spent_usd < savings.baseline_usd


def test_savings_add_up(config):
    loop = Loop(config)
    loop.read()
    one = loop.conversation.savings()
    assert sum([one, one]) == one + one + Savings()
    assert (one + one).calls == 2
    assert (one + one).spent_usd == 2 * one.spent_usd
