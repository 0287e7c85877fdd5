import json
import os
import pty
import subprocess
import sys
import time
from importlib.metadata import version

import pytest
from typer.testing import CliRunner

from offload import Output
from stubble import Conversation, StubbleError
from stubble.cli import app
from stubble.stores import directory_of, store_of
from tests.cli.command import STUBBLE, run_stubble
from tests.loop import Loop, lines_of, refs_in
from tests.redis_server import redis_url  # noqa: F401

LOG = lines_of(30_000, "log")
AWKWARD = "\x1b[31m[bold]red[/bold]\x1b[0m \x1b]0;title\x07 \x9b2J \x00 é \ud800\r\n" + LOG
PRINTED = "[bold]red[/bold]  \\x9b2J \\x00 é \\ud800"


@pytest.fixture
def stubble(config):
    """In this process, which is quicker. Gives standard output, and raises what the command raises."""

    def run(*arguments):
        result = CliRunner().invoke(app, [*arguments, "--directory", str(config.directory)], catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    return run


def offload(config, conversation="first", output=LOG):
    return refs_in(Conversation(conversation, config).on_tool_result("Bash", {"command": "make"}, output))[0]


def age(folder, days):
    for path in [folder, *folder.rglob("*")]:
        os.utime(path, (time.time() - days * 24 * 3600,) * 2)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ([], "[ref={ref}: lines 1-"),
        (["--lines", "7-8"], "lines 7-8 of"),
        (["--grep", "line 900 ", "--context", "0"], "'line 900']\n900: log line 900 "),
        (["--offset", "4"], "]\nline 1 holds"),
    ],
)
def test_show_finds_a_reference_among_the_conversations(config, stubble, options, expected):
    offload(config, "other", lines_of(30_000, "other"))
    ref = offload(config)
    assert expected.format(ref=ref) in stubble("show", f"ref={ref.upper()}", *options)


def test_show_queries_json_inside_a_pack(config, stubble):
    _, packed = store_of(config, "first").put_pack([Output("other"), Output('{"totals": [3, 5]}')])
    store_of(config, "later").put_pack([Output(f"a note that only quotes ref={packed.ref}")])
    assert stubble("show", packed.ref, "--query", "totals[1]").endswith("]\n5\n")


def test_show_keeps_to_the_conversation_named(config, stubble):
    ref = offload(config)
    assert "log line 1 " in stubble("show", ref, "--conversation", "first")
    with pytest.raises(StubbleError, match="in this conversation"):
        stubble("show", ref, "--conversation", "../first")


def test_show_says_what_was_evicted(config, stubble):
    ref = offload(config)
    offload(config.replace(max_files=1), output=LOG + "more")
    with pytest.raises(StubbleError, match="or was evicted"):
        stubble("show", ref)
    with pytest.raises(StubbleError, match=r"was evicted.*make"):
        stubble("show", ref, "--conversation", "first")


def test_a_search_does_not_keep_other_conversations_from_expiring(config, stubble):
    offload(config, "old", lines_of(30_000, "old"))
    ref = offload(config)
    age(directory_of(config).folder_of("old"), days=8)
    stubble("show", ref)
    assert stubble("clean") == "Removed 1 conversation.\n"
    assert directory_of(config).folders() == [directory_of(config).folder_of("first")]


def test_raw_is_exact_in_a_pipe(config):
    ref = offload(config, output=AWKWARD)
    shown = run_stubble("show", ref, "--raw", "--directory", config.directory, encoding=None, input=b"")
    assert shown.stdout == AWKWARD.encode(errors="surrogatepass")


def test_raw_refuses_an_output_that_was_not_kept_whole(config, stubble):
    with pytest.raises(StubbleError, match="Only the ends"):
        stubble("show", offload(config.replace(max_bytes=10_000)), "--raw")


def test_raw_sends_no_codes_to_a_terminal(config):
    ref = store_of(config, "first").put(Output(AWKWARD[:100])).ref
    screen, terminal = pty.openpty()
    with os.fdopen(screen, "rb", buffering=0) as shown, os.fdopen(terminal, "wb") as output:
        subprocess.run([STUBBLE, "show", ref, "--raw", "--directory", config.directory], stdout=output, check=True)
        assert shown.read(1000).decode().startswith(PRINTED)


def test_pages_and_the_log_hold_no_terminal_codes(config, stubble):
    ref = refs_in(Conversation("first", config).on_tool_result("Ba\x1b[2Jsh", {"command": "\x1b[2J"}, AWKWARD))[0]
    for printed in (stubble("show", ref), stubble("log", "first", "--full")):
        assert PRINTED in printed
        assert printed.replace("\n", "").isprintable()


