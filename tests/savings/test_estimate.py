"""Each rule of the estimate, on call records that are small enough to price in one's head."""

import pytest

from cachestake import Marker
from stubble.ledger.calls import CallRecord, Side
from stubble.savings import savings_by_call

OPUS = "claude-opus-5-6"
START = 1_800_000_000
PAUSE = 900  # Longer than five minutes, and shorter than an hour.
LONG_PAUSE = 4000
HOUR_MARKER = Marker("messages", 0, "1h", "tail")


def call(at, whole, edited=None, **fields):
    """`whole` and `edited` are each (tokens, repeated). Unless told otherwise, the usage is what stubble expected."""
    edited = edited or whole
    tokens, repeated = whole if fields.get("mode") == "shadow" else edited
    fields = {"model": OPUS, "ttl": "5m", "callers_ttl": "5m", "input_tokens": tokens, "cache_read": repeated, **fields}
    fields.setdefault("cache_write", fields["input_tokens"] - fields["cache_read"])
    sides = {name: Side(tokens=side[0], repeated=side[1]) for name, side in (("whole", whole), ("edited", edited))}
    return CallRecord(at=START + at, **sides, **fields)


def shadow(at, whole, edited=None, **fields):
    return call(at, whole, edited, mode="shadow", **fields)


def billed(read=0, written=0, plain=0, for_an_hour=0):
    """Tokens and dollars at Opus's prices. `for_an_hour` is how many of the written tokens are kept for an hour."""
    weighted = plain + 0.05 * read + 1.25 * (written - for_an_hour) + 2 * for_an_hour
    return read + written + plain, pytest.approx(4 * weighted / 1e6)


def last(side, *calls, models=None):
    """The tokens and dollars on one side of the last call."""
    savings = savings_by_call(calls, models or {})[-1]
    cost = getattr(savings.on + savings.shadow, side)
    return cost.tokens, cost.usd


FIRST = call(0, (10_000, 0))
FIRST_IN_SHADOW = shadow(0, (10_000, 0))


@pytest.mark.parametrize(("sent_after_masking", "real_size"), [(8000, 3000), (6000, 5000)])
def test_what_was_taken_out_counts_as_much_as_the_provider_s_figure_fell(sent_after_masking, real_size):
    masks = call(5, (11_000, 10_000), (7000, 0), input_tokens=sent_after_masking, withheld_units=4000, rewrites=True)
    later = call(10, (13_000, 12_000), (9000, 8000), withheld_units=4000)
    assert last("baseline", FIRST, masks, later) == billed(read=8000 + real_size, written=1000)


@pytest.mark.parametrize(("sent_after_masking", "units"), [(10_500, 4000), (7000, 1000)], ids=["small", "large"])
def test_a_fall_that_is_far_from_the_estimate_is_not_believed(sent_after_masking, units):
    masks = call(5, (11_000, 10_000), (7000, 0), input_tokens=sent_after_masking, withheld_units=units, rewrites=True)
    later = call(10, (9000 + units, 8000 + units), (9000, 8000), withheld_units=units)
    assert last("baseline", FIRST, masks, later) == billed(read=8000 + units, written=1000)


def test_a_measured_size_holds_only_for_what_had_been_taken_out_by_then():
    masks = call(5, (11_000, 10_000), (7000, 0), input_tokens=8000, withheld_units=4000, rewrites=True)
    offloads = call(10, (19_000, 12_000), (9000, 8000), withheld_units=10_000)
    assert last("baseline", FIRST, masks, offloads) == billed(read=11_000, written=7000)


def test_the_provider_s_figure_corrects_the_size_of_what_is_new():
    larger = call(5, (11_000, 10_000), input_tokens=11_500)
    assert last("baseline", FIRST, larger) == billed(read=10_000, written=1500)


def test_what_the_server_cleared_stays_in_the_baseline():
    clears = call(5, (11_000, 10_000), input_tokens=7000, cache_read=0, cleared_tokens=4000)
    assert last("baseline", FIRST, clears) == billed(read=10_000, written=1000)
    later = call(10, (8000, 7000), cleared_tokens=4000)
    assert last("baseline", FIRST, clears, later) == billed(read=11_000, written=1000)
    clears_more = call(10, (8000, 7000), input_tokens=6000, cache_read=0, cleared_tokens=6000)
    assert last("baseline", FIRST, clears, clears_more) == billed(read=11_000, written=1000)


