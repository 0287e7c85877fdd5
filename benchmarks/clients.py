"""The simulated bill of one scripted task in the real Claude Code and Codex, directly and through `stubble run`.

    python benchmarks/clients.py [claude] [codex] [--steps 100] [--one-hour]

It needs the clients that `.ci/clients claude codex` installs. They run with an empty home folder and a dummy key,
against the tests' fake providers on the loopback interface. No model runs, so neither side reads anything again.
"""

import json
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, NamedTuple

import typer
from scripted_task import Calls, Task, claude_calls, codex_calls

from stubble.models import model_facts
from tests.cli.command import STUBBLE
from tests.fakes import FakeAnthropic, FakeProvider, Request, serve
from tests.fakes.codex import FakeForCodex, asks_to_compact
from tests.fakes.exchange import Json
from tests.fakes.prompt import Piece
from tests.proxy.real_clients import BIN, Machine

_SECONDS_FOR_A_RUN = 1800


class FakeForClaudeCode(FakeAnthropic):
    def _pieces(self, body: Json) -> list[Piece]:
        """The API takes the billing line out of the system prompt, so a change in it costs nothing."""
        pieces = super()._pieces(body)
        return [each for each in pieces if not each.block.get("text", "").startswith("x-anthropic-billing-header")]


class Client(NamedTuple):
    """`command` gives the command line that leads to a provider's base URL."""

    fake: type[FakeProvider]
    calls: Calls
    asks_to_compact: Callable[[Request], bool]
    command: Callable[[str], Sequence[str]]


CLIENTS = {
    "claude": Client(
        FakeForClaudeCode,
        claude_calls,
        lambda request: request.headers.get("x-claude-code-request-class") == "compaction",
        lambda url: [
            *("claude", "--settings", json.dumps({"env": {"ANTHROPIC_BASE_URL": url}})),
            *("--permission-mode", "acceptEdits", "--print"),
        ],
    ),
    "codex": Client(
        FakeForCodex,
        codex_calls,
        asks_to_compact,
        lambda url: [
            "codex",
            "-c",
            f'openai_base_url="{url}"',
            "exec",
            "--skip-git-repo-check",
            "-s",
            "workspace-write",
        ],
    ),
}


class Run(NamedTuple):
    """The bill is the provider's. `message` and `claimed_share` are what stubble said, if it was there."""

    model: str
    input_usd: float
    output_usd: float
    compactions: int
    peak_prompt: int
    refusals: int
    message: str = ""
    claimed_share: float = 0

    @property
    def bill_usd(self) -> float:
        return self.input_usd + self.output_usd

    def __str__(self) -> str:
        return (
            f"${self.bill_usd:.2f} (input ${self.input_usd:.2f}), "
            f"compactions {self.compactions}, peak prompt {self.peak_prompt:,}, refused requests {self.refusals}"
        )


def run_task(client: Client, steps: int, variables: dict[str, str], *, through_stubble: bool) -> Run:
    with tempfile.TemporaryDirectory() as folder:
        machine = Machine(Path(folder), timeout=_SECONDS_FOR_A_RUN)
        task = Task(machine.project, steps, client.calls, client.asks_to_compact)
        ahead = [STUBBLE, "run", "--directory", machine.store] if through_stubble else []
        with serve(client.fake(task.reply)) as fake:
            done = machine.run(*ahead, *client.command(fake.base_url), "Port the billing service.", **variables)
        written = len(list(machine.project.glob("new_*")))
        if written != steps:
            sys.exit(f"The client wrote {written} of {steps} files. The provider refused: {fake.rejections}")

        input_usd, output_usd = map(sum, zip(*map(_price, fake.requests), strict=True))
        peak = max(request.tokens for request in fake.requests)
        run = Run(fake.requests[-1].body["model"], input_usd, output_usd, task.compactions, peak, len(fake.rejections))
        if not through_stubble:
            return run
        figures = json.loads(machine.run(STUBBLE, "savings", "--json", "--directory", machine.store).stdout)
        return run._replace(message=done.stderr[done.stderr.index("stubble: ") :], claimed_share=figures["saved_share"])


def _price(request: Request) -> tuple[float, float]:
    """Of the input and the output, from the provider's own counts. Only the list prices are stubble's."""
    facts, usage = model_facts(request.body["model"]), (request.response or {})["usage"]
    for_an_hour = usage.get("cache_creation", {}).get("ephemeral_1h_input_tokens", 0)
    weighted = request.tokens - request.cache_read - request.cache_written + request.cache_read * facts.cache_read
    weighted += (request.cache_written - for_an_hour) * facts.cache_write + for_an_hour * (facts.cache_write_1h or 0)
    if facts.long_prompt_over and request.tokens > facts.long_prompt_over:
        weighted *= facts.long_prompt_factor
    return weighted * facts.input_price / 1e6, usage["output_tokens"] * facts.output_factor * facts.input_price / 1e6


def main(
    clients: Annotated[list[str] | None, typer.Argument(help="claude, codex, or by default both.")] = None,
    steps: Annotated[int, typer.Option(min=1)] = 100,
    one_hour: Annotated[bool, typer.Option("--one-hour", help="Claude Code caches as on a subscription.")] = False,
) -> None:
    names = clients or list(CLIENTS)
    if missing := [name for name in names if name not in CLIENTS or not (BIN / name).exists()]:
        raise typer.BadParameter(f"{missing[0]} is not claude or codex, or is not installed in {BIN}")
    variables = {"CLAUDE_CODE_GATEWAY_HINT_HEADERS": "1"}
    if one_hour:
        variables["CLAUDE_CODE_PROMPT_CACHE_TTL"] = "1h"

    for name in names:
        direct, ours = (run_task(CLIENTS[name], steps, variables, through_stubble=each) for each in (False, True))
        share, input_share = 1 - ours.bill_usd / direct.bill_usd, 1 - ours.input_usd / direct.input_usd
        print(f"{name}, {direct.model}, {steps} steps. The bills are simulated.")
        print(f"  Directly         {direct}")
        print(f"  Through stubble  {ours}")
        print(f"  Really saved     {share:.1%} of the bill, {input_share:.1%} of the input. A loss is negative.")
        print(f"  stubble says     {ours.claimed_share:.1%}, {100 * (ours.claimed_share - share):+.1f} points off")
        print(f"\n{ours.message}", flush=True)


if __name__ == "__main__":
    typer.run(main)
