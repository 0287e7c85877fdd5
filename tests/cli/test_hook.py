import json
import re

import pytest

from stubble import Config, ConfigError, Conversation
from stubble.config import PRESETS
from stubble.integrations.claude_code import OffloadHook, gate
from stubble.ledger.calibration import Calibration
from tests.cli.command import run_stubble
from tests.loop import Loop, lines_of

LOG = lines_of(30_000)


def event(stdout, tool="Bash"):
    call = {"tool_name": tool, "tool_input": {"command": "make"}, "tool_response": {"stdout": stdout, "stderr": ""}}
    return json.dumps({"session_id": "session", "hook_event_name": "PostToolUse", **call})


@pytest.mark.parametrize("payload", [event("x" * 7000), event(LOG, "Unknown")], ids=["small", "unknown"])
def test_the_gate_loads_no_dependency(payload, tmp_path):
    passed = run_stubble("hook", input=payload, cwd=tmp_path, env={"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.split()[-1] for line in passed.stderr.splitlines()}
    assert (passed.returncode, passed.stdout) == (0, "")
    assert "stubble.integrations.claude_code.gate" in imported
    assert not imported & {"offload", "pydantic", "tomllib", "typer"}


@pytest.mark.parametrize(
    ("file", "environment"),
    [
        *((f"preset = '{preset}'", {}) for preset in PRESETS),
        ("", {}),
        ("offload_over = '9k'\noffload_reads_over = '12,000'", {"STUBBLE_PRESET": "Careful"}),
        ("offload_over = 900", {"STUBBLE_PRESET": "thrifty"}),
        ("offload_over = 900", {"stubble_offload_over": "20000"}),
        ("offload_over = 900", {"STUBBLE_OFFLOAD_OVER": ""}),
    ],
)
def test_the_gate_finds_the_threshold_that_config_does(file, environment, tmp_path, monkeypatch):
    (tmp_path / "stubble.toml").write_text(file)
    monkeypatch.chdir(tmp_path)
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    config, settings = Config(), gate.given_settings()
    assert gate.threshold("Bash", settings) == config.offload_over
    assert gate.threshold("Read", settings) == max(config.offload_over, config.offload_reads_over)


def test_a_result_that_is_counted_and_stays_inline_loads_no_dependency(tmp_path):
    passed = run_stubble("hook", input=event(LOG[:9000]), cwd=tmp_path, env={"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.split()[-1] for line in passed.stderr.splitlines()}
    assert (passed.returncode, passed.stdout) == (0, "")
    assert "offload.tokens" in imported
    assert not imported & {"diskcache", "pydantic", "typer"}


@pytest.mark.parametrize("mode", ["on", "shadow", "off"])
def test_the_gate_passes_just_the_results_that_the_full_hook_leaves(mode, tmp_path, monkeypatch):
    monkeypatch.setenv("STUBBLE_MODE", mode)
    hook = OffloadHook(Config(directory=tmp_path))
    events = [json.loads(event(LOG[:size])) for size in range(8000, 40_000, 2000)]
    replaced = [bool(hook.reply(each)) for each in events]
    assert [gate.may_need_replacing(each) for each in events] == replaced
    assert any(replaced) == (mode == "on")
    assert Calibration().scale == gate.TOKENS_PER_UNIT


def test_no_threshold_is_below_what_the_gate_assumes():
    with pytest.raises(ConfigError):
        Config(offload_over=gate.LOWEST_OFFLOAD_OVER - 1)


def reply_to(payload, folder, *options):
    return run_stubble("hook", *options, input=payload, cwd=folder).stdout


@pytest.mark.parametrize(
    "settings",
    ["", "preset = 'careful'\nretrieval = 'tool'\npreview_chars = 300\nmax_bytes = '50 kB'", "exclude_tools = ['ba*']"],
)
def test_the_command_does_what_the_callback_does(settings, tmp_path, monkeypatch):
    (tmp_path / "stubble.toml").write_text(settings)
    monkeypatch.chdir(tmp_path)
    command, callback = (Config(directory=tmp_path / name) for name in ("one", "two"))
    for payload in (event(LOG), event(f"\ud800 FAILED\n{LOG}")):
        reply = reply_to(payload, tmp_path, "--directory", command.directory)
        assert json.loads(reply.replace("/one/", "/two/") or "{}") == OffloadHook(callback).reply(json.loads(payload))

    def stored(config):
        log = [event.model_dump_json(exclude={"at", "freed"}) for event in Conversation("session", config).log()]
        files = {path.name: path.read_bytes() for path in config.directory.glob("*/*.txt")}
        return [line.replace("/one/", "/two/") for line in log], files

    assert stored(command) == stored(callback)


def test_the_command_knows_what_a_session_s_requests_have_shown(tmp_path):
    Loop(Config(directory=tmp_path)).ask()
    reply = reply_to(event(LOG).replace('"session"', '"loop"'), tmp_path, "--directory", tmp_path)
    assert "Read more with read_output" in reply


def test_the_other_commands_find_what_the_command_offloaded(tmp_path):
    reply = reply_to(event(LOG), tmp_path, "--directory", tmp_path)
    ref = re.search(r"ref=(\w+)", reply)[1]
    assert "session" in run_stubble("list", "--directory", tmp_path).stdout
    assert ref in run_stubble("log", "session", "--directory", tmp_path).stdout
    assert Conversation("session", Config(directory=tmp_path)).original(ref) == LOG


def test_the_projects_settings_hold_wherever_the_agent_has_gone(tmp_path):
    project = tmp_path / "project"
    project.mkdir()
    (project / "stubble.toml").write_text("offload_over = 500\ndirectory = 'store'")
    done = run_stubble("hook", input=event(LOG[:4000]), cwd=tmp_path, env={"CLAUDE_PROJECT_DIR": str(project)})
    (stored,) = project.glob("store/*/*.txt")
    assert str(stored) in json.loads(done.stdout)["hookSpecificOutput"]["updatedToolOutput"]["stdout"]


@pytest.mark.parametrize(
    ("payload", "options", "environment", "message"),
    [
        ("", [], {}, "Expecting value"),
        ("[]", [], {}, "list"),
        (event(LOG), ["--wrong"], {}, "--wrong"),
        (event(LOG), [], {"STUBBLE_OFFLOAD_OVER": "low"}, "STUBBLE_OFFLOAD_OVER"),
        (event(LOG[:9000]), [], {"STUBBLE_PRESET": "thrify"}, "STUBBLE_PRESET"),
        (event(LOG), [], {"STUBBLE_OFLOAD_OVER": "900"}, "did you mean STUBBLE_OFFLOAD_OVER"),
    ],
    ids=["no input", "no event", "wrong option", "wrong setting", "wrong preset", "misspelt setting"],
)
def test_a_failure_tells_the_user_and_blocks_nothing(payload, options, environment, message, tmp_path):
    done = run_stubble("hook", *options, input=payload, cwd=tmp_path, env=environment)
    reply = json.loads(done.stdout)
    assert (done.returncode, list(reply)) == (0, ["systemMessage"])
    assert message in reply["systemMessage"]


def test_a_result_that_cannot_be_stored_stays(tmp_path):
    (tmp_path / "file").touch()
    done = run_stubble("hook", "--directory", tmp_path / "file" / "store", input=event(LOG))
    assert (done.returncode, done.stdout) == (0, "")
    assert "could not be stored" in done.stderr
