"""Hosts whose dependencies conflict with the project's newest. `make test-hosts` installs them apart."""

import pytest

from tests.cli import command


@pytest.fixture
def point_at(monkeypatch, tmp_path):
    """Gives a function that makes a fake the default provider of every client, and moves to an empty folder."""

    def point_at(api):
        vendor = "ANTHROPIC" if api.format == "anthropic" else "OPENAI"
        monkeypatch.setenv(f"{vendor}_BASE_URL", api.base_url)
        monkeypatch.setenv(f"{vendor}_API_BASE", api.base_url)
        monkeypatch.setenv(f"{vendor}_API_KEY", "unused")
        monkeypatch.setenv("STUBBLE_DIRECTORY", str(tmp_path / "store"))
        monkeypatch.setenv("MSWEA_GLOBAL_CONFIG_DIR", str(tmp_path / "mini-swe-agent"))
        monkeypatch.chdir(tmp_path)

    return point_at


@pytest.fixture
def run_example(point_at):
    """Gives a function that runs an example against a fake, in a process of its own, and returns what it printed."""

    def run_example(name, api):
        point_at(api)
        done = command.run_example(name, timeout=300)
        assert done.returncode == 0, done.stderr
        assert not api.rejections
        return done.stdout

    return run_example
