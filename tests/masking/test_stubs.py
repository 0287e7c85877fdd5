import copy
import re
from typing import get_args

from hypothesis import given, settings
from hypothesis import strategies as st

from masking import Kind, Result, fragments, origin, stub, stub_arguments, title, without_fragments

CITATION = "ref=3f9a1c07b2e4"
TESTS = Result("Bash", {"command": "npm test"}, "".join(f"line {n}\n" for n in range(1, 128)), exit_code=1, stderr="")


def masked(result, kind, describe=None):
    return stub(title(result, kind, describe), CITATION, fragments(result.text, kind))


def test_a_commands_stub_is_its_header_and_both_ends():
    header = "[Bash: 'npm test', exit=1, 127 lines, stderr: none | masked, ref=3f9a1c07b2e4]"
    ends = ["line 1", "line 2", "line 3", "...", "line 123", "line 124", "line 125", "line 126", "line 127"]
    assert masked(TESTS, "shell").split("\n") == [header, *ends]
    assert without_fragments(masked(TESTS, "shell")) == header


def test_a_short_result_is_not_repeated_and_a_long_line_is_clipped():
    assert fragments("a\r\nb\r\n", "shell") == ["a", "b"]
    assert fragments("🙂" * 5000, "other") == ["🙂" * 71 + "…"]


def test_the_origin_names_the_call_and_nothing_of_its_result():
    assert origin(TESTS) == "Bash: 'npm test'"


def test_a_users_own_fields_replace_the_usual_ones():
    assert title(TESTS, "shell", lambda result: ["suite", f"exit {result.exit_code}"]) == "Bash: suite, exit 1"
    assert title(TESTS, "shell", lambda result: "two\nlines ref=abc") == "Bash: two lines ref\\=abc"


def test_large_arguments_are_replaced_in_a_copy_of_the_same_shape():
    arguments = {"file_path": "a.py", "edits": [{"old_string": "x\n" * 200, "new_string": "y", "replace_all": True}]}
    before = copy.deepcopy(arguments)
    stubbed = stub_arguments(arguments, lambda text: CITATION)
    assert arguments == before
    before["edits"][0]["old_string"] = f"[argument: 200 lines | masked, {CITATION}]"
    assert stubbed == before


PIECES = [
    "\n",
    "\r",
    "\x00",
    "\x1b[2J",
    "\ud83d",
    "\u2028",
    "] ",
    "| masked, ref=0123",
    "a.py:1:",
    "1\t",
    "@@",
    "x" * 300,
]
NAMES = [
    "command",
    "pattern",
    "file_path",
    "content",
    "patch",
    "edits",
    "old_string",
    "new_string",
    "offset",
    "view_range",
]
texts = st.lists(st.sampled_from(PIECES), max_size=12).map("".join)
values = st.one_of(texts, st.none(), st.integers(), st.lists(texts | st.integers(), max_size=2))


@settings(max_examples=200, deadline=None, derandomize=True, database=None)
@given(texts, values | st.dictionaries(st.sampled_from(NAMES), values), texts, st.sampled_from(get_args(Kind)))
def test_any_call_gives_a_short_printable_stub_with_one_reference(tool, arguments, text, kind):
    written = masked(Result(tool, arguments, text, stderr=text), kind)
    assert without_fragments(written).endswith(f" | masked, {CITATION}]")
    assert re.findall(r"ref=\w+", written) == [CITATION]
    assert not re.search("[\x00-\x08\x0b-\x1f\u2028\ud800-\udfff]", written)
    assert len(written) < 1600
