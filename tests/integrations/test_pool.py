import gc
import sys
import tracemalloc

import pytest

from benchmarks.conversations import serve
from stubble.integrations.anthropic import StubbleMiddleware
from stubble.integrations.intercept.links import Links
from stubble.integrations.pool import Pool
from tests.integrations.sdk_scripts import log, ref_in
from tests.proxy.wire import messages_request

DAY = 24 * 3600


def test_the_conversation_used_longest_ago_is_dropped_and_loses_nothing(config):
    pool = Pool(config, size=2)
    kept, dropped = pool.conversation("kept"), pool.conversation("dropped")
    ref = ref_in(dropped.on_tool_result("run_tests", {}, log()))
    pool.conversation("kept")
    pool.conversation("third")

    assert pool.conversation("kept") is kept
    assert pool.conversation("dropped") is not dropped
    assert pool.conversation("dropped").original(ref) == log()


def test_what_the_conversations_hold_stays_within_max_memory_bytes_without_the_garbage_collector(config):
    pool = Pool(config.replace(max_memory_bytes="500KB", budget=15_000))

    def serve_one(name):
        prepared = pool.conversation(name).prepare(messages_request(11, tokens=1500))
        assert prepared.report.masked
        pool.report(name, prepared.report)

    serve_one("the one that fills the caches")
    gc.disable()
    tracemalloc.start()
    try:
        for name in "abcde":
            serve_one(name)
        held, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
        gc.enable()
    assert held < 500_000
    assert pool.in_memory("e")
    assert not pool.in_memory("a")


def test_the_latest_conversation_stays_however_large_it_is(config):
    pool = Pool(config.replace(max_memory_bytes=1))
    assert pool.conversation("one") is pool.conversation("one")


def test_stubs_are_registered_in_every_conversation(config):
    pool = Pool(config, stubs={"run_*": lambda result: ["all green"]})

    assert all("all green" in pool.conversation(name).on_tool_result("run_tests", {}, log()) for name in "ab")


def test_a_link_lasts_for_max_age_days_and_is_then_forgotten(config, clock):
    Links(config, clock).add("msg_1", "ticket")

    clock.advance(config.max_age_days * DAY)
    assert Links(config, clock).conversation_id("msg_1") == "ticket"
    clock.advance(config.max_age_days * DAY)
    assert Links(config, clock).conversation_id("msg_1") != "ticket"


def test_a_pin_lasts_for_as_long_as_it_is_asked_for(config, clock):
    Links(config, clock).pin("chat")

    for _ in range(3):
        clock.advance(config.max_age_days * DAY)
        assert Links(config, clock).is_pinned("chat")
    clock.advance(2 * config.max_age_days * DAY)
    assert not Links(config, clock).is_pinned("chat")


def test_links_stay_in_memory_when_the_store_fails(config, clock, caplog):
    config.directory.write_text("not a folder")
    links = Links(config, clock)
    links.add("msg_1", "ticket")

    assert links.conversation_id("msg_1") == "ticket"
    assert "conversation ticket" in caplog.text


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_memory_and_open_files_do_not_grow_with_the_conversations_served(config):
    _, early, _, _, late = serve(StubbleMiddleware(config, size=2), 30)

    assert late.open_files <= early.open_files
    # A conversation that was kept would hold over a hundred objects.
    assert late.objects - early.objects < 10 * (late.conversations - early.conversations)
