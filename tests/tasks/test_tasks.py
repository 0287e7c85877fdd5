import asyncio

import pytest
from inspect_ai.tool import ToolError

from benchmarks.tasks.generators import TASKS, scenario_for

each_task = pytest.mark.parametrize("task", TASKS)


@each_task
def test_a_seed_always_gives_the_same_task_and_another_seed_does_not(task):
    first, again, other = (scenario_for(task, seed, 4000) for seed in (0, 0, 1))
    assert (first.requests, first.workspace) == (again.requests, again.workspace)
    assert first.workspace != other.workspace


@each_task
@pytest.mark.parametrize("budget", [4000, 20_000])
def test_a_task_fills_its_budget_three_times(task, budget):
    assert 3 * budget <= scenario_for(task, 0, budget).tokens < 4 * budget


@each_task
def test_saying_that_it_is_done_solves_nothing(task):
    scenario = scenario_for(task, 0, 4000)
    assert scenario.failures(["Done."] * len(scenario.requests))


def test_right_answers_do_not_make_up_for_a_request_that_was_never_reached():
    scenario = scenario_for("fact", 0, 4000)
    replies = [" ".join(request.answers) for request in scenario.requests]
    assert scenario.failures(replies) == []
    assert scenario.failures(replies[:-1]) == [f"never finished: {scenario.requests[-1].text}"]


def test_a_job_prints_only_once():
    workspace = scenario_for("fact", 0, 4000).workspace
    assert "checksum" in asyncio.run(workspace.run_job("build"))
    with pytest.raises(ToolError, match="already run"):
        asyncio.run(workspace.run_job("build"))
