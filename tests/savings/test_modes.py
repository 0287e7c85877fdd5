"""The modes "shadow" and "off", and changes of mode, against the strict fakes."""

import copy
from itertools import product

import pytest

from stubble import AnthropicCompaction, Conversation
from stubble.pipeline.modes import KEEPS_DECISIONS
from tests.fakes import Call
from tests.loop import FORMATS, Loop, dumped, lines_of, refs_in

EVERY_CHANGE = ["shadow", "off", "on", "off", "shadow", "on"]
each_format = pytest.mark.parametrize("format", FORMATS)
# The two modes build the request in the same way, so one format is enough for the second.
each_format_and_mode = pytest.mark.parametrize(
    ("format", "mode"), [*((format, "shadow") for format in FORMATS), ("anthropic", "off")]
)


@pytest.fixture
def small(config):
    return config.replace(budget=15_000)


def send(loop, tokens=300):
    """One call. `Loop.ask` cannot make it, since that holds the request to the budget and to what was sent before."""
    request = loop.request()
    given = copy.deepcopy(request)
    prepared = loop.conversation.prepare(request, loop.format)
    assert request == given, "the caller's objects were changed"
    name = f"file{len(loop.reports)}"
    loop.fake.script = [loop.reply([Call("Read", {"file_path": name})])]
    response = loop.fake.send(prepared.request)
    loop.conversation.observe(response)
    loop.reports.append(prepared.report)
    if loop.feed_back:
        loop.history = prepared.request[loop.key][loop.format == "openai-chat" :]
    loop.rewrite_history([*loop.history, *loop.fake.turn(response, [lines_of(tokens, name)])])
    return given, prepared


def switch(loop, mode):
    loop.config = loop.config.replace(mode=mode)
    loop.restart()


def files_in(config):
    return {path: path.read_bytes() for path in config.directory.glob("c-*/**/*") if path.is_file()}


def offload(loop):
    loop.read(14_000)
    assert loop.read(300).offloaded


def mask(loop):
    """Each result ends a turn, since a batch that strips thinking waits for that."""
    while not loop.edits:
        loop.read()
        loop.ask(loop.reply(text="Read it."))
        loop.say("Go on.")
    assert loop.edits[0].kind == "mask"


def cut(loop):
    while not loop.ask(loop.reply(text=lines_of(2000, f"reply {len(loop.reports)}"))).edited:
        loop.say("Go on.")
    loop.say("Go on.")
    assert loop.edits[0].kind in ("trim", "compact")


@each_format
def test_shadow_sends_the_request_untouched_and_says_what_it_would_have_done(small, format):
    summaries = []
    loop = Loop(small.replace(mode="shadow"), format, thinks=True, summarizer=lambda *texts: summaries.append(texts))
    for tokens in (14_000, *[1500] * 10):
        given, prepared = send(loop, tokens)
        assert prepared.request == given
    for _ in range(3):
        loop.say(lines_of(5000, f"question {len(loop.reports)}"))
        given, prepared = send(loop)
        assert prepared.request == given
    assert loop.conversation.compact(loop.request(), format).request == loop.request()

    assert {event.kind for event in loop.conversation.log()} >= {"offload", "mask", "trim"}
    assert summaries == []
    assert {path.parent.name for path in files_in(small)} == {"index"}
    savings = loop.conversation.savings()
    assert (savings.calls, savings.saved_usd) == (14, 0)
    assert savings.shadow.with_stubble.tokens < savings.spent_tokens


def test_off_touches_and_stores_nothing(small):
    loop = Loop(small.replace(mode="off"), thinks=True)
    for _ in range(3):
        given, prepared = send(loop, 14_000)
        assert prepared.request == given
    conversation, output = loop.conversation, lines_of(30_000)
    assert conversation.dry_run(given).request == conversation.apply_decisions(given).request == given
    assert conversation.on_tool_result("Bash", {}, output) == output
    assert not conversation.observe_error("prompt is too long: 300000 tokens > 200000 maximum")
    assert (conversation.log(), conversation.savings().calls) == ([], 0)
    assert not small.directory.exists()


@pytest.mark.parametrize("mode", ["shadow", "off"])
def test_a_request_that_stubble_cannot_read_is_still_sent(config, mode):
    request = {"model": "claude-opus-5-6", "messages": [{"content": 7}]}
    assert Conversation("new", config.replace(mode=mode)).prepare(request).request == request

    offload(Loop(config))
    conversation = Conversation("loop", config.replace(mode=mode))
    assert conversation.prepare(request).request == request


