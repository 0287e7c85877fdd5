"""How long `stubble status` takes, as a multiple of a bare Python's start. Fails if a case is over the limit.

Run with: python benchmarks/status.py
"""

import json
import os
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
from pathlib import Path

from platformdirs import user_state_path
from rich.console import Console
from rich.table import Table

from offload.backends.directory import Directory, default_path, folder_name, project_folder
from stubble.integrations.status_file import STATUS_FILE

ROUNDS = 25
CONVERSATIONS, PROJECTS = 200, 10
LIMIT = 5
BARE = "Bare Python"


def fill(store: Path, home: Path) -> None:
    for number in range(CONVERSATIONS):
        project = home / f"project{number % PROJECTS}"
        path = project_folder(Directory(store), str(project)) / folder_name(str(number)) / STATUS_FILE
        path.parent.mkdir(parents=True)
        path.write_text(json.dumps({"session": str(number), "project": str(project), "line": "stubble: found"}))


def timed(command: list[str], given: str, project: Path, environment: dict[str, str]) -> float:
    start = time.perf_counter()
    done = subprocess.run(command, input=given, cwd=project, env=environment, capture_output=True, text=True)
    seconds = time.perf_counter() - start
    if done.returncode or ("found" in done.stdout) != (command[-1] == "status" and "new" not in given):
        sys.exit(f"{command} failed: {done.stdout}{done.stderr}")
    return seconds


def main() -> None:
    status = [str(Path(sysconfig.get_path("scripts"), "stubble")), "status"]
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder).resolve()
        environment = {"HOME": str(home), "TMPDIR": str(home), "PYTHONPATH": os.environ.get("PYTHONPATH", "")}
        os.environ.pop("XDG_STATE_HOME", None)
        os.environ["HOME"] = str(home)
        installed = user_state_path("stubble", appauthor=False)
        for store in (home / default_path().name, installed):
            fill(store, home)
        plain, configured = home / "project0", home / "project1"
        for project in (plain, configured):
            (project / ".git").mkdir(parents=True)
        (configured / "stubble.toml").write_text(f"directory = '{installed}'")
        cases = {
            BARE: ([sys.executable, "-c", "pass"], "", plain),
            "Claude Code's session": (status, '{"session_id": "190"}', plain),
            "The project's latest conversation": (status, "", plain),
            "A session with no line yet": (status, '{"session_id": "new"}', plain),
            "A settings file, and both the installed and the default store": (status, "", configured),
        }
        # The cases take turns, so that a busy spell slows them all alike.
        rounds = [{name: timed(*case, environment) for name, case in cases.items()} for _ in range(ROUNDS)]
    medians = {name: statistics.median(each[name] for each in rounds) for name in cases}
    table = Table("Case", f"Median of {ROUNDS} (ms)", "Times a bare Python")
    for name, seconds in medians.items():
        table.add_row(name, f"{seconds * 1000:.0f}", f"{seconds / medians[BARE]:.1f}")
    Console().print(table)
    if max(medians.values()) > LIMIT * medians[BARE]:
        sys.exit(f"Too slow: the limit is {LIMIT}.")


if __name__ == "__main__":
    main()
