import traceback

import pytest

from stubble import Bands, Config, ConfigError
from stubble.config import PRESETS

SAMPLE = 'budget = 50_000\nexclude_tools = ["Skill"]\n\n[bands]\nlookup = 0.5\n'


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    (tmp_path / ".git").mkdir()
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def file(project):
    return project / "stubble.toml"


def complaint(**settings):
    with pytest.raises(ConfigError) as caught:
        Config(**settings)
    return str(caught.value)


def test_code_comes_before_the_environment_and_that_before_the_file(file, monkeypatch):
    file.write_text("budget = 1000\nkeep = 1\nmax_files = 1\n")
    monkeypatch.setenv("STUBBLE_BUDGET", "2000")
    monkeypatch.setenv("STUBBLE_KEEP", "2")
    monkeypatch.setenv("STUBBLE_MAX_FILES", "")
    config = Config(budget=None)
    assert (config.budget, config.keep, config.max_files) == (None, 2, 1)


def test_stubble_toml_comes_before_pyproject(project, file):
    (project / "pyproject.toml").write_text('[project]\nname = "shop"\n[tool.stubble]\nbudget = 1000\nkeep = 9\n')
    assert Config().budget == 1000
    file.write_text("budget = 2000\n")
    assert (Config().budget, Config().keep) == (2000, 3)


def test_the_search_goes_up_to_the_repository_s_root(project, file, monkeypatch):
    file.write_text('directory = "store"\n')
    (project / "app").mkdir()
    (project / "app" / "pyproject.toml").write_text('[project]\ndependencies = ["stubble"]\n')
    monkeypatch.chdir(project / "app")
    assert Config().directory == project / "store"
    (project / "app" / ".git").mkdir()
    assert Config().directory != project / "store"


def test_a_deleted_working_folder_has_no_settings(project, monkeypatch):
    (project / "gone").mkdir()
    monkeypatch.chdir(project / "gone")
    (project / "gone").rmdir()
    assert Config(directory=project).budget is None


def test_each_band_can_come_from_a_different_place(file, monkeypatch):
    file.write_text("bands = { lookup = 0.3, shell = 0.3 }\n")
    monkeypatch.setenv("STUBBLE_BANDS__SHELL", "0.4")
    config = Config(bands={"edit": 0.5})
    assert config.bands == config.policy.bands == Bands(lookup=0.3, shell=0.4, edit=0.5)
    assert config.replace(bands={"agent": 0.9}).bands == Bands(lookup=0.3, shell=0.4, edit=0.5, agent=0.9)


@pytest.mark.parametrize("preset", PRESETS)
def test_a_preset_fills_in_what_is_not_set(preset):
    assert Config(preset=preset) == Config(**PRESETS[preset]).model_copy(update={"preset": preset})
    assert Config(preset=preset, offload_over=777).offload_over == 777
    for other in PRESETS:
        assert Config(preset=other).replace(preset=preset) == Config(preset=preset)
        assert Config(preset=other).replace(keep=1).replace(preset=preset) == Config(preset=preset, keep=1)
        assert Config(preset=other, offload_over=777).replace(preset=preset).offload_over == 777


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"bugdet": 1}, ["'bugdet'", "did you mean 'budget'"]),
        ({"budget": 0}, ["'budget'", "greater than 0"]),
        ({"budget": "1,5M"}, ["'budget'", "'1,5M'"]),
        ({"budget": "200.000"}, ["'budget'", "200k"]),
        ({"budget": "60%"}, ["'budget'", "'60%'"]),
        ({"clear_at_least": "100%"}, ["'clear_at_least'", "below 100%"]),
        ({"holdout": "150%"}, ["'holdout'"]),
        ({"observations": "Output ("}, ["'observations'", "regular expression"]),
        ({"observations": ".*"}, ["'observations'", "a person's message"]),
        ({"tokenizer": "cl100k"}, ["'tokenizer'", "o200k_base"]),
        ({"budget": True}, ["'budget'", "not a switch"]),
        ({"spare": float("nan")}, ["'spare'"]),
        ({"thinking": "keep"}, ["'thinking'", "'preserve'"]),
        ({"preset": "cheap"}, ["'preset'", "'thrifty'"]),
        ({"bands": {"lookup": 60}}, ["'bands'", "lookup is 60", "0.6"]),
        ({"bands": {"bash": 0.8}}, ["'bands.bash'", "no such setting"]),
        ({"tool_kinds": {"sql": "query"}}, ["'tool_kinds.sql'", "'lookup'"]),
        ({"exclude_tools": "['Bash']"}, ["'exclude_tools'"]),
        ({"models": {"mine": {"widow": 1}}}, ["'models'", "mine.widow"]),
        ({"server_compaction": True}, ["server_compaction", 'clearing="server"']),
        ({"redis_url": "redis://cache", "retrieval": "path"}, ["redis_url", "retrieval"]),
        ({"keep": -1, "max_files": 0}, ["'keep'", "'max_files'"]),
    ],
)
def test_a_wrong_setting_is_named(settings, words):
    message = complaint(**settings)
    assert [word for word in words if word not in message] == []


