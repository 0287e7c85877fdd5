import dataclasses

import pytest

from cachestake import CacheHint, Layout, plan_hints


def places(hints):
    return [(hint.reason, hint.section, hint.index, hint.tokens) for hint in hints]


def test_hints_come_best_first_each_with_the_size_of_its_prefix():
    layout = Layout(100, 900, ends=[1100, 1200, 1300, 1400, 9000, 9100, 9200], turn_start=2, previous=5, settled=0)
    hints = plan_hints(layout, "1h")
    assert places(hints) == [
        ("tail", "messages", 6, 9200),
        ("previous", "messages", 5, 9100),
        ("system", "system", 0, 1000),
        ("settled", "messages", 0, 1100),
        ("turn", "messages", 1, 1200),
        ("large", "messages", 4, 9000),
        ("tools", "tools", 0, 100),
    ]
    assert [hint.rank for hint in hints] == list(range(7))
    assert {hint.ttl for hint in hints} == {"1h"}


def test_without_a_system_prompt_the_tools_take_its_rank():
    hints = plan_hints(Layout(2000, 0, ends=[2100, 2200, 2300], turn_start=2))
    assert [hint.reason for hint in hints] == ["tail", "tools", "turn"]


def test_a_large_message_of_an_earlier_turn_gets_no_hint():
    hints = plan_hints(Layout(0, 0, ends=[9000, 9100, 9200, 9300], turn_start=2))
    assert [hint.reason for hint in hints] == ["tail", "turn"]


def test_an_empty_prompt_gets_no_hints():
    assert plan_hints(Layout(0, 0, ends=[])) == []


def test_a_hint_is_a_frozen_value():
    with pytest.raises(dataclasses.FrozenInstanceError):
        CacheHint("system").rank = 1