@pytest.mark.parametrize(("cache_read", "read"), [(6000, 10_000), (1000, 0)], ids=["kept", "only the system prompt"])
def test_an_entry_that_the_provider_kept_past_its_ttl_would_have_served_the_caller_too(cache_read, read):
    masks = call(PAUSE, (11_000, 10_000), (7000, 0), cache_read=cache_read, rewrites=True)
    assert last("baseline", FIRST, masks) == billed(read, 11_000 - read)


@pytest.mark.parametrize(
    ("marker", "pause", "read"),
    [
        (HOUR_MARKER, PAUSE, 0),
        (HOUR_MARKER, LONG_PAUSE, 2000),
        (Marker("system", 0, "1h", "caller"), PAUSE, 2000),
        (Marker("messages", 0, "5m", "tail"), PAUSE, 2000),
    ],
    ids=["stubble's", "expired", "the caller's", "five minutes"],
)
def test_a_hit_after_a_pause_is_the_caller_s_too_unless_it_is_owed_to_stubble_s_marker(marker, pause, read):
    late = call(pause, (11_000, 10_000), (11_000, 0), cache_read=2000)
    assert last("baseline", call(0, (10_000, 0), markers=[marker]), late) == billed(read, 11_000 - read)


def test_a_marker_that_shadow_mode_never_placed_keeps_nothing():
    late = call(PAUSE, (11_000, 10_000), (11_000, 0), cache_read=10_000, latest_tokens=1000)
    assert last("baseline", shadow(0, (10_000, 0), markers=[HOUR_MARKER]), late) == billed(10_000, 1000)


def test_the_caller_s_entry_ends_at_the_caller_s_marker():
    first = call(0, (10_000, 0), past_callers_marker=4000)
    second = call(5, (11_000, 10_000), past_callers_marker=1000)
    assert last("baseline", first, second) == billed(read=6000, written=4000, plain=1000)
    late = call(PAUSE, (11_000, 10_000), (11_000, 0), past_callers_marker=1000)
    assert last("baseline", first, late) == billed(written=10_000, plain=1000)
    marks_earlier = call(5, (11_000, 10_000), past_callers_marker=8000)
    assert last("baseline", first, marks_earlier) == billed(read=3000, plain=8000)


def test_what_the_provider_did_not_cache_for_stubble_is_not_cached_in_the_baseline():
    assert last("baseline", call(0, (10_000, 0), cache_write=7000)) == billed(written=7000, plain=3000)


def test_the_baseline_is_cached_even_if_stubble_s_request_is_not():
    calls = (
        call(0, (10_000, 0), ttl=None, cache_write=0),
        call(5, (11_000, 10_000), ttl=None, cache_read=0, cache_write=0),
    )
    assert last("baseline", *calls) == billed(read=10_000, written=1000)


def test_a_prefix_under_the_model_s_minimum_is_not_cached():
    short = call(0, (400, 0))
    assert last("baseline", short) == billed(plain=400)
    assert last("baseline", short, call(5, (1400, 400))) == billed(written=1400)


def test_a_model_with_no_one_hour_cache_is_not_given_one_in_the_baseline():
    calls = call(0, (10_000, 0), callers_ttl=None), call(PAUSE, (11_000, 10_000), (11_000, 0), callers_ttl=None)
    assert last("baseline", *calls) == billed(read=10_000, written=1000, for_an_hour=1000)
    nova = [each.model_copy(update={"model": "amazon.nova-pro-v1:0"}) for each in calls]
    assert last("baseline", *nova) == (11_000, pytest.approx(0.8 * 11_000 / 1e6))


@pytest.mark.parametrize(("pause", "read"), [(PAUSE, 10_000), (LONG_PAUSE, 0)])
def test_automatic_caching_lasts_as_long_as_the_provider_says(pause, read):
    gpt = {"model": "gpt-5", "ttl": None, "callers_ttl": None, "cache_seconds": 3600}
    masks = call(pause, (11_000, 10_000), (7000, 0), rewrites=True, **gpt)
    dollars = 1.25 * (11_000 - read + 0.1 * read) / 1e6
    assert last("baseline", call(0, (10_000, 0), **gpt), masks) == (11_000, pytest.approx(dollars))


