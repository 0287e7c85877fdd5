"""`Conversation.savings()`, beside what the strict fakes bill for the same calls without stubble."""

import pytest

from stubble import AnthropicCompaction, Conversation, Savings
from tests.loop import FORMATS, Loop, lines_of, refs_in
from tests.savings.test_modes import cut, send, switch

OPUS = "claude-opus-5-6"
SIZES = (500, 14_000, *[1500] * 16)


class Unedited(Loop):
    """The user's own loop, which has no retrieval tool. Shadow mode only notes the usage."""

    def __init__(self, config, format="anthropic", **extra):
        super().__init__(config.replace(mode="shadow", directory=config.directory / "unedited"), format, **extra)
        self.has_tool = False


def work(loop, pause=0, sizes=SIZES):
    for number, tokens in enumerate(sizes):
        loop.clock.advance(pause if number % 4 == 3 else 5)
        send(loop, tokens)
    return loop.conversation.savings()


def caching(ttl):
    return {"cache_control": {"type": "ephemeral", "ttl": ttl}}


def one_call(config, usage, model=OPUS, name="one"):
    conversation = Conversation(name, config)
    conversation.prepare({"model": model, "max_tokens": 10, "messages": [{"role": "user", "content": "Hello."}]})
    conversation.observe({"usage": {"output_tokens": 9, **usage}})
    return conversation.savings()


@pytest.fixture
def small(config):
    return config.replace(budget=25_000)


@pytest.mark.parametrize("format", FORMATS)
def test_every_observed_call_is_counted_and_survives_a_restart(config, format):
    loop = Loop(config, format)
    savings = work(loop, sizes=(500, 30_000, 500))
    assert savings == Conversation("loop", config).savings()
    assert savings.calls == 3
    assert savings.spent_tokens == sum(request.tokens for request in loop.fake.requests)
    assert 0 < savings.spent_usd < savings.baseline_usd


def test_what_was_spent_is_the_usage_at_list_prices(config):
    writes = {"ephemeral_5m_input_tokens": 200_000, "ephemeral_1h_input_tokens": 100_000}
    usage = {"input_tokens": 50_000, "cache_read_input_tokens": 400_000, "cache_creation_input_tokens": 300_000}
    spent = one_call(config, {**usage, "cache_creation": writes}).spent_usd
    assert spent == pytest.approx(4 * (0.05 + 0.4 * 0.05 + 0.2 * 1.25 + 0.1 * 2))


@pytest.mark.parametrize(("tokens", "dollars"), [(100_000, 0.01), (200_000, 0.1)])
def test_a_long_prompt_pays_its_higher_rate(config, tokens, dollars):
    assert one_call(config, {"input_tokens": tokens}, "claude-haiku-5-5").spent_usd == pytest.approx(dollars)


@pytest.mark.parametrize(("pause", "cheaper"), [(5, "5m"), (900, "1h")])
def test_a_caller_that_does_not_cache_is_compared_with_the_cheaper_ttl(small, pause, cheaper):
    savings = work(Loop(small), pause)
    assert savings.on.caching == {cheaper}
    unedited = work(Unedited(small, **caching(cheaper)), pause)
    assert savings.baseline_usd == pytest.approx(unedited.spent_usd, rel=0.05)


@pytest.mark.parametrize("ttl", ["5m", "1h"])
def test_a_caller_s_own_caching_is_the_baseline(small, ttl):
    savings, unedited = (work(kind(small, **caching(ttl)), pause=900) for kind in (Loop, Unedited))
    # The offloaded result is never sent, so its size stays an estimate.
    assert savings.baseline_usd == pytest.approx(unedited.spent_usd, rel=0.08)
    assert "your own cache markers" in str(savings)


