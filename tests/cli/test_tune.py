import json
import re
import tomllib

from tests.cli.command import run_stubble
from tests.replay.recordings import agent_run, as_call_list, reads, write_lines


def test_the_settings_written_lower_the_bill_and_keep_what_the_user_had(tmp_path):
    write_lines(tmp_path / "runs.jsonl", [as_call_list(agent_run(reads(n, lines=20), gap=600)) for n in (6, 7, 8)])
    original = '# Ours\nkeep = 2\nttl = "5m"\n'
    (tmp_path / "stubble.toml").write_text(original)

    def bill():
        return json.loads(run_stubble("replay", ".", "--json", cwd=tmp_path).stdout)["with_stubble"]["input_cost_usd"]

    before = bill()
    run = run_stubble("tune", ".", "--budget", "90000", "--compacts-at", "365k", cwd=tmp_path)
    assert "Checked on 1 transcript (8 calls)" in run.stdout
    assert "It held up" in run.stdout
    assert re.search(r"Read +\d+% +21 ", run.stdout)
    written = tomllib.loads((tmp_path / "stubble.toml").read_text())
    assert (written["keep"], written["budget"], (tmp_path / "stubble.toml.1.bak").read_text()) == (2, 90_000, original)
    assert "compacts at 365,000" in run.stdout
    assert "compacts_at" not in written
    assert bill() < before
