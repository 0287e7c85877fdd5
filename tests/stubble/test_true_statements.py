"""No stub, pointer or note states what the history does not show."""

import re

import pytest

from stubble import Conversation
from tests.loop import Loop, lines_of, reachable_text, refs_in
from tests.steering import COUNTER, REJECTED, Steered

FLAGLESS = ["openai-chat", "openai-responses"]
FILE = {"file_path": "/shop/src/till.py"}
EDIT = {**FILE, "old_string": "till line 2 ", "new_string": "till row 2 "}
UPDATED = "The file /shop/src/till.py has been updated successfully."
PATCH = (
    f"*** Begin Patch\n*** Update File: src/till.py\n@@\n-a\n+b\n*** Add File: src/shelf.py\n+{'c' * 400}\n"
    "*** End Patch"
)


@pytest.fixture
def careful(small):
    """It masks for as long as it can."""
    return small.replace(preset="careful", spare=0)


def header(stub):
    return stub.partition("\n")[0]


def numbered(lines, first=1):
    return "\n".join(f"{n}\t{line}" for n, line in enumerate(lines, first))


@pytest.mark.parametrize("format", FLAGLESS)
@pytest.mark.parametrize(
    "answer", ["Not now, we are in a freeze.", "EACCES: permission denied", "Queued for review.", "OK, but it failed."]
)
def test_without_a_flag_the_note_says_what_the_tool_answered(small, format, answer):
    loop = Steered(small, format)
    loop.use("Write", {**FILE, "content": "price = 250\n"}, answer)
    loop.cut()
    assert answer in loop.note
    assert not re.search(r"price = 250|\+1 line|files that it changed", loop.note)


def test_a_write_is_called_written_only_if_it_was(small, format):
    loop = Steered(small, format)
    loop.fail("Write", {"file_path": "refused.py", "content": "a = 'refused'"}, REJECTED + "No.")
    loop.fail("Write", {"file_path": "failed.py", "content": "a = 'failed'"}, "Error: the disk is full")
    loop.use("Write", {"file_path": "done.py", "content": "a = 'done'"}, "File created successfully at: done.py")
    loop.cut()
    assert "'refused.py', refused by the user" in loop.note
    assert "'failed.py', failed" in loop.note
    assert re.findall(r"a = '(\w+)'", loop.note) == ["done"]
    assert re.findall(r"(?m)^\+ (.*)", loop.note) == ["done.py"]


@pytest.mark.parametrize(
    "output",
    ["Payment rejected by user", "Denied by user policy 7", "Exit code: 0\nOutput:\npatch rejected by user"],
)
def test_a_command_that_prints_such_words_was_not_refused(small, format, output):
    loop = Steered(small, format)
    loop.run("./report", f"{output}\n{lines_of(300)}")
    loop.cut()
    assert "'./report'" in loop.note
    assert "refused by the user" not in loop.note


@pytest.mark.parametrize("feed_back", [False, True])
@pytest.mark.parametrize("tokens", [900, 12_000])
@pytest.mark.parametrize(
    "frame",
    [
        "{}\n\n" + COUNTER,
        "{}\nShell cwd was reset to /shop",
        "Chunk ID: b2\nWall time: 0.1 seconds\nProcess exited with code 1\nOriginal token count: 9\nOutput:\n{}\n",
        "<untrusted_context>\nOutput: {}\nExit Code: 1\nProcess Group PGID: 7\n</untrusted_context>",
    ],
    ids=["counter", "cwd", "Codex", "Gemini CLI"],
)
def test_a_command_keeps_its_last_line(careful, frame, tokens, feed_back):
    loop, verdict = Steered(careful, feed_back=feed_back), "== 2 failed, 41 passed in 3.10s =="
    loop.run("pytest", frame.format(f"{lines_of(tokens, 'test')}\n{verdict}"))
    loop.until(lambda: "| masked" in loop.seen[0], loop.work)
    assert verdict in loop.seen[0]
    loop.cut()
    assert re.search(f"'pytest'.*{verdict}", loop.note)


