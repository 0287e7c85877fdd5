"""`stubble savings`, `list` and `log --call`, and the start of an id in every command."""

import json
import re
import shutil
import sys
import time

import pytest
from typer.testing import CliRunner

from stubble import Conversation, StubbleError
from stubble.cli import app
from stubble.integrations.intercept.links import Links
from stubble.stores import directory_of, store_of
from tests.cli.command import run_stubble
from tests.cli.test_store_commands import age, offload, stubble  # noqa: F401
from tests.fakes import Call
from tests.loop import Loop, lines_of, refs_in
from tests.redis_server import redis_url  # noqa: F401
from tests.savings.test_modes import send
from tests.stubble.store_samples import STORES

# ruff: noqa: F811
HOUR = 3600
AWKWARD_ID = "$\\frac{$ [bold]\x1b[2J\x07é\nsecond row"


def run_loop(config, name, hours_ago=0, calls=3):
    loop = Loop(config)
    loop.clock.now = time.time() - hours_ago * HOUR
    loop.conversation = Conversation(name, config, clock=loop.clock)
    for tokens in (14_000, *[300] * (calls - 1)):
        send(loop, tokens)
    return loop


def listed(stubble):
    return [row["id"] for row in json.loads(stubble("list", "--json"))]


def test_savings_sums_the_store_or_one_conversation_or_the_latest_calls(config, stubble):
    old, new = (run_loop(config, name, hours).conversation.savings() for name, hours in (("old", 30), ("new", 1)))
    figures = json.loads(stubble("savings", "--json"))
    assert (figures["conversations"], figures["calls"], figures["holdout"]) == (2, 6, None)
    assert figures["saved_usd"] == pytest.approx(old.saved_usd + new.saved_usd)
    assert str(old + new) in stubble("savings")
    assert stubble("savings", "ol").startswith("Conversation 'old', from ")
    for since in ("2h", "1d", time.strftime("%Y-%m-%d %H:%M", time.localtime(time.time() - 2 * HOUR))):
        assert json.loads(stubble("savings", "--since", since, "--json"))["calls"] == 3
    assert stubble("savings", "--since", "5m") == "No calls are recorded since 5m.\n"


def test_an_empty_store_says_how_to_start_and_stays_empty(config, stubble):
    assert "stubble run --shadow" in stubble("savings")
    assert stubble("list") == "No conversations are stored.\n"
    assert not config.directory.exists()


@pytest.mark.parametrize("arguments", [["savings", "--since", "lately"], ["log", "one", "--call", "0"]])
def test_a_wrong_option_is_named(config, arguments):
    result = CliRunner().invoke(app, [*arguments, "--directory", str(config.directory)])
    assert (result.exit_code, arguments[-2] in result.output) == (2, True)


def test_shadow_mode_shows_in_every_command(config, stubble):
    run_loop(config.replace(holdout=1), "trial")
    assert "would have saved $" in stubble("savings")
    assert "too few to compare" in stubble("savings")
    assert " shadow " in stubble("list")
    assert "offload (in shadow mode" in stubble("log", "trial")
    assert "what stubble would have sent" in stubble("log", "trial", "--call", "2")


def test_list_is_newest_first_and_leaves_out_the_links_and_what_is_damaged(config, stubble, caplog):
    for name, hours in (("middle", 2), ("newest", 1), ("oldest", 3), ("damaged", 0)):
        run_loop(config, name, hours)
    Links(config, time.time).add("msg_1", "newest")
    (directory_of(config).folder_of("damaged") / "index" / "cache.db").write_bytes(b"garbage" * 1000)
    assert listed(stubble) == ["newest", "middle", "oldest"]
    assert "is left out" in caplog.text
    heading, *rows = stubble("list").splitlines()
    assert [row[heading.index("ID") :].split()[0] for row in rows] == ["newest", "middle", "oldest"]
    bill = re.search(r"Spent +(\S+)", stubble("savings", "newest"))[1]
    assert rows[0].split()[4] == bill


def test_the_start_of_an_id_is_enough_unless_it_is_shared(config, stubble):
    refs = {name: offload(config, name, lines_of(30_000, name)) for name in ("ticket-1", "ticket-12", "ticket-2")}
    assert refs["ticket-1"] in stubble("log", "ticket-1")
    offload(config, "review-7", lines_of(30_000, "review"))
    assert "review line 1 " in stubble("show", refs_in(stubble("log", "rev"))[0], "--conversation", "rev")
    for command in (["log"], ["savings"], ["clean"], ["show", refs["ticket-1"], "--conversation"]):
        with pytest.raises(StubbleError, match=r"3 ids.*\n  'ticket-1'\n  'ticket-12'\n  'ticket-2'"):
            stubble(*command, "tick")
    assert stubble("clean", "--prefix", "rev") == "Removed 1 conversation.\n"
    assert sorted(listed(stubble)) == sorted(refs)


