"""No pattern can cost the agent's own process much time or memory."""

import subprocess
import sys
import tracemalloc

import pytest

from offload.query import BadQuery
from offload.search import search

TEXT = "first \ud83d line\n" + "é needle " * 200 + "\nlast needle\n"


def hits(pattern, text=TEXT, start=0):
    return list(search(text, pattern, start, len(text), 1))


@pytest.mark.parametrize("start", [0, 500])
def test_a_pattern_that_runs_in_a_child_finds_the_same_hits(start):
    assert hits("(?:needle)+", start=start) == hits("needle", start=start) != []


@pytest.mark.parametrize(
    "pattern",
    [
        "(" * 30 + "x" + ")+" * 30,
        "(?x) b{9 999 999}",
        r"(?fi)[\w.]{900000}",
        "(?R)",
        "(|(?1)x)(?0)",
    ],
    ids=lambda pattern: pattern[-12:],
)
def test_a_costly_pattern_is_stopped_outside_this_process(pattern):
    tracemalloc.start()
    try:
        with pytest.raises(BadQuery, match=r"too large|too long"):
            hits(pattern)
        assert tracemalloc.get_traced_memory()[1] < 5_000_000
    finally:
        tracemalloc.stop()


def test_the_child_ends_when_the_reader_has_had_enough(monkeypatch):
    children, popen = [], subprocess.Popen
    monkeypatch.setattr(subprocess, "Popen", lambda *a, **k: children.append(popen(*a, **k)) or children[-1])
    text = "ab\n" * 200_000
    assert next(search(text, "(ab)+", 0, len(text), 0)).number == 1
    assert [child.returncode is not None for child in children] == [True]


def test_ordinary_patterns_need_no_child(monkeypatch):
    monkeypatch.setattr(sys, "executable", "/no/such/python")
    assert len(hits(r"(?i)^(FIRST|last)\b.*\w{2,6}(?:, \{\"x)?$")) == 2
    with pytest.raises(BadQuery, match="without repeated groups"):
        hits("(needle)+")
