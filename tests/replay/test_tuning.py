import tomllib

import pytest

from stubble import Config
from stubble.replay import ReplayError, Totals
from stubble.replay.by_tool import contents_of
from stubble.replay.saving import check_destination, save_settings
from stubble.replay.tuning import frontier, split, tune
from stubble.replay.workers import replay_totals
from tests.replay.recordings import MODELS, agent_run, edit_of, reads, script_of, source_file


def in_this_process(stage, scripts, configs):
    return [Totals.across(replay_totals(script, config) for script in scripts) for config in configs]


def tuned(runs, max_rereads=None, **settings):
    return tune([script_of(run) for run in runs], Config(**settings), in_this_process, max_rereads)


def test_an_agent_that_pauses_is_moved_off_the_five_minute_cache():
    result = tuned([agent_run(reads(count, lines=20), gap=600) for count in (8, 7)], ttl="5m")
    assert result.choice.ttl != "5m"
    assert result.held_out.trials[result.choice].input_cost_usd < result.held_out.trials[result.current].input_cost_usd


@pytest.mark.parametrize("gaps", [(10, 10), (0, 0), (600, 10)])
def test_no_cache_lifetime_is_chosen_from_a_transcript_with_no_times(gaps):
    result = tuned([agent_run(reads(3, lines=20), gap=gap) for gap in gaps])
    assert {each.ttl for each in result.searched.trials} == {"auto"}
    assert "ttl" not in result.as_table()


@pytest.mark.parametrize("format", MODELS)
def test_the_tools_shares_add_up_to_the_input_without_stubble(format):
    log = ("Bash", {"command": "make"}, source_file("log", 60))
    script = script_of(agent_run([*reads(2), log, edit_of(0, 5)], format))
    contents, plain = contents_of([script]), replay_totals(script, None)
    read, bash = contents.tools["Read"], contents.tools["Bash"]
    assert (len(read.sizes), read.quoted, len(bash.sizes), bash.quoted) == (2, 1, 1, 0)
    # The two reads are in four and three prompts, and the log is in two.
    assert read.sent / bash.sent == pytest.approx(7 / 2, rel=0.15)
    sent = plain.cache_read_tokens + plain.cache_write_tokens + plain.uncached_tokens
    assert contents.total == pytest.approx(sent, rel=0.02)


def test_a_choice_that_does_worse_on_held_out_transcripts_is_not_taken():
    result = tuned([agent_run(reads(8, lines=20), gap=600), agent_run(reads(7, lines=20), gap=5)], ttl="5m")
    assert result.best.ttl != "5m"
    assert result.choice == result.current


def test_a_lower_bill_is_bought_with_re_reads_only_if_they_are_allowed():
    run = agent_run([*reads(4, lines=200), edit_of(0, 100)])
    strict, lenient = tuned([run]), tuned([run], max_rereads=50)
    assert (strict.held_out, strict.searched.trials[strict.choice].rereads) == (None, 0)
    assert max(lenient.choice.thresholds) < max(strict.choice.thresholds)
    assert [lenient.searched.trials[each].rereads for each in frontier(lenient.searched.trials)] == [0, 1]


def test_logs_are_offloaded_sooner_than_the_files_that_get_edited():
    logs = [("Bash", {"command": f"make {number}"}, source_file(f"log{number}", 200)) for number in range(3)]
    result = tuned([agent_run([*logs, *reads(1, lines=150), edit_of(0, 75)])])
    assert result.choice.thresholds == (2000, 6000)


def test_file_reads_are_left_whole_where_that_saves_a_re_read():
    result = tuned([agent_run([*reads(1, lines=600), edit_of(0, 300)])], max_rereads=0)
    assert result.choice.thresholds == (8000, 25_000)
    assert {(each.skip_repeats, each.keep_names) for each in result.searched.trials} >= {(False, 200), (True, 0)}
    assert {each.keep_files for each in result.searched.trials} == {False, True}


def test_every_third_transcript_by_length_is_held_out():
    parts = split([script_of(agent_run(reads(count, lines=1))) for count in range(6)])
    assert [[len(script.transcript.calls) for script in part] for part in parts] == [[6, 4, 3, 1], [5, 2]]


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_saving_keeps_other_settings_and_every_earlier_file(project):
    path, original = project / "stubble.toml", '# Ours\nkeep = 9\nclear_at_least = 0.3\ndirectory = "store"\n'
    path.write_text(original)
    first, second = (save_settings(path, {"ttl": ttl, "clear_at_least": None}) for ttl in ("5m", "1h"))
    assert tomllib.loads(path.read_text()) == {"keep": 9, "directory": "store", "ttl": "1h"}
    assert (first.read_text(), tomllib.loads(second.read_text())["ttl"]) == (original, "5m")


def test_saving_carries_over_the_settings_that_the_new_file_hides(project):
    (project / "pyproject.toml").write_text("[tool.stubble]\nkeep = 9\n")
    assert save_settings(project / "stubble.toml", {"ttl": "1h"}) is None
    assert (Config().keep, Config().ttl) == (9, "1h")


@pytest.mark.parametrize("name", ["pyproject.toml", "absent/stubble.toml", "."])
def test_a_destination_that_would_fail_or_do_harm_is_refused(project, name):
    with pytest.raises(ReplayError):
        check_destination(project / name)
