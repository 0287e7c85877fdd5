"""The experiment as one Inspect task. A sample is an episode: one task, from one seed, in one arm."""

import uuid
from collections.abc import Mapping, Sequence
from itertools import product

from inspect_ai import Task
from inspect_ai.agent import AgentPrompt, AgentState, react
from inspect_ai.dataset import Sample
from inspect_ai.model import ChatMessageUser
from inspect_ai.scorer import CORRECT, INCORRECT, Score, Scorer, Target, accuracy, grouped, scorer
from inspect_ai.solver import Generate, Solver, TaskState, solver
from inspect_ai.util import turn_limit

from .arms import Arm
from .generators import scenario_for
from .spending import Cap

_INSTRUCTIONS = (
    "You help an engineer to run some services. Do each request with your tools, one call at a time, and do all of it "
    "before you reply. Then reply briefly. The engineer will not answer questions."
)
# An agent that has lost its way may go round for ever. It is stopped at this multiple of the calls that its task needs.
_PATIENCE = 3


def experiment(tasks: Sequence[str], seeds: int, arms: Mapping[str, Arm], budget: int, cap: float) -> Task:
    # The arms of one task run side by side, so that a run which reaches its cap still has whole pairs.
    samples = []
    for seed, task in product(range(seeds), tasks):
        opening = scenario_for(task, seed, budget).requests[0].text
        for arm in arms:
            samples.append(
                Sample(opening, id=f"{task}-{seed}-{arm}", metadata={"task": task, "seed": seed, "arm": arm})
            )
    return Task(samples, solver=player(arms, budget, Cap(cap)), scorer=solved(), cost_limit=cap, name="tasks")


@solver
def player(arms: Mapping[str, Arm], budget: int, cap: Cap) -> Solver:
    async def play(state: TaskState, generate: Generate) -> TaskState:
        scenario = scenario_for(state.metadata["task"], state.metadata["seed"], budget)
        episode = f"{state.sample_id}-{uuid.uuid4().hex[:8]}"
        replies: list[str] = []

        async def next_request(dialogue: AgentState) -> bool | AgentState:
            """Inspect calls this after each reply and the results of its calls."""
            if not dialogue.output.message.tool_calls:
                replies.append(dialogue.output.completion)
                if len(replies) == len(scenario.requests):
                    return False
                dialogue.messages.append(ChatMessageUser(content=scenario.requests[len(replies)].text))
            cap.count(episode)
            cap.check()
            return dialogue

        # The arms send the same text. Without a line of its own, an episode would read what another paid to cache.
        instructions = f"Shift {uuid.uuid4().hex[:8]}. {_INSTRUCTIONS}"
        agent = react(
            prompt=AgentPrompt(instructions, handoff_prompt=None, assistant_prompt=None, submit_prompt=None),
            submit=False,
            on_continue=next_request,
            **arms[state.metadata["arm"]].loop_arguments(episode, scenario.workspace.tools()),
        )
        dialogue = AgentState(messages=state.messages)
        try:
            cap.check()
            with turn_limit(_PATIENCE * scenario.least_calls):
                await agent(dialogue)
        finally:  # An episode that reached a limit is scored too.
            cap.count(episode)
            state.store.set("failures", scenario.failures(replies))
            state.messages = dialogue.messages
        return state

    return play


@scorer(metrics=[grouped(accuracy(), "arm")])
def solved() -> Scorer:
    async def score(state: TaskState, target: Target) -> Score:
        if failures := state.store.get("failures"):
            return Score(value=INCORRECT, explanation="\n".join(failures))
        return Score(value=CORRECT)

    return score
