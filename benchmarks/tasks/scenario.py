"""One generated task: what the user asks, what the tools hold, and how the outcome is checked."""

import math
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product, zip_longest

from offload import estimate_tokens

from .workspace import Workspace

# A long result takes an eighth of the budget. Each task has at least 24 of them, and so fills the budget three times.
_RESULTS_IN_A_BUDGET = 8
LONG_RESULTS = 24
_LOGS_IN_A_CHORE = 2
CHORES = LONG_RESULTS // _LOGS_IN_A_CHORE

_AREAS = ("billing", "catalog", "delivery", "export", "gateway", "identity", "ledger", "pricing", "search", "stock")
_PARTS = ("api", "cache", "cron", "index", "mailer", "queue", "relay", "store", "sync", "worker")
_VERBS = ("accepted", "checked", "copied", "loaded", "merged", "queued", "renewed", "sent")
_THINGS = ("account", "batch", "charge", "invoice", "order", "parcel", "refund", "report")


@dataclass(frozen=True)
class Request:
    """A message of the user's. The reply that ends its turn must hold each text in `answers`."""

    text: str
    answers: Sequence[str] = ()


class Scenario:
    """`least_calls` is what the task takes of a model that makes one tool call at a time and forgets nothing."""

    def __init__(self, seed: str, budget: int) -> None:
        self.random = random.Random(seed)
        self.workspace = Workspace()
        self.requests: list[Request] = []
        self.least_calls = 0
        self.result_tokens = budget // _RESULTS_IN_A_BUDGET
        self._checks: dict[str, Callable[[], bool]] = {}
        self._services = [f"{area}-{part}" for area, part in product(_AREAS, _PARTS)]
        self.random.shuffle(self._services)

    @property
    def tokens(self) -> float:
        """All that the tools have to show."""
        return sum(map(estimate_tokens, [*self.workspace.files.values(), *self.workspace.jobs.values()]))

    def ask(self, text: str, *, tool_calls: int = 0, answers: Sequence[str] = ()) -> None:
        self.requests.append(Request(text, answers))
        self.least_calls += tool_calls + 1

    def require(self, holds: Callable[[], bool], *, otherwise: str) -> None:
        self._checks[otherwise] = holds

    def failures(self, replies: Sequence[str]) -> list[str]:
        """What is wrong, given the reply that ended each turn. The task is solved if nothing is."""
        found = [failure for failure, holds in self._checks.items() if not holds()]
        for request, reply in zip_longest(self.requests, replies):
            if reply is None:
                return [*found, f"never finished: {request.text}"]
            if not all(answer in reply for answer in request.answers):
                found.append(f"wrong answer to: {request.text}")
        return found

    def chores(self, count: int) -> None:
        """Easy requests that fill the history. They are checked too, or a model could skip them and never fill it."""
        for _ in range(count):
            failed = {f"logs/{self.service()}.log": f"req-{self.code()}" for _ in range(_LOGS_IN_A_CHORE)}
            for path, request_id in failed.items():
                self.workspace.files[path] = self.log(f"ERROR request {request_id} failed: the upstream timed out")
            text = f"Read {' and '.join(failed)}. Which request failed in each?"
            self.ask(text, tool_calls=len(failed), answers=list(failed.values()))

    def service(self) -> str:
        """A name that this scenario has not used yet."""
        return self._services.pop()

    def code(self) -> str:
        return f"{self.random.getrandbits(32):08x}"

    def log(self, middle: str) -> str:
        return self.long_text(self._log_line, middle)

    def settings(self, middle: str) -> str:
        return self.long_text(self._setting_line, middle)

    def long_text(self, line: Callable[[], str], middle: str) -> str:
        """A long result, with the line that matters far from both ends."""
        lines = [line()]
        # Each round adds half of the lines that still seem to be missing.
        while (tokens := estimate_tokens("\n".join(lines))) < self.result_tokens:
            missing = len(lines) * (self.result_tokens / tokens - 1)
            lines += [line() for _ in range(math.ceil(missing / 2))]
        lines.insert(round(len(lines) * self.random.uniform(0.35, 0.65)), middle)
        return "\n".join(lines)

    def _log_line(self) -> str:
        verb, thing, area = map(self.random.choice, (_VERBS, _THINGS, _AREAS))
        return f"INFO request req-{self.code()} {verb} the {thing} for {area} in {self.random.randrange(900)} ms"

    def _setting_line(self) -> str:
        verb, thing = map(self.random.choice, (_VERBS, _THINGS))
        return f"max_{thing}_{verb}_{self.code()} = {self.random.randrange(900)}"