def test_an_empty_id_matches_nothing(config, stubble):
    offload(config)
    with pytest.raises(StubbleError, match="There is no conversation ''"):
        stubble("clean", "")


def test_a_store_of_version_1_is_listed_and_reached_and_not_changed(config, stubble):
    shutil.copytree(STORES / "v1" / "anthropic" / "store", config.directory)
    files = {path: path.read_bytes() for path in config.directory.rglob("*") if path.is_file()}
    (name,) = listed(stubble)
    assert name == directory_of(config).folder_of("loop").name
    assert stubble("log", name[:6]) == stubble("log", "loop")
    ref = refs_in(stubble("log", "loop"))[0]
    assert stubble("show", ref, "--conversation", name[:6]).startswith(f"[ref={ref}")
    assert "No calls are recorded" in stubble("savings", name)
    assert {path: path.read_bytes() for path in config.directory.rglob("*") if path.is_file()} == files
    assert stubble("clean", name[:6]) == "Removed 1 conversation.\n"


def test_looking_does_not_put_off_expiry(config, stubble):
    (ref,) = refs_in(run_loop(config, "old").seen)
    age(directory_of(config).folder_of("old"), days=8)
    for command in (["list"], ["savings"], ["log", "old"], ["log", "o", "--call", "1"], ["show", ref]):
        stubble(*command)
    assert stubble("clean") == "Removed 1 conversation.\n"


def test_one_call_shows_what_the_model_saw_and_what_the_provider_billed(config, stubble):
    loop = Loop(config.replace(budget=12_000))
    loop.read(14_000)
    while "trim" not in [edit.kind for edit in loop.edits]:
        loop.ask(loop.reply([Call("Read", {"file_path": "a"})], lines_of(300)), [lines_of(900, len(loop.reports))])
    loop.read()

    for number, (request, report) in enumerate(zip(loop.fake.requests, loop.reports, strict=True), 1):
        entry = json.loads(stubble("log", "loop", "--call", str(number), "--json"))
        assert (entry["input_tokens"], entry["cache_read_tokens"]) == (request.tokens, request.cache_read)
        assert len(entry["markers"]) == len(report.markers)
        shown = {each["shown"] for each in entry["replaced"] if each["origin"] != "earlier messages"}
        assert shown == {text for text in request.results if refs_in(text)}
    assert entry["replaced"][0]["origin"] == "earlier messages"
    assert "read from the cache" in stubble("log", "loop", "--call", "2")
    with pytest.raises(StubbleError, match=f"has {number} calls"):
        stubble("log", "loop", "--call", "999")


def test_an_id_stays_text_in_the_terminal(config, stubble):
    run_loop(config, AWKWARD_ID)
    assert len(stubble("list").splitlines()) == 2
    assert listed(stubble) == [AWKWARD_ID]
    for printed in (stubble("list"), stubble("savings", "$")):
        assert "$\\frac{$ [bold]" in printed
        assert printed.replace("\n", "").isprintable()


def test_the_plot_is_drawn_whatever_the_id(config, stubble, tmp_path):
    pytest.importorskip("matplotlib", reason="the plot extra is not installed")
    run_loop(config, AWKWARD_ID)
    stubble("savings", "$", "--plot", str(tmp_path / "cost.svg"))
    assert "with stubble (measured)" in (tmp_path / "cost.svg").read_text(encoding="utf-8")
    with pytest.raises(StubbleError, match="end its name in"):
        stubble("savings", "--plot", str(tmp_path / "cost.txt"))


def test_the_commands_search_redis(config, stubble, redis_url, monkeypatch):
    monkeypatch.setenv("STUBBLE_REDIS_URL", redis_url)
    config = config.replace(redis_url=redis_url)
    savings = run_loop(config, "in-redis-1").conversation.savings()
    assert "in-redis-1" in listed(stubble)
    assert str(savings) in stubble("savings", "in-redis")
    assert stubble("log", "in-redis", "--call", "1").startswith("Call 1 of 3")
    assert stubble("clean", "--prefix", "in-redis") == "Removed 1 conversation.\n"
    assert not store_of(config, "in-redis-1").backend.exists()


def test_a_run_in_shadow_is_followed_by_the_same_figures(config, stubble):
    pytest.importorskip("uvicorn", reason="the proxy extra is not installed")
    from tests.proxy.test_commands import POST_AND_FAIL
    from tests.proxy.wire import messages_request, upstream

    with upstream() as server:
        options = ["--shadow", "--upstream", server.origin, "--directory", config.directory]
        done = run_stubble("run", *options, sys.executable, "-c", POST_AND_FAIL, input=json.dumps(messages_request()))
    figures = stubble("savings").partition("\n\n")[2]
    assert "would have saved $" in figures
    assert figures in done.stderr
