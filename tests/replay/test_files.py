"""Files as people save them, and files that are not transcripts."""

import gzip
import json
import tracemalloc

import pytest

from stubble.replay import ReplayError
from stubble.replay.readers.source import MAX_LINE_BYTES
from tests.replay.recordings import CLAUDE_CODE, agent_run, messages_of, read, reads, text, user_row, write_lines

CLEAN = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in CLAUDE_CODE).encode()
SAVED = {
    "byte-order mark": b"\xef\xbb\xbf" + CLEAN,
    "CRLF": CLEAN.replace(b"\n", b"\r\n"),
    "blank lines": b"\n \n" + CLEAN.replace(b"\n", b"\n\n"),
    "no final newline": CLEAN.rstrip(),
}
DAMAGE = {
    "cut off": (b'{"type": "user", "mess', "not valid JSON"),
    "cut inside a letter": (b'{"type": "caf\xc3', "not UTF-8"),
    "not an object": (b"42", "valid dictionary"),
    "a bad time": (json.dumps({**user_row(9, "Hi"), "timestamp": "noon"}).encode(), "timestamp"),
    "a message of no known type": (json.dumps({**user_row(9, "Hi"), "type": "human"}).encode(), "type: Input should"),
    "a number for text": (json.dumps(user_row(9, [text(7)])).encode(), "not a string"),
    "a result with no id": (json.dumps(user_row(9, [{"type": "tool_result"}])).encode(), "tool_use_id"),
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "t.jsonl"


@pytest.fixture
def clean(path):
    path.write_bytes(CLEAN)
    return read(path)[0]


@pytest.mark.parametrize("how", SAVED)
def test_a_file_reads_the_same_however_it_was_saved(path, clean, how):
    path.write_bytes(SAVED[how])
    assert read(path) == (clean, [])


@pytest.mark.parametrize("how", DAMAGE)
def test_a_malformed_line_is_skipped_and_named(path, clean, how):
    line, cause = DAMAGE[how]
    path.write_bytes(CLEAN + line)
    transcripts, (warning,) = read(path)
    assert transcripts == clean
    assert warning.startswith(f"{path}, line 6: ")
    assert cause in warning


def test_a_cut_off_first_line_is_not_taken_for_a_document(path, clean):
    path.write_bytes(b'{"type": "progress",\n' + CLEAN)
    transcripts, (warning,) = read(path)
    assert (transcripts, "line 1" in warning) == (clean, True)


def test_a_cut_off_document_is_refused_at_its_last_line(tmp_path):
    lines = json.dumps(messages_of(agent_run(reads(1))), indent=1).splitlines()
    (tmp_path / "t.json").write_text("\n".join(lines[:9]))
    with pytest.raises(ReplayError, match=r"t\.json, line 9: not valid JSON"):
        read(tmp_path / "t.json")


def test_a_cut_off_archive_gives_what_it_holds(tmp_path):
    (tmp_path / "t.jsonl.gz").write_bytes(gzip.compress(CLEAN)[:-8])
    (transcript,), (warning,) = read(tmp_path / "t.jsonl.gz")
    assert (len(transcript.calls), "cut off" in warning) == (2, True)


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("t.jsonl", b"", "no model's reply"),
        ("t.jsonl", CLEAN.split(b"\n")[1], "no model's reply"),
        ("t.json", b'[{"role": "user", "content": "Hi"}, {"ro', "line 1: not valid JSON"),
        ("t.json", b'[{"role": "user", "content": "Hi"},\n{"role": "bot"}]', "line 1, message 2: .*bot"),
        ("t.json", b'[{"user": [], "assistant": []}]', "line 1, call 1: at: Field required"),
        ("t.jsonl", b"a,b\n" * 50, "line 1: not valid JSON.* Too many"),
        ("t.jsonl", b"[" * 100_000, "line 1: JSON is nested more than 200"),
        ("t.json", b"[\n" * 300 + b"]" * 300, "line 1: JSON is nested more than 200"),
        ("t.jsonl.gz", CLEAN, "Not a gzipped file"),
    ],
    ids=[
        "empty",
        "no reply",
        "only line cut off",
        "bad message",
        "bad call",
        "not JSON",
        "deep line",
        "deep document",
        "not gzip",
    ],
)
def test_a_named_file_that_cannot_be_used_is_refused(tmp_path, name, data, message):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(ReplayError, match=message):
        read(tmp_path / name)


def test_an_endless_line_is_refused_without_being_held(tmp_path):
    (tmp_path / "t.jsonl.gz").write_bytes(gzip.compress(b"x" * MAX_LINE_BYTES, 1) * 20)
    tracemalloc.start()
    try:
        with pytest.raises(ReplayError, match="line 1: the line is over the limit"):
            read(tmp_path / "t.jsonl.gz")
        assert tracemalloc.get_traced_memory()[1] < 3 * MAX_LINE_BYTES
    finally:
        tracemalloc.stop()


def test_a_folder_is_searched_in_depth_and_its_other_files_are_passed_over(tmp_path):
    (tmp_path / "project").mkdir()
    nested = write_lines(tmp_path / "project" / "a.jsonl.gz", CLAUDE_CODE)
    write_lines(tmp_path / "index.json", [{"version": 1}])
    (tmp_path / "notes.txt").write_text("Not JSON.")
    transcripts, (warning,) = read(tmp_path, nested)
    assert [each.name for each in transcripts] == [str(nested)]
    assert "index.json" in warning


@pytest.mark.parametrize(("name", "message"), [("", "No transcript in"), ("absent.jsonl", "No such file")])
def test_a_path_with_nothing_to_read_is_refused(tmp_path, name, message):
    with pytest.raises(ReplayError, match=message):
        read(tmp_path / name)