def test_what_stubble_s_one_hour_markers_keep_is_not_credited_to_a_five_minute_caller(config):
    def chat(loop):
        for _ in range(5):
            work(loop, sizes=[4000] * 3)
            loop.say("Go on.")
            loop.clock.advance(900)
        return loop.conversation.savings()

    config = config.replace(ttl="1h")
    on, shadow = chat(Loop(config, **caching("5m"))), chat(Unedited(config, **caching("5m")))
    assert on.spent_usd < 0.9 * shadow.spent_usd
    assert on.baseline_usd == pytest.approx(shadow.spent_usd, rel=0.05)
    assert shadow.shadow.with_stubble.usd == pytest.approx(on.spent_usd, rel=0.1)


def test_a_caller_that_marks_only_its_system_prompt_pays_for_the_rest(small):
    loops = Loop(small), Unedited(small)
    for loop in loops:
        loop.system = [{"type": "text", "text": loop.system, **caching("5m")}]
    savings, unedited = map(work, loops)
    assert savings.baseline_usd == pytest.approx(unedited.spent_usd, rel=0.05)


@pytest.mark.parametrize("format", ["openai-chat", "openai-responses", "gemini"])
def test_automatic_caching_is_the_baseline_where_the_provider_has_it(config, format):
    small = config.replace(budget=25_000)
    savings, unedited = work(Loop(small, format)), work(Unedited(small, format))
    assert savings.on.caching == {"automatic"}
    assert savings.baseline_usd == pytest.approx(unedited.spent_usd, rel=0.08)


@pytest.mark.parametrize("format", FORMATS)
def test_shadow_mode_estimates_what_mode_on_spends(small, format):
    small = small.replace(ttl="5m")
    shadow = work(Loop(small.replace(mode="shadow", directory=small.directory / "shadow"), format))
    assert shadow.shadow.with_stubble.usd == pytest.approx(work(Loop(small, format)).spent_usd, rel=0.15)
    assert shadow.would_save_usd > 0
    assert "would have saved $" in str(shadow)


def test_shadow_mode_takes_no_credit_for_plain_caching(config):
    savings = work(Loop(config.replace(mode="shadow", ttl="5m")), sizes=[500] * 6)
    assert savings.would_save_usd == pytest.approx(0, abs=0.05 * savings.baseline_usd)
    assert savings.baseline_usd < savings.spent_usd / 2
    assert "Caching alone" in str(savings)


def test_a_history_that_is_fed_back_has_the_same_baseline(small):
    fed_back = work(Loop(small.replace(directory=small.directory / "fed"), feed_back=True))
    assert fed_back.baseline_usd == pytest.approx(work(Loop(small)).baseline_usd, rel=0.05)


def test_what_a_tool_hook_took_out_counts(config):
    hooked, plain = Loop(config.replace(directory=config.directory / "hooked")), Loop(config)
    output = lines_of(14_000)
    for loop in (hooked, plain):
        loop.read()
        loop.use("Bash", {}, loop.conversation.on_tool_result("Bash", {}, output) if loop is hooked else output)
        loop.read()
        loop.read()
    assert hooked.conversation.savings().baseline_usd == pytest.approx(
        plain.conversation.savings().baseline_usd, rel=0.05
    )


@pytest.mark.parametrize("by_tool", [True, False], ids=["read_output", "the tool again"])
def test_reading_back_counts_against_stubble_and_a_loss_shows(config, by_tool):
    def run(config, pages):
        loop = Loop(config.replace(ttl="5m", skip_repeats=False))
        loop.read(14_000, "large")
        loop.read(100)
        for first in range(1, 100 * pages, 100):
            page = {"ref": refs_in(loop.seen)[0], "lines": f"{first}-{first + 199}"}
            again = "\n".join(lines_of(14_000, "large").split("\n")[first : first + 200])
            tool, result = ("read_output", loop.conversation.read_output(page)) if by_tool else ("Read", again)
            loop.use(tool, page, result)
        loop.read(100)
        loop.read(100)
        return loop.conversation.savings()

    calm, busy = run(config, 0), run(config.replace(directory=config.directory / "busy"), 5)
    assert (busy.read_backs, busy.calls) == (5, calm.calls + 5)
    assert busy.baseline_usd == pytest.approx(calm.baseline_usd, rel=0.05)
    assert busy.saved_usd < 0 < calm.saved_usd
    assert str(busy).startswith("stubble cost an extra $")
    assert ("can lose" in str(busy), "can lose" in str(calm)) == (True, False)


