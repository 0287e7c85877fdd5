"""A model gets back what left its prompt, whatever its host can do: run Python, open a file, or only declare a tool."""

import json
import re
import shutil
from pathlib import Path

import pytest

from masking.kinds import opens_files
from stubble import Conversation
from stubble.conversation import fallback_of
from stubble.pipeline.pipeline import Request
from tests.fakes import Call
from tests.loop import Loop, lines_of, refs_in
from tests.steering import Steered, texts_in

SAID = "Caching the parser was tried, and it made the build slower."
SEARCH = {"search": "huge line 300 holds"}


class WithFiles(Steered):
    """Its model has no retrieval tool, and its store is a folder."""

    def __init__(self, config, format="anthropic", **more):
        super().__init__(config, format, has_tool=False, **more)

    def restart(self):
        self.conversation = Conversation("loop", self.config, clock=self.clock)

    @property
    def folder(self):
        [folder] = self.config.directory.glob("c-*")
        return folder

    @property
    def transcript(self):
        return (self.folder / "transcript.txt").read_text()

    def compact(self):
        self.rewrite_history([])
        self.say(f"Summary {len(self.reports)} of the work so far.")

    def read_missing(self, path):
        self.use("Read", {"file_path": str(path)}, "File does not exist.")
        self.ask()
        return self.seen[-1]


def cited_files(loop):
    return [Path(path) for path in re.findall(r"/\S+/(?:pack-)?\w{12}\.txt", loop.sent)]


@pytest.mark.parametrize("feed_back", [False, True])
def test_an_empty_answer_is_filled_in_and_stays_as_it_was_sent(config, format, feed_back):
    loop = Steered(config, format, thinks=True, feed_back=feed_back)
    loop.run("cat", lines_of(12_000, "huge"))
    loop.use("read_output", SEARCH, "")
    loop.run("cat again", "huge line 300 holds more by now\n" + lines_of(12_000, "other"))
    answer = loop.seen[-1]
    loop.restart()
    loop.use("read_output", SEARCH, "")
    loop.ask()
    assert "300: huge line 300 holds some" in answer
    assert loop.seen[1] == answer
    assert "more by now" in loop.seen[3]
    assert not loop.edits


@pytest.mark.parametrize("empty", [" ", '""', "null", "{}", '{"result": ""}'])
def test_what_an_sdk_makes_of_an_empty_answer_is_filled_in(config, empty):
    loop = Steered(config)
    loop.parallel([Call("mcp__own__read_output", SEARCH), Call("Bash", {"command": "true"})], [empty, empty])
    loop.ask()
    assert loop.seen[0].startswith("[No match")
    assert loop.seen[1] == empty


def test_an_answer_that_the_host_gave_is_left_alone(config):
    loop = Steered(config)
    loop.use("read_output", SEARCH, "The host's own.")
    loop.ask()
    assert loop.seen == ["The host's own."]
    assert not loop.conversation.log()


def test_a_filled_answer_outlasts_a_sliding_window(config):
    loop = Steered(config, window=3)
    loop.run("cat", lines_of(12_000, "huge"))
    loop.run("true", "Fine.")
    loop.use("read_output", SEARCH, "")
    for _ in range(3):
        loop.run("true", "Fine.")
    assert "300: huge line 300 holds" in loop.seen[0]


def test_a_filled_answer_can_be_masked_like_any_result(small):
    loop = Steered(small.replace(spare=0))
    loop.run("cat", lines_of(12_000, "huge"))
    [ref] = loop.ask(loop.reply([Call("Bash", {"command": "true"})]), ["Fine."]).offloaded
    loop.use("read_output", {"ref": ref}, "")
    loop.work()
    assert "huge line 50 holds" in loop.sent
    loop.mask("huge line 50 holds")


@pytest.mark.parametrize("mode", ["off", "shadow"])
def test_an_empty_answer_is_filled_in_when_stubble_is_switched_off(config, mode):
    loop = Steered(config)
    loop.run("cat", lines_of(12_000, "huge"))
    loop.use("read_output", SEARCH, "")
    loop.config, loop.last_sent = config.replace(mode=mode), None
    loop.restart()
    loop.ask()
    assert "300: huge line 300 holds" in loop.seen[-1]


class OnlySql(Loop):
    def request(self):
        request = super().request()
        return request | {"tools": [{"name": "run_sql", "input_schema": {"type": "object"}}]}


@pytest.mark.parametrize("in_redis", [False, True])
def test_with_no_way_back_results_stay_while_they_fit_and_one_warning_says_what_to_add(config, request, in_redis):
    if in_redis:
        config = config.replace(redis_url=request.getfixturevalue("redis_url"))
    loop = OnlySql(config.replace(budget=60_000))
    loop.conversation = Conversation(request.node.name, loop.config, clock=loop.clock)
    for number in range(8):
        loop.use("run_sql", {"number": number}, lines_of(12_000, f"rows{number}"))
    sizes = [report.tokens for report in loop.reports if not report.withheld]
    [warning] = [warning for report in loop.reports for warning in report.warnings]
    assert len(sizes) == 5
    assert "Add read_output" in warning
    assert loop.edits
    assert "cannot be read back" in loop.seen[0]
    assert not refs_in(loop.prepared.request)
    assert str(config.directory) not in json.dumps(loop.prepared.request)


@pytest.mark.parametrize(
    ("tool", "opens"),
    [
        *((name, True) for name in ("Bash", "mcp__fs__readFile", "run_code", "file_editor", "local_shell 0", "exec")),
        *((name, False) for name in ("execute_sql", "get_airport_terminal", "search_python_docs", "code_execution")),
    ],
)
def test_a_tool_that_opens_files_is_known_by_its_name(tool, opens):
    assert opens_files(tool, {}) == opens


