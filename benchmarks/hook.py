"""What `stubble hook` adds to a tool call, as a multiple of a bare Python's start. Fails if a case is over its limit.

Run with: python benchmarks/hook.py
"""

import json
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

from rich.console import Console
from rich.table import Table

ROUNDS = 15
SMALL_RESULT_LIMIT = 4
COUNTED_RESULT_LIMIT = 10
# An offload loads all of stubble.
OFFLOADED_RESULT_LIMIT = 35
HOOK = (str(Path(sysconfig.get_path("scripts"), "stubble")), "hook")


@dataclass
class Case:
    name: str
    size: int = 0
    settings: str = ""
    limit: float = SMALL_RESULT_LIMIT
    command: tuple[str, ...] = HOOK
    seconds: list[float] = field(default_factory=list)

    def run(self, project: Path) -> None:
        (project / "stubble.toml").unlink(missing_ok=True)
        if self.settings:
            (project / "stubble.toml").write_text(self.settings)
        output = ("tests/test_shop.py::test_refund PASSED\n" * self.size)[: self.size]
        call = {"tool_name": "Bash", "tool_input": {"command": "pytest"}, "tool_response": {"stdout": output}}
        # A new session is the slowest, since its store has to be made.
        event = json.dumps({"session_id": f"{self.name} {len(self.seconds)}", "hook_event_name": "PostToolUse", **call})
        environment = {"STUBBLE_DIRECTORY": str(project / "store")}
        start = time.perf_counter()
        done = subprocess.run(self.command, input=event, cwd=project, env=environment, capture_output=True, text=True)
        self.seconds.append(time.perf_counter() - start)
        if done.returncode or "systemMessage" in done.stdout:
            sys.exit(f"{self.name} failed: {done.stdout}{done.stderr}")


def main() -> None:
    bare = Case("Bare Python", command=(sys.executable, "-c", "pass"))
    cases = [
        bare,
        Case("200 bytes", 200),
        Case("6 KB", 6000),
        Case("6 KB, with a settings file", 6000, "keep = 5"),
        Case("40 KB, with offload_over = 50000", 40_000, "offload_over = 50000"),
        Case("12 KB, counted and left inline", 12_000, limit=COUNTED_RESULT_LIMIT),
        Case("200 KB, offloaded", 200_000, limit=OFFLOADED_RESULT_LIMIT),
        Case("200 KB, offloaded, with a settings file", 200_000, "keep = 5", OFFLOADED_RESULT_LIMIT),
    ]
    with tempfile.TemporaryDirectory() as project:
        # The cases take turns, so that a busy spell slows them all alike.
        for _ in range(ROUNDS):
            for case in cases:
                case.run(Path(project))
    table = Table("Result", f"Median of {ROUNDS} (ms)", "Times a bare Python")
    ratios = {case.name: statistics.median(case.seconds) / statistics.median(bare.seconds) for case in cases}
    for case in cases:
        table.add_row(case.name, f"{statistics.median(case.seconds) * 1000:.0f}", f"{ratios[case.name]:.1f}")
    Console().print(table)
    if slow := [f"{case.name} (limit {case.limit})" for case in cases if ratios[case.name] > case.limit]:
        sys.exit(f"Too slow: {'; '.join(slow)}")


if __name__ == "__main__":
    main()
