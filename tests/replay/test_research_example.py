"""The research agent is recorded, replayed and tuned with the commands that `docs/tuning.md` gives."""

import json
import shlex
import subprocess
import sys
import tomllib

from stubble import Config
from stubble.replay import read_recordings
from tests.cli.command import EXAMPLES
from tests.fakes import Call, Reply
from tests.replay.recordings import messages_of
from tests.test_docs import ROOT, blocks

STEPS = [
    Call("web_search", {"query": "battery plants"}),
    Call("fetch_page", {"url": "https://example.com/3"}),
    Call("run_sql", {"sql": "select * from plants"}),
    Call("get_audit", {"plant": "plant-616"}),
]


def researcher(request):
    if len(request.results) < len(STEPS):
        return Reply(calls=[STEPS[len(request.results)]])
    return Reply("It is plant-616.")


def test_the_commands_of_the_docs(anthropic_api, config, tmp_path):
    anthropic_api.script = researcher
    (tmp_path / "examples").symlink_to(EXAMPLES)
    (tmp_path / ".git").mkdir()
    environment = {
        "HOME": str(tmp_path),
        "STUBBLE_DIRECTORY": str(config.directory),
        "ANTHROPIC_BASE_URL": anthropic_api.base_url,
        "ANTHROPIC_API_KEY": "unused",
    }

    python = shlex.quote(sys.executable)

    def run(command):
        command = command.replace(" python ", f" {python} ").replace("stubble ", f"{python} -m stubble ")
        done = subprocess.run(command, shell=True, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout

    (console,) = [code for _, code in blocks(ROOT / "docs" / "tuning.md", "console") if "research_agent" in code]
    record, replay, tune = (line.removeprefix("$ ") for line in console.splitlines())

    assert run(record) == "It is plant-616.\n" * 2
    assert anthropic_api.rejections == []
    assert all("ref=" in result for result in anthropic_api.requests[-1].results[:3])
    recorded = json.dumps(messages_of(next(read_recordings(config, print))))
    assert all(each in recorded for each in ("Report 9 on", "Part 39", "plant-450", "application/pdf"))
    assert "ref=" not in recorded

    figures = json.loads(run(f"{replay} --json"))
    assert (len(figures["transcripts"]), figures["with_stubble"]["calls"]) == (2, 10)
    assert figures["with_stubble"]["offloaded"] == 6
    assert figures["with_stubble"]["input_cost_usd"] < figures["without_stubble"]["input_cost_usd"] / 2

    assert "Wrote stubble.toml" in run(tune)
    saved = Config(**tomllib.loads((tmp_path / "stubble.toml").read_text()))
    assert saved.model_fields_set >= {"bands", "offload_over"}
