"""A long coding task as a script for the tests' fake providers, in the tools of Claude Code and of Codex."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from tests.fakes import Call, Reply, Request

_FILE_CHARS, _LOG_CHARS, _SUMMARY_CHARS = 8_000, 17_000, 16_000
_WORDS = (
    *("account", "amount", "batch", "charge", "customer", "entry", "invoice", "ledger", "order", "payment"),
    *("period", "price", "record", "refund", "report", "retry", "status", "tax", "total", "window"),
)

Calls = Callable[[Path, str, Path, Path], Sequence[Call]]
"""Given a file to write, its text, a file to read and a log to print, the calls that do so."""


@dataclass
class Task:
    """Each step says something, writes a file, reads another and prints a log. The script never reads anything back."""

    project: Path
    steps: int
    calls: Calls
    asks_to_compact: Callable[[Request], bool]
    done: int = 0
    compactions: int = 0

    def __post_init__(self) -> None:
        for step in range(self.steps):
            (self.project / f"old_{step}.py").write_text(_source(f"old {step}"))
            (self.project / f"run_{step}.log").write_text(_log(step))

    def reply(self, request: Request) -> Reply | str:
        if self.asks_to_compact(request):
            self.compactions += 1
            return f"<summary>\n{_prose(f'summary {self.done}', _SUMMARY_CHARS)}\n</summary>"
        if self.done == self.steps:
            return "Done."
        step, self.done = self.done, self.done + 1
        new, old, log = (self.project / name for name in (f"new_{step}.py", f"old_{step}.py", f"run_{step}.log"))
        calls = self.calls(new, _source(f"new {step}"), old, log)
        return Reply(_prose(f"remark {step}", 200), _prose(f"thought {step}", 300), calls)


def claude_calls(new: Path, text: str, old: Path, log: Path) -> list[Call]:
    return [
        Call("Write", {"file_path": str(new), "content": text}),
        Call("Read", {"file_path": str(old)}),
        Call("Bash", {"command": f"cat {log.name}"}),
    ]


def codex_calls(new: Path, text: str, old: Path, log: Path) -> list[Call]:
    added = (f"+{line}" for line in text.splitlines())
    patch = "\n".join(["*** Begin Patch", f"*** Add File: {new.name}", *added, "*** End Patch"])
    printed = (Call("exec", {"cmd": f"cat {file.name}", "login": False}) for file in (old, log))
    return [Call("apply_patch", {"patch": patch}), *printed]


def _source(seed: str) -> str:
    pattern = "def {0}_{1}({2}, {3}):\n    return {2}.{4} + {3}.{5} * {n}\n\n"
    return _filled(seed, pattern, _FILE_CHARS)


def _log(step: int) -> str:
    return _filled(f"log {step}", "INFO {0}.{1}: checked the {2} of {3} {n}, and its {4} is in the {5}\n", _LOG_CHARS)


def _prose(seed: str, chars: int) -> str:
    return _filled(seed, "The {0} of each {1} goes to the {2}, so the {3} needs a {4} before its {5}. ", chars).strip()


def _filled(seed: str, pattern: str, chars: int) -> str:
    chance, text = random.Random(seed), ""
    while len(text) < chars:
        text += pattern.format(*chance.sample(_WORDS, 6), n=chance.randrange(10_000))
    return text
