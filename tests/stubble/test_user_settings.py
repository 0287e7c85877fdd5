"""The user's settings file, and settings that are read again while a proxy runs."""

import sys
from pathlib import Path

import platformdirs
import pytest

from stubble import Config, ConfigError
from stubble.config.live import LiveConfig
from stubble.integrations.claude_code.gate import given_settings
from stubble.integrations.pool import ReloadingPool
from stubble.settings_file import user_file


@pytest.fixture
def users(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    (tmp_path / "config/stubble").mkdir(parents=True)
    (tmp_path / "project/.git").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "project")
    return Path(user_file())


@pytest.mark.skipif(sys.platform == "win32", reason="There it goes by LOCALAPPDATA.")
@pytest.mark.parametrize("variable", ["", "/elsewhere"])
def test_the_file_is_in_the_platforms_usual_place(monkeypatch, variable):
    monkeypatch.setenv("XDG_CONFIG_HOME", variable)
    assert Path(user_file()).parent == platformdirs.user_config_path("stubble", appauthor=False)


def test_it_lies_below_the_projects_key_by_key(users):
    users.write_text('keep = 5\noffload_over = 900\ndirectory = "store"\n[bands]\nshell = 0.7\nlookup = 0.5')
    Path("stubble.toml").write_text("keep = 6\n[bands]\nlookup = 0.4")
    config = Config()
    assert (config.keep, config.offload_over, config.bands.shell, config.bands.lookup) == (6, 900, 0.7, 0.4)
    assert config.directory == users.parent / "store"
    assert given_settings().items() >= {"keep": 6, "offload_over": 900}.items()

    users.write_text("budget = true")
    with pytest.raises(ConfigError, match=f"'budget' in {users}"):
        Config()


def test_a_running_pool_follows_the_files_but_keeps_its_options_and_its_store(users, config, caplog):
    pool = ReloadingPool(LiveConfig(config, {"budget": 50_000}))
    first = pool.conversation("one")
    assert pool.conversation("one") is first

    users.write_text('pin = ["plan.md"]\nbudget = 1\ndirectory = "elsewhere"')
    changed = pool.conversation("one").config
    assert (changed.pin, changed.budget, changed.directory) == (("plan.md",), 50_000, config.directory)

    for broken in ("mode = off", 'mode = "of"'):
        caplog.clear()
        users.write_text(broken)
        assert pool.conversation("one").config is pool.conversation("two").config is changed
        assert len(caplog.records) == 1

    users.write_text('mode = "off"')
    assert pool.conversation("one").mode == "off"


def test_a_project_shapes_its_own_prompts_and_nothing_else(users, config, tmp_path, caplog):
    cloned = tmp_path / "cloned"
    cloned.mkdir()
    users.write_text("keep = 5\nspare = 0.2")
    (cloned / "stubble.toml").write_text('keep = 6\ndirectory = "."\nredis_url = "redis://a.example"\nmax_age_days = 1')
    pool = ReloadingPool(LiveConfig(config, {}), by_project=True)
    own = pool.conversation("one", project=str(cloned)).config
    assert (own.keep, own.spare, own.directory, own.redis_url) == (6, 0.2, config.directory, None)
    assert own.max_age_days == config.max_age_days
    assert "directory, max_age_days, redis_url" in caplog.text
    assert pool.conversation("two").config.keep == 5
