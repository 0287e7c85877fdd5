"""The line that the proxy writes, as `stubble status` prints it."""

import json
import os
import re
import subprocess
import sys
import time

import pytest

from stubble import Conversation
from stubble.savings.totals import in_dollars
from tests.cli.command import STUBBLE, run_stubble
from tests.fakes import FakeAnthropic, serve
from tests.proxy.test_projects import SESSION, request_in
from tests.proxy.wire import messages_request, upstream

POST = """
import os, sys, urllib.request
headers = {"x-claude-code-session-id": "one", "x-claude-code-request-class": sys.argv[1]}
url = os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages"
urllib.request.urlopen(urllib.request.Request(url, sys.stdin.buffer.read(), headers)).read()
"""


@pytest.fixture
def status(config, tmp_path):
    def status(until="", cwd=tmp_path, **given):
        """The line is written after the reply, so this asks again until it holds `until`."""
        environment = os.environ | {"STUBBLE_DIRECTORY": str(config.directory)}
        for _ in range(200):
            done = run_stubble("status", input=json.dumps(given), cwd=cwd, env=environment)
            assert (done.returncode, done.stdout.count("\n")) == (0, 1)
            if until in done.stdout:
                return done.stdout
            time.sleep(0.05)
        pytest.fail(done.stdout)

    return status


def test_the_line_has_the_size_the_true_saving_and_the_last_edit(start, status, config, tmp_path):
    with serve(FakeAnthropic(lambda request: "Done.")) as fake:
        client = start(fake, single_user=True)
        for results in (1, 2, 2):
            client.post("/v1/messages", json=request_in(tmp_path, results=results), headers=SESSION)
    saved = in_dollars(Conversation("one", config).savings().saved_usd)
    line = status(f"saved {saved} (est.)", session_id="one")
    assert line.startswith(f"stubble: prompt {fake.requests[-1].tokens} tokens | ")
    assert re.search(r"\| \d\d:\d\d offloaded 1 result, freeing \d+k tokens$", line)
    assert status() == line
    assert "no request" in status(session_id="another")
    assert "no conversation" in status(cwd=tmp_path.parent)
    run_stubble("clean", "one", "--directory", config.directory)
    assert "no request" in status(session_id="one")


def test_a_shared_proxys_warning_is_shown_and_cannot_steer_the_terminal(start, status):
    with upstream() as server:
        client, headers = start(server.origin), SESSION | {"x-api-key": "key"}
        for system in ("Be brief.", "Be \x1b]0;title\x07\x9b2J\nbrief."):
            client.post("/v1/messages", json=messages_request(tokens=10, system=system), headers=headers)
    assert status("warning: The cached prefix was broken", session_id="one").strip().isprintable()


def test_a_compaction_a_rewind_and_another_model_are_no_warning_for_one_user(start, caplog):
    long, short = (messages_request(results, tokens=10) for results in (3, 1))
    compacted = {**short, "system": "New.", "messages": [{"role": "user", "content": "A summary."}]}
    with upstream() as server:
        client = start(server.origin, single_user=True)
        for body in (long, short | {"system": "Rewound."}, compacted, compacted | {"model": "claude-sonnet-5-6"}):
            client.post("/v1/messages", json=body, headers=SESSION)
    assert not caplog.text


def test_a_run_that_only_compacted_says_so_and_its_line_is_in_the_default_store(tmp_path):
    options = {"cwd": tmp_path, "env": os.environ | {"TMPDIR": str(tmp_path), "HOME": str(tmp_path)}}
    with upstream() as server:
        command = ["run", "--upstream", server.origin, sys.executable, "-c", POST]
        for kind in ("main", "compaction"):
            done = run_stubble(*command, kind, input=json.dumps(messages_request()), **options)
    assert done.stderr.startswith("stubble: The client only compacted its history, which cost $")
    # As under tmux, the input stays open and nothing comes.
    with subprocess.Popen([STUBBLE, "status"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, **options) as process:
        assert b"offloaded 1 result" in process.stdout.readline()


@pytest.mark.parametrize("given", ["", "{", "[]", '{"session_id": 7, "cwd": "/gone", "workspace": 1}'])
def test_bad_input_or_settings_still_give_a_line(tmp_path, given):
    (tmp_path / "stubble.toml").write_text("directory = ")
    done = run_stubble("status", input=given, cwd=tmp_path)
    assert done.returncode == 0
    assert done.stdout.startswith("stubble: warning: Cannot read")


def test_a_conversation_that_began_with_stubble_off_is_told_so(status, tmp_path):
    (tmp_path / "stubble.toml").write_text('mode = "off"')
    assert status(session_id="one") == "stubble: off\n"
