"""When a cut comes by choice, what its note holds, and the same parts in a summary and a fresh start."""

import re

import anthropic
import pytest

from stubble import AnthropicCompaction, Conversation
from tests.fakes import Call, serve
from tests.host import Summarizer
from tests.loop import Loop, lines_of, reachable_text
from tests.steering import REJECTED, Steered, mid_turn, texts_in

BUDGET = 60_000
MODEL = "claude-sonnet-4-6"
CREATED = "File created successfully at: a file"


@pytest.fixture
def roomy(config):
    return config.replace(budget=BUDGET)


def write(loop, tokens=2500):
    """Work that masking cannot shrink, since it is in the call's arguments."""
    name = f"module{len(loop.reports)}"
    return loop.use("Write", {"file_path": f"src/{name}.py", "content": lines_of(tokens, name)}, CREATED)


def filled(config, tokens, *, step=write, **options):
    loop = Steered(config, **options)
    loop.until(lambda: loop.tokens >= tokens or loop.cuts, lambda: step(loop))
    assert not loop.cuts
    return loop


def come_to(loop, moment):
    if moment != "mid-turn":
        loop.turn("That is done.", "Now the next thing.")
    if moment == "cold cache":
        loop.clock.advance(4000)
    write(loop, 50)


@pytest.mark.parametrize(
    ("share", "moment", "cuts"),
    [
        (0.15, "cold cache", False),
        (0.45, "cold cache", True),
        (0.45, "turn", False),
        (0.65, "turn", True),
        (0.65, "mid-turn", False),
    ],
)
def test_the_better_the_moment_the_sooner_a_cut_comes(roomy, share, moment, cuts):
    loop = filled(roomy, share * BUDGET, model=MODEL)
    come_to(loop, moment)
    assert bool(loop.cuts) == cuts


def test_in_mid_turn_a_cut_waits_for_the_highest_band_and_goes_deep(roomy, format):
    loop = filled(roomy, 0.7 * BUDGET, format=format)
    loop.until(lambda: loop.cuts, lambda: write(loop))
    before, after = (request.tokens for request in loop.fake.requests[-2:])
    assert "85% band" in loop.cuts[0].reason
    assert 0.75 * BUDGET < before < 0.9 * BUDGET
    assert after < 0.5 * BUDGET


def test_within_a_turn_the_bands_still_mask_first(roomy):
    loop = Steered(roomy)
    assert [edit.kind for edit in loop.read_until_edit(3000).edits] == ["mask"]
    assert re.match(r"\[Read: 'src/file\d+.py', \d+ lines \| masked", next(r for r in loop.seen if "masked" in r))


@pytest.mark.parametrize(("lookup", "share", "cuts"), [(0.4, 0.45, True), (0.8, 0.65, False)])
def test_tuned_bands_move_the_cut(roomy, lookup, share, cuts):
    loop = filled(roomy.replace(bands={"lookup": lookup}, recap=0.1), share * BUDGET, model=MODEL)
    come_to(loop, "turn")
    assert bool(loop.cuts) == cuts


@pytest.mark.parametrize(("moment", "cuts"), [("turn", False), ("cold cache", True)])
def test_where_reading_the_cache_is_all_but_free_only_a_cold_cache_is_worth_a_cut(roomy, moment, cuts):
    loop = filled(roomy.replace(models={MODEL: {"cache_read": 0.0001}}), 0.65 * BUDGET, model=MODEL)
    come_to(loop, moment)
    assert bool(loop.cuts) == cuts


def test_a_cut_comes_before_the_host_would_compact(config):
    loop = Steered(config.replace(compacts_at=BUDGET))
    loop.until(lambda: len(loop.cuts) == 2, lambda: write(loop))
    assert 0.8 * BUDGET < max(request.tokens for request in loop.fake.requests) < BUDGET


@pytest.mark.parametrize(
    ("settings", "step"),
    [({"preset": "careful"}, write), ({"thinking": "preserve"}, write), ({}, lambda loop: loop.chat(2500))],
    ids=["careful", "preserve", "chat"],
)
def test_some_conversations_are_never_cut_by_choice(roomy, settings, step):
    loop = filled(roomy.replace(**settings), 0.87 * BUDGET, step=step, thinks=True)
    come_to(loop, "turn")
    come_to(loop, "cold cache")
    assert not loop.cuts


