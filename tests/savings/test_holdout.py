"""Comparing the conversations with stubble and those held out."""

import random

import pytest

from stubble import Conversation
from stubble.ledger.stored import stored_conversations
from stubble.savings.holdout import FEWEST_IN_A_GROUP, compare_groups, difference
from stubble.savings.stored import priced_calls

REQUEST = {"model": "claude-opus-5-6", "max_tokens": 10, "messages": [{"role": "user", "content": "Hello."}]}


def serve(config, users, tokens_by_mode, at=0):
    """Conversations of one call, whose size the test chooses. Returns how many were held out."""
    conversations = [Conversation(f"user-{number}", config, clock=lambda: at) for number in users]
    for number, conversation in enumerate(conversations):
        conversation.prepare(REQUEST)
        tokens = tokens_by_mode[conversation.mode] + 100 * (number % 5)
        conversation.observe({"usage": {"input_tokens": tokens, "output_tokens": 10}})
    return [conversation.mode for conversation in conversations].count("shadow")


def compared(config):
    return compare_groups(priced_calls(stored_conversations(config), config))


def test_the_groups_real_costs_are_compared_once_both_are_large_enough(config):
    config, sizes = config.replace(holdout=0.5), {"on": 6000, "shadow": 10_000}
    held_out = serve(config, range(10), sizes)
    assert f"{held_out} held out. That is too few to compare" in str(compared(config))

    held_out += serve(config, range(10, 56), sizes)
    holdout = compared(config)
    cost, calls, _ = holdout.differences
    assert (holdout.on, holdout.held_out) == (56 - held_out, held_out)
    assert cost.low < 6200 / 10_200 - 1 < cost.high < 0
    assert (str(cost).endswith("lower"), str(calls).endswith("no clear difference")) == (True, True)


def test_only_conversations_drawn_under_the_latest_share_are_compared(config):
    sizes = {"on": 1000, "shadow": 1000}
    serve(config, range(2), sizes)
    serve(config.replace(mode="shadow", holdout=0.5), range(2, 4), sizes)
    assert compared(config) is None
    serve(config.replace(holdout=0.9), range(4, 6), sizes, at=1)
    serve(config.replace(holdout=0.5), range(6, 9), sizes, at=2)
    holdout = compared(config)
    assert (holdout.share, holdout.on + holdout.held_out) == (0.5, 3)


@pytest.mark.parametrize("held_out", [FEWEST_IN_A_GROUP, 100])
def test_the_interval_holds_the_true_change_about_as_often_as_it_says(held_out):
    draw = random.Random(1).lognormvariate

    def holds():
        found = difference("cost", [0.7 * draw(0, 1) for _ in range(100)], [draw(0, 1) for _ in range(held_out)])
        return found.low <= -0.3 <= found.high

    assert 0.9 <= sum(holds() for _ in range(400)) / 400 <= 0.99
