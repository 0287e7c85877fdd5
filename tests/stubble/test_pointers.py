"""Lines that the prompt already holds are sent as a pointer to them."""

import json
import re
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stubble import Config, Conversation
from tests.fakes import Call
from tests.host import Host, Summarizer
from tests.loop import FORMATS, lines_of, refs_in

POINTER = re.compile(
    r"\[(?P<by_place>Output l|L)ines (?P<first>\d+)-(?P<last>\d+) are the same as (?P<source_by_place>output )?lines "
    r"(?P<source_first>\d+)-(?P<source_last>\d+) in the earlier result of (?P<call>.*) \| repeated, ref=\w+.*\]"
)
NUMBERED = re.compile(r" *(\d+)\t(.*)")


def source_code(name, lines=40, changed=()):
    texts = [f"    total_{name} += weight_of(parcel, {n})  # step {n} of the {name} route" for n in range(lines)]
    return [f"    # A new line in place of {n}.\n    pass" if n in changed else text for n, text in enumerate(texts)]


def printed(texts, *, numbered=True):
    lines = "\n".join(texts).split("\n")
    return "\n".join(f"{n:>6}\t{line}" if numbered else line for n, line in enumerate(lines, 1))


def pieced_together(shown, earlier):
    """What a reader makes of a result. `earlier` has the call and the visible text of each result before it."""
    lines = []
    for line in shown.split("\n"):
        if not (pointer := POINTER.fullmatch(line)):
            lines.append(line)
            continue
        named = [text for call, text in earlier if names(pointer["call"], call) and not refs_in(text)]
        readings = {reading for text in named for reading in lines_at(pointer, text.split("\n"))}
        assert len(readings) == 1, f"{line} can be read in {len(readings)} ways"
        texts, first = readings.pop(), int(pointer["first"])
        assert len(texts) == int(pointer["last"]) - first + 1
        if pointer["by_place"] == "L":
            lines += [f"{n:>6}\t{text}" for n, text in enumerate(texts, first)]
        else:
            assert first == len(lines) + 1
            lines += texts
    return "\n".join(lines)


def names(words, call):
    call_id = re.search(r"\((call_\d+)\)", words)
    return call.input["file_path"] in words and (not call_id or call_id[1] == call.id)


def lines_at(pointer, lines):
    """Each run of a result that fits the pointer's range, without line numbers."""
    first, length = int(pointer["source_first"]), int(pointer["source_last"]) - int(pointer["source_first"]) + 1
    parted = [(int(match[1]), match[2]) if (match := NUMBERED.fullmatch(line)) else (None, line) for line in lines]
    starts = [first - 1] if pointer["source_by_place"] else [at for at, (n, _) in enumerate(parted) if n == first]
    runs = (tuple(text for _, text in parted[start : start + length]) for start in starts)
    return [run for run in runs if len(run) == length]


def read(host, path, text):
    return host.use("Read", {"file_path": path}, text)


def shown_for(host, path, text):
    """What the model sees of one more result."""
    read(host, path, text)
    host.use("Bash", {"command": "true"}, "ok")
    return host.seen[-1]


reads = st.tuples(
    st.sampled_from(["north", "south"]),
    st.sampled_from([24, 40]),
    st.frozensets(st.integers(0, 39), max_size=2),
    st.sampled_from(["numbered", "numbered", "bare", "after another file"]),
)
steps = st.lists(
    st.lists(reads, min_size=1, max_size=2) | st.sampled_from(["essay", "restart", "rewind", "compact"]),
    min_size=14,
    max_size=26,
)
habits = st.sampled_from([{}, {"feed_back": True}, {"window": 4}, {"window": 8}, {"reminder": "message"}])


def text_of(name, lines, changed, style):
    text = printed(source_code(name, lines, changed), numbered=style != "bare")
    return f"{printed(source_code('other', 20))}\n{text}" if style == "after another file" else text


@pytest.mark.parametrize("format", FORMATS)
@settings(max_examples=5, derandomize=True, deadline=None, database=None)
@given(steps=steps, habits=habits, budget=st.sampled_from([9000, 18_000]), gives_ids=st.booleans())
def test_pointers_and_what_is_visible_give_exactly_the_original(format, steps, habits, budget, gives_ids):
    host = Host(Config(budget=budget), format, summarizer=Summarizer(), **habits)
    host.fake.gives_ids = gives_ids
    made, checkpoints = [], []
    for n, step in enumerate(steps):
        if step == "restart":
            host.restart()
            continue
        if step == "rewind":
            if len(checkpoints) > 1:
                history, made = checkpoints[-2]
                host.rewrite_history(history)
                del checkpoints[-2:]
            continue
        checkpoints.append((host.history, made))
        new = []
        if step == "essay":
            host.chat(2000)
        elif step == "compact":
            host.ask(prepare=host.conversation.compact)
            host.say("Go on.")
        else:
            new = [(Call("Read", {"file_path": r[0]}, f"call_{n}{k}"), text_of(*r)) for k, r in enumerate(step)]
            host.parallel(*zip(*new, strict=True))
        visible = list(zip(made[len(made) - len(host.seen) :], host.seen, strict=True))
        for index, ((_, original), shown) in enumerate(visible):
            if POINTER.search(shown):
                earlier = [(call, text) for (call, _), text in visible[:index]]
                assert pieced_together(shown, earlier) == original
        made = [*made, *new]


