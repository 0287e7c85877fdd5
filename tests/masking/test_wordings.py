"""The clients' wordings, and texts that only look like them."""

import time

import pytest

from masking import Result, classify
from masking.files import files_edited, files_read, is_same_file, only_looks, reads_a_range
from masking.kept import KEPT_CHARS, parts_of
from masking.outcome import last_line, outcome
from masking.passages import Passage, passages_in, recap_text
from masking.todo import open_items
from tests.steering import COUNTER, REJECTED, mid_turn, reminder, script

REFUSED = "refused by the user"
CODEX = "Chunk ID: b2\nWall time: 0.1 seconds\nProcess exited with code {}\nOriginal token count: 9\nOutput:\n{}"
SCRIPT = "Script {}\nWall time 0.1 seconds\nOutput:\n{}"
DECLINED = r'exec_command failed: CreateProcess { message: "Rejected(\"rejected by user\")" }'
PATCH = "*** Begin Patch\n*** Update File: a/b.py\n@@\n-x\n+y\n*** Delete File: c.py\n*** End Patch"


def bash(command, text=""):
    return Result("Bash", {"command": command}, text)


@pytest.mark.parametrize(
    ("kind", "text", "expected"),
    [
        ("shell", REJECTED + "No.", REFUSED),
        ("shell", DECLINED, REFUSED),
        ("shell", SCRIPT.format("failed", f"Script error:\n{DECLINED}"), REFUSED),
        ("shell", "exec command rejected by user", REFUSED),
        ("edit", "patch rejected by user", REFUSED),
        ("shell", 'Tool "run_shell_command" was canceled by the user.', REFUSED),
        ("shell", "[Operation Cancelled] Reason: User denied execution.", REFUSED),
        ("shell", "The user rejected permission to use this specific tool call.", REFUSED),
        ("other", "User rejected the tool call for `pay` with id 1. The tool was not executed.", REFUSED),
        ("other", "The tool call was denied.", REFUSED),
        ("other", "Tool execution was not approved.", REFUSED),
        ("shell", REJECTED + "Correction to the text above: this call was stopped while running.", "not known"),
        ("edit", "patch rejected: writing outside of the project; rejected by user approval settings", "not known"),
        ("shell", "Permission to use Bash with command rm has been denied.", "not known"),
        ("shell", "Tool execution denied by policy.", "not known"),
        ("shell", "aborted by user after 3.1s", "not known"),
        ("shell", "Script running with cell ID 4\nWall time 10 seconds\nOutput:\n", "not known"),
        ("shell", f"notes.txt:3: {REJECTED}", "not known"),
        ("shell", "Order 7 was rejected by user", "not known"),
        ("shell", "error: this is only what it printed", "not known"),
        ("shell", CODEX.format(0, "patch rejected by user"), "done"),
        ("shell", CODEX.format(3, "ok"), "failed"),
        ("shell", SCRIPT.format("completed", '{"exit_code":3,"output":"hi"}'), "failed"),
        (
            "shell",
            "<untrusted_context>\nOutput: a\nExit Code: 3\nProcess Group PGID: 7\n</untrusted_context>",
            "failed",
        ),
        ("edit", "apply_patch verification failed: Failed to find expected lines in a.py", "failed"),
        ("edit", "Error: String not found in file: 'a'", "failed"),
        ("edit", "Could not find oldString in the file.", "failed"),
        ("edit", "The file error.py has been updated successfully.", "done"),
        ("edit", "Updated file a.py", "done"),
        ("edit", "Edit applied successfully.", "done"),
        ("edit", SCRIPT.format("completed", "{}"), "done"),
        ("edit", "Updated 0 files", "not known"),
        ("edit", "Successfully replaced 0 instance(s) of the string in 'a.py'", "not known"),
        ("edit", "Okapi says no.", "not known"),
        ("edit", "", "not known"),
    ],
)
def test_outcomes_where_the_format_has_no_flag(kind, text, expected):
    assert outcome(Result("tool", {}, text, failure_is_flagged=False), kind) == expected


@pytest.mark.parametrize(
    ("text", "output", "sorts"),
    [
        ("out" + mid_turn("a") + mid_turn("b") + COUNTER, "out", ["typed", "typed"]),
        (mid_turn("a").lstrip(), "", ["typed"]),
        ("out" + mid_turn("a </system-reminder> b"), "out", ["typed"]),
        ("out" + mid_turn(f"Why this?{COUNTER}\nStop it.") + COUNTER, "out", ["typed"]),
        ("out" + reminder("Contents of /a/CLAUDE.md:\n\nRule.") + COUNTER, "out", ["instructions"]),
        ("out" + reminder("The task tools haven't been used recently.") + COUNTER, "out", []),
        ("7\t<system-reminder>\n8\tThe user sent a new message", None, []),
        ("The user sent a new message while you were working:\nHello.", None, []),
        ("out" + reminder("The coordinator sent a message while you were working:\nHello."), None, []),
        ("out\n<total_tokens>12</total_tokens>", None, []),
    ],
)
def test_a_result_is_parted_from_what_came_with_it(text, output, sorts):
    parts = parts_of(bash("make", text))
    assert parts.output == (text if output is None else output)
    assert [each.sort for each in parts.kept] == sorts
    assert all(each.text in text for each in parts.kept)


@pytest.mark.parametrize(
    ("text", "is_kept"),
    [
        ("No, we can't push on a Friday.", True),
        ("Exit code 1\nno luck", False),
        ("<tool_use_error>File has not been read yet.</tool_use_error>", False),
        ("zsh: killed", False),
        ("a\nb\nc\nd", False),
    ],
)
def test_a_bare_error_may_be_a_person_s_reason_but_is_not_called_one(text, is_kept):
    result = Result("Bash", {"command": "git push"}, text, failed=True)
    assert bool(parts_of(result).kept) == is_kept
    assert outcome(result, "shell") == "failed"