@pytest.mark.parametrize("speaker", ["user", "assistant"])
def test_a_dialogue_that_outgrows_the_note_is_left_for_the_host_to_summarise(config, speaker):
    loop, said = Steered(config.replace(compacts_at=25_000)), []
    while not said or loop.tokens < 25_000:
        assert len(said) < 100
        said.append(lines_of(300, f"said{len(said)}"))
        write(loop, 200)
        loop.turn(*(("Done.", said[-1]) if speaker == "user" else (said[-1], "Go on.")))
        assert [text[:8] for text in said[:-1] if text not in loop.sent] == []


def eventful(loop):
    loop.use("Grep", {"pattern": "total"}, "src/till.py:3: total = compute_grand_total(basket)")
    loop.ask(loop.reply([Call("Bash", {"command": "pytest"})], f"First the tests. {'Hm. ' * 300}End."), ["2 failed"])
    loop.turn("I propose to round the prices.", "Yes, and never touch production.")
    loop.use("Write", {"file_path": "src/till.py", "content": "rate = 1\nprice = 250\n"}, CREATED)
    edit = {"file_path": "src/till.py", "old_string": "250", "new_string": "300"}
    loop.use("Edit", edit, "The file src/till.py has been updated successfully." + mid_turn("Use cents."))
    loop.fail("Bash", {"command": "git push"}, REJECTED + "Not before Monday.")
    loop.use("TodoWrite", {"todos": [{"content": "Lock up", "status": "pending"}]}, "Todos have been modified.")
    loop.turn("The prices are rounded.", "Now tidy the shelves.")


IN_ORDER = [
    "First the tests.",
    "'pytest'",
    "2 failed",
    "I propose to round the prices.",
    "Yes, and never touch production.",
    "Write: 'src/till.py'",
    "- Edit: 'src/till.py'",
    "Use cents.",
    "'git push', refused by the user",
    "Not before Monday.",
    "The prices are rounded.",
    "Now tidy the shelves.",
]
MUST_STAY = ["never touch production.", "Use cents.", "Not before Monday.", "Now tidy the shelves.", "Lock up"]


def check_parts(text):
    assert [part for part in IN_ORDER if text.count(part) != 1] == []
    assert sorted(IN_ORDER, key=text.index) == IN_ORDER
    assert "[pending] Lock up" in text
    assert "rate = 1\nprice = 300" in text
    assert "Hm. End." not in text


@pytest.mark.parametrize("feed_back", [False, True])
@pytest.mark.parametrize("summarises", [False, True])
def test_the_note_holds_the_dialogue_and_the_calls_in_order_and_then_files(small, format, feed_back, summarises):
    loop = Steered(small, format, feed_back=feed_back, summarizer=Summarizer() if summarises else None)
    eventful(loop)
    for _ in range(2):
        loop.cut()
        check_parts(loop.note)
        assert ("The build is still failing." in loop.note) == summarises


@pytest.mark.parametrize("feed_back", [False, True])
def test_anthropic_s_summary_comes_with_the_same_parts(small, feed_back):
    loop = Steered(small, feed_back=feed_back)
    with serve(loop.fake), anthropic.Anthropic(base_url=loop.fake.base_url, api_key="unused") as client:
        loop.summarizer = AnthropicCompaction(client)
        loop.restart()
        eventful(loop)
        for _ in range(2):
            loop.cut()
            check_parts(loop.note)
    assert [edit.kind for edit in loop.cuts] == ["compact", "compact"]


def test_a_pinned_result_survives_anthropic_s_summary(small):
    loop = Steered(small.replace(pin=["make schema"]))
    with serve(loop.fake), anthropic.Anthropic(base_url=loop.fake.base_url, api_key="unused") as client:
        loop.summarizer = AnthropicCompaction(client)
        loop.restart()
        loop.run("make schema", lines_of(500, "schema"))
        loop.cut()
    assert lines_of(500, "schema") in loop.sent


