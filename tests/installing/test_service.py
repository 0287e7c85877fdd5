"""The installed proxy stays alive, and `doctor` finds what is wrong with it."""

import json
import os
import plistlib
import shutil
import signal
import subprocess

import httpx2
import pytest

from stubble.installing import managers
from tests.cli.command import STUBBLE
from tests.installing.home import on_linux, until
from tests.proxy.company import company, company_proxy  # noqa: F401
from tests.proxy.wire import messages_request, upstream

pytestmark = on_linux


@pytest.fixture
def provider(home):
    with upstream() as provider:
        home.install("claude", "--upstream", provider.origin)
        yield provider


def is_offloaded(home, provider):
    """Sends one request, with no retry."""
    url, headers = f"http://127.0.0.1:{home.port('claude')}/v1/messages", {"x-claude-code-session-id": "one"}
    httpx2.post(url, json=messages_request(), headers=headers, trust_env=False, timeout=90).raise_for_status()
    return b"offloaded, ref=" in provider.received[-1].content


def test_either_process_may_be_killed_and_the_settings_are_followed(home, provider):
    standby = home.pid_of("standby")
    os.kill(standby, signal.SIGKILL)
    until(lambda: standby not in home.processes())
    os.kill(home.pid_of("proxy"), signal.SIGKILL)
    assert is_offloaded(home, provider)

    home.write(".config/stubble/stubble.toml", 'mode = "off"')
    assert not is_offloaded(home, provider)

    # Neither a broken file nor the variables of the client that starts it keep the proxy from working.
    home.write(".config/stubble/stubble.toml", "mode = off")
    home.kill_all()
    assert home.hook("claude", STUBBLE_MODE="off", XDG_STATE_HOME="/elsewhere").returncode == 0
    assert is_offloaded(home, provider)
    assert "needs quotes" in (home.state / "installed/claude/log").read_text()


def test_it_keeps_the_proxy_and_the_authority_that_the_client_was_given(home, company):  # noqa: F811
    shutil.copy(company.file, home.project / "company.pem")
    with upstream(tls=company.tls) as provider, company_proxy(provider) as proxy:
        home.write(".claude/settings.json", json.dumps({"env": {"ALL_PROXY": f"socks://{proxy.address}"}}))
        home.run(STUBBLE, "install", "claude", "--upstream", provider.origin, NODE_EXTRA_CA_CERTS="company.pem")
        assert is_offloaded(home, provider)
        assert proxy.used == ["socks"]
        home.kill_all()
        assert f"{provider.origin} answers" in home.stubble("doctor", NODE_EXTRA_CA_CERTS="company.pem").stdout


def test_a_moved_interpreter_is_picked_up(home, provider):
    assert is_offloaded(home, provider)
    old, launcher, settings = home.pid_of("proxy"), home.launcher("claude"), home.claude_file.read_text()
    moved = home.project.parent / "bin" / "stubble"
    moved.symlink_to(STUBBLE)
    launcher.write_text(launcher.read_text().replace(" -P ", "-gone -P "))
    until(lambda: old not in home.processes())
    assert is_offloaded(home, provider)
    assert "-gone" not in launcher.read_text()
    assert home.claude_file.read_text() == settings.replace(STUBBLE, str(moved))  # That was a second install.


def test_doctor_says_how_to_mend_each_link(home, provider):
    healthy = home.stubble("doctor")
    assert healthy.returncode == 0, healthy.stdout
    assert "Remote Control" in healthy.stdout
    assert "another store" not in healthy.stdout
    assert "another store" in home.stubble("doctor", STUBBLE_DIRECTORY="elsewhere").stdout

    home.kill_all()
    home.claude_file.write_text("{}")
    home.launcher("claude").unlink()
    home.write(".config/stubble/stubble.toml", "budgte = 1")
    provider.shutdown()
    provider.server_close()
    with upstream(port=home.port("claude")) as stranger:
        broken = home.stubble("doctor")
    assert broken.returncode == 1
    assert stranger.received == []
    for words in (
        "did you mean 'budget'",
        "has lost or moved stubble's env.ANTHROPIC_BASE_URL",
        "The hooks cannot run",
        "Another program holds port",
        f"{provider.origin} does not answer",
        "no longer names it. Run: stubble install claude",
    ):
        assert words in broken.stdout


def test_what_the_service_manager_runs_takes_over_when_all_else_has_died(home, provider):
    with subprocess.Popen([home.launcher("claude"), "watch"], env={}, start_new_session=True) as watcher:
        try:
            os.killpg(os.getpgid(home.pid_of("proxy")), signal.SIGKILL)
            until(lambda: "standby" in home.processes().values() and watcher.pid in home.processes())
            assert is_offloaded(home, provider)
        finally:
            os.killpg(watcher.pid, signal.SIGKILL)


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="It needs systemd's own checker.")
def test_systemd_accepts_the_unit(here, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(here.home / "100% my $tate"))
    unit = managers.systemd_unit("claude")
    unit.file.parent.mkdir(parents=True)
    unit.file.write_bytes(unit.content)
    done = subprocess.run(["systemd-analyze", "verify", unit.file], capture_output=True, text=True)
    assert (done.returncode, unit.file.name in done.stderr) == (0, False), done.stderr


def test_the_launchd_agent_runs_the_launcher(here):
    job = plistlib.loads(managers.launchd_agent("codex").content)
    assert job["ProgramArguments"] == [str(here.launcher("codex")), "watch"]


@pytest.mark.parametrize("exit_code", [0, 1])
def test_the_unit_stays_only_if_the_manager_takes_it(here, monkeypatch, exit_code):
    here.write("bin/systemctl", f'#!/bin/sh\necho "$@" >> "$HOME/calls"\nexit {exit_code}\n')
    (here.home / "bin/systemctl").chmod(0o700)
    monkeypatch.setenv("PATH", str(here.home / "bin"))
    unit = managers.systemd_unit("codex")
    assert managers.register(unit) == unit.file.exists() == (exit_code == 0)
    managers.unregister("codex")
    assert not unit.file.exists()
    assert ("--user disable --now stubble-codex.service" in (here.home / "calls").read_text()) == (exit_code == 0)
