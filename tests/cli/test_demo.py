import re

from tests.cli.command import run_stubble


def test_the_demo_shows_a_table_a_stub_and_its_retrieval_and_leaves_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setenv("STUBBLE_BUDGET", "1000")
    run = run_stubble("demo", cwd=tmp_path)
    assert (run.returncode, run.stderr, list(tmp_path.iterdir())) == (0, "", [])
    for row in ("Results offloaded", "Results masked", "History edits"):
        assert re.search(rf"{row} +0 +[1-9]", run.stdout)
    ref = re.search(r"\| masked, ref=(\w+)\]", run.stdout)[1]
    assert re.search(rf"\[ref={ref}: \d+ match.*\n.* raise ", run.stdout)
