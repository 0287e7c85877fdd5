"""A band and an offload threshold for one tool."""

import pytest

from masking.kinds import setting_for
from stubble import Config, ConfigError, Conversation
from stubble.integrations.claude_code import gate
from tests.loop import Loop, lines_of, refs_in


def is_offloaded(config, tool, tokens, arguments=None):
    loop = Loop(config)
    loop.use(tool, arguments or {"query": "all"}, lines_of(tokens))
    return bool(loop.ask().offloaded)


@pytest.mark.parametrize(
    ("tool", "tokens", "expected"),
    [
        ("run_sql", 2000, True),
        ("mcp__db__run_sql", 2000, True),
        ("send_email", 2000, False),
        ("fetch_contract", 45_000, False),
        ("send_email", 45_000, True),
    ],
)
def test_a_tool_s_own_threshold_is_for_that_tool_alone(config, tool, tokens, expected):
    config = config.replace(tool_offload_over={"run_sql": "1k", "fetch_*": 60_000})
    assert is_offloaded(config, tool, tokens) == expected


def test_a_tool_s_own_threshold_comes_before_that_for_reads(config):
    config = config.replace(offload_reads_over=25_000, tool_offload_over={"Read": 1000})
    assert is_offloaded(config, "Read", 2000, {"file_path": "a.py"})


def test_a_tool_hook_goes_by_the_tool_s_own_threshold(config):
    conversation = Conversation("hook", config.replace(tool_offload_over={"run_sql": 500}))
    shown = [conversation.on_tool_result(tool, {}, lines_of(1500)) for tool in ("run_sql", "send_email")]
    assert [bool(refs_in(text)) for text in shown] == [True, False]
    assert gate.threshold("run_sql", {"tool_offload_over": {"run_sql": 500}}) <= 500


def masked_tools(config, rounds):
    loop = Loop(config.replace(budget=40_000, clear_at_least=2000))
    for number in range(rounds):
        for tool in ("run_sql", "get_ticket"):
            loop.use(tool, {"number": number}, lines_of(2000, f"{tool}{number}"))
    loop.ask()
    return {tool for tool, text in zip(("run_sql", "get_ticket") * rounds, loop.seen, strict=True) if refs_in(text)}


@pytest.mark.parametrize(
    ("tool_bands", "rounds", "masked"),
    [({}, 4, set()), ({"run_sql": "30%"}, 4, {"run_sql"}), ({}, 7, {"get_ticket"}), ({"get_*": 0.95}, 7, set())],
)
def test_a_tool_s_own_band_takes_the_place_of_its_kind_s(config, tool_bands, rounds, masked):
    assert masked_tools(config.replace(tool_bands=tool_bands), rounds) == masked


def test_the_most_exact_name_wins_in_any_order():
    table = {"*": 1, "run_*": 2, "run_sql*": 3, "run_sql": 4}
    tools = ("run_sql", "run_sqlite", "run_tests", "Read")
    for each in (table, dict(reversed(table.items()))):
        assert [setting_for(tool, each) for tool in tools] == [4, 3, 2, 1]


def test_the_tables_are_joined_from_the_file_the_environment_and_code(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "stubble.toml").write_text('[tool_bands]\nrun_sql = "40%"\n[tool_offload_over]\n"web_*" = "2k"\n')
    monkeypatch.setenv("STUBBLE_TOOL_OFFLOAD_OVER__RUN_SQL", "3k")
    config = Config(tool_bands={"Read": 0.9})
    assert config.tool_bands == {"run_sql": 0.4, "Read": 0.9}
    assert config.tool_offload_over == {"web_*": 2000, "run_sql": 3000}


@pytest.mark.parametrize(("name", "value"), [("tool_bands", 40), ("tool_bands", 0), ("tool_offload_over", 10)])
def test_a_wrong_value_is_refused_with_its_tool(name, value):
    with pytest.raises(ConfigError, match=rf"{name}\.run_sql"):
        Config(**{name: {"run_sql": value}})
