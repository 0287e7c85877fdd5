"""The whole command, through Inspect and the real SDKs, with the scripted model behind a strict fake."""

import json
import re

import pytest
import typer
from inspect_ai.log import list_eval_logs, read_eval_log_sample_summaries
from typer.testing import CliRunner

from benchmarks.tasks.__main__ import main
from benchmarks.tasks.arms import ARMS
from benchmarks.tasks.report import episode_of
from tests.fakes import Call, FakeChat, FakeGemini, FakeResponses, Reply, serve
from tests.tasks.providers import CountingAnthropic, script

CLAUDE, GPT, GEMINI = "anthropic/claude-opus-5-6", "openai/gpt-5.6-sol", "google/gemini-2.5-pro"
SMALL = "--cap 100 --seeds 1 --budget 4000"


@pytest.fixture(autouse=True)
def _scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("ANTHROPIC_API_KEY", "OPENAI_API_KEY", "GOOGLE_API_KEY", "LOCAL_API_KEY"):
        monkeypatch.setenv(name, "unused")
    for name in ("XDG_DATA_HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, str(tmp_path))


def run(fake, model, options, exit_code=0):
    app = typer.Typer(rich_markup_mode=None)
    app.command()(main)
    with serve(fake):
        done = CliRunner().invoke(app, [model, "--base-url", fake.base_url, *options.split()], catch_exceptions=False)
    assert done.exit_code == exit_code, done.output
    assert fake.rejections == []
    return done.output


def samples():
    [log] = list_eval_logs("logs")
    return {
        (sample.metadata["task"], sample.metadata["arm"]): sample for sample in read_eval_log_sample_summaries(log.name)
    }


def episodes():
    return {key: episode_of(sample) for key, sample in samples().items()}


def through_stubble(fake):
    return [request for request in fake.requests if "read_output" in request.tools]


def test_each_task_is_solved_with_the_whole_history_and_lost_by_dropping_the_oldest():
    output = run(CountingAnthropic(script), CLAUDE, "--cap 100 --seeds 1 --budget 6000 --arms drop-oldest")
    # Each must fail for the reason that it was made for, and for no other.
    reasons = {
        "rule": "broke the rule",
        "refusal": "retried the refused job",
        "fact": r"wrong answer to: Which checksum did the build give \S+",
        "edits": "left a file wrong",
        "todo": "left the list unfinished",
        "figure": r"wrong answer to: What is the hosting quote now\?",
    }
    played = samples()
    assert len(played) == 2 * len(reasons)
    for task, reason in reasons.items():
        assert episode_of(played[task, "whole"]).solved
        assert re.fullmatch(reason, played[task, "drop-oldest"].scores["solved"].explanation)
    assert re.search(r"drop-oldest +0% \(-100%, -100% to -45%\)", output)


def test_every_arm_runs_and_is_billed_for_what_the_provider_counted():
    fake = CountingAnthropic(script)
    output = run(fake, CLAUDE, "--cap 100 --seeds 1 --tasks fact")
    played = episodes()
    assert {arm for _, arm in played} == set(ARMS)
    assert sum(episode.calls for episode in played.values()) == len(fake.requests)
    assert played["fact", "summary"].calls > played["fact", "whole"].calls

    prices = {"input": 4, "output": 20, "cache_creation_input": 5, "cache_read_input": 0.2}
    usages = [request.response["usage"] for request in fake.requests]
    bill = sum(usage[f"{name}_tokens"] * price / 1e6 for usage in usages for name, price in prices.items())
    assert f"Spent in all: ${bill:.2f}" in output
    assert not any(usage["cache_creation"]["ephemeral_1h_input_tokens"] for usage in usages)
    assert bill / 2 < float(re.match(r"Likely cost: \$([\d.]+)", output)[1]) < bill * 2

    # No episode may read from the cache what another paid for.
    assert len({request.body["system"][0]["text"] for request in fake.requests}) == len(ARMS)

    # The fact was masked long before it was asked for, so only `read_output` can have given it.
    assert all(episode.solved for episode in played.values() if episode.arm.startswith("stubble"))
    assert max(request.tokens for request in through_stubble(fake)) <= 20_000
    for request in through_stubble(fake):
        assert "cache_control" in request.body["messages"][-1]["content"][-1]
        assert "cache_control" not in request.body  # That would be Inspect's own marker.
        assert "stubble-conversation" not in request.headers


@pytest.mark.parametrize(
    ("fake", "model", "sees_requests"),
    [
        (FakeResponses, GPT, True),
        (FakeChat, "openai-api/local/gpt-5.6-sol", True),
        (FakeGemini, GEMINI, False),
    ],
)
def test_stubble_shortens_the_prompts_of_other_providers(fake, model, sees_requests):
    fake = fake(script)
    output = run(fake, model, f"{SMALL} --tasks todo --arms stubble-default")
    assert all(episode.solved for episode in episodes().values())
    assert max(request.tokens for request in through_stubble(fake)) <= 4000
    assert max(request.tokens for request in fake.requests) > 8000
    assert ("stubble cannot see" not in output) == sees_requests
    assert any("prompt_cache_breakpoint" in str(request.body) for request in through_stubble(fake)) == sees_requests
    assert not any("prompt_cache_breakpoint" in str(each.body) for each in fake.requests if each.tokens > 8000)


def test_a_cut_reaches_a_provider_whose_requests_stubble_cannot_see():
    def talkative(request):
        words = " ".join(f"word{len(fake.requests)}x{number}" for number in range(150))
        return Reply(words, thinking="Hm.")

    fake = FakeGemini(talkative)
    run(fake, GEMINI, f"{SMALL} --tasks fact --arms stubble-default")
    last = through_stubble(fake)[-1]
    assert last.tokens <= 4000 < max(request.tokens for request in fake.requests)
    assert "ref=" in json.dumps(last.body["contents"])
    assert "Which checksum" in json.dumps(last.body["contents"][-1])


def test_without_a_cap_it_gives_the_likely_cost_and_sends_nothing():
    fake = CountingAnthropic(script)
    assert re.match(r"Likely cost: \$\d+\.\d\d for 108 episodes", run(fake, CLAUDE, ""))
    assert fake.requests == []


def test_it_stops_at_the_cap():
    fake = CountingAnthropic(script)
    output = run(fake, CLAUDE, "--cap 0.05 --seeds 2 --budget 4000 --tasks todo --arms stubble-default --at-once 2")
    spent = float(re.search(r"Spent in all: \$([\d.]+)", output)[1])
    assert 0.05 <= spent <= 0.06
    assert "stopped at its cap" in output
    assert "Pairs" not in output


def test_an_agent_that_goes_round_for_ever_is_stopped_and_has_not_solved_its_task():
    todos = {"todos": [{"content": "Think", "status": "pending"}]}
    fake = CountingAnthropic(lambda request: Reply(calls=[Call("write_todos", todos)]))
    run(fake, CLAUDE, f"{SMALL} --tasks todo --arms whole")
    [episode] = episodes().values()
    assert (episode.solved, episode.calls) == (False, 84)
    assert set(fake.requests[-1].results) == {"The list has 1 items."}


def test_a_provider_s_error_is_reported_and_fails_the_command():
    fake = CountingAnthropic(script)
    fake.fail_next(403, message="This key may not use that model.")
    output = run(fake, CLAUDE, f"{SMALL} --tasks todo --arms whole", exit_code=1)
    assert "This key may not use that model." in output


def test_an_arm_that_has_lost_stubble_is_an_error(monkeypatch):
    monkeypatch.setattr("anthropic.AsyncAnthropic.with_middleware", lambda client, middleware: client)
    output = run(CountingAnthropic(), CLAUDE, f"{SMALL} --tasks edits --arms stubble-default", exit_code=1)
    assert "did not go through stubble" in output


@pytest.mark.parametrize(
    ("model", "options", "complaint"),
    [
        (CLAUDE, "--tasks facts", "'facts' is not one of rule"),
        (CLAUDE, "--arms stubble", "'stubble' is not one of whole"),
        (CLAUDE, "--cap nan", "--cap"),
        (CLAUDE, "--prices 1 5 -1 0", "0 or more"),
        ("claude-opus-5-6", "", "format"),
        ("openai-api/local/my-own", "--cap 1", "prices of openai-api/local/my-own are not known"),
    ],
)
def test_bad_arguments_are_refused_before_anything_is_sent(model, options, complaint):
    fake = FakeChat()
    assert complaint in run(fake, model, options, exit_code=2)
    assert fake.requests == []
