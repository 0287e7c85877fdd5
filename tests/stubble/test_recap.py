"""What a trim's note keeps, and how `keep_files` holds on to the text of files."""

import pytest

from tests.loop import Loop, lines_of, reachable_text
from tests.stubble.test_cutting import talk, talk_until

SOURCE = "def shipping_cost(order):\n    return order.weight * 3\n" + lines_of(150, "source")


def last_note(loop):
    return [event.cut.note for event in loop.conversation.log() if event.cut][-1]


def write(loop, path, text):
    return loop.use("Write", {"file_path": path, "content": text}, "Written.")


@pytest.mark.parametrize("feed_back", [False, True])
def test_what_was_written_run_and_named_outlasts_two_trims(small, format, feed_back):
    loop = Loop(small.replace(preset="careful"), format, thinks=True, feed_back=feed_back)
    write(loop, "src/shipping.py", SOURCE)
    loop.use("Bash", {"command": "make deploy TARGET=staging"}, "Started job DEP-48213.")
    talk_until(loop, "trim")
    loop.use("Edit", {"file_path": "src/shipping.py", "old_string": "weight * 3", "new_string": "weight * 4"}, "Done.")
    loop.restart()
    talk_until(loop, "trim", times=2)
    note = last_note(loop)
    assert all(text in note for text in (SOURCE.replace("* 3", "* 4"), "make deploy TARGET=staging", "DEP-48213"))
    assert "weight * 3" not in note
    assert SOURCE in reachable_text(loop.conversation, loop.prepared.request)


def test_a_recap_keeps_to_its_share_however_much_was_written(small, format):
    loop = Loop(small.replace(preset="careful"), format)
    for n in range(90):
        write(loop, f"src/module{n}.py", lines_of(700, f"module{n}"))
    trims = [report for report in loop.reports if any(edit.kind == "trim" for edit in report.edits)]
    assert 2 <= len(trims) <= 5
    assert all(report.tokens < 0.6 * small.budget for report in trims)
    assert last_note(loop).count("Text that it wrote to") >= 5


@pytest.mark.parametrize("settings", [{"recap": 0}, {"budget": 12_000}])
def test_there_is_no_recap_when_it_is_off_or_the_window_is_small(small, settings):
    loop = Loop(small.replace(**settings))
    write(loop, "src/shipping.py", SOURCE)
    talk_until(loop, "trim")
    assert "shipping_cost" not in last_note(loop)


def test_a_recap_gives_way_to_the_user_s_words(small):
    loop = Loop(small)
    write(loop, "src/shipping.py", SOURCE)
    loop.say(lines_of(17_000, "brief"))
    talk_until(loop, "trim")
    assert "shipping_cost" not in last_note(loop)
    assert not talk(loop).edited


@pytest.mark.parametrize(("keep_files", "band"), [(False, "60%"), (True, "85%")])
def test_keep_files_masks_reads_from_the_edit_band(small, keep_files, band):
    loop = Loop(small.replace(keep_files=keep_files, clear_at_least=0.1))
    assert f"past the {band} band" in loop.read_until_edit().edits[0].reason


def test_the_same_text_written_many_times_is_recapped_once(small):
    loop = Loop(small.replace(preset="careful"))
    for n in range(120):
        loop.use("Edit", {"file_path": "a.py", "old_string": f"# TODO {n}.", "new_string": SOURCE * 3}, "Done.")
    assert last_note(loop).count(SOURCE * 3) == 1


def test_a_summary_that_is_carried_over_leaves_less_room_for_the_recap(small):
    summaries = [lines_of(4000, "summary")]
    loop = Loop(small.replace(preset="careful"), summarizer=lambda *_: summaries.pop())
    while [edit.kind for edit in loop.edits].count("trim") < 2:
        report = write(loop, f"src/module{len(loop.reports)}.py", lines_of(700, f"module{len(loop.reports)}"))
    assert "summary line 1 " in last_note(loop)
    assert report.tokens < 0.57 * small.budget