def test_the_user_can_say_that_a_tool_opens_files(config):
    loop = OnlySql(config.replace(retrieval="path"))
    loop.use("run_sql", {}, lines_of(12_000))
    assert loop.ask().offloaded
    assert str(config.directory) in loop.seen[0]


def test_the_transcript_has_everything_once_through_cuts_compactions_and_restarts(small, format):
    loop = WithFiles(small, format)
    loop.ask(loop.reply([Call("Bash", {"command": "cat"})], SAID), [lines_of(12_000, "huge")])
    loop.cut(2)
    line = f"To find anything from earlier, grep {loop.folder / 'transcript.txt'}"
    assert line in loop.note

    heads = []
    for _ in range(2):
        loop.compact()
        for _ in range(2):
            loop.run("true", "Fine.")
            loop.restart()
            heads.append([text for text in texts_in(loop.prepared.request) if line in text])
    assert all(head == heads[0] for head in heads)
    assert "".join(heads[0]).count(line) == 1
    for text in ("Fix the failing build.", SAID, "huge line 300 holds"):
        assert loop.transcript.count(text) == 1
    assert "removed to make room" not in loop.transcript


def test_a_rewind_adds_no_line_and_repeats_nothing(config):
    loop = WithFiles(config, thinks=True)
    for name in ("one", "two", "three"):
        loop.run(name, f"The result of {name}.")
    for length in (3, 1):
        loop.rewrite_history(loop.history[:length])
        loop.run("four", "Another.")
        assert "transcript.txt" not in json.dumps(loop.prepared.request)
    assert loop.transcript.count("The result of one.") == 1


def test_a_host_that_drops_old_messages_does_not_repeat_the_rest_in_the_transcript(config):
    loop = WithFiles(config, window=2, reminder="message")
    for number in range(6):
        loop.run(f"job {number}", f"Result {number}.")
    assert re.findall(r"Result (\d)\.", loop.transcript) == list("01234")


def test_turns_that_end_alike_are_all_in_the_transcript(config):
    loop = WithFiles(config)
    for number in range(3):
        loop.turn(f"Reply {number}.", "Go on.")
        loop.say("A reminder.")
    loop.ask()
    assert re.findall(r"Reply (\d)", loop.transcript) == list("012")


def test_a_grep_of_the_transcript_is_not_added_to_it(config):
    loop = WithFiles(config)
    loop.run("make", "The till is empty.")
    loop.run(f"grep till {loop.folder}/transcript.txt", "The till is empty.")
    loop.ask()
    assert loop.transcript.count("till") == 1


def test_a_wiped_transcript_is_written_again(config):
    loop = WithFiles(config)
    loop.run("make", "The till is empty.")
    loop.run("make", "Fine.")
    shutil.rmtree(loop.folder)
    loop.ask()
    assert loop.transcript.count("The till is empty.") == 1


def test_the_transcript_shares_the_byte_cap_and_says_when_its_start_is_gone(config):
    loop = WithFiles(config.replace(max_bytes=200_000))
    for number in range(20):
        loop.run("cat", lines_of(12_000, f"log{number}"))
        assert sum(file.stat().st_size for file in loop.folder.glob("*.txt")) <= 200_000
    assert loop.transcript.startswith("[The start of this transcript was evicted")
    assert loop.transcript.count("log18 line 1 holds") == 1
    assert cited_files(loop)[-1].exists()
    assert (loop.folder / "transcript.txt").stat().st_mode & 0o077 == 0


def test_a_model_with_the_tool_gets_no_transcript(config):
    loop = Loop(config)
    loop.read(12_000)
    loop.ask()
    assert not list(config.directory.rglob("transcript.txt"))


@pytest.mark.parametrize(
    ("feed_back", "told"), [(False, "has now been restored. Try again"), (True, "cannot be restored. To find anything")]
)
def test_a_model_that_opens_an_evicted_file_is_told_what_became_of_it(config, feed_back, told):
    loop = WithFiles(config.replace(max_files=1), feed_back=feed_back)
    for name in ("first", "second", "third"):
        loop.run(name, lines_of(12_000, name))
    evicted = cited_files(loop)[0]
    assert told in loop.read_missing(evicted)
    assert evicted.exists() == (not feed_back)


def test_a_model_may_open_the_file_of_an_offload_that_was_withdrawn(config):
    def refused_and_sent_again(request, format):
        refused = loop.conversation.prepare(request, format)
        return fallback_of(loop.conversation, Request(request, format, loop.clock()), refused)

    loop = WithFiles(config)
    loop.use("Bash", {"command": "cat"}, lines_of(12_000, "huge"))
    loop.ask(loop.reply([Call("Bash", {"command": "ls"})]), ["Listed."], prepare=refused_and_sent_again)
    [file] = [each for each in loop.folder.glob("*.txt") if each.name != "transcript.txt"]
    loop.use("Bash", {"command": f"head -1 {file}"}, "The first line.")
    loop.ask()
    assert loop.seen[-1] == "The first line."


def test_a_fork_has_its_own_copy_of_a_file_that_its_parent_has_lost(config):
    loop = WithFiles(config)
    loop.run("cat", lines_of(12_000, "huge"))
    loop.run("true", "Fine.")
    [cited], parents_folder = cited_files(loop), loop.folder
    loop.conversation = Conversation("fork", config, clock=loop.clock, parent="loop")
    loop.run("true", "Fine again.")
    shutil.rmtree(parents_folder)
    own = loop.folder / cited.name
    assert f"Try again with {own}]" in loop.read_missing(cited)
    assert "huge line 300 holds" in own.read_text()
    assert loop.transcript.count("huge line 300 holds") == 1
