"""An install from start to end, with the plain Claude Code and Codex."""

import json
import os
import re
import signal

from stubble import Config, Conversation
from stubble.ledger.stored import conversation_with_id
from tests.cli.command import STUBBLE
from tests.fakes import Call, FakeAnthropic, Reply, serve
from tests.fakes.codex import FakeForCodex
from tests.installing.home import on_linux, until
from tests.loop import lines_of
from tests.proxy.real_clients import needs
from tests.proxy.test_real_clients import CLAUDE, bash, check_resumed
from tests.proxy.wire import upstream

pytestmark = on_linux
CODEX = ["codex", "exec", "--skip-git-repo-check"]


def task_with_a_crash(home, shell, read):
    """Prints a log and reads it back from the store. The proxy is killed while the second request is under way."""
    (home.project / "big.log").write_text(lines_of(5000, "log"))
    home.write(".config/stubble/stubble.toml", "offload_over = 2000\n")
    killed = []

    def reply(request):
        if not request.results:
            return Reply(calls=[shell("cat big.log")])
        if not killed:
            killed.append(home.pid_of("proxy"))
            os.kill(killed[0], signal.SIGKILL)
        if len(request.results) == 1:
            return Reply(calls=[read(re.search(r"/\S+\.txt", request.results[0])[0])])
        return "Done."

    return reply


def check_task(home, fake, conversation_id, compacts_at):
    preview, read_back = fake.requests[-1].results
    assert "log line 100 " not in preview
    assert "log line 100 " in read_back
    assert not fake.rejections
    calls = conversation_with_id(conversation_id, Config(directory=home.state / "store")).calls()
    assert calls[-1].compacts_at == compacts_at


def calls_of(home, conversation_id):
    return Conversation(conversation_id, Config(directory=home.state / "store")).savings().calls


def check_run_goes_on(home, fake, conversation_id, command, key):
    before = calls_of(home, conversation_id)
    home.run(STUBBLE, "run", *command, "Go on.")
    check_resumed(fake, key)
    assert calls_of(home, conversation_id) == before + 1  # Not once for each proxy.


@needs("claude")
def test_claude_code_from_install_to_uninstall(home):
    script = task_with_a_crash(home, bash, lambda path: Call("Read", {"file_path": path, "limit": 120}))
    with serve(FakeAnthropic(script)) as fake:
        home.write(".claude/settings.json", json.dumps({"env": {"ANTHROPIC_BASE_URL": fake.base_url}}))
        before = home.claude_file.read_bytes()
        home.install("claude")
        home.kill_all()
        assert home.run(*CLAUDE, "Read the log.").stdout == "Done.\n"
        session = fake.requests[-1].headers["x-claude-code-session-id"]
        check_task(home, fake, session, 367_000)
        check_run_goes_on(home, fake, session, [*CLAUDE, "--continue"], "messages")

    home.run(STUBBLE, "uninstall", "claude")
    assert home.claude_file.read_bytes() == before
    assert not home.processes()


@needs("claude")
def test_claude_code_goes_through_stubble_in_the_background(home):
    approved = {"customApiKeyResponses": {"approved": ["dummy"]}, "hasCompletedOnboarding": True}
    trusted = {"projects": {str(home.project): {"hasTrustDialogAccepted": True}}}
    home.write(".claude.json", json.dumps(approved | trusted))
    # Its automatic mode sends a field that the fake does not know.
    home.write(".claude/settings.json", json.dumps({"permissions": {"allow": ["Bash"], "defaultMode": "default"}}))
    script = task_with_a_crash(home, bash, lambda path: Call("Read", {"file_path": path, "limit": 120}))
    with serve(FakeAnthropic(lambda request: script(request) if request.body.get("tools") else "Title")) as fake:
        home.install("claude", "--upstream", fake.base_url)
        home.kill_all()
        try:
            home.run("claude", "--bg", "Read the log.")
            last, *_ = until(lambda: [each for each in fake.requests if len(each.results) == 2])
        finally:
            home.run("claude", "daemon", "stop", "--any")
    preview, read_back = last.results
    assert "log line 100 " not in preview
    assert "log line 100 " in read_back
    assert not fake.rejections


@needs("codex")
def test_codex_from_install_to_uninstall(home):
    def shell(command):
        return Call("exec", {"cmd": command, "login": False})

    with serve(FakeForCodex(task_with_a_crash(home, shell, lambda path: shell(f"head -120 {path}")))) as fake:
        home.write(".codex/config.toml", f'openai_base_url = "{fake.base_url}" # Ours.\n{home.codex_file.read_text()}')
        before = home.codex_file.read_text()
        # The trust in a hook goes by its file's path, which a link gives a second spelling.
        home.codex_file.parent.symlink_to(home.codex_file.parent.rename(home.home / "dotfiles"))
        home.install("codex")
        home.kill_all()
        assert home.run(*CODEX, "Read the log.").stdout == "Done.\n"
        thread = fake.requests[-1].headers["thread-id"]
        check_task(home, fake, thread, 244_800)
        check_run_goes_on(home, fake, thread, [*CODEX, "resume", "--last"], "input")

    home.run(STUBBLE, "uninstall", "codex")
    assert home.codex_file.read_text() == before
    assert not home.processes()


def take_the_port(home, client):
    """Another program's server, on the port that the proxy had before a reboot."""
    home.kill_all()
    return upstream(port=home.port(client))


@needs("claude")
def test_claude_code_sends_nothing_to_a_program_that_took_the_port(home):
    with serve(FakeAnthropic(lambda request: "Done.")) as fake:
        home.install("claude", "--upstream", fake.base_url)
        with take_the_port(home, "claude") as stranger:
            first = home.run(*CLAUDE, "Hello.").stdout  # It is stopped if Claude Code has yet to see the new port.
            assert first == "Done.\n" or "the proxy has moved" in first
            assert home.run(*CLAUDE, "Hello.").stdout == "Done.\n"
    assert stranger.received == []


@needs("codex")
def test_codex_with_its_own_provider_and_hooks_sends_nothing_to_a_program_that_took_the_port(home):
    with serve(FakeForCodex(lambda request: "Done.")) as fake:
        provider = f'[model_providers.team]\nname = "Team"\nbase_url = "{fake.base_url}"\nenv_key = "CODEX_API_KEY"\n'
        home.write(".codex/config.toml", f'model_provider = "team"\n{home.codex_file.read_text()}{provider}')
        own = {"hooks": {"UserPromptSubmit": [{"hooks": [{"type": "command", "command": "true"}]}]}}
        home.write(".codex/hooks.json", json.dumps(own))
        home.install("codex")
        with take_the_port(home, "codex") as stranger:
            assert "UserPromptSubmit Blocked" in home.run(*CODEX, "Hello.").stderr
            assert home.run(*CODEX, "Hello.").stdout == "Done.\n"
    assert stranger.received == []
