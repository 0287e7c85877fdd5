"""A program written against a released version keeps working. `public_surface.txt` lists what was released."""

import pytest

from tests.stubble.public_surface import breaks, current_surface, read_snapshot

RELEASED = {"f": "(a, b=..., *, c=..., d=...)"}


def test_everything_that_was_released_can_still_be_used():
    released = read_snapshot()
    assert "stubble:Conversation.prepare" in released
    assert not (broken := breaks(released, current_surface(released))), "\n".join(broken)


@pytest.mark.parametrize(
    "current",
    [
        pytest.param({"g": RELEASED["f"]}, id="function renamed"),
        pytest.param({"f": ""}, id="no longer callable"),
        pytest.param({"f": "(a, b=..., *, c=...)"}, id="parameter removed"),
        pytest.param({"f": "(z, b=..., *, c=..., d=...)"}, id="parameter renamed"),
        pytest.param({"f": "(b=..., a=..., *, c=..., d=...)"}, id="parameters reordered"),
        pytest.param({"f": "(a, z=..., b=..., *, c=..., d=...)"}, id="parameter pushed along"),
        pytest.param({"f": "(a, *, b=..., c=..., d=...)"}, id="parameter made keyword-only"),
        pytest.param({"f": "(a, b, *, c=..., d=...)"}, id="default removed"),
        pytest.param({"f": "(a, b=..., *, c=..., d=..., z)"}, id="required parameter added"),
    ],
)
def test_a_breaking_change_is_noticed(current):
    assert breaks(RELEASED, current)


def test_additions_are_allowed():
    assert not breaks(RELEASED, {"f": "(a=..., b=..., y=..., *, c=..., z=..., d=..., **more)", "g": "(a)"})
