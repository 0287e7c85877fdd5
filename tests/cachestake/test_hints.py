import dataclasses

import pytest

from cachestake import CacheHint, Layout, Pace, plan_hints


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


@pytest.mark.parametrize(("size", "reasons"), [(4000, ["tail", "large"]), (3999, ["tail"])])
def test_a_message_is_large_from_4000_tokens(size, reasons):
    assert [hint.reason for hint in plan_hints(Layout(0, 0, ends=[size, size + 10]))] == reasons


def test_without_a_system_prompt_the_tools_rank_after_the_previous_entry_and_ahead_of_the_rest():
    hints = plan_hints(Layout(2000, 0, ends=[2100, 2200, 2300], previous=1, settled=0))
    assert [hint.reason for hint in hints] == ["tail", "previous", "tools", "settled"]


def test_only_the_tail_skips_the_passing_blocks():
    hints = plan_hints(Layout(0, 900, ends=[1000], passing_blocks=2))
    assert [(hint.reason, hint.skip_blocks) for hint in hints] == [("tail", 2), ("system", 0)]


@pytest.mark.parametrize(("pace", "calls"), [(Pace(), 20), (Pace(0).after(150), 150), (Pace(0).after(149), 0)])
def test_entries_last_an_hour_for_the_first_20_calls_and_for_150_after_a_pause_of_150_seconds(pace, calls):
    ttls = []
    for _ in range(200):
        ttls.append(pace.ttl)
        pace = pace.after(1)
    assert ttls == ["1h"] * calls + ["5m"] * (200 - calls)
