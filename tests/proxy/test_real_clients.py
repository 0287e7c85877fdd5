"""Whole tasks through `stubble run`, with the real clients. `real_clients.py` says how they are kept apart."""

import itertools
import json
import re
from dataclasses import replace

import pytest

from stubble import Config, Conversation
from stubble.ledger.stored import conversation_with_id
from tests.cli.command import STUBBLE
from tests.fakes import Call, FakeAnthropic, FakeGemini, Reply, serve
from tests.fakes.codex import FakeForCodex, asks_to_compact
from tests.loop import comparable, lines_of
from tests.proxy.real_clients import Machine, needs

RESULTS = 25
CITATION = re.compile(r"masked, ref=\w+, lines (\d+)-(\d+) of (\S+\.txt)")


@pytest.fixture
def machine(tmp_path):
    machine = Machine(tmp_path)
    for number in range(RESULTS):
        (machine.project / f"{number}.log").write_text(lines_of(5000, f"log{number}"))
    return machine


def task(shell, read, results=RESULTS):
    """A script that prints each log, and then reads the first one back from where its stub says it is."""

    def reply(request):
        done = len(request.results)
        if not request.tools and "input" not in request.body:
            return "A title"
        if done < results:
            return Reply(thinking=f"Log {done} is next.", calls=[shell(f"cat {done}.log")])
        if done == results:
            first, last, path = CITATION.search(request.results[0]).groups()
            return Reply(calls=[read(path, int(first), int(last))])
        return "Done."

    return reply


def check_task(fake, machine, key="messages", results=RESULTS):
    turns = [request for request in fake.requests if request.results]
    last, log = turns[-1], (machine.project / "0.log").read_text().splitlines()
    assert not fake.rejections
    assert log[100] not in last.results[0]
    assert [line for line in log if line not in last.results[results]] == [], last.results[results][:500]

    histories = [comparable(request.body[key]) for request in turns]
    edits = sum(later[: len(earlier)] != earlier for earlier, later in itertools.pairwise(histories))
    assert 1 <= edits <= 5
    # Sent directly, the request would hold at least the first request and every log.
    logs = sum(len(json.dumps((machine.project / f"{number}.log").read_text())) for number in range(results))
    direct = max(len(json.dumps(request.body)) for request in fake.requests if not request.results) + logs
    print(f"The last request had {len(json.dumps(last.body)):,} bytes of {direct:,}, after {edits} edits.")
    assert len(json.dumps(last.body)) <= 0.6 * direct


def check_resumed(fake, key="messages"):
    before, after = (comparable(request.body[key]) for request in fake.requests[-2:])
    assert after[: len(before)] == before
    assert "Go on." in json.dumps(after[len(before) :])


def bash(command):
    return Call("Bash", {"command": command})


CLAUDE = ["claude", "--permission-mode", "dontAsk", "--print"]


@needs("claude")
def test_claude_code_finishes_a_long_task_and_resumes_it_with_and_without_the_proxy(machine):
    def read(path, first, last):
        return Call("Read", {"file_path": path, "offset": first, "limit": last - first + 1})

    with serve(FakeAnthropic(task(bash, read))) as fake:
        done = machine.run_through_stubble(fake, *CLAUDE, "Read the logs.")
        assert done.stdout == "Done.\n"
        assert "warning" not in done.stderr
        check_task(fake, machine)
        session = fake.requests[-1].headers["x-claude-code-session-id"]
        assert Conversation(session, Config(directory=machine.store)).log()

        machine.run_through_stubble(fake, *CLAUDE, "--continue", "Go on.")
        check_resumed(fake)
        assert not fake.rejections

        # The thinking is bound to the masked history, which the client never had.
        # So it gets a 400, and drops that thinking.
        alone = machine.run(*CLAUDE, "--continue", "And now?", ANTHROPIC_BASE_URL=fake.base_url)
        assert alone.stdout == "Done.\n"
        assert ["bound to a different conversation" in each.message for each in fake.rejections] == [True]
        assert "Log 24 is next." not in json.dumps(fake.requests[-1].body)
        assert "masked, ref=" not in fake.requests[-1].results[0]


@needs("claude")
def test_claude_code_keeps_the_users_gateway_and_settings_and_its_sub_agent_stays_apart(machine):
    def reply(request):
        if "x-claude-code-agent-id" in request.headers:
            return "All is well." if request.results else Reply(calls=[bash("seq 7000")])
        agent = {"description": "Check", "prompt": "Check it.", "run_in_background": False}
        return "Done." if request.results else Reply(calls=[Call("Agent", agent)])

    with serve(FakeAnthropic(reply)) as fake:
        machine.write(".claude/settings.json", json.dumps({"env": {"ANTHROPIC_BASE_URL": fake.base_url}}))
        own = {"env": {"ANTHROPIC_CUSTOM_HEADERS": "x-team: till"}, "permissions": {"allow": ["Bash(seq *)"]}}
        machine.write("own.json", json.dumps(own))
        command = [STUBBLE, "run", "--directory", machine.store, *CLAUDE, "--settings", machine.home / "own.json"]
        machine.run(*command, "Go.", STUBBLE_OFFLOAD_OVER="1000")

    assert not fake.rejections
    assert {request.headers["x-team"] for request in fake.requests} == {"till"}
    agent = next(each for each in fake.requests if "x-claude-code-agent-id" in each.headers and each.results)
    session, config = agent.headers["x-claude-code-session-id"], Config(directory=machine.store)
    assert "offloaded, ref=" in agent.results[0]
    assert Conversation(f"{session}/{agent.headers['x-claude-code-agent-id']}", config).log()
    assert not Conversation(session, config).log()