def test_no_saving_is_claimed_for_a_prompt_over_the_window():
    second = call(5, (15_000, 10_000), (11_000, 10_000))
    assert last("baseline", FIRST, second, models={OPUS: {"window": 12_000}}) == last("spent", FIRST, second)
    assert last("baseline", FIRST, second, models={OPUS: {"max_input": 12_000}}) == last("spent", FIRST, second)


def test_the_window_of_an_unknown_model_is_only_a_guess_and_cuts_nothing():
    assert last("baseline", call(0, (5_000_000, 0), (10_000, 0), model="house-model")) == (5_000_000, 0)


def test_the_retrieval_tool_is_no_part_of_the_baseline():
    calls = call(0, (10_300, 0), tool_tokens=300), call(5, (11_300, 10_300), tool_tokens=300)
    assert last("baseline", *calls) == billed(read=10_000, written=1000)


def test_stubble_switched_on_late_finds_the_history_cached():
    masks = call(5, (11_000, 0), (7000, 0), cache_read=2000, rewrites=True, latest_tokens=1000)
    assert last("baseline", masks) == billed(read=10_000, written=1000)
    assert last("baseline", masks.model_copy(update={"cache_read": 0, "cache_write": 7000})) == billed(written=11_000)
    assert last("baseline", masks.model_copy(update={"rewrites": False})) == billed(read=2000, written=9000)
    assert last("baseline", FIRST_IN_SHADOW, masks) == billed(read=10_000, written=1000)
    assert last("baseline", shadow(0, (10_000, 0), model="claude-haiku-5-5"), masks) == billed(written=11_000)


def test_a_sub_agent_that_shares_the_id_does_not_keep_its_parent_s_cache_alive():
    sub_agent = call(PAUSE - 5, (3000, 0), opening="sub-agent")
    assert last("baseline", FIRST, sub_agent, call(PAUSE, (11_000, 10_000), (11_000, 0))) == billed(written=11_000)


def test_a_read_back_is_taken_off_once_and_only_while_the_history_holds_it():
    reads = call(5, (13_000, 10_000), read_back_tokens=2000)
    retry = call(10, (13_000, 13_000), read_back_tokens=2000)
    assert last("baseline", FIRST, reads) == billed(read=10_000, written=1000)
    assert last("baseline", FIRST, reads, retry) == billed(read=11_000)
    assert last("baseline", FIRST, reads, call(10, (14_000, 13_000))) == billed(read=11_000, written=1000)
    assert last("baseline", FIRST, reads, call(10, (12_900, 12_500))) == billed(read=10_500, written=400)
    assert last("baseline", FIRST, reads, call(10, (14_000, 0), opening="changed")) == billed(written=12_000)
    assert last("baseline", FIRST, reads, call(10, (5000, 0), opening="afresh")) == billed(written=5000)


def test_a_call_that_only_reads_back_does_not_keep_the_baseline_s_cache_alive():
    reads = call(200, (12_000, 10_000), read_back_tokens=2000, only_reads_back=True)
    assert last("baseline", FIRST, reads) == billed()
    assert last("baseline", FIRST, reads, call(400, (13_000, 12_000))) == billed(written=11_000)


@pytest.mark.parametrize(
    ("fields", "for_an_hour"),
    [
        ({"ttl": "1h"}, 10_000),
        ({"ttl": "1h", "cache_write_1h": 4000}, 4000),
        ({"mode": "shadow", "ttl": "1h"}, 0),
        ({"mode": "shadow", "callers_ttl": "1h"}, 10_000),
    ],
)
def test_a_write_of_unreported_lifetime_goes_by_the_marker_that_was_sent(fields, for_an_hour):
    assert last("spent", call(0, (10_000, 0), **fields)) == billed(written=10_000, for_an_hour=for_an_hour)


def test_a_summary_pays_the_cached_rate_for_what_it_read_from_the_cache():
    summarised = call(0, (2000, 0), summary_tokens=10_000, summary_cache_read=9000)
    assert last("spent", summarised) == billed(read=9000, written=2000, plain=1000)


