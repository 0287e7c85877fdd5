import pytest

from offload import Output, UnknownReference
from offload.references import cite, cited_in, defuse_in_code, defuse_unknown, is_stub_or_note, parse_reference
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


def test_each_cited_reference_is_found_once_and_in_order():
    assert cited_in(f"{cite('b2')}, then [{cite('a1')}], {cite('b2')} again and ref\\=c3") == ["b2", "a1"]


def test_only_known_references_stay_citations():
    text = r"ref=a1 ref=b2 ref\=a1 REF=a1 ref=a1f"
    assert defuse_unknown(text, {"a1"}) == r"ref=a1 ref\=b2 ref=a1 REF\=a1 ref\=a1f"


def test_code_keeps_what_cannot_pass_for_a_reference():
    assert defuse_in_code("href=url REF=3F9A1C07B2E4") == r"href=url REF\=3F9A1C07B2E4"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("[Bash: 'ls', 3 lines | masked, ref=3f9a1c07b2e4]\na.py", True),
        ("[12 earlier messages were removed | full text: ref=3f9a1c07b2e4]", True),
        ("[Output: 900 lines, 50000 characters | offloaded, ref=3f9a1c07b2e4]", False),
        ("It said [Bash | masked, ref=3f9a1c07b2e4]", False),
        ("[Bash\n | masked, ref=3f9a1c07b2e4]", False),
    ],
)
def test_a_stub_or_note_is_known_by_its_first_line(text, expected):
    assert is_stub_or_note(text) is expected


def test_the_retrieval_tool_is_known_under_a_hosts_prefix():
    assert all(map(is_retrieval_tool, ["read_output", "mcp__x__read_output", "stubble.Read_Output"]))
    assert not any(map(is_retrieval_tool, ["thread_output", "read_outputs", "Read"]))