@pytest.fixture
def host(format):
    """A conversation whose first result is a file."""
    host = Host(Config(), format)
    read(host, "north", printed(source_code("north")))
    return host


EDITED = printed(source_code("north", changed=[20]))


def test_a_file_read_again_shows_only_what_changed_and_is_stored_whole(host):
    shown = shown_for(host, "north", EDITED)
    first, *changed, last = shown.split("\n")
    assert POINTER.fullmatch(first).group("first", "last", "source_first") == ("1", "20", "1")
    assert POINTER.fullmatch(last).group("first", "last", "source_first") == ("23", "41", "22")
    assert changed == EDITED.split("\n")[20:22]
    assert host.conversation.original(refs_in(shown)[0]) == EDITED
    assert not host.edits


def test_a_call_that_is_repeated_straight_after_pointers_gets_the_whole_text(host):
    read(host, "north", EDITED)
    assert shown_for(host, "north", EDITED) == EDITED
    assert POINTER.search(host.seen[-2])


def test_what_is_read_back_is_left_whole(host):
    host.use("read_output", {"ref": "0123abcd"}, EDITED)
    host.ask()
    assert host.seen[-1] == EDITED


@pytest.mark.parametrize("setting", [{"exclude_tools": ["Read"]}, {"skip_repeats": False}], ids=str)
def test_a_setting_leaves_repeats_whole(setting):
    host = Host(Config(**setting))
    read(host, "north", printed(source_code("north")))
    assert shown_for(host, "north", EDITED) == EDITED


@pytest.mark.parametrize("habit", [{}, {"timestamp": "system"}, {"timestamp": "task"}, {"window": 4}], ids=str)
def test_a_result_that_was_already_sent_whole_stays_whole(habit):
    host = Host(Config(skip_repeats=False), "openai-chat", **habit)
    host.read(100)
    read(host, "north", printed(source_code("north")))
    shown_for(host, "north", EDITED)
    host.config = Config()
    host.restart()
    host.read(100)
    host.ask()
    assert EDITED in host.seen


def test_the_search_for_repeats_follows_the_new_text_and_not_the_history():
    def calls_in_the_search(results):
        host = Host(Config())
        host.parallel(
            [Call("Read", {"file_path": f"file{n}"}) for n in range(results)],
            [lines_of(200, f"file{n}") for n in range(results)],
        )
        read(host, "north", printed(source_code("north")))
        read(host, "north", EDITED)
        calls = []
        sys.setprofile(lambda frame, event, _: calls.append(frame.f_code.co_filename) if event == "call" else None)
        try:
            prepared = host.conversation.prepare(host.request())
        finally:
            sys.setprofile(None)
        assert prepared.report.offloaded
        return sum(name.endswith("repeats.py") for name in calls)

    assert 0 < calls_in_the_search(100) == calls_in_the_search(10)


def test_nothing_points_into_an_argument():
    host, lines = Host(Config(), "anthropic"), source_code("north")
    host.use("Write", {"file_path": "north.py", "content": "\n".join(lines)}, "Written.")
    assert shown_for(host, "north.py", printed(lines)) == printed(lines)


def fill_until_an_edit(host):
    for n in range(100):
        host.use("Bash", {"command": f"make {n}"}, lines_of(900, f"log{n}"))
        if host.edits:
            return
    raise AssertionError("no edit came")


@pytest.mark.parametrize("feed_back", [False, True])
def test_the_edit_that_takes_a_source_masks_what_points_at_it(feed_back):
    # Pointers at a whole result are too short for a batch to choose them by their own size.
    host = Host(Config(budget=20_000, spare=0), "anthropic", feed_back=feed_back)
    original = printed(source_code("north"))
    read(host, "north", original)
    host.use("Bash", {"command": "true"}, "ok")
    [ref] = refs_in(shown_for(host, "copy", original))
    fill_until_an_edit(host)
    batch, orphans = host.edits
    assert (batch.kind, orphans.kind, orphans.refs) == ("mask", "mask", (ref,))
    assert host.seen[2] == f"[Read: 'copy', lines 1-40 | masked, ref={ref}]"
    assert host.conversation.original(ref) == original


def test_the_pointers_of_a_resumed_history_are_one_decision():
    host = Host(Config(mode="off"), "anthropic")
    for name in ("north", "south", "east"):
        read(host, name, printed(source_code(name)))
        read(host, f"{name} again", printed(source_code(name)))
    resumed = Conversation("resumed", Config(), backend=host.backend)
    resumed.prepare(host.request())
    assert [(event.kind, len(event.replacements)) for event in resumed.log()] == [("offload", 3)]


