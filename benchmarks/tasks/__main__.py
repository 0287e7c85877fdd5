"""Plays generated tasks with the whole history and with each way of shortening it, and compares what comes of them."""

import math
from functools import partial
from itertools import product
from pathlib import Path
from typing import Annotated

import inspect_ai
import typer
from inspect_ai.log import read_eval_log_sample_summaries
from inspect_ai.model import GenerateConfig, ModelCost, get_model
from rich.text import Text
from typer import BadParameter, Option

from .arms import ARMS, WHOLE, arm_named
from .experiment import experiment
from .generators import TASKS, scenario_for
from .report import episode_of, report
from .spending import likely_cost, listed_prices, set_prices
from .stubble_arm import StubbleArm

# Up to 16,384 tokens, stubble follows its rules for a small window, by which all presets do the same.
_BUDGET = 20_000
_PRICES_HELP = "Dollars for a million tokens of input, of output, written to the cache and read from it."


def main(
    model: Annotated[str, typer.Argument(help="As Inspect names it, such as anthropic/claude-sonnet-5-6.")],
    cap: Annotated[float | None, Option(min=0, help="Dollars to stop at. Without it, nothing is sent.")] = None,
    seeds: Annotated[int, Option(min=1, max=1000, help="How many of each task.")] = 3,
    budget: Annotated[
        int, Option(min=4000, max=200_000, help="The tokens that a shortened prompt may have.")
    ] = _BUDGET,
    tasks: Annotated[str, Option(help=f"Some of {', '.join(TASKS)}.", show_default="all")] = ",".join(TASKS),
    arms: Annotated[str, Option(help=f"Some of {', '.join(ARMS)}.", show_default="all")] = ",".join(ARMS),
    prices: Annotated[tuple[float, float, float, float] | None, Option(help=_PRICES_HELP)] = None,
    base_url: Annotated[str | None, Option(help="The provider's address, if it is not the usual one.")] = None,
    max_tokens: Annotated[int | None, Option(min=1, help="The most that one reply may have.")] = None,
    at_once: Annotated[int, Option(min=1, help="How many episodes run at the same time.")] = 6,
    logs: Annotated[Path, Option(help="The folder for Inspect's log and stubble's store.")] = Path("logs"),
) -> None:
    """Play generated tasks with the whole history and with each way of shortening it, and compare the outcomes."""
    task_names = _chosen("--tasks", tasks, list(TASKS))
    arm_names = _chosen("--arms", f"{WHOLE},{arms}", list(ARMS))  # The others are compared with it.

    # With parallel calls, one exchange could be larger than the budget.
    config = GenerateConfig(parallel_tool_calls=False, max_tokens=max_tokens)
    new_model = partial(get_model, model, base_url=base_url, config=config, memoize=False)
    try:
        plain_model = new_model()
    except Exception as error:  # Inspect has no public class for a missing key or package.
        raise BadParameter(Text.from_markup(str(error)).plain, param_hint="MODEL") from None
    cost = _given(prices) if prices else listed_prices(plain_model)
    if cost is None:
        raise BadParameter(f"The prices of {model} are not known. Give them, or 0 0 0 0.", param_hint="--prices")
    set_prices(plain_model, cost)

    # All seeds of a task are of about one size.
    scenarios = [scenario_for(task, 0, budget) for task in task_names]
    likely = seeds * sum(likely_cost(*each, budget, plain_model, cost) for each in product(scenarios, arm_names))
    episode_count = seeds * len(task_names) * len(arm_names)
    print(
        f"Likely cost: ${likely:.2f} for {episode_count} episodes, or more if the model thinks at length.", flush=True
    )
    if cap is None:
        print("Nothing was sent. To run them, give --cap and the dollars to stop at.")
        return

    chosen = {name: arm_named(name, new_model, budget, logs.resolve() / "stubble") for name in arm_names}
    if any(isinstance(arm, StubbleArm) and not arm.sees_requests for arm in chosen.values()):
        print("stubble cannot see this provider's requests. It edits Inspect's messages, and places no cache marker.")
    task = experiment(task_names, seeds, chosen, budget, cap)
    finished = inspect_ai.eval(
        task,
        plain_model,
        log_dir=str(logs),
        max_samples=at_once,
        fail_on_error=False,
        max_retries=5,
        display="rich",
        log_realtime=False,
        ctl_server=False,
    )
    if not finished:
        print(f"\nThe run was interrupted, so there is no report. What was played is in {logs}.")
        raise typer.Exit(1)

    [log] = finished
    episodes = [episode_of(sample) for sample in read_eval_log_sample_summaries(log.location)]
    print(f"\n{report(episodes, arm_names)}")
    if log.status != "success" or any(episode.error for episode in episodes):
        raise typer.Exit(1)


def _chosen(option: str, given: str, known: list[str]) -> list[str]:
    names = [name.strip() for name in given.split(",")]
    if unknown := [name for name in names if name not in known]:
        raise BadParameter(f"{unknown[0]!r} is not one of {', '.join(known)}.", param_hint=option)
    return [name for name in known if name in names]


def _given(prices: tuple[float, float, float, float]) -> ModelCost:
    if not all(0 <= price < math.inf for price in prices):  # With any other, the cap would never be reached.
        raise BadParameter("Each must be a number, 0 or more.", param_hint="--prices")
    return ModelCost(input=prices[0], output=prices[1], input_cache_write=prices[2], input_cache_read=prices[3])


if __name__ == "__main__":
    typer.run(main)
