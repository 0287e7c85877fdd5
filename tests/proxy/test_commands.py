"""`stubble run` and `stubble proxy` as processes, with small Python programs for clients."""

import json
import os
import pty
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager
from urllib.parse import urlsplit

import httpx2
import pytest

from offload import tool_definition
from stubble.cli.proxy import proxy_config
from tests.cli.command import STUBBLE, run_stubble
from tests.loop import refs_in
from tests.proxy.wire import BASH, messages_request, upstream
from tests.redis_server import redis_url  # noqa: F401

POST_AND_FAIL = """
import os, sys, urllib.request
urllib.request.urlopen(os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages", sys.stdin.buffer.read()).read()
urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/models")
print(os.environ["ANTHROPIC_BASE_URL"], *sys.argv[1:])
sys.exit(3)
"""
COUNT_INTERRUPTS = """
import signal, sys
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
print("ready", flush=True)
signal.sigwait([signal.SIGINT])
print("terminal", sys.stdin.isatty(), "again", signal.sigtimedwait([signal.SIGINT], 0.5) is not None, flush=True)
"""


@pytest.fixture
def server():
    with upstream() as server:
        yield server


@pytest.fixture
def run_python(server, config):
    """The command that runs a Python program through stubble."""
    options = ["--upstream", server.origin, "--directory", str(config.directory)]
    return lambda program: [STUBBLE, "run", *options, "--", sys.executable, "-c", program]


@contextmanager
def running(command, **options):
    with subprocess.Popen(command, text=True, stdout=subprocess.PIPE, stderr=subprocess.PIPE, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


def test_run_relays_to_each_sdks_own_base_url_and_ends_as_the_client_did(server, config):
    base_urls = {"ANTHROPIC_BASE_URL": f"{server.origin}/a", "OPENAI_BASE_URL": f"{server.origin}/o/v7"}
    command = ["run", "--directory", config.directory, sys.executable, "-c", POST_AND_FAIL, "--budget", "--", "--help"]
    done = run_stubble(*command, input=json.dumps(messages_request()), env=os.environ | base_urls)

    origin, *arguments = done.stdout.split()
    assert (done.returncode, arguments) == (3, ["--budget", "--", "--help"])
    assert [each.path for each in server.received] == ["/a/v1/messages", "/o/v7/models"]
    assert str(config.directory) in server.received[0].body["messages"][-1]["content"][0]["content"]
    assert "1 call" in done.stderr
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", urlsplit(origin).port))


def test_in_shadow_the_clients_bytes_go_out(server, run_python):
    content = json.dumps(messages_request(), indent=1)
    _, run, *rest = run_python(POST_AND_FAIL)
    run_stubble(run, "--shadow", *rest, input=content)
    assert server.received[0].content == content.encode()


def test_warnings_wait_until_the_client_has_ended(run_python):
    program = POST_AND_FAIL.replace("sys.exit(3)", "print('last words', file=sys.stderr)")
    lines = run_stubble(*run_python(program)[1:], input="not JSON").stderr.splitlines()
    assert lines[0] == "last words"
    assert lines[1].startswith("stubble: warning: A request was sent unchanged.")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_sent_to_stubble_reaches_the_client(run_python, number):
    program = "import signal as s; s.signal(s.SIGINT, s.SIG_DFL); print('ready', flush=True); s.pause()"
    with running(run_python(program), start_new_session=True) as process:
        process.stdout.readline()
        process.send_signal(number)
        assert process.wait(30) == 128 + number


@pytest.mark.skipif(sys.platform != "linux", reason="it needs setsid and sigtimedwait")
def test_the_client_has_the_terminal_and_gets_ctrl_c_once(run_python):
    keyboard, terminal = pty.openpty()
    with running(["setsid", "--ctty", *run_python(COUNT_INTERRUPTS)], stdin=terminal) as process:
        process.stdout.readline()
        os.write(keyboard, b"\x03")
        assert process.stdout.readline() == "terminal True again False\n"
        assert process.wait(30) == 0
    for descriptor in (keyboard, terminal):
        os.close(descriptor)


def test_no_part_of_the_client_outlives_a_killed_stubble(run_python):
    client = "import time; print('ready', flush=True); time.sleep(100)"
    launcher = f"import subprocess, sys; subprocess.run([sys.executable, '-c', {client!r}])"
    with running(run_python(launcher)) as process:
        process.stdout.readline()
        process.kill()
        process.communicate(timeout=60)  # The pipes stay open for as long as any part of the client has them.


def test_a_run_that_changed_nothing_prints_one_line(run_python):
    done = run_stubble(*run_python(POST_AND_FAIL)[1:], input=json.dumps(messages_request(tokens=10)))
    (line,) = done.stderr.splitlines()
    assert line.startswith("stubble: Nothing needed to be taken out of 1 call, which cost $")


def test_a_client_that_suspends_itself_suspends_the_job(run_python):
    program = "import os, signal; os.kill(os.getpid(), signal.SIGSTOP); print('back')"
    with running(run_python(program), process_group=0) as process:
        assert os.WIFSTOPPED(os.waitpid(process.pid, os.WUNTRACED)[1])
        os.killpg(process.pid, signal.SIGCONT)
        assert process.stdout.read() == "back\n"


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["run", "no-such-client"], 127, "no-such-client was not found"),
        (["run", "--budget", "lots", "true"], 2, "--budget"),
        (["proxy", "--upstream", "127.0.0.1"], 1, "must be an http"),
    ],
)
def test_a_wrong_command_line_is_named(arguments, code, message):
    done = run_stubble(*arguments)
    assert done.returncode == code
    assert message in done.stderr


def test_the_preset_is_the_default_unless_the_user_chose_one(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    config = proxy_config("200k", None, shadow=False)
    assert (config.preset, config.budget, config.mode) == ("default", 200_000, "on")
    monkeypatch.setenv("STUBBLE_PRESET", "careful")
    assert proxy_config(None, None, shadow=False).preset == "careful"


def test_two_proxies_serve_one_conversation_through_redis(server, redis_url):  # noqa: F811
    def ask(process, name, tools):
        request, headers = messages_request(tools=tools), {"stubble-conversation": name}
        httpx2.post(f"{origins[process]}/v1/messages", json=request, headers=headers, trust_env=False, timeout=30)
        return server.received[-1].body["messages"]

    command = [STUBBLE, "proxy", "--port", "0", "--upstream", server.origin]
    shared = os.environ | {"STUBBLE_REDIS_URL": redis_url}
    # Left to itself, the second proxy would not offload this result.
    with running(command, env=shared) as one, running(command, env=shared | {"STUBBLE_OFFLOAD_OVER": "50000"}) as other:
        origins = {process: process.stderr.readline().split()[-1] for process in (one, other)}
        first = ask(one, "two proxies", [BASH, tool_definition()])
        assert refs_in(first)
        assert ask(other, "two proxies", [BASH, tool_definition()]) == first
        assert not refs_in(ask(one, "no tool", [BASH]))
        one.terminate()
        assert one.wait(30) == 0
        assert "must carry the retrieval tool" in one.stderr.read()
