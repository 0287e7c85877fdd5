import pytest

from offload import Output, UnknownReference
from offload.output import parse_reference
from offload.tool_name import is_retrieval_tool
from tests.offload.stores import folder_store


@pytest.mark.parametrize(
    "typed",
    [
        "3f9a1c07b2e4",
        "ref=3f9a1c07b2e4",
        " REF = 3F9A1C07B2E4\n",
        "ref: 3f9a 1c07 b2e4",
        "reference 3f9a1c07b2e4.",
        "`ref=3f9a1c07b2e4`",
        'ref="3f9a1c07b2e4"',
        "ref=<3f9a1c07b2e4>",
        "ref=3f9a1c07b2e4]",
        "[Bash: 'ls', 3 lines | masked, ref=3f9a1c07b2e4]",
        "/tmp/stubble-1000/c-0123456789abcdef0123/3f9a1c07b2e4.txt",
    ],
)
def test_a_reference_is_taken_as_a_model_types_it(typed):
    assert parse_reference(typed) == "3f9a1c07b2e4"


@pytest.mark.parametrize(
    "typed", ["", "ref=", "../outside", "../../outside.txt", "index/cache.db", "meta", "\x00\ud800", "a" * 100_000]
)
def test_anything_else_is_unknown_and_gets_a_short_message(directory, tmp_path, typed):
    for name in ("outside", "outside.txt"):
        (tmp_path / name).write_text("secret")
    store = folder_store(directory)
    store.put(Output("inside"))
    with pytest.raises(UnknownReference, match="Copy the id") as raised:
        store.get(typed)
    assert len(str(raised.value).encode()) < 300


def test_a_reference_depends_only_on_the_content():
    assert Output("text", "Bash").ref == Output("text", "Read").ref != Output("text\n").ref


def test_the_retrieval_tool_is_known_under_a_hosts_prefix():
    assert all(map(is_retrieval_tool, ["read_output", "mcp__x__read_output", "stubble.Read_Output"]))
    assert not any(map(is_retrieval_tool, ["thread_output", "read_outputs", "Read"]))
