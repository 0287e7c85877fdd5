"""The docs' code that needs one of these hosts. It is fenced as `py`, and the rest as `python`."""

import subprocess
import sys

import pytest

from tests.test_docs import blocks, each_page


@each_page(having="py")
def test_the_code_runs(page, anthropic_api, point_at):
    pytest.importorskip("deepagents", reason="The hosts are not installed. `make test-hosts` installs them.")
    point_at(anthropic_api)
    for _, code in blocks(page, "py"):
        subprocess.run([sys.executable, "-c", code], check=True, timeout=300)
    assert anthropic_api.requests
    assert not anthropic_api.rejections
