import pytest

from tests.installing.home import Home


@pytest.fixture
def home(tmp_path):
    home = Home(tmp_path)
    yield home
    home.kill_all()


@pytest.fixture
def here(home, monkeypatch):
    """The same home, for code that runs in the test's own process."""
    for name in ("XDG_CONFIG_HOME", "XDG_STATE_HOME", "CLAUDE_CONFIG_DIR", "CODEX_HOME", "ANTHROPIC_BASE_URL"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(home.home))
    monkeypatch.chdir(home.project)
    return home
