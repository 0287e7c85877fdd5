import json
import os
from pathlib import Path

import pytest

from tests.cli.command import run_stubble
from tests.replay.recordings import CLAUDE_CODE, agent_run, as_call_list, edit_of, reads, with_hour_writes, write_lines


@pytest.fixture
def folder(tmp_path):
    write_lines(tmp_path / "long.json.gz", [as_call_list(agent_run([*reads(40), edit_of(0, 30)]))])
    write_lines(tmp_path / "short.jsonl", CLAUDE_CODE)
    return tmp_path


def test_json_totals_are_those_of_the_transcripts_under_the_options_given(folder):
    run = run_stubble("replay", ".", "--json", "--budget", "30k", "--model", "claude-opus-5", cwd=folder)
    result = json.loads(run.stdout)
    long, short = result["transcripts"]
    assert (run.stderr, result["simulated"], long["models"], long["budget"]) == ("", True, ["claude-opus-5"], 30_000)
    assert result["with_stubble"]["calls"] == 44
    assert result["with_stubble"]["peak_prompt"] <= 30_000 < result["without_stubble"]["peak_prompt"]
    costs = [each["with_stubble"]["input_cost_usd"] for each in (long, short)]
    assert result["with_stubble"]["input_cost_usd"] == pytest.approx(sum(costs))


def test_the_table_is_labelled_simulated_and_the_costliest_transcript_is_drawn(folder):
    run = run_stubble("replay", ".", "--budget", "30000", "--plot", "bill.svg", cwd=folder)
    assert "2 transcripts, 44 calls" in run.stdout
    assert "Input cost (simulated)" in run.stdout
    drawn = (folder / "bill.svg").read_text(encoding="utf-8")
    assert all(label in drawn for label in ("long.json.gz", "60% lookup", "cache miss", "batch"))


def test_each_transcript_names_its_baseline_beside_the_real_bill_and_the_5m_one(folder):
    write_lines(folder / "short.jsonl", map(with_hour_writes, CLAUDE_CODE))
    long, short = json.loads(run_stubble("replay", ".", "--json", cwd=folder).stdout)["transcripts"]
    assert (long["baseline"], long["paid"]) == ({"caching": "5m", "reason": "cheaper"}, None)
    assert short["baseline"] == {"caching": "1h", "reason": "recorded"}
    assert short["paid"]["cache_read_tokens"] == 40_000
    assert short["without_stubble_5m"]["input_cost_usd"] < short["without_stubble"]["input_cost_usd"]
    table = run_stubble("replay", "short.jsonl", "--baseline", "none", cwd=folder).stdout
    assert all(words in table for words in ("with no cache, as asked", "Really paid: $0.0081", "default 5m cache"))


def test_an_agent_that_compacts_does_so_on_both_sides_and_pays_for_it(folder):
    def replayed(*options):
        return json.loads(run_stubble("replay", "long.json.gz", "--json", *options, cwd=folder).stdout)

    whole, compacting = replayed()["without_stubble"], replayed("--compacts-at", "40k")
    assert compacting["transcripts"][0]["compacts_at"] == 40_000
    for side in (compacting["without_stubble"], compacting["with_stubble"]):
        assert side["peak_prompt"] < 40_000 < whole["peak_prompt"]
        assert side["calls"] == whole["calls"]
    alone = compacting["without_stubble"]
    assert (whole["compactions"], whole["rereads"], alone["history_edits"], alone["rereads"]) == (0, 0, 0, 1)
    assert alone["input_cost_usd"] > alone["compactions"] * 6000 * 20 / 1e6 > 0


def replay_at_home(home, *options, **variables):
    inherited = {name: value for name, value in os.environ.items() if name not in ("CLAUDE_CONFIG_DIR", "CODEX_HOME")}
    environment = inherited | {"HOME": str(home), "USERPROFILE": str(home)} | variables
    return run_stubble("replay", *options, cwd=home, env=environment)


def test_with_no_path_the_users_newest_transcripts_are_found(tmp_path):
    claude_code, codex = tmp_path / ".claude" / "projects", tmp_path / "elsewhere" / "sessions"
    for age in range(52):
        folder = (codex if age % 2 else claude_code) / "deep"
        folder.mkdir(parents=True, exist_ok=True)
        os.utime(write_lines(folder / f"{age}.jsonl", CLAUDE_CODE), (1e9, 1e9 - age))
    run = replay_at_home(tmp_path, "--json", CODEX_HOME=str(codex.parent))
    assert f"Found 52 transcripts of your own in {claude_code} and {codex}. Reading the newest 50" in run.stderr
    names = [Path(each["name"]).name for each in json.loads(run.stdout)["transcripts"]]
    assert names == [f"{age}.jsonl" for age in range(50)]


def test_with_no_path_and_no_transcripts_it_says_where_it_looked(tmp_path):
    run = replay_at_home(tmp_path)
    assert (run.returncode, str(tmp_path / ".codex" / "sessions") in run.stderr) == (1, True)


def test_a_file_name_cannot_reach_the_terminal_as_codes_or_markup(tmp_path):
    path = write_lines(tmp_path / "[bold]\x1b[2J\x07$^$.jsonl", [*CLAUDE_CODE, 42])
    run = run_stubble("replay", path.name, "--plot", "bill.png", cwd=tmp_path)
    assert run.returncode == 0
    assert "[bold]\\x07$^$.jsonl, line 6" in run.stderr
    assert "[bold]\\x07$^$.jsonl" in run.stdout
    assert not {"\x1b", "\x07"} & set(run.stdout + run.stderr)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent.jsonl"], "No such file"),
        ([".", "--model", "claude-unheard-of"], "no price"),
        ([".", "--preset", "lavish"], "preset"),
        ([".", "--plot", "bill.pgf"], ".png"),
    ],
)
def test_a_mistake_gets_a_message_and_no_traceback(folder, arguments, message):
    run = run_stubble("replay", *arguments, cwd=folder)
    assert (run.returncode, run.stdout, len(run.stderr.splitlines())) == (1, "", 1)
    assert message in run.stderr