@pytest.mark.parametrize("feed_back", [False, True], ids=["original", "fed back"])
@pytest.mark.parametrize(
    ("format", "thinking", "edit"),
    [
        *product(FORMATS, ["drop"], [mask, cut]),
        *product(["anthropic", "bedrock"], ["strip"], [mask, cut]),
        # A format writes a preview as it writes a stub, and the next test offloads in every format.
        *product(["anthropic"], ["drop", "strip"], [offload]),
    ],
)
def test_every_change_of_mode_keeps_requests_valid_and_references_readable(small, format, thinking, edit, feed_back):
    loop = Loop(small.replace(thinking=thinking), format, thinks=True, feed_back=feed_back)
    edit(loop)
    go_through_every_change(loop)


@pytest.mark.parametrize("feed_back", [False, True], ids=["original", "fed back"])
@pytest.mark.parametrize("format", FORMATS)
def test_no_change_of_mode_costs_thinking_that_is_to_be_preserved(config, format, feed_back):
    loop = Loop(config.replace(thinking="preserve"), format, thinks=True, feed_back=feed_back)
    offload(loop)
    go_through_every_change(loop)
    assert not any(request.dropped_thinking for request in loop.fake.requests)


def go_through_every_change(loop):
    originals = {ref: loop.conversation.original(ref) for ref in refs_in(loop.prepared.request)}
    assert originals
    for mode in EVERY_CHANGE:
        switch(loop, mode)
        for _ in range(2):
            send(loop)
        assert {ref: loop.conversation.original(ref) for ref in originals} == originals
    assert loop.fake.rejections == []


@pytest.mark.parametrize("thinking", ["drop", "strip", "preserve"])
@each_format_and_mode
def test_stubble_can_be_switched_on_late(config, format, thinking, mode):
    loop = Loop(config.replace(mode=mode, thinking=thinking), format, thinks=True)
    for _ in range(3):
        send(loop, 14_000)
    switch(loop, "on")
    assert send(loop)[1].report.offloaded
    go_on = [send(loop)[1].request for _ in range(2)]
    assert all(loop.conversation.original(ref) for ref in refs_in(go_on))


@each_format_and_mode
def test_the_whole_history_goes_again_where_it_can(small, format, mode):
    loop = Loop(small, format)
    mask(loop)
    switch(loop, mode)
    given, prepared = send(loop)
    assert prepared.request == given


@each_format_and_mode
def test_earlier_edits_stay_if_the_whole_history_no_longer_fits(config, format, mode):
    loop = Loop(config, format, thinks=True)
    loop.fake.window = 60_000
    loop.config = config.replace(models={loop.model: {"window": 60_000}})
    loop.restart()
    for tokens in (40_000, 40_000, 300):
        loop.read(tokens)
    switch(loop, mode)
    for _ in range(2):
        report = send(loop, 14_000)[1].report
        assert (report.warnings, report.offloaded) == ((KEEPS_DECISIONS,), ())
    switch(loop, "on")
    assert send(loop)[1].report.offloaded


def test_off_adds_nothing_to_a_store_that_is_there(small):
    loop = Loop(small, thinks=True)
    mask(loop)
    before = (loop.conversation.log(), loop.conversation.savings(), files_in(small).keys())
    switch(loop, "off")
    for _ in range(2):
        send(loop, 14_000)
    assert (loop.conversation.log(), loop.conversation.savings(), files_in(small).keys()) == before


@pytest.mark.parametrize("feed_back", [False, True], ids=["original", "fed back"])
def test_a_change_of_mode_after_the_provider_s_own_summary(small, feed_back):
    class Compaction(AnthropicCompaction):
        def create(self, **request):
            return loop.fake.send(request)

    loop = Loop(small, thinks=True, feed_back=feed_back, summarizer=Compaction(None))
    cut(loop)
    assert '"compaction"' in dumped(loop.prepared.request)
    go_through_every_change(loop)


def test_a_holdout_keeps_its_share_in_shadow_by_id(config):
    def modes(holdout, **options):
        settings = config.replace(holdout=holdout)
        return [Conversation(f"user-{n}", settings, **options).mode for n in range(100)]

    assert (set(modes(0)), set(modes(1))) == ({"on"}, {"shadow"})
    assert 15 <= modes(0.25).count("shadow") <= 35
    assert len(set(modes(0.5, parent="their parent"))) == 1
    assert Conversation("user-1", config.replace(holdout=1, mode="off")).mode == "off"
