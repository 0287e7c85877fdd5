"""Each rule that is there only to lower the bill, held to the exact calls and sizes that it brings about.

A request is valid with or without these rules, so no other test would notice if one were lost.
"""

import pytest

from tests.fakes import Call
from tests.loop import Loop, lines_of


def edits_of(loop):
    """Each edit as the number of its call, its kind, and the tokens of the prompt that was sent."""
    return [(n, edit.kind, report.tokens) for n, report in enumerate(loop.reports) for edit in report.edits]


def work(loop, calls, *, said, read):
    """Masking can take what the agent reads, but only a cut can take what it says."""
    for _ in range(calls):
        n = len(loop.reports)
        reply = loop.reply([Call("Bash", {"command": f"step {n}"})], lines_of(said, f"said{n}"))
        loop.ask(reply, [lines_of(read, f"result{n}")])
    return loop


def test_a_batch_that_leaves_the_prompt_nearly_full_brings_the_cut_with_it(config):
    loop = work(Loop(config.replace(budget=60_000)), 44, said=1000, read=400)
    assert edits_of(loop) == [(41, "mask", 21_445), (41, "trim", 21_445)]


def test_a_batch_that_leaves_room_brings_no_cut(config):
    loop = work(Loop(config.replace(budget=60_000)), 44, said=400, read=1000)
    assert edits_of(loop) == [(33, "mask", 25_639)]


def test_a_trim_goes_deeper_to_make_room_for_its_recap(config):
    loop = Loop(config.replace(budget=30_000, keep_files=True))
    for n in range(24):
        loop.use("Write", {"file_path": f"{n}.py", "content": lines_of(1200, f"file{n}")}, "Written.")
    assert edits_of(loop) == [(23, "trim", 14_034)]


@pytest.mark.parametrize(("read", "edits"), [(1000, []), (2600, [(23, "mask", 149_712)])])
def test_past_the_default_budget_a_batch_comes_only_if_it_frees_a_fifth(config, read, edits):
    loop = work(Loop(config.replace(clear_at_least=0.99)), 32, said=6000, read=read)
    assert edits_of(loop) == edits
    assert loop.reports[-1].tokens > 200_000


def test_in_a_small_window_a_batch_waits_until_it_is_needed(config):
    loop = work(Loop(config.replace(budget=16_000)), 20, said=20, read=800)
    assert edits_of(loop) == [(17, "mask", 6746)]


def test_a_result_that_its_stub_would_barely_shorten_stays(config):
    loop = Loop(config.replace(budget=30_000, spare=0))
    for tokens in (80, 120, 140, 160):
        loop.use("Read", {"file_path": f"{tokens}.txt"}, lines_of(tokens, f"short{tokens}"))
    loop.read_until_edit()
    assert ["| masked" in shown for shown in loop.seen[:4]] == [False, False, True, True]