def todos(*pairs, text="Updated.", **more):
    listed = [{"content": title, "status": status} for title, status in pairs]
    return Result("TodoWrite", {"todos": listed}, text, **more)


@pytest.mark.parametrize(
    ("results", "expected"),
    [
        ([todos(("a", "pending"), ("b", "completed"), ("c", "cancelled"))], ["[pending] a"]),
        ([todos(("a", "pending")), todos()], []),
        ([todos(("a", "pending")), todos(("b", "pending"), failed=True)], ["[pending] a"]),
        ([todos(("a", "pending")), todos(("b", "pending"), text=REJECTED)], ["[pending] a"]),
        ([todos(("a", "pending")), Result("TodoWrite", {"todos": "oops"}, "")], ["[pending] a"]),
        ([todos(("two\nlines", "blocked"))], ["[blocked] two lines"]),
        (
            [Result("exec", script("update_plan", plan=[{"step": "a (b)", "status": "pending"}]), "")],
            ["[pending] a (b)"],
        ),
        ([todos(("a", "pending")), Result("exec", "await tools.update_plan({plan})", "")], ["[pending] a"]),
        ([Result("tracker_create_task", {"title": "Fix #7"}, "Created task ab1: Fix #7")], ["#ab1 [pending] Fix #7"]),
        (
            [
                Result("TaskCreate", {"subject": "a", "description": "long"}, "Task #4 created successfully: a"),
                Result("TaskUpdate", {"taskId": 4, "description": "longer"}, "Updated task #4 description"),
                Result("TaskUpdate", {"taskId": "9", "status": "in_progress"}, "Task not found"),
            ],
            ["#4 [pending] a"],
        ),
        ([Result("create_ticket", {"items": [{"title": "a"}]}, "Made.")], []),
    ],
)
def test_open_items(results, expected):
    assert open_items([], results) == expected
    assert open_items(expected, []) == expected


@pytest.mark.parametrize(
    ("result", "read", "edited"),
    [
        (Result("read", {"filePath": "/a/b.py"}, ""), ["/a/b.py"], []),
        (Result("str_replace_editor", {"command": "view", "path": "b.py"}, ""), ["b.py"], []),
        (Result("str_replace_editor", {"command": "create", "path": "b.py"}, ""), [], ["b.py"]),
        (Result("apply_patch", PATCH, ""), [], ["a/b.py", "c.py"]),
        (Result("exec", script("exec_command", cmd="sed -n '1,9p' a/b.py"), ""), ["a/b.py"], []),
        (Result("shell", {"command": ["bash", "-lc", "cd a && cat b.py 'c d.py'"]}, ""), ["b.py", "c d.py"], []),
        (Result("Grep", {"pattern": "a", "path": "b.py"}, ""), [], []),
        (bash("cat > b.py <<EOF\ncat c.py\nEOF"), [], []),
        (bash("concat b.py"), [], []),
        (bash("cat 'b.py"), [], []),
    ],
)
def test_files_read_and_edited(result, read, edited):
    assert (files_read(result), files_edited(result)) == (read, edited)


@pytest.mark.parametrize(
    ("other", "is_same"), [("./src/a.py", True), ("/shop/src/a.py", True), ("/shop/mysrc/a.py", False), ("a.py", False)]
)
def test_the_same_file(other, is_same):
    assert is_same_file("src/a.py", other) == is_same


@pytest.mark.parametrize(
    "command", ["ls -la", "cd a && git log | head", "grep -o 'a > b; rm c' . 2>/dev/null", "sed -n '1,9p' a.py"]
)
def test_commands_that_only_look(command):
    assert only_looks(bash(command))


@pytest.mark.parametrize(
    "command",
    [
        "",
        "lsblk",
        "ls; rm a",
        "cat a > b",
        'echo "$(rm a)"',
        "cat <(rm a)",
        "find . -delete",
        "find . -ok rm {} +",
        "find . -fprint list",
        "sort -o a a",
        "sed -n -i 1p a",
        "git diff --output=a",
        "git push",
        "cat a | tee b",
    ],
)
def test_commands_that_may_change_something(command):
    assert not only_looks(bash(command))


ODD = {
    "blank lines": "\n" * 100_000,
    "spaces": "<system-reminder>" + " " * 100_000,
    "openings": "<system-reminder>\n" * 20_000,
    "messages": mid_turn("a") * 3000,
    "counters": mid_turn("a").removesuffix("</system-reminder>") + "<total_tokens>1 tokens left\n" * 20_000,
    "one word": "a" * 300_000,
    "quotes": '"\\' * 20_000,
    "frames": "</content>\n" * 30_000,
    "brackets": '{"output":' + "[" * 100_000,
    "fences": "".join("`" * n + "\n" for n in range(300)),
    "not text": "\ud800\x00\r\x1b[" * 20_000,
}


@pytest.mark.parametrize("name", ODD)
def test_odd_texts_take_no_time_and_little_room(name):
    text, start = ODD[name], time.process_time()
    for result in (bash(text, text), Result("apply_patch", text, text), Result("exec", text, text)):
        assert len(parts_of(result).kept_text()) <= KEPT_CHARS
        assert len(last_line(result)) <= 120
        assert outcome(result, classify(result.tool, result.arguments)) != REFUSED
        assert not any(ask(result) for ask in (files_read, files_edited, reads_a_range, only_looks))
        assert open_items([], [result]) == []
    assert [each.of for each in passages_in(recap_text([Passage("in result", text, "Bash")]))] == ["in result"]
    assert time.process_time() - start < 2