def test_in_shadow_mode_a_caller_that_caches_has_a_measured_baseline():
    missed = shadow(5, (11_000, 10_000), cache_read=0)
    assert last("baseline", FIRST_IN_SHADOW, missed) == billed(written=11_000)


def test_in_shadow_mode_the_baseline_of_a_caller_that_does_not_cache_has_the_provider_s_size():
    uncached = {"callers_ttl": None, "cache_read": 0, "cache_write": 0}
    calls = shadow(0, (10_000, 0), **uncached), shadow(5, (15_000, 10_000), (11_000, 10_000), **uncached)
    assert last("baseline", *calls) == billed(read=10_000, written=5000)


@pytest.mark.parametrize(
    ("fields", "read"),
    [({}, 2000), ({"callers_ttl": None}, 10_000), ({"past_callers_marker": 9000}, 10_000)],
    ids=["cached alike", "not cached", "marked far from the end"],
)
def test_in_shadow_mode_stubble_shares_a_miss_if_the_caller_cached_as_it_would_have(fields, read):
    missed = shadow(5, (11_000, 10_000), cache_read=2000, **fields)
    assert last("with_stubble", FIRST_IN_SHADOW, missed) == billed(read, 11_000 - read)


def test_in_shadow_mode_stubble_shares_a_miss_of_automatic_caching():
    missed = shadow(5, (11_000, 10_000), cache_read=0, model="gpt-5", callers_ttl=None)
    assert last("with_stubble", missed) == (11_000, pytest.approx(1.25 * 11_000 / 1e6))


def test_in_shadow_mode_stubble_shares_a_start_that_another_conversation_cached():
    assert last("with_stubble", shadow(0, (10_000, 2000), cache_read=4000)) == billed(4000, 6000)
    assert last("with_stubble", shadow(0, (10_000, 0), (5000, 0), cache_read=4000)) == billed(2000, 3000)


def test_in_shadow_mode_the_estimate_s_error_counts_as_far_as_stubble_sends_what_is_new():
    quarter = shadow(5, (14_000, 10_000), (11_000, 10_000), input_tokens=14_800)
    assert last("with_stubble", FIRST_IN_SHADOW, quarter) == billed(read=10_000, written=1200)
    rewrite = shadow(5, (11_000, 10_000), (7000, 0), input_tokens=11_800, rewrites=True)
    assert last("with_stubble", FIRST_IN_SHADOW, rewrite) == billed(written=7800)
    retry = shadow(5, (10_000, 10_000), input_tokens=10_800)
    assert last("with_stubble", FIRST_IN_SHADOW, retry) == billed(read=10_000, written=800)


def test_in_shadow_mode_stubble_s_own_caching_sets_the_price():
    assert last("with_stubble", shadow(0, (10_000, 0), ttl=None)) == billed(plain=10_000)
    assert last("with_stubble", shadow(0, (10_000, 0), ttl="1h")) == billed(written=10_000, for_an_hour=10_000)


@pytest.mark.parametrize(
    ("pause", "repeated", "rewrites", "read"),
    [(PAUSE, 10_000, False, 6000), (LONG_PAUSE, 10_000, False, 0), (PAUSE, 0, False, 0), (PAUSE, 10_000, True, 0)],
    ids=["kept", "expired", "the caller changed the start", "stubble changed it"],
)
def test_in_shadow_mode_a_one_hour_marker_outlives_a_pause(pause, repeated, rewrites, read):
    first = shadow(0, (10_000, 0), marked_for_an_hour=6000)
    late = shadow(pause, (11_000, repeated), (11_000, 0), cache_read=0, rewrites=rewrites)
    assert last("with_stubble", first, late) == billed(read, 11_000 - read)


def test_in_shadow_mode_a_one_hour_marker_within_what_was_read_makes_no_entry():
    first = shadow(0, (10_000, 0), marked_for_an_hour=6000)
    second = shadow(5, (11_000, 10_000), marked_for_an_hour=9000)
    late = shadow(PAUSE, (12_000, 11_000), (12_000, 0), cache_read=0)
    assert last("with_stubble", first, second, late) == billed(read=6000, written=6000)
