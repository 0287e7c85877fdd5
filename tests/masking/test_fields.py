"""A stub's header holds what the tool gave, and nothing guessed."""

import json

import pytest

from masking import Result, classify, process_text, title

CODEX = "Chunk ID: 7a250d\nWall time: 0.1 seconds\nProcess exited with code 2\nOutput:\nno\n"
REMINDER = "\n<system-reminder>\nTake care.\n</system-reminder>\n"
PATCH = "*** Begin Patch\n*** Update File: a.sql\n@@\n--- a comment\n+one\n+two\n same\n*** End Patch"


def header(tool, arguments, text, **given):
    return title(Result(tool, arguments, text, **given), classify(tool, arguments))


@pytest.mark.parametrize(
    ("text", "given", "fields"),
    [
        ("ok\nok\n", {}, "2 lines"),
        ("ok", {"exit_code": 0, "stderr": ""}, "exit=0, 1 line, stderr: none"),
        ("ok", {"stderr": "warning:\n  old\n"}, "1 line, stderr: 'warning: old'"),
        ("no", {"failed": True}, "failed, 1 line"),
        ("Exit code 1\nno", {"failed": True}, "exit=1, 2 lines"),
        (CODEX, {}, "exit=2, 5 lines"),
        (json.dumps({"output": "a", "metadata": {"exit_code": 3}}), {}, "exit=3, 1 line"),
        (json.dumps({"stdout": "a", "stderr": "", "return_code": 0}), {}, "exit=0, 1 line, stderr: none"),
        (process_text(-9, "a", "b\nc\n"), {}, "exit=-9, 4 lines, stderr: 'b c'"),
        (process_text(0, "Exit code 1\n", ""), {}, "exit=0, 2 lines, stderr: none"),
        (process_text(4, "a", None), {}, "exit=4, 2 lines"),
        ("Exit code 137 means that it was killed.", {}, "1 line"),
        ("the log says:\nExit code 1\n", {}, "2 lines"),
        ("Chunk ID: 1\nProcess running with session ID 7\nOutput:\nProcess exited with code 1", {}, "4 lines"),
        (json.dumps({"job": "build", "exit_code": 1}), {}, "1 line"),
        (json.dumps({"stdout": "a", "exit_code": True}), {}, "1 line"),
        ('{"stdout":' * 5000, {}, "1 line"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_a_command(text, given, fields):
    assert header("Bash", {"command": "npm test"}, text, **given) == f"Bash: 'npm test', {fields}"


@pytest.mark.parametrize(
    ("text", "fields"),
    [
        ("a.py:1:x\na.py:9:x\nsrc/b.py:2:x\n", "3 matches, 2 files"),
        ("C:\\src\\a.py:1:x\nMakefile:2:x\nmy notes.md:3:x", "3 matches, 3 files"),
        ("a.py-1-y = z[1:2:3]\na.py:2:x\n--\n/repo/b.py-7-at 10:30:00\nb.py:8:x", "2 matches, 2 files"),
        ("db/2026-01-02-add.sql:4:x", "1 match, 1 file"),
        ("3-before 10:30:00\n4:x\n--\n9:x", "2 matches"),
        ("a.py:1:x\n\n[Showing results with pagination = limit: 1]", "1 match, 1 file"),
        ("Found 2 files\na.py\nb.py", "2 files"),
        ("a.py:5\nb.py:2\n\nFound 7 total occurrences across 2 files.", "7 matches, 2 files"),
        ("src/a.py\nREADME.md\n", "2 files"),
        ("No matches found", "0 matches"),
        ("No files found", "0 files"),
        ("12:30:00 x\n12:30:01 x", "2 lines"),
        ("2026-03-01 12:30:00 x\nMar 1 12:30:01 x", "2 lines"),
        ("a.py:x = 1\na.py:7:x", "2 lines"),
        ("3.14\n2.72", "2 lines"),
        ("src/\nREADME.md", "2 lines"),
        ("", "0 lines"),
    ],
)
def test_a_search(text, fields):
    assert header("Grep", {"pattern": "x", "path": "src"}, text) == f"Grep: 'x', {fields}"


def test_matched_text_that_looks_like_paths_is_not_counted_as_files():
    assert header("Grep", {"pattern": "x", "output_mode": "content"}, "os.path\nsys.path") == "Grep: 'x', 2 lines"


@pytest.mark.parametrize(
    ("arguments", "text", "fields"),
    [
        ({}, "    29→a\n    30→\n    31→c\n" + REMINDER, "lines 29-31"),
        ({}, "Here is the file:\n     1\ta\n     2\tb\n", "lines 1-2"),
        ({"offset": 10, "limit": 2}, "a\nb\n", "lines 10-11"),
        ({"view_range": [5, 6]}, "a\nb\n", "lines 5-6"),
        ({"start_line": 5, "end_line": 6}, "a\nb\n", "lines 5-6"),
        ({"offset": 4096}, "a\nb\n", "2 lines"),
        ({}, "7\n8\n9\n", "3 lines"),
        ({}, "7\tAda\n12\tBo\n", "2 lines"),
        ({}, "a\nb\nc", "3 lines"),
    ],
)
def test_a_read(arguments, text, fields):
    assert header("Read", {"file_path": "a.py", **arguments}, text) == f"Read: 'a.py', {fields}"


@pytest.mark.parametrize(
    ("arguments", "fields"),
    [
        ({"old_string": "a\nb\nc", "new_string": "a\nx\ny\nc"}, ", +2 -1 lines"),
        ({"old_str": "a\nb", "new_str": ""}, ", +0 -2 lines"),
        ({"edits": [{"oldText": "a", "newText": "b"}] * 2}, ", +2 -2 lines"),
        ({"content": "a\nb\n"}, ", +2 lines"),
        ({"diff": "--- a/a.py\n+++ b/a.py\n@@ -1 +1 @@\n-a\n+b\n"}, ", +1 -1 lines"),
        ({"old_string": "a", "new_string": "b", "replace_all": True}, ""),
        ({"input": "make it faster"}, ""),
        ({"edits": [None]}, ""),
    ],
)
def test_an_edit(arguments, fields):
    assert header("Edit", {"file_path": "a.py", **arguments}, "Done.") == f"Edit: 'a.py'{fields}"


def test_a_patch_names_its_files():
    assert header("apply_patch", PATCH, "Done.") == "apply_patch: 'a.sql', +2 -1 lines"
    assert header("apply_patch", {"input": "*** Delete File: old.py\n"}, "Done.") == "apply_patch: 'old.py'"


def test_a_failed_call_claims_no_work():
    assert header("Write", {"file_path": "a.py", "content": "a"}, "No.", failed=True) == "Write: 'a.py', failed"
    assert header("apply_patch", PATCH, "Exit code: 1\nNo.") == "apply_patch: 'a.sql', failed"
    assert header("Read", {"file_path": "a.py"}, "1\tNo.", failed=True) == "Read: 'a.py', failed, 1 line"
    assert header("Glob", {"pattern": "*"}, "a.py", failed=True) == "Glob: '*', failed, 1 line"


def test_other_tools_show_what_they_were_asked():
    assert header("WebFetch", {"url": "https://example.com"}, "a") == "WebFetch: 'https://example.com', 1 line"
    assert header("shell", {"command": ["ls", "-l"]}, "a") == "shell: 'ls -l', 1 line"
    assert header("book", {"seat": 4}, "a", images=2) == """book: '{"seat": 4}', 1 line, 2 images"""
    assert header("", None, "a") == "Output: 1 line"
