"""The benchmark that bills the real clients directly and through `stubble run`."""

import os
import re
import subprocess
import sys

from tests.proxy.real_clients import ROOT, needs


@needs("claude")
def test_stubbles_message_is_near_the_providers_bills(tmp_path):
    command = [sys.executable, ROOT / "benchmarks" / "clients.py", "claude", "--steps", "35"]
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=300)
    assert re.search(r"Directly .* compactions 1,", done.stdout), done.stdout + done.stderr
    assert abs(float(re.search(r"(\S+) points off", done.stdout)[1])) < 10