def test_a_patch_names_its_files(small, format):
    loop = Steered(small, format)
    loop.use("apply_patch", {"input": PATCH}, "Success. Updated the following files:")
    loop.cut()
    assert "apply_patch: 'src/till.py', 'src/shelf.py'" in loop.note


def test_a_patch_that_is_too_large_to_stay_names_its_files(small):
    loop = Steered(small)
    loop.use("apply_patch", {"input": PATCH.replace("c" * 400, lines_of(40_000))}, "Done!")
    loop.ask()
    assert re.search(r"\[argument: .*'src/till.py', 'src/shelf.py' \| masked", loop.sent)


READS = {"tool": ("Read", FILE), "command": ("Bash", {"command": "cat src/till.py"})}
EDITS = {
    "edit": (lambda loop: loop.use("Edit", EDIT, UPDATED), True),
    "patch": (lambda loop: loop.use("apply_patch", {"input": PATCH}, "Success. Updated the following files:"), True),
    "refused": (lambda loop: loop.fail("Edit", EDIT, REJECTED + "No."), False),
    "failed": (lambda loop: loop.fail("Edit", EDIT, "<tool_use_error>String not found</tool_use_error>"), False),
    "namesake": (lambda loop: loop.use("Edit", EDIT | {"file_path": "/shop/tests/till.py"}, UPDATED), False),
}


@pytest.mark.parametrize("read", READS)
@pytest.mark.parametrize("edit", EDITS)
def test_a_stub_and_its_read_back_say_whether_the_file_was_edited_since(careful, read, edit):
    loop, (make_edit, is_edited) = Steered(careful), EDITS[edit]
    loop.use(*READS[read], lines_of(1500, "till"))
    make_edit(loop)
    loop.mask("till line 30 ")
    assert ("edited since" in header(loop.seen[0])) == is_edited
    page = loop.conversation.read_output({"ref": refs_in(loop.seen[0])[0]})
    assert ("edited since" in page.lower()) == is_edited


@pytest.mark.parametrize("feed_back", [False, True])
def test_every_read_back_tells_of_an_edit_that_came_after_the_stub(small, format, feed_back):
    loop, text = Loop(small, format, feed_back=feed_back), lines_of(12_000, "till")
    loop.use("Read", FILE, text)
    loop.use("Edit", EDIT, UPDATED)
    loop.ask()
    [ref] = refs_in(loop.seen[0])
    for conversation in (loop.conversation, Conversation("loop", small)):
        for query in ({}, {"grep": "line 2 "}, {"lines": (1, 3)}):
            assert re.search("Edited since.*till.py", conversation.retrieve(ref, **query))
        assert "Edited since" in conversation.read_output({"ref": ref})
        assert conversation.original(ref) == text


def test_a_read_back_by_path_tells_of_the_edit(small, format):
    loop = Loop(small, format, has_tool=False)
    loop.use("Read", FILE, lines_of(12_000, "till"))
    loop.use("Edit", EDIT, UPDATED)
    path = re.search(rf"{re.escape(str(small.directory))}\S+\.txt", loop.seen[0])[0]
    loop.use("Bash", {"command": f"head -3 {path}"}, lines_of(60, "till"))
    for _ in range(2):
        loop.read(50)
        assert re.search("Edited since.*till.py", loop.seen[2])
        loop.restart()


@pytest.mark.parametrize("feed_back", [False, True])
@pytest.mark.parametrize("tokens", [1500, 12_000])
@pytest.mark.parametrize("is_edit_cut", [False, True])
def test_a_read_back_of_what_a_cut_took_tells_of_the_edit(small, feed_back, tokens, is_edit_cut):
    loop = Steered(small, feed_back=feed_back)
    loop.use("Read", FILE, lines_of(tokens, "till"))
    loop.cut()
    loop.use("Edit", EDIT, UPDATED)
    loop.cut(is_edit_cut)
    refs = refs_in(reachable_text(loop.conversation, loop.note))
    pages = [loop.conversation.retrieve(ref, grep="till line 30 ") for ref in refs]
    assert {"edited since" in page.lower() for page in pages if "till line 30 holds" in page} == {True}