@needs("codex")
def test_codex_finishes_a_long_task_and_resumes_it_with_and_without_the_proxy(machine):
    def shell(command):
        return Call("exec", {"cmd": command, "login": False})

    codex = ["codex", "exec", "--skip-git-repo-check"]
    script = task(shell, lambda path, first, last: shell(f"sed -n {first},{last}p {path}"))
    with serve(FakeForCodex(script)) as fake:
        done = machine.run_through_stubble(fake, *codex, "Read the logs.")
        assert done.stdout == "Done.\n"
        assert "stubble: warning" not in done.stderr
        check_task(fake, machine, "input")

        machine.run_through_stubble(fake, *codex, "resume", "--last", "Go on.")
        check_resumed(fake, "input")

        # With the mode "off", the provider gets Codex's own bytes, as it would with no proxy.
        machine.run_through_stubble(fake, *codex, "resume", "--last", "And now?", STUBBLE_MODE="off")
        assert fake.requests[-1].dropped_thinking
        assert not fake.rejections


def until_it_compacts(shell, is_compaction):
    """A script that prints the logs until the client has asked for a summary."""
    printed, summaries = itertools.count(), []

    def reply(request):
        if is_compaction(request):
            summaries.append(request)
            return "<summary>Some logs were read.</summary>"
        return "Done." if summaries else Reply(calls=[shell(f"cat {next(printed)}.log")])

    return reply


def check_compaction(fake, machine, conversation_id, compacts_at):
    """Shadow mode leaves the prompts whole, so the client compacts where it would alone."""
    config = Config(directory=machine.store)
    calls = conversation_with_id(conversation_id, config).calls()
    *_, before, summary, _ = calls
    assert (before.compacts_at, summary.is_host_compaction) == (compacts_at, True)
    assert before.input_tokens == pytest.approx(compacts_at, abs=6000)
    assert Conversation(conversation_id, config).savings().spent_tokens == sum(each.tokens for each in fake.requests)


@needs("claude")
def test_claude_code_compacts_where_stubble_expects_and_that_is_spent(machine):
    script = until_it_compacts(bash, lambda request: request.headers["x-claude-code-request-class"] == "compaction")
    with serve(FakeAnthropic(script)) as fake:
        done = machine.run_through_stubble(fake, "--shadow", *CLAUDE, "--autocompact", "100k", "Read the logs.")
    assert "stubble: warning" not in done.stderr
    check_compaction(fake, machine, fake.requests[-1].headers["x-claude-code-session-id"], 67_000)


@needs("codex")
def test_codex_compacts_where_stubble_expects_and_that_is_spent(machine):
    script = until_it_compacts(lambda command: Call("exec", {"cmd": command, "login": False}), asks_to_compact)
    codex = ["codex", "-c", "model_context_window=60000", "exec", "--skip-git-repo-check"]
    with serve(FakeForCodex(script)) as fake:
        done = machine.run_through_stubble(fake, "--shadow", *codex, "Read the logs.")
    assert "stubble: warning" not in done.stderr
    check_compaction(fake, machine, fake.requests[-1].headers["thread-id"], 54_000)


@needs("opencode")
def test_opencode_finishes_a_long_task_through_the_users_gateway(machine):
    def shell(command):
        return replace(bash(command), name="bash")

    def read(path, first, last):
        return Call("read", {"filePath": path, "offset": first, "limit": last - first + 1})

    with serve(FakeAnthropic(task(shell, read))) as fake:
        gateway = {"anthropic": {"options": {"baseURL": f"{fake.base_url}/v1"}}}
        settings = {"provider": gateway, "permission": {"external_directory": "deny"}}
        machine.write(".config/opencode/opencode.jsonc", f"// Mine.\n{json.dumps(settings)}")
        command = ["opencode", "run", "-m", "anthropic/claude-opus-5-5", "Read the logs."]
        done = machine.run(STUBBLE, "run", "--budget", "70k", "--directory", machine.store, *command)
        assert "Done." in done.stdout
        check_task(fake, machine)


@needs("gemini")
def test_gemini_cli_reads_back_what_was_offloaded(machine):
    """It shortens its own old results, so the task above would not show what stubble does."""

    def reply(request):
        if not request.results:
            return Reply(thinking="Look.", calls=[Call("run_shell_command", {"command": "cat 0.log 1.log"})])
        path = re.search(r"/\S+\.txt", request.results[0])[0]
        return Reply(calls=[Call("read_file", {"file_path": path})]) if len(request.results) == 1 else "Done."

    with serve(FakeGemini(reply)) as fake:
        command = ["gemini", "--skip-trust", "--yolo", "-m", fake.model, "-p", "Read the logs."]
        assert "Done." in machine.run_through_stubble(fake, *command, STUBBLE_OFFLOAD_OVER="2000").stdout
    preview, read_back = fake.requests[-1].results
    assert not fake.rejections
    assert "log1 line 100 " not in preview
    assert "log1 line 100 " in read_back
