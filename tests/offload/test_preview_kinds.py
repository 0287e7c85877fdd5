import base64
import json
import random
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from offload.preview import excerpt
from tests.offload.test_preview import CONTROL, log_with, source

PATHS = ["api/routes.go", "api/auth.go", "Makefile", "my notes/to do.md", "db/2024-01-05-users.sql"]


def numbered(text, first=1):
    return "".join(f"{number:6}\t{line}\n" for number, line in enumerate(text.splitlines(), first))


def under_status(text):
    return f"Chunk ID: 7f\nWall time: 1 seconds\nProcess exited with code 0\nOutput:\n{text}"


def in_json(text):
    return json.dumps({"exit_code": 0, "output": text})


def with_crlf(text):
    return text.replace("\n", "\r\n")


arrives = pytest.mark.parametrize("wrap", [str, numbered, under_status, in_json, with_crlf])


def diff(paths, git=True):
    hunk = "@@ -1,51 +1,101 @@\n same\n" + "--- a comment in SQL\n+one\n+raise ValueError: two\n" * 50
    return "".join(f"diff --git a/{p} b/{p}\nindex 1..2\n" * git + f"--- a/{p}\n+++ b/{p}\n{hunk}" for p in paths)


@arrives
@pytest.mark.parametrize("git", [True, False])
def test_a_diff_gives_each_file_with_its_counts(wrap, git):
    shown = excerpt(wrap(diff(PATHS, git)))
    assert "Diff of 5 files, +500 -250" in shown
    assert all(f"{path} +100 -50" in shown for path in PATHS)


def test_a_diff_names_files_that_have_no_hunk():
    renamed = "diff --git a/a.py b/b.py\nrename from a.py\nrename to b.py\n"
    binary = "diff --git a/x.png b/x.png\nBinary files a/x.png and b/x.png differ\n"
    assert "1: b.py +0 -0 renamed\n4: x.png +0 -0 binary\n" in excerpt(renamed + binary + diff(PATHS))


def test_a_wide_diff_drops_counts_before_names_and_then_sums_by_folder():
    paths = [f"services/{folder}/handlers/h{n}.py" for folder in ("mail", "pay") for n in range(400)]
    assert all(f"h{n}.py" in excerpt(diff(paths[:60])) for n in range(60))
    assert re.search(r"mail/ 60000.*\npay/ 60000", excerpt(diff(paths)))


def test_a_log_that_quotes_a_diff_is_still_a_log():
    assert "Diff of" not in excerpt(log_with(diff(["a.py"])))


@arrives
@pytest.mark.parametrize(
    "form", ["{p}:{n}:hit", "{p}:{n}:7:a: b", "\x1b[35m{p}\x1b[m:{n}:hit", "{p}:{n}:hit\n{p}-{n}-x: y\n--"]
)
def test_a_search_gives_each_file_with_its_matches(wrap, form):
    counts = {path: 100 + n for n, path in enumerate(PATHS)}
    shown = excerpt(wrap("\n".join(form.format(p=p, n=n) for p, count in counts.items() for n in range(count))))
    assert all(f"\n{path} {count}\n" in shown for path, count in counts.items())


def test_a_search_may_have_headings_or_no_line_numbers():
    headed = "\n".join(f"{path}\n" + "".join(f"{n}:see a.py:3: x\n" for n in range(300)) for path in PATHS[:2])
    plain = "".join(f"{path}:  hit\n" * 300 for path in PATHS[:2])
    for text in (headed, plain):
        assert excerpt(text).startswith("600 lines from 2 files:\napi/routes.go 300\napi/auth.go 300\n")


def test_a_linters_error_is_shown_among_its_warnings():
    lines = [f"src/m{n % 9}.c:{n}:1: warning: unused" for n in range(2000)]
    lines[900] = "src/m0.c:900:1: error: expected ';'"
    assert "901: src/m0.c:900:1: error: expected" in excerpt("\n".join(lines))


@arrives
@pytest.mark.parametrize(("root", "slash"), [("", "/"), ("./", "/"), ("/srv/app/", "/"), ("C:\\app\\", "\\")])
def test_a_listing_gives_each_folder_with_its_files(wrap, root, slash):
    counts = {"build": 900, "src": 12, "third party": 400}
    paths = [root + slash.join([name, f"d{n}", "f.c"]) for name, count in counts.items() for n in range(count)]
    shown = excerpt(wrap("\n".join(paths)))
    assert all(f"\n{name}/ {count}" in shown for name, count in counts.items())


def test_a_listing_counts_files_and_not_their_folders_and_shows_what_was_denied():
    paths = [".", "./a", *(f"./a/{n}.c" for n in range(300)), "find: './b': Permission denied", "./c"]
    shown = excerpt("\n".join(paths + [f"./c/{n}.c" for n in range(200)]))
    assert shown.startswith("500 paths, by folder:\na/ 300")
    assert "Permission denied" in shown