def test_as_the_room_shrinks_names_and_files_go_before_the_dialogue_and_what_must_stay_never(small):
    held = []
    for share in (0.3, 0.02, 0):
        loop = Steered(small.replace(recap=share))
        eventful(loop)
        write(loop, 1000)
        loop.cut()
        assert [part for part in MUST_STAY if part not in loop.note] == []
        held.append([part in loop.note for part in ("I propose to round", "line 30 holds", "compute_grand_total")])
    assert held[0] == [True, True, True]
    assert held[1][:2] == [True, False]
    assert held[2] == [False, False, False]


@pytest.mark.parametrize("feed_back", [False, True])
def test_all_that_cuts_take_can_be_read_back(small, format, feed_back):
    loop, taken = Steered(small, format, feed_back=feed_back), []
    while len(loop.cuts) < 3:
        n = len(loop.reports)
        taken += [f"{label} line 40 " for label in (f"module{n}", f"job{n + 1}", f"remark{n + 2}")]
        write(loop)
        loop.work(12_000 if n % 2 else 1500)
        loop.talk(3000)
    loop.ask()
    loop.restart()
    everything = reachable_text(loop.conversation, loop.prepared.request)
    assert [text for text in taken if text not in everything] == []


@pytest.mark.parametrize(
    ("call", "is_whole"),
    [
        (("Read", {"file_path": "src/big.py"}), True),
        (("Bash", {"command": "cat src/big.py"}), True),
        (("Bash", {"command": "make"}), False),
    ],
)
def test_a_coding_agent_gets_the_file_that_it_asked_for_whole(config, call, is_whole):
    tools = [{"name": name, "input_schema": {"type": "object"}} for name in ("Read", "Edit", "Bash")]
    loop = Loop(config, tools=tools)
    loop.use(*call, lines_of(20_000))
    loop.ask()
    assert (loop.seen == [lines_of(20_000)]) == is_whole


def begin_again(loop, name):
    message = loop.conversation.fresh_start(loop.request(), loop.format)
    loop.conversation = Conversation(name, loop.config, clock=loop.clock)
    loop.rewrite_history([message])
    return "\n".join(texts_in(message))


class OnDisk(Steered):
    """A fresh start copies from the last conversation's folder."""

    restart = Loop.restart


@pytest.mark.parametrize("cuts", [False, True])
def test_fresh_starts_carry_the_task_in_hand_the_rules_the_to_dos_and_the_files(small, format, cuts):
    loop = OnDisk(small, format)
    eventful(loop)
    check_parts(begin_again(loop, "first"))
    rules = []
    for n in range(3):
        rules += [f"Rule {n} was said.", f"Rule {n} was typed in mid-turn.", f"Task {n} is next."]
        loop.turn("Anything else?", rules[-3])
        loop.run("make", lines_of(300, f"made{n}") + mid_turn(rules[-2]))
        loop.use("Write", {"file_path": f"src/new{n}.py", "content": "pass"}, CREATED)
        if n == 1:
            loop.use("TodoWrite", {"todos": [{"content": "Open up", "status": "pending"}]}, "Todos have been modified.")
        if cuts:
            loop.cut()
        loop.turn("Done.", rules[-1])
        message = begin_again(loop, f"generation{n}")
        assert [part for part in ("Fix the failing", *MUST_STAY[:-1], *rules) if message.count(part) != 1] == []
        assert re.findall(r"The user wrote:\n```\n(.*)", message)[-1] == rules[-1]
        assert re.findall(r"\[pending\] (.*)", message) == ["Open up" if n else "Lock up"]
        assert re.findall(r"(?m)^\+ (.*)", message) == ["src/till.py", *(f"src/new{k}.py" for k in range(n + 1))]
    loop.ask()
    assert "made0 line 9 " in reachable_text(loop.conversation, message)


def test_a_fresh_start_that_leaves_words_out_says_so_and_where_they_are(small):
    loop = OnDisk(small)
    for n in range(5):
        loop.turn("Go on.", lines_of(4000, f"paste{n}"))
    loop.turn("Go on.", "Never touch production.")
    loop.turn("Noted.", "Now tag the release.")
    for name in ("second", "third"):
        message = begin_again(loop, name)
        loop.ask()
        assert "Never touch production." in message
        assert "Now tag the release." in message
        assert "did not fit" in message
        assert "paste0 line 90 " not in message
        assert "paste0 line 90 " in reachable_text(loop.conversation, message)
