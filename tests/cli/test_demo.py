import os
import pty
import re
import subprocess
from contextlib import suppress

from tests.cli.command import STUBBLE, run_stubble


def test_the_demo_shows_a_table_a_stub_and_its_retrieval_and_leaves_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setenv("STUBBLE_BUDGET", "1000")
    run = run_stubble("demo", cwd=tmp_path)
    assert (run.returncode, run.stderr, list(tmp_path.iterdir())) == (0, "", [])
    for row in ("Results offloaded", "Results masked", "History edits"):
        assert re.search(rf"{row} +0 +[1-9]", run.stdout)
    ref = re.search(r"\| masked, ref=(\w+)\]", run.stdout)[1]
    assert re.search(rf"\[ref={ref}: \d+ match.*\n.* raise ", run.stdout)
    assert run.stdout.endswith("stubble demo --output demo.html\n")


def test_on_a_terminal_the_demo_asks_and_then_writes_its_page(tmp_path):
    ours, theirs = pty.openpty()
    os.write(ours, b"y\n")
    environment = os.environ | {"TMPDIR": str(tmp_path), "DISPLAY": "", "WAYLAND_DISPLAY": "", "BROWSER": "lynx"}
    with subprocess.Popen([STUBBLE, "demo"], stdin=theirs, stdout=theirs, stderr=theirs, env=environment) as demo:
        os.close(theirs)
        printed = b""
        with os.fdopen(ours, "rb", buffering=0) as terminal, suppress(OSError):  # The end is an error on Linux.
            while chunk := terminal.read(4096):
                printed += chunk
    (page,) = tmp_path.iterdir()
    assert (demo.returncode, b"Open a page" in printed, bytes(page) in printed) == (0, True, True)
    assert "a simulated provider" in page.read_text(encoding="utf-8")
