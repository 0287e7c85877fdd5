import pytest

from cachestake import unmarked
from cachestake.adapters.blocks import has_marker

MARKER = {"cache_control": {"type": "ephemeral"}}


@pytest.mark.parametrize(
    ("site", "is_marked"),
    [
        ({"content": "plain text"}, False),
        ({"content": "plain text", **MARKER}, True),
        ({"content": [{"type": "tool_result", "content": [{"type": "text", "text": "ok", **MARKER}]}]}, True),
        ({"content": [{"text": "ok"}, {"cachePoint": {"type": "default"}}]}, True),
        ({"output": [{"type": "input_text", "text": "ok", "prompt_cache_breakpoint": {"mode": "explicit"}}]}, True),
        ({"tool_calls": [{"id": "call_1", **MARKER}]}, True),
        ({"content": [{"type": "tool_addition", "tool": {"definition": {"name": "grep", **MARKER}}}]}, True),
        ({"content": [{"type": "tool_use", "input": MARKER}]}, False),
        ({"content": ["loose text", {"type": "text", "text": "ok", "cache_control": None}]}, False),
    ],
)
def test_has_marker_finds_exactly_what_unmarked_takes_out(site, is_marked):
    assert has_marker(site) is is_marked
    assert (unmarked(site) != site) is is_marked
