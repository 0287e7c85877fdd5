"""The page in a real browser. Any request, script error or breach of its policy fails a test."""

import re
import shlex
import shutil

import pytest
from typer.testing import CliRunner

from offload import Output
from stubble import Conversation
from stubble.cli import app
from stubble.ledger.calls import CallRecord, Side
from stubble.ledger.ledger import Ledger
from stubble.ledger.records import Event, Replacement
from stubble.stores import store_of
from tests.cli.test_savings_commands import run_loop
from tests.cli.test_store_commands import offload, stubble  # noqa: F401
from tests.loop import Loop, lines_of
from tests.stubble.store_samples import STORES

playwright = pytest.importorskip("playwright.sync_api", reason="Playwright is not installed")
expect = playwright.expect
expect.set_options(timeout=60_000)  # A busy machine must not fail a test.

# ruff: noqa: F811
MARKUP = "</script></pre><!--<script>window.ran=1</script><img src=missing.png onerror='window.ran=1'>{{ 7*7 }}&amp;"


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None:
        pytest.skip("chromium is not installed")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program)


@pytest.fixture
def complaints():
    found = []
    yield found
    assert found == []


@pytest.fixture
def view(browser, stubble, tmp_path, complaints):
    def open_page(*arguments):
        stubble("view", *arguments, "--no-open", "--output", str(path))
        page.goto(path.as_uri())
        return page

    path = tmp_path / "page.html"
    with browser.new_context(offline=True) as context:
        page = context.new_page()
        page.on("request", lambda request: request.url == path.as_uri() or complaints.append(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", lambda error: complaints.append(error.message))
        yield open_page


@pytest.fixture
def loop(config):
    """Its edits are an offload at call 2, and then a batch."""
    loop = Loop(config.replace(budget=30_000))
    loop.use("Bash", {"command": "make"}, lines_of(30_000, "log"))
    loop.read_until_edit()
    loop.read()
    return loop


def search(page, text):
    page.fill("#query", "")
    page.wait_for_selector("#verdict:empty", state="attached")
    page.fill("#query", text)
    page.wait_for_selector("#verdict p")
    return page.inner_text("#verdict")


def run_shown(command):
    return CliRunner().invoke(app, shlex.split(command.inner_text())[1:], catch_exceptions=False).stdout


def test_markup_stays_text_wherever_it_came_from(config, view):
    loop = Loop(config)
    loop.conversation = Conversation(MARKUP, config)
    loop.rewrite_history([{"role": "user", "content": MARKUP}])
    loop.use("Bash", {"command": MARKUP}, f"{MARKUP}\n\ud800\x1b[31m\x00\n{lines_of(30_000)}")
    loop.read()
    page = view(MARKUP)

    assert page.inner_text("h1") == MARKUP
    assert search(page, MARKUP).startswith("Yes.")
    assert "onerror" in run_shown(page.locator("#verdict .command"))
    page.locator("#hits button").first.click()
    assert page.locator("#detail mark").all_inner_texts() == [MARKUP, MARKUP]
    assert (page.evaluate("window.ran"), page.locator("img").count(), page.locator("script").count()) == (None, 0, 2)


def test_the_policy_stops_what_would_get_past_the_escaping(config, view, tmp_path, complaints):
    offload(config)
    page, path = view("first"), tmp_path / "page.html"
    (tmp_path / "theirs.css").write_text("body { opacity: 0 }")
    added = "<script>window.ran=1</script><style>body { opacity: 0 }</style><link rel=stylesheet href=theirs.css>"
    path.write_text(path.read_text(encoding="utf-8").replace("<main>", f"<main>{added}"), encoding="utf-8")
    page.reload()

    assert page.evaluate("[window.ran, getComputedStyle(document.body).opacity]") == [None, "1"]
    assert sum("Content Security Policy" in complaint for complaint in complaints) == 3
    complaints.clear()


def test_an_edit_shows_why_what_left_and_what_the_model_saw(loop, view):
    page = view("loop")
    assert page.locator("svg .mark").count() == 2
    assert page.locator("text.band").all_text_contents() == ["60%", "80%", "85%", "budget"]
    assert "Without stubble (estimate)" in page.inner_text(".legend")
    assert f"${loop.conversation.savings().saved_usd:.2f}" in page.inner_text("#totals")

    page.locator("svg .mark.mask").click()
    assert f"Why: {loop.edits[0].reason}." in page.inner_text("#detail")
    item = page.locator("#detail details", has_text="src/file1.py")
    item.locator("summary").click()
    assert item.get_by_label("The original").text_content() == lines_of(1500, "file1")
    assert item.get_by_label("The stub").text_content() in loop.seen


def test_a_cut_shows_its_whole_note_and_the_search_follows_it(config, view):
    loop = Loop(config.replace(budget=10_000))
    while len(loop.edits) < 2:
        loop.ask(lines_of(1500, f"reply {len(loop.reports)}"))
        loop.say("Go on.")
    page = view("loop")
    for index, event in enumerate(loop.conversation.log()):
        page.click(f"#edit-{index}")
        assert page.get_by_label("The note").text_content() == event.cut.note
    first_cut = [report.edited for report in loop.reports].index(True) + 1
    assert f"It was last taken out at call {first_cut}." in search(page, "reply 0 line 30 ")


def test_the_search_says_only_what_is_known(loop, view):
    page, last = view("loop"), len(loop.reports)
    batch = last - 1
    assert search(page, "FILE1  line 1 holds").startswith(f"Yes. The model could see it at the last call ({last}).")
    gone = search(page, "file1 line 30 holds")
    assert gone.startswith(f"No preview, stub or note showed it at the last call ({last}).")
    assert f"taken out at call {batch}." in gone
    stayed = search(page, "Fix the failing build")
    assert stayed.startswith("Not found on this page.")
    assert all("messages that stayed in the prompt, which this page does not hold" in each for each in (gone, stayed))

    loop.rewrite_history(loop.history[:5])
    loop.read()
    rewound = search(view("loop"), "file1 line 1 holds")
    assert f"showed it until call {last}. The client has since changed its history" in rewound


def test_a_long_original_is_clipped_and_the_commands_reach_the_rest(config, view):
    half = lines_of(100_000)
    offload(config, "it's $(long)", output := f"{half}\nthe needle's eye\n{half}")
    page = view("it")
    assert "characters not on this page" in page.inner_text("#detail .gap")
    assert run_shown(page.locator("#detail .command")) == output
    assert "Not searched: the middle of 1 long original." in search(page, "needle's eye")
    assert "the needle's eye" in run_shown(page.locator("#verdict .command"))


def test_the_keyboard_reaches_everything(loop, view):
    page = view("loop")

    def press(*keys):
        for key in keys:
            page.keyboard.press(key)

    press("Tab", "Home", "ArrowRight")
    assert page.inner_text("#readout").startswith(f"Call 2: {loop.fake.requests[1].tokens:,} tokens")
    press("Tab", "Space")
    expect(page.locator("#running")).to_be_checked()
    press("/", "Tab", "End", "ArrowUp")
    assert page.inner_text("#detail h2").strip() == "offload at call 2"
    press("/")
    page.keyboard.type("file2 line 30 ")
    expect(page.locator("#hits button")).to_have_count(1)
    press("Tab", "Enter")
    assert "src/file2.py" in page.inner_text("summary:focus")
    press("Tab")
    assert page.inner_text("pre:focus mark") == "file2 line 30"


def test_it_follows_light_and_dark_and_fits_a_narrow_window(loop, view):
    page = view("loop")
    page.set_viewport_size({"width": 360, "height": 700})
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        colours = page.evaluate("(s => [s.backgroundColor, s.color])(getComputedStyle(document.body))")
        background, text = (sum(map(int, re.findall(r"\d+", colour))) for colour in colours)
        assert (background > text, abs(background - text) > 500) == (scheme == "light", True)
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_shadow_mode_claims_no_edit(config, view):
    run_loop(config.replace(mode="shadow"), "trial")
    page = view("trial")
    assert "Would have saved" in page.inner_text("#totals")
    assert "would have seen" in page.inner_text("#detail")
    assert search(page, "file0 line 1 ").startswith("stubble hid nothing")


def test_one_call_to_a_model_with_no_price_is_in_tokens(config, view):
    Loop(config, "openai-chat", model="a-local-model").read()
    text = view("loop").inner_text("body")
    assert ("Input, in tokens" in text, "has made no edit" in text, "$" in text) == (True, True, False)


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_an_older_store_opens(config, view, version):
    shutil.copytree(STORES / version / "anthropic" / "store", config.directory)
    page = view("loop")
    expect(page.locator("#detail").get_by_label("The original")).to_be_visible()
    assert "Searched" in search(page, "line 1")


def test_two_thousand_calls(config, view):
    store = store_of(config, "long")
    ledger = Ledger(store, "long")
    outputs = [Output(lines_of(300, f"step{number}")) for number in range(0, 2000, 4)]
    store.put_pack(outputs)
    for number in range(2000):
        if number % 4 == 0:
            ref = outputs[number // 4].ref
            stub = Replacement(key=ref, of="text", shown=f"[ref={ref}]", refs=(ref,), origin="Bash")
            ledger.add([Event(at=number, kind="mask", reason="a test", replacements=(stub,))])
        side = Side(tokens=5000 + 50 * number, repeated=0)
        sizes = {"edited": side, "whole": side, "input_tokens": side.tokens}
        ledger.add_call(CallRecord(at=number, model="claude-opus-5-6", events=len(ledger.events), **sizes))
        if number % 500 == 499:  # A ledger keeps only so many calls waiting.
            ledger.sync()
    page = view("long")

    assert page.locator("svg .mark").count() == 500
    assert "taken out at call 1997." in search(page, "step1996 line 3")
    search(page, "holds some")
    assert page.inner_text("#hits").endswith("And 450 more.")