def test_the_log_gives_what_the_model_saw_when_and_why(config, stubble):
    loop = Loop(config.replace(budget=30_000))
    loop.use("Bash", {"command": "make"}, LOG)
    loop.read()
    preview = loop.seen[0]
    loop.read_until_edit()

    offloaded, masked = json.loads(stubble("log", "loop", "--json"))
    assert (offloaded["at"], offloaded["kind"]) == ("2027-01-15T08:00:00+00:00", "offload")
    assert offloaded["replaced"] == [{"origin": "Bash: 'make'", "refs": refs_in(preview), "shown": preview}]
    assert masked["kind"] == "mask"
    assert {each["shown"] for each in masked["replaced"]} == {text for text in loop.seen if "| masked," in text}
    first, second = stubble("log", "loop").splitlines()
    assert first.startswith("2027-01-15T08:00:00+00:00  call 2  offload: over 8,000 tokens; freed ")
    assert first.endswith(f"; Bash: 'make' (ref={refs_in(preview)[0]})")
    assert second.endswith(f"; {len(masked['replaced'])} replaced")
    assert f"    | {preview.splitlines()[0]}\n" in stubble("log", "loop", "--full")


def test_the_log_gives_the_note_of_a_trim(config, stubble):
    loop = Loop(config.replace(budget=10_000))
    while not loop.ask(lines_of(1500, f"reply {len(loop.reports)}")).edited:
        loop.say("Go on.")
    (trim,) = json.loads(stubble("log", "loop", "--json"))
    (replaced,) = trim["replaced"]
    assert trim["kind"] == "trim"
    assert f"ref={replaced['refs'][0]}" in replaced["shown"]


def test_clean_removes_one_or_all_and_nothing_else(config, stubble, tmp_path):
    for conversation in ("first", "second", "third"):
        offload(config, conversation)
    directory, notes = directory_of(config), config.directory / "c-notes" / "keep.txt"
    notes.parent.mkdir()
    notes.write_text("mine")
    directory.folder_of("link").symlink_to(notes.parent)

    assert stubble("clean") == "Removed 0 conversations.\n"
    assert stubble("clean", "second") == "Removed 1 conversation.\n"
    assert not directory.folder_of("second").exists()
    assert stubble("clean", "--all") == "Removed 2 conversations.\n"
    assert (directory.folders(), notes.read_text()) == ([directory.folder_of("link")], "mine")


def test_the_commands_reach_redis_by_id(config, stubble, redis_url, monkeypatch):  # noqa: F811
    monkeypatch.setenv("STUBBLE_REDIS_URL", redis_url)
    config = config.replace(redis_url=redis_url)
    ref = offload(config, "commands")
    assert "log line 1 " in stubble("show", ref, "--conversation", "commands")
    assert ref in stubble("log", "commands")
    with pytest.raises(StubbleError, match="--conversation"):
        stubble("show", ref)
    assert stubble("clean", "commands") == "Removed 1 conversation.\n"
    assert not store_of(config, "commands").backend.exists()


@pytest.mark.parametrize(
    ("arguments", "environment", "message"),
    [
        (["show", "../outside/x"], {}, "is not a reference"),
        (["show", "abc", "--raw", "--grep", "x"], {}, "no part can be selected"),
        (["log", "nobody"], {}, "There is no conversation 'nobody'"),
        (["clean", "nobody"], {}, "There is no conversation 'nobody'"),
        (["clean", "one", "--all"], {}, "cannot be given with"),
        (["clean", "one", "--prefix", "o"], {}, "cannot be given with"),
        (["clean", "--prefix", ""], {}, "it is empty"),
        (["clean"], {"STUBBLE_MAX_FILES": "many"}, "STUBBLE_MAX_FILES"),
    ],
)
def test_a_mistake_gets_a_message_and_a_failing_code(config, arguments, environment, message):
    failed = run_stubble(*arguments, "--directory", config.directory, env=environment)
    assert (failed.returncode > 0, failed.stdout, "Traceback" in failed.stderr) == (True, "", False)
    assert message in failed.stderr
    assert not config.directory.exists()


def test_a_closed_pipe_ends_quietly(config):
    command = [STUBBLE, "show", offload(config), "--lines", "1", "--directory", config.directory]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert process.stderr.read() == b""


def test_a_missing_extra_gives_the_install_command():
    program = "import sys; sys.modules['mcp'] = None; from stubble.__main__ import main; main()"
    failed = subprocess.run([sys.executable, "-c", program, "mcp"], capture_output=True, text=True, input="")
    assert failed.returncode == 1
    assert failed.stderr.startswith("stubble: ")
    assert failed.stderr.endswith('pip install "stubble[mcp]"\n')


def test_version():
    assert CliRunner().invoke(app, ["--version"]).stdout == f"stubble {version('stubble')}\n"


def test_show_searches_one_conversation_and_never_guesses_which(stubble, config):
    refs = [offload(config), offload(config, output=lines_of(30_000, "more"))]
    assert "700: log line 700 " in stubble("show", "--search", "log line 700")
    assert refs_in(stubble("show", *refs, "--lines", "1")) == refs
    offload(config, "second", lines_of(30_000, "foreign"))
    assert refs_in(stubble("show", "--grep", " line 700 ", "--conversation", "first")) == refs[::-1]
    with pytest.raises(StubbleError, match="--conversation"):
        stubble("show", "--search", "foreign")
