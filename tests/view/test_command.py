"""`stubble view` short of the browser, and how it, `log` and `list` tell conversations apart."""

import json
import re
import shutil
import stat
import sys
import tempfile
import webbrowser
from pathlib import Path

import pytest
from typer.testing import CliRunner

from stubble import Conversation, StubbleError
from stubble.cli import app
from stubble.stores import directory_of
from tests.cli.test_savings_commands import run_loop
from tests.cli.test_store_commands import age, offload, stubble  # noqa: F401
from tests.loop import Loop, text_part, user_message
from tests.redis_server import redis_url  # noqa: F401
from tests.stubble.store_samples import STORES

# ruff: noqa: F811


@pytest.fixture(autouse=True)
def _own_temporary_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))


@pytest.fixture
def facts(stubble):
    def read(*arguments):
        page = Path(stubble("view", *arguments, "--no-open").strip()).read_text(encoding="utf-8")
        return json.loads(re.search(r'id="facts">(.*?)</script>', page)[1])

    return read


def test_only_its_owner_can_read_the_page(config, stubble, tmp_path):
    offload(config)
    (tmp_path / "old.html").touch(mode=0o644)
    for options in ([], ["--output", str(tmp_path / "new.html")], ["--output", str(tmp_path / "old.html")]):
        path = Path(stubble("view", "first", "--no-open", *options).strip())
        assert (stat.S_IMODE(path.stat().st_mode), path.parent) == (0o600, tmp_path)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a display")
@pytest.mark.parametrize(
    ("display", "name", "opens"), [(":0", "firefox", True), ("", "firefox", False), (":0", "/usr/bin/w3m", False)]
)
def test_only_a_graphical_browser_is_opened(config, stubble, monkeypatch, display, name, opens):
    offload(config)
    browser, opened = webbrowser.GenericBrowser(name), []
    monkeypatch.setattr(browser, "open", opened.append)
    monkeypatch.setattr(webbrowser, "get", lambda: browser)
    monkeypatch.setenv("DISPLAY", display)
    monkeypatch.delenv("WAYLAND_DISPLAY", raising=False)
    path = Path(stubble("view", "first").strip())
    assert opened == [path.as_uri()] * opens


def test_viewing_does_not_put_off_expiry(config, stubble):
    run_loop(config, "old")
    age(directory_of(config).folder_of("old"), days=8)
    stubble("view", "--no-open")
    assert stubble("clean") == "Removed 1 conversation.\n"


@pytest.mark.parametrize("mode", ["on", "shadow"])
def test_the_points_add_up_to_the_savings(config, facts, mode):
    savings = run_loop(config.replace(mode=mode, budget=50_000), "one", calls=5).conversation.savings()
    calls = facts("one")["calls"]
    saved = sum(without - with_stubble for with_stubble, without in (call["cost"] for call in calls))
    assert saved == pytest.approx(savings.saved_usd + savings.would_save_usd)
    assert sum(call["prompt"][mode == "shadow"] for call in calls) == savings.spent_tokens
    assert {(call["budget"], call["bands"]["lookup"]) for call in calls} == {(50_000, 0.6)}


def test_a_conversation_in_redis_has_its_originals(config, facts, redis_url, monkeypatch):
    monkeypatch.setenv("STUBBLE_REDIS_URL", redis_url)
    run_loop(config.replace(redis_url=redis_url), "viewed")
    found = facts("viewed")
    assert list(found["originals"]) == found["edits"][0]["items"][0]["refs"]
    assert found["show"] == "stubble show --conversation viewed"


@pytest.mark.parametrize("folder", sorted(STORES.glob("v[12]/*/")), ids=lambda path: f"{path.parent.name}/{path.name}")
def test_an_older_store_is_shown_and_not_changed(config, stubble, facts, folder):
    shutil.copytree(folder / "store", config.directory)
    files = {path: path.read_bytes() for path in config.directory.rglob("*") if path.is_file()}
    pages = [facts(row["id"]) for row in json.loads(stubble("list", "--json"))]
    refs = {ref for page in pages for edit in page["edits"] for item in edit["items"] for ref in item["refs"]}
    assert {ref for page in pages for ref in page["originals"]} >= refs != set()
    assert facts() in pages
    assert {path: path.read_bytes() for path in config.directory.rglob("*") if path.is_file()} == files


def test_with_no_id_it_is_this_projects_latest_and_not_a_sub_agents(config, stubble, tmp_path, monkeypatch):
    for folder in ("shop/.git", "shop/src", "blog/.git", "new/.git"):
        (tmp_path / folder).mkdir(parents=True)
    for project, name, hours_ago in (("shop", "older", 3), ("shop", "latest", 2), ("blog", "elsewhere", 1)):
        monkeypatch.chdir(tmp_path / project)
        run_loop(config, name, hours_ago)
    monkeypatch.chdir(tmp_path / "shop/src")
    sub_agent = Loop(config)
    sub_agent.conversation = Conversation("sub-agent", config, parent="latest")
    sub_agent.read()

    for command in (["log", "--json"], ["view", "--no-open"]):
        result = CliRunner().invoke(app, [*command, "--directory", str(config.directory)])
        assert (
            result.stderr == "This project's latest conversation is 'latest', which began 'Fix the failing build.'.\n"
        )
    assert stubble("log") == stubble("log", "latest")
    assert re.search(r"elsewhere +blog +Fix the failing build\.\n", stubble("list"))
    monkeypatch.chdir(tmp_path / "new")
    with pytest.raises(StubbleError, match=r"no conversation of the project '.*new'"):
        stubble("view")


@pytest.mark.parametrize(
    "texts",
    [
        ["<system-reminder>\nContents of /shop/CLAUDE.md:\n\nUse tabs.\n</system-reminder>", "Why is\nit slow?"],
        ["<system-reminder>\nThe date is today.\n</system-reminder>\nWhy is it slow?"],
        ["# AGENTS.md instructions for /shop", "<environment_context>sh</environment_context>", "Why is it slow?"],
    ],
)
def test_the_first_words_are_the_persons_and_stay(config, stubble, texts):
    loop = Loop(config)
    for parts in (texts, ["A summary of the work."]):
        loop.rewrite_history([user_message("anthropic", [text_part("anthropic", text) for text in parts])])
        loop.read()
    assert [row["first_words"] for row in json.loads(stubble("list", "--json"))] == ["Why is it slow?"]