@pytest.mark.parametrize(
    "line",
    ["GET /api/items/{} 200", "https://example.org/{}", "tests/t{0}.py::test_{0} PASSED", "12:00:{} app.main: up"],
)
def test_a_log_is_not_taken_for_a_search_or_a_listing(line):
    assert excerpt(log_with("quiet", line)).startswith("1: ")
    assert excerpt(base64.encodebytes(random.Random(0).randbytes(50_000)).decode()).startswith("1: ")


@arrives
@pytest.mark.parametrize("joint", ["\n", ""])
def test_a_page_gives_its_title_headings_and_text(wrap, joint):
    page = [
        *("<!DOCTYPE html>", "<html><head><title>Tides &amp; winds</title><script>"),
        *(f"function track{n}() {{ return '<h1>no</h1>' }}" for n in range(300)),
        "</script></head><body><nav><h2>Menu</h2></nav><svg><title>icon</title></svg>",
        *("<h1>High <em>water</em></h1>", "<p>At <b>noon</b>.<p>Bring boots.", "<h2>Low water</h2><![odd</body>"),
    ]
    shown = excerpt(wrap(joint.join(page)))
    assert re.search(r"Tides & winds\n.*: # High water\n.*: ## Low water\nText: At noon\. Bring boots\.", shown)


@arrives
@pytest.mark.parametrize("fence", ["```", "~~~", "````"])
def test_markdown_gives_the_headings_outside_its_code(wrap, fence):
    code = f"{fence}sh\n# comment\ndef inner():\nerror: an example\n{fence}\n" * 100
    shown = excerpt(wrap(f"<p>logo</p>\n\n# Guide\n{code}## Set up\n{code}\nRunning\n-------\n{code}"))
    outline = shown.partition("outline:")[2].partition("...")[0]
    assert re.findall(r": (.*)", outline) == ["# Guide", "## Set up", "Running"]


def test_markdown_that_starts_inside_a_code_block_is_not_turned_inside_out():
    text = "# comment\n```\n" + "".join(f"## Part {n}\n```sh\n# comment\n```\n" for n in range(4))
    assert "outline:\n3: ## Part 0\n7: ## Part 1\n11: ## Part 2\n15: ## Part 3\n..." in excerpt(text)


@pytest.mark.parametrize("definitions", [10, 1000])
def test_a_read_from_mid_file_gives_both_line_numbers(definitions):
    assert re.search(r"outline:\n3 \(file 703\): (def )?step_0", excerpt(numbered(source(definitions), 701)))


@pytest.mark.parametrize("word", ["FAILED", "failed"])
def test_failures_that_are_left_out_are_counted(word):
    text = "\n".join(f"row {n} {word if n % 10 == 5 and 200 < n < 2200 else 'done'}" for n in range(3000))
    assert excerpt(text).startswith("(199 of 200 failure-like lines not shown)")
    assert "not shown" not in excerpt(log_with("ERROR: lost"))


@pytest.mark.parametrize(
    "fields",
    [{"state": "errored"}, {"ok": False}, {"error": {"code": 7}}, {"exitCode": 1}, {"http_status": 503}],
    ids=str,
)
def test_failed_items_in_json_are_shown_and_counted(fields):
    items = [{"id": n, "title": "Error: in a title", "error": None, "ok": True, "exitCode": 0} for n in range(900)]
    for n in range(400, 430):
        items[n] |= fields
    shown = excerpt(json.dumps({"data": {"runs": items}}))
    assert f'look failed: 30\ndata.runs[400]: {{"id": 400, {json.dumps(fields)[1:-1]}' in shown


@pytest.mark.parametrize("indent", [None, 2])
def test_json_that_wraps_a_log_shows_its_failure_and_the_stderr_beside_it(indent):
    shown = excerpt(json.dumps({"out": log_with("FATAL: lost"), "stderr": "x" * 40 + " no such target"}, indent=indent))
    assert "FATAL: lost" in shown
    assert "no such target" in shown


PIECES = [
    diff(["a/ref=1\x07.c"]),
    "a/b.c:1:x\n",
    "a/\x00.c:2:ref=2\n",
    "a/b/ref=3.c\n",
    "<html>",
    "<h1>ref=4\x07</h1>\n",
]
PIECES += ["```\n", "# h\n", "\n", "ERROR: \ud83d", '"', "\x1b[0m", "x" * 200, "     1\t", "\r"]
WRAPS = [str, numbered, in_json, lambda text: json.dumps([{text[:50]: {"error": text}}] * 3)]


@settings(max_examples=300, deadline=None, derandomize=True, database=None)
@given(st.lists(st.sampled_from(PIECES), max_size=6), st.sampled_from(WRAPS), st.sampled_from([100, 300, 1000]))
def test_every_kind_gives_a_bounded_and_safe_excerpt(pieces, wrap, chars):
    shown = excerpt(wrap("".join(pieces) * 40), chars)
    assert len(shown) <= chars * 1.2 + 40
    assert not CONTROL.search(shown)
    assert not re.search(r"ref=\d", shown)