def test_the_retrieval_tool_counts_against_stubble(config):
    savings = work(Loop(config.replace(ttl="5m")), sizes=[500] * 3)
    assert savings.baseline_tokens < savings.spent_tokens
    assert savings.saved_usd < 0


def test_the_provider_s_summary_counts_against_stubble(config):
    class Compaction(AnthropicCompaction):
        def create(self, **request):
            return loop.fake.send(request)

    loop = Loop(config.replace(budget=15_000), summarizer=Compaction(None))
    cut(loop)
    savings = loop.conversation.savings()
    assert savings.calls == len(loop.fake.requests) - 1
    assert savings.spent_tokens == sum(request.tokens for request in loop.fake.requests)


def test_a_summary_by_a_function_counts_against_stubble(config):
    transcripts = []
    loop = Loop(config.replace(budget=15_000), summarizer=lambda _, text: transcripts.append(text) or "Much was said.")
    cut(loop)
    extra = loop.conversation.savings().spent_tokens - sum(request.tokens for request in loop.fake.requests)
    assert extra == pytest.approx(len(transcripts[0]) / 3, rel=0.35)


def test_an_entry_that_the_provider_lost_is_neither_a_saving_nor_a_loss(config):
    def run(name, loses):
        loop = Loop(config.replace(directory=config.directory / name, ttl="5m"))
        work(loop, sizes=SIZES[:5])
        if loses:
            loop.fake.cache = type(loop.fake.cache)(loop.clock)
        return work(loop, sizes=[500] * 2)

    kept, lost = run("kept", False), run("lost", True)
    assert lost.spent_usd > 1.3 * kept.spent_usd
    assert lost.saved_usd == pytest.approx(kept.saved_usd, rel=0.02)


def test_the_cache_that_a_change_of_mode_breaks_counts_against_stubble(config):
    loop = Loop(config.replace(mode="shadow", budget=25_000), **caching("5m"))
    work(loop)
    switch(loop, "on")
    assert send(loop)[1].report.edited
    assert loop.conversation.savings().saved_usd < 0


def test_the_baseline_stops_at_the_window(config):
    loop = Loop(config.replace(models={OPUS: {"window": 30_000}}))
    savings = work(loop, sizes=[20_000] * 6)
    assert savings.over_window == 4
    assert savings.baseline_tokens <= 5 * 30_000
    assert "would not have fitted" in str(savings)


def test_a_model_with_no_price_shows_tokens_and_no_dollars(config):
    usage = {"input_tokens": 5000}
    unpriced, priced = one_call(config, usage, "house-model", "a"), one_call(config, usage, OPUS, "b")
    assert (unpriced.spent_usd, unpriced.baseline_usd, unpriced.saved_usd) == (None, None, None)
    assert "5,000 tokens" in str(unpriced)
    assert "$" not in str(unpriced)

    mixed = unpriced + priced
    assert (mixed.spent_usd, mixed.spent_tokens) == (priced.spent_usd, 10_000)
    assert "No price is known for 'house-model'" in str(mixed)
    with_price = config.replace(models={"house-model": {"input_price": 2}})
    assert Conversation("a", with_price).savings().spent_usd == pytest.approx(0.01)


def test_a_response_to_a_request_that_shadow_mode_could_not_read_is_not_counted(config):
    loop = Loop(config.replace(mode="shadow"))
    send(loop)
    loop.conversation.prepare({"model": OPUS, "messages": [{"content": 7}]})
    loop.conversation.observe({"usage": {"input_tokens": 5000, "output_tokens": 1}})
    assert loop.conversation.savings().calls == 1


def test_savings_add_up(config):
    one = one_call(config, {"input_tokens": 5000})
    assert sum([one, one]) == one + one + Savings()
    assert ((one + one).calls, (one + one).spent_usd) == (2, 2 * one.spent_usd)
    assert str(Savings()).startswith("No calls are recorded")
