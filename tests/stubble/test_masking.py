import re
from pathlib import Path

import pytest

from stubble import Bands
from tests.fakes import Call
from tests.loop import Loop, dumped, lines_of, refs_in
from tests.stubble.test_offloading import IMAGE


def masked(loop):
    return [seen for seen in loop.seen if "| masked, ref=" in seen]


@pytest.mark.parametrize("feed_back", [False, True])
def test_crossing_a_band_is_one_edit_and_then_append_only(small, format, feed_back):
    loop = Loop(small, format, feed_back=feed_back)
    report = loop.read_until_edit()
    assert loop.reports[-2].pressure > 0.5
    assert report.pressure < 0.4
    assert report.freed > 8000
    assert loop.seen[0].startswith("[Read: 'src/file0.py', ")
    assert loop.conversation.original(refs_in(loop.seen[0])[0]) == lines_of(1500, "file0")
    assert all("masked" not in seen for seen in loop.seen[-small.keep :])
    for n in range(20):
        loop.read(100)
        if n % 7 == 0:
            loop.restart()
    assert len(loop.edits) == 1


def test_each_kind_waits_for_its_band(config):
    loop = Loop(config.replace(budget=100_000, clear_at_least=0, keep=0))
    first_masked_at = {}
    for n in range(100):
        tool = ("Grep", "Bash", "Agent")[n] if n < 3 else "unlisted_tool"
        before = loop.reports[-1].pressure if n else 0
        loop.use(tool, {"command": f"step {n}"}, lines_of(1000, f"step{n}") if n < 3 else "ok")
        loop.history[-1]["content"].append({"type": "text", "text": lines_of(900, f"user{n}")})
        for seen in masked(loop):
            first_masked_at.setdefault(seen[1:].split(":")[0], before)
        if len(first_masked_at) == 3:
            break
    assert first_masked_at == pytest.approx({"Grep": 0.6, "Bash": 0.8, "Agent": 0.85}, abs=0.02)


def test_bands_and_kinds_follow_the_settings(small):
    loop = Loop(small.replace(bands=Bands(shell=0.3), tool_kinds={"DEPLOY_*": "shell"}, clear_at_least=2000))
    while not loop.edits:
        loop.use("deploy_site", {"site": len(loop.reports)}, lines_of(1000, f"deploy{len(loop.reports)}"))
    assert loop.reports[-2].pressure < 0.3


def test_a_band_that_frees_little_waits_until_the_budget_forces_it(small, format):
    loop = Loop(small, format)
    loop.read(400)
    while loop.reports[-1].pressure < 0.9:
        loop.ask(lines_of(1000, "essay"))
        loop.say("Go on.")
    assert not loop.edits


def test_a_batch_rides_on_a_cache_that_has_expired(small, format):
    loop = Loop(small, format)
    while loop.read().pressure < 0.47:
        pass
    assert not loop.edits
    loop.clock.advance(2 * 3600)
    (edit,) = loop.read().edits
    assert "expired" in edit.reason


def test_no_result_is_masked_before_the_model_has_seen_it(small, format):
    loop = Loop(small.replace(keep=0), format)
    while loop.read().pressure < 0.5:
        pass
    results = [lines_of(1500, f"part{n}") for n in range(8)]
    loop.parallel([Call("Read", {"file_path": f"part{n}"}) for n in range(8)], results)
    assert loop.ask().edited
    assert loop.seen[-8:] == results


def test_a_file_read_again_is_shown_and_outlasts_the_next_batch(small, format):
    loop = Loop(small, format)
    loop.read(name="main")
    loop.read_until_edit()
    assert "masked" in loop.seen[0]
    loop.read(name="main")
    loop.read_until_edit()
    assert lines_of(1500, "main") in loop.seen


def test_the_file_being_edited_is_spared(small):
    loop = Loop(small)
    loop.read(name="main")
    while not loop.edits:
        loop.use("Edit", {"file_path": "src/main.py", "old_string": "a", "new_string": "b"}, "Edited.")
        loop.read()
    assert loop.seen[0] == lines_of(1500, "main")