@pytest.mark.parametrize("name", Config.model_fields)
def test_every_setting_is_named_with_its_file(file, name):
    file.write_text(f"{name} = 1979-05-27\n")
    assert complaint().startswith(f"Setting '{name}' in {file}: ")


@pytest.mark.parametrize(
    ("variable", "value"),
    [
        ("STUBBLE_BUDGET", "lots"),
        ("STUBBLE_BANDS__SHELL", "high"),
        ("STUBBLE_BANDS__SHELL", "80"),
        ("STUBBLE_EXCLUDE_TOOLS", "[Bash,Read]"),
        ("STUBBLE_REDIS_URL", "localhost"),
        ("STUBBLE_BUGDET", "1000"),
    ],
)
def test_a_wrong_variable_is_named_rather_than_the_file_that_it_overrides(file, monkeypatch, variable, value):
    file.write_text(SAMPLE)
    monkeypatch.setenv(variable, value)
    assert variable in complaint()
    assert file.name not in complaint()


def test_a_wrong_band_is_traced_to_its_own_source(file):
    file.write_text("[bands]\nlookup = 60\n")
    assert str(file) in complaint(bands={"shell": 0.7})


@pytest.mark.parametrize("variable", ["STUBBLE_PORT", "STUBBLE_REDIS_PORT", "STUBBLE_SERVICE_HOST"])
def test_a_deployment_s_own_variables_are_left_alone(monkeypatch, variable):
    expected = Config()
    monkeypatch.setenv(variable, "1")
    assert Config() == expected


URL = "redis://:hunter2@cache:6379"


@pytest.mark.parametrize(
    "settings",
    [
        {"redis_url": URL.replace("redis", "http")},
        {"redis_url": [URL]},
        {"redis_url": {"password": "hunter2"}},
        {"redis": URL},
        {"budget": URL},
        {"redis_url": URL, "retrieval": "path"},
        {"redis_url": URL, "keep": -1},
    ],
)
def test_no_message_shows_the_redis_password(settings):
    with pytest.raises(ConfigError) as caught:
        Config(**settings)
    assert "hunter2" not in "".join(traceback.format_exception(caught.value))
    assert "hunter2" not in f"{Config(redis_url=URL)} {Config(redis_url=URL)!r}"


@pytest.mark.parametrize(
    "saved",
    ["\ufeff" + SAMPLE, SAMPLE.replace("\n", "\r\n"), "\n\n" + SAMPLE.replace("\n", "\n \n"), SAMPLE.rstrip()],
    ids=["byte-order mark", "CRLF", "blank lines", "no final newline"],
)
def test_a_file_as_people_save_it_gives_the_clean_file_s_settings(file, saved):
    file.write_bytes(saved.encode())
    config = Config()
    assert (config.budget, config.exclude_tools, config.bands) == (50_000, ("Skill",), Bands(lookup=0.5))


@pytest.mark.parametrize("last_line", ["ttl", "ttl = ", 'ttl = "5', 'exclude_tools = ["Skill",', "[ban", "# caf\xe9"])
def test_an_unreadable_line_is_named_with_its_file(file, last_line):
    file.write_bytes(f"keep = 1\n\n{last_line}".encode("latin-1"))
    assert str(file) in complaint()
    assert "line 3" in complaint()