def test_a_cut_that_takes_a_source_masks_what_points_at_it():
    host = Host(Config(keep=1), "anthropic", summarizer=Summarizer())
    read(host, "north", printed(source_code("north")))
    for _ in range(5):
        host.chat(4000)
    [ref] = refs_in(shown_for(host, "north", printed(source_code("north"))))
    host.ask(prepare=host.conversation.compact)
    assert [(edit.kind, edit.refs == (ref,)) for edit in host.edits] == [("compact", False), ("mask", True)]
    assert f"[Read: 'north', lines 1-40 | masked, ref={ref}]" in host.seen


@pytest.mark.parametrize(("feed_back", "is_whole"), [(False, True), (True, False)])
def test_a_pointer_does_not_outlast_a_source_that_the_host_drops(feed_back, is_whole):
    host = Host(Config(), "anthropic", feed_back=feed_back)
    original = printed(source_code("north"))
    read(host, "north", original)
    [ref] = refs_in(shown_for(host, "copy", original))
    host.rewrite_history([host.history[0], *host.history[3:]])
    host.ask()
    assert host.seen[0] == (original if is_whole else f"[Read: 'copy', lines 1-40 | masked, ref={ref}]")


def test_a_fed_back_pointer_is_masked_by_a_compaction_that_gets_no_summary():
    host = Host(Config(), "anthropic", feed_back=True, summarizer=lambda instructions, transcript: "")
    original = printed(source_code("north"))
    read(host, "north", original)
    [ref] = refs_in(shown_for(host, "copy", original))
    host.rewrite_history([host.history[0], *host.history[3:]])
    assert [edit.kind for edit in host.ask(prepare=host.conversation.compact).edits] == ["mask"]
    assert host.seen[0] == f"[Read: 'copy', lines 1-40 | masked, ref={ref}]"


def test_a_fed_back_pointer_is_masked_when_a_retry_offloads_its_source():
    host = Host(Config(), "anthropic")
    calls = [Call("Read", {"file_path": "north"}), Call("Read", {"file_path": "copy"})]
    host.parallel(calls, [printed(source_code("north", 200))] * 2)
    refused = host.conversation.prepare(host.request())
    assert "| repeated" in json.dumps(refused.request)
    assert host.conversation.observe_error(f"prompt is too long: {refused.report.tokens} tokens > 5000 maximum")
    again = host.conversation.prepare(refused.request)
    assert [edit.kind for edit in again.report.edits] == ["offload", "mask"]
    assert "| repeated" not in json.dumps(again.request)


@pytest.mark.parametrize(("lines", "is_whole"), [(40, True), (420, False)])
def test_a_new_result_whose_source_goes_at_once_is_shown_whole_if_it_fits(lines, is_whole):
    host = Host(Config(budget=20_000, spare=0, keep=1, offload_over=20_000, clear_at_least=0.99), "anthropic")
    original = printed(source_code("north", lines))
    read(host, "north", original)
    while host.reports[-1].tokens < 14_000:
        host.use("Bash", {"command": f"make {len(host.reports)}"}, lines_of(900, f"log{len(host.reports)}"))
    host.ask(host.reply([Call("Read", {"file_path": "copy"})], lines_of(8000, "said")), [original])
    host.ask()
    assert "| repeated" not in host.seen[-1]
    assert (host.seen[-1] == original, "| offloaded" in host.seen[-1]) == (is_whole, not is_whole)


@pytest.mark.parametrize(("width", "has_pointer"), [(24, False), (25, True)])
def test_a_pointer_stands_for_250_characters_or_more(host, width, has_pointer):
    text = "\n".join(letter * width for letter in "abcdefghij")
    read(host, "letters", text)
    assert ("| repeated" in shown_for(host, "copy", text)) == has_pointer


def test_a_result_that_is_offloaded_all_the_same_gets_no_pointers(host):
    shown_for(host, "longer", printed([*source_code("north"), *source_code("south", 600)]))
    assert [event.reason for event in host.conversation.log()] == ["over 8,000 tokens"]


def test_nothing_points_at_a_result_that_is_offloaded_in_the_same_call(host):
    calls = [Call("Read", {"file_path": "whole"}), Call("Read", {"file_path": "start"})]
    host.parallel(calls, [printed(source_code("south", 600)), printed(source_code("south"))])
    host.ask()
    assert [event.reason for event in host.conversation.log()] == ["over 8,000 tokens"]


def test_a_resumed_history_that_is_over_its_budget_is_masked_without_getting_pointers_first():
    host = Host(Config(mode="off"), "anthropic")
    for n in range(30):
        read(host, f"copy {n}", printed(source_code("north")))
    resumed = Conversation("resumed", Config(budget=20_000, keep_files=True), backend=host.backend)
    resumed.prepare(host.request())
    assert [event.kind for event in resumed.log()] == ["mask"]