def test_excluded_tools_and_results_shorter_than_their_stub_stay(small):
    loop = Loop(small.replace(exclude_tools=["memory"]))
    loop.use("mcp__notes__Memory", {}, lines_of(1000, "memory"))
    loop.use("Glob", {"pattern": "*.py"}, "main.py")
    while len(loop.edits) < 3:
        loop.read()
    assert loop.seen[:2] == [lines_of(1000, "memory"), "main.py"]


def test_a_batch_of_300_is_one_pack_that_spares_the_offloaded_files(config):
    loop = Loop(config.replace(budget=200_000, parallel_budget=200_000), has_tool=False)
    loop.read(12_000, "offloaded")
    results = [lines_of(400, f"part{n}") for n in range(303)]
    loop.parallel([Call("Read", {"file_path": f"part{n}"}) for n in range(303)], results)
    loop.read(10)
    assert len(loop.read(10).masked) > 300
    loop.restart()
    assert loop.conversation.original(refs_in(loop.seen[0])[0]) == lines_of(12_000, "offloaded")
    for stub, result in zip(loop.seen[1:301], results, strict=False):
        ref, first, last, path = re.search(r"ref=(\w+), lines (\d+)-(\d+) of (\S+)]", stub).groups()
        assert loop.conversation.original(ref) == result
        assert "\n".join(Path(path).read_text().split("\n")[int(first) - 1 : int(last)]) == result


def test_a_masked_image_comes_back(small):
    loop = Loop(small)
    loop.use("screenshot", {}, [{"type": "text", "text": "The login page."}, IMAGE])
    loop.read_until_edit()
    assert IMAGE["source"]["data"] not in dumped(loop.prepared.request)
    text, image = loop.conversation.read_output_content({"ref": refs_in(loop.seen[0])[0]})
    assert "The login page." in text["text"]
    assert image == IMAGE


@pytest.mark.parametrize("feed_back", [False, True])
def test_a_stub_never_changes_and_old_arguments_are_left_for_a_cut(small, format, feed_back):
    loop = Loop(small, format, feed_back=feed_back, thinks=True)
    loop.read_until_edit()
    stub = loop.seen[0]
    while loop.edits[-1].kind != "trim":
        assert loop.seen[0] == stub
        assert "[argument: " not in dumped(loop.prepared.request)
        name = f"new{len(loop.reports)}"
        loop.use("Write", {"file_path": name, "content": lines_of(1500, name)}, "Written.")


def test_a_registered_stub_is_used_and_a_broken_one_is_not(small):
    loop = Loop(small)
    loop.conversation.register_stub("get_order*", lambda result: [f"order {result.arguments['id']}"])
    loop.use("get_orders", {"id": 7}, lines_of(1500, "seven"))
    loop.use("get_orders", {}, lines_of(1500, "none"))
    loop.read_until_edit()
    assert loop.seen[0].startswith("[get_orders: order 7 | masked")
    assert re.match(r"\[get_orders: \d+ lines \| masked", loop.seen[1])


def test_the_ledger_says_what_was_replaced_when_and_why(small):
    loop = Loop(small)
    loop.read_until_edit()
    loop.restart()
    (event,) = loop.conversation.log()
    assert (event.kind, event.at) == ("mask", loop.clock())
    assert "band" in event.reason
    assert [replacement.shown for replacement in event.replacements] == masked(loop)


def test_with_no_budget_set_the_bands_work_against_200_000_and_nothing_is_trimmed(config):
    loop = Loop(config)
    while loop.ask(lines_of(30_000, "essay")).tokens < 260_000:
        loop.say("Go on.")
    assert loop.reports[-1].budget == 200_000
    assert not loop.edits


def test_a_batch_larger_than_the_byte_cap_masks_what_fits(small):
    loop = Loop(small.replace(max_bytes=25_000))
    report = loop.read_until_edit()
    assert 2 <= len(report.masked) <= 5