@pytest.mark.parametrize("source", ["code", "variable", "file"])
@pytest.mark.parametrize(
    ("name", "typed", "meant"),
    [
        ("budget", "200k", 200_000),
        ("budget", " 1.5 M ", 1_500_000),
        ("offload_over", "12,000", 12_000),
        ("parallel_budget", "200_000", 200_000),
        ("max_bytes", "50MB", 50_000_000),
        ("max_total_bytes", "2 GiB", 2**31),
        ("max_age_days", "30d", 30),
        ("spare", "7%", 0.07),
        ("holdout", "12.5 %", 0.125),
        ("clear_at_least", "20%", 0.2),
        ("clear_at_least", "5k", 5000),
        ("clear_at_least", "0.250", 0.25),
        ("ttl", "1H", "1h"),
        ("ttl", "5 min", "5m"),
        ("preset", "Thrifty", "thrifty"),
        ("mode", "SHADOW", "shadow"),
        ("observations", "Off", "off"),
        ("exclude_tools", "memory, notes_*,", ["memory", "notes_*"]),
        ("exclude_tools", "[Bb]ash", ["[Bb]ash"]),
        ("exclude_tools", '["a", "b"]', ["a", "b"]),
        ("exclude_tools", "[]", []),
    ],
)
def test_a_value_is_understood_as_people_type_it(file, monkeypatch, source, name, typed, meant):
    expected = Config(**{name: meant})
    if source == "variable":
        monkeypatch.setenv(f"STUBBLE_{name.upper()}", typed)
    if source == "file":
        file.write_text(f"{name} = '{typed}'")
    assert Config(**{name: typed} if source == "code" else {}) == expected


def test_the_values_in_a_table_are_understood_too(file, monkeypatch):
    file.write_text('tool_kinds = { sql = "Lookup" }\n[models.mine]\nwindow = "32k"\n')
    monkeypatch.setenv("STUBBLE_BANDS__SHELL", "60%")
    config = Config()
    assert (config.bands.shell, config.tool_kinds, config.models) == (
        0.6,
        {"sql": "lookup"},
        {"mine": {"window": 32_000}},
    )


def test_an_unquoted_size_is_named_with_its_line_and_the_remedy(file):
    file.write_text("keep = 1\nbudget = 50k\nspare = 0.2\n")
    assert "line 2," in complaint()
    assert "line 3" not in complaint()
    assert "needs quotes" in complaint()


@pytest.mark.parametrize("path", [r"C:\Users\me", r"D:\stubble"])
def test_a_windows_path_in_double_quotes_gets_the_remedy(file, path):
    file.write_text(f'directory = "{path}"\n')
    assert "needs single quotes" in complaint()


def test_a_variable_in_the_directory_is_expanded_unless_a_store_has_that_very_name(file, tmp_path, monkeypatch):
    monkeypatch.setenv("SCRATCH", str(tmp_path / "scratch"))
    file.write_text('directory = "$SCRATCH/out"\n')
    assert Config().directory == tmp_path / "scratch" / "out"
    (file.parent / "$SCRATCH" / "out").mkdir(parents=True)
    assert Config().directory == file.parent / "$SCRATCH" / "out"


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("BANDS_SHELL", "BANDS__SHELL"),
        ("BAND_EDIT", "BANDS__EDIT"),
        ("OFFLOAD__OVER", "OFFLOAD_OVER"),
        ("TOOL_KINDS_RUN_QUERY", "TOOL_KINDS__RUN_QUERY"),
        ("MODEL__MINE__WINDOW", "MODELS__MINE__WINDOW"),
    ],
)
def test_a_near_miss_is_refused_with_the_right_spelling(monkeypatch, typed, meant):
    monkeypatch.setenv(f"STUBBLE_{typed}", "1")
    assert complaint() == f"STUBBLE_{typed}: there is no such setting; did you mean STUBBLE_{meant}?"


@pytest.mark.parametrize(("typed", "meant"), [("DIR", "DIRECTORY"), ("TOKEN_BUDGET", "BUDGET"), ("CACHE_TTL", "TTL")])
def test_a_variable_that_only_resembles_a_setting_gets_one_warning(monkeypatch, caplog, typed, meant):
    monkeypatch.setenv(f"STUBBLE_{typed}", "1")
    assert Config() == Config()
    (warning,) = caplog.messages
    assert f"STUBBLE_{typed}" in warning
    assert f"STUBBLE_{meant}?" in warning


def test_a_counting_function_survives_replace():
    assert Config(tokenizer=len).replace(preset="careful").tokenizer is len
