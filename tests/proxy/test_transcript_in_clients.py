"""The real clients find what was said before two cuts and the user's own `/compact`, with one grep of the transcript.

`real_clients.py` says how they are kept apart from the user's own.
"""

import itertools
import json
import re
from pathlib import Path

import pytest

from stubble import Config, Conversation
from stubble.notes import FILES_NOTICE, transcript_line
from tests.cli.command import STUBBLE
from tests.fakes import Call, FakeAnthropic, Reply, serve
from tests.fakes.codex import FakeForCodex, asks_to_compact
from tests.loop import lines_of
from tests.proxy.client_words import _started
from tests.proxy.real_clients import Machine, needs

BUDGET = "50k"
MOST_LOGS = 40
PRINTED = "the spare key lies under the blue flowerpot"
SAID = "the cellar floods whenever the tide is high"
PATTERN = "spare key|cellar floods"
LAST_REPLY = "That was the last of the logs."
QUESTION = "Where is the key, and what is wrong with the cellar?"
NOTE = re.compile(r"removed to make room \| full text: ref=(\w+)")
POINTER = re.compile(re.escape(transcript_line("")) + r"(/[^\s\"\\]+)")


def around(fact, tokens, label):
    """Stubs and notes keep the ends of a text and the names in it, so the fact is plain words in the middle."""
    return "\n".join([lines_of(tokens // 2, label), fact, lines_of(tokens // 2, f"more of {label}")])


@pytest.fixture
def machine(tmp_path):
    machine = Machine(tmp_path)
    (machine.project / "0.log").write_text(around(PRINTED, 2000, "log0"))
    for number in range(1, MOST_LOGS):
        (machine.project / f"{number}.log").write_text(lines_of(2000, f"log{number}"))
    return machine


def prompt_of(request):
    return json.dumps(request.body)


def model(shell, grep, is_compaction, last_thought="That is all."):
    """A script that prints logs until it has seen two notes, and answers the question with one grep."""
    numbers, notes = itertools.count(), set()

    def reply(request):
        prompt = prompt_of(request)
        if is_compaction(request):
            return "<summary>Some logs were read.</summary>"
        if QUESTION in prompt:
            if PATTERN in prompt or not (pointer := POINTER.search(prompt)):
                return "Done."
            return Reply(thinking="That has left my context.", calls=[grep(pointer[1])])
        notes.update(NOTE.findall(prompt))
        number = next(numbers)
        if len(notes) >= 2 or number >= MOST_LOGS:
            return Reply(LAST_REPLY, thinking=last_thought)
        # Masking cannot shorten the model's own words, so these force the cuts.
        remark = around(SAID, 3000, "remark1") if number == 1 else lines_of(3000, f"remark{number}")
        return Reply(remark, thinking=f"Log {number} is next.", calls=[shell(f"cat {number}.log")])

    return reply


def texts_in(value):
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from texts_in(item)


def notices_in(request):
    """Each copy of the notice, with whatever follows it in its block."""
    return [FILES_NOTICE + rest for text in texts_in(request.body) for rest in text.split(FILES_NOTICE)[1:]]


def check_recall(fake, machine, conversation_id, is_compaction):
    assert not fake.rejections
    [compaction] = [number for number, request in enumerate(fake.requests) if is_compaction(request)]
    before, after = fake.requests[: compaction + 1], fake.requests[compaction + 1 :]
    [transcript] = machine.store.rglob("transcript.txt")
    assert [notices_in(request) for request in before] == [[FILES_NOTICE]] * len(before)
    assert [notices_in(request) for request in after] == [[f"{FILES_NOTICE}\n{transcript_line(transcript)}"]] * 3
    asked, answered, resumed = after
    assert asked.dropped_thinking == answered.dropped_thinking == resumed.dropped_thinking

    log = Conversation(conversation_id, Config(directory=machine.store)).log()
    assert sum(event.cut is not None for event in log) == 2
    for fact in (PRINTED, SAID):
        assert fact in prompt_of(before[2])
        assert fact not in prompt_of(before[-1])
        assert fact not in prompt_of(asked)
        assert answered.results[-1].count(fact) == 1, answered.results[-1]

    assert {Path(path) for request in fake.requests for path in POINTER.findall(prompt_of(request))} == {transcript}
    # The grep's own result is left out, or the next one would find each fact twice.
    assert [transcript.read_text().count(words) for words in (PRINTED, SAID, LAST_REPLY, QUESTION)] == [1, 1, 1, 1]


def bash(command):
    return Call("Bash", {"command": command})


def grep_in_bash(path):
    return bash(f"grep -E '{PATTERN}' {path}")


def grep_tool(path):
    return Call("Grep", {"pattern": PATTERN, "path": path, "output_mode": "content"})


@needs("claude")
@pytest.mark.parametrize(
    ("grep", "tools", "last_thought"),
    [
        pytest.param(grep_in_bash, "default", None, id="Bash"),
        # It offers Grep only when that is asked for by name.
        pytest.param(grep_tool, "Bash,Grep,Read", None, id="Grep"),
        pytest.param(grep_in_bash, "default", "That is all.", id="thinking"),
    ],
)
def test_claude_code_finds_facts_from_before_two_cuts_and_a_compaction(machine, grep, tools, last_thought):
    def is_compaction(request):
        return request.headers["x-claude-code-request-class"] == "compaction"

    # This mode refuses whatever would need a prompt.
    claude = ["claude", "--tools", tools, "--permission-mode", "dontAsk", "--print"]
    with serve(FakeAnthropic(model(bash, grep, is_compaction, last_thought))) as fake:
        machine.run_through_stubble(fake, *claude, "Read the logs.", budget=BUDGET)
        for words in ("/compact", QUESTION, "Thanks."):
            machine.run_through_stubble(fake, *claude, "--continue", words, budget=BUDGET)
    check_recall(fake, machine, fake.requests[0].headers["x-claude-code-session-id"], is_compaction)


def compact_in_codex(machine, fake, thread):
    """`codex exec` has no `/compact`. This is the request that the terminal makes for it."""
    upstream = fake.base_url.removesuffix(fake.base_path)
    options = ["--upstream", upstream, "--budget", BUDGET, "--directory", machine.store]
    with _started(machine, STUBBLE, "run", *options, "codex", "app-server") as client:
        client.ask("initialize", clientInfo={"name": "test", "version": "1"})
        client.ask("account/login/start", type="apiKey", apiKey="dummy")
        client.ask("thread/resume", threadId=thread)
        client.call("thread/compact/start", threadId=thread)
        *_, end = client.events(until=lambda event: event.get("method") == "turn/completed")
        assert end["params"]["turn"]["status"] == "completed", end
        # Killing Codex could lose the compaction before it is saved.
        client.process.stdin.close()
        assert client.process.wait() == 0


@needs("codex")
def test_codex_finds_facts_from_before_two_cuts_and_a_compaction(machine):
    def shell(command):
        return Call("exec", {"cmd": command, "login": False})

    codex = ["codex", "exec", "--skip-git-repo-check"]
    script = model(shell, lambda path: shell(f"grep -E '{PATTERN}' {path}"), asks_to_compact)
    with serve(FakeForCodex(script)) as fake:
        machine.run_through_stubble(fake, *codex, "Read the logs.", budget=BUDGET)
        thread = fake.requests[0].headers["thread-id"]
        compact_in_codex(machine, fake, thread)
        for words in (QUESTION, "Thanks."):
            machine.run_through_stubble(fake, *codex, "resume", thread, words, budget=BUDGET)
    check_recall(fake, machine, thread, asks_to_compact)