def test_the_note_shows_no_text_that_an_edit_has_replaced(small):
    loop = Steered(small)
    loop.use("Write", {**FILE, "content": lines_of(100, "till")}, UPDATED)
    loop.cut()
    loop.use("Edit", EDIT, UPDATED)
    loop.cut()
    assert "till line 1 " in loop.note
    assert "till row 2 " in loop.note
    assert "till line 2 " not in loop.note


ROWS = [f"customer {name} has an order that is still waiting to be sent" for name in "abcdefghijklmnopqrst"]


@pytest.mark.parametrize("separator", ["\t", ": ", " ", ",", "|"])
@pytest.mark.parametrize("step", [1, 7])
def test_rows_with_other_ids_are_not_called_the_same(small, separator, step):
    loop = Steered(small)
    tables = ["\n".join(f"{first + step * n}{separator}{row}" for n, row in enumerate(ROWS)) for first in (101, 501)]
    for number, table in enumerate(tables):
        loop.run(f"psql -f query{number}.sql", table)
    loop.ask()
    assert loop.seen == tables


@pytest.mark.parametrize(
    ("call", "is_pointed_at"),
    [
        (("Read", FILE), True),
        (("Read", {**FILE, "offset": 1, "limit": 20}), False),
        (("read_file", {**FILE, "start_line": 1, "end_line": 20}), False),
        (("Bash", {"command": "sed -n 1,20p src/till.py"}), False),
        (("Bash", {"command": "nl -ba src/till.py | sed -n '1,20p'"}), False),
    ],
)
def test_a_short_ranged_read_comes_as_it_is(small, call, is_pointed_at):
    loop = Steered(small)
    loop.use("Read", FILE, numbered(ROWS))
    loop.use(*call, numbered(ROWS))
    loop.ask()
    assert (loop.seen[1] != numbered(ROWS)) == is_pointed_at


def test_no_pointer_leads_into_an_argument(small):
    loop = Steered(small)
    loop.use("Write", {**FILE, "content": "\n".join(ROWS)}, UPDATED)
    loop.use("Read", FILE, numbered(ROWS))
    loop.ask()
    assert loop.seen[1] == numbered(ROWS)


def test_nothing_advises_repeating_a_call_whose_output_is_gone(small):
    conversation = Conversation("hook", small.replace(max_files=1))
    previews = [
        conversation.on_tool_result("Bash", {"command": f"./charge-card {n}"}, lines_of(20_000, f"receipt{n}"))
        for n in range(2)
    ]
    answer = conversation.read_output({"ref": refs_in(previews[0])[0]})
    assert "evicted" in answer
    assert "./charge-card 0" in answer
    for text in (answer, conversation.read_output({"ref": "0123456789ab"}), previews[0]):
        assert not re.search(r"(?i)\b(re-?run|repeat|(run|make|call)\b[^.]* again)", text), text


@pytest.mark.parametrize(
    ("content", "warns"),
    [
        ("[argument: 120 lines | masked, ref=3f9a1c07b2e4]", True),
        ("[Read: 'a.py', 12 lines | masked, ref=3f9a1c07b2e4]", True),
        ("import os\n[argument: 120 lines | masked, ref=3f9a1c07b2e4]\n", True),
        ("a\n[Lines 2-9 are the same as lines 2-9 in the earlier result of Read | repeated, ref=3f9a1c07b2e4]", True),
        ("[argument: see below]", False),
        ("Faces are masked, ref=page 3.", False),
    ],
)
def test_a_placeholder_as_an_argument_brings_a_warning(small, format, content, warns):
    loop = Steered(small, format)
    loop.use("Write", {**FILE, "content": content}, UPDATED)
    assert any("placeholder" in warning for warning in loop.work(50).warnings) == warns
    loop.restart()
    assert not loop.work(50).warnings
    assert loop.seen[0].startswith(UPDATED)
    assert ("placeholder" in loop.seen[0]) == warns


def test_a_command_that_the_model_launched_is_not_passed_off_as_the_user_s_message(small):
    loop = Steered(small)
    loop.use("Skill", {"skill": "review"}, "Launching skill: review")
    loop.history[-1]["content"].append({"type": "text", "text": "# Review the branch"})
    loop.cut()
    assert "The client gave these instructions:\n```\n# Review the branch" in loop.note
