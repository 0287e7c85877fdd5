"""A store that is full, read-only, locked or slow. What it holds is still used, and no request waits long for it."""

import os
import socket
import sqlite3
import tempfile
import threading
import time
import uuid
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from offload.backends import index, patience
from offload.backends.directory import default_path
from stubble import Conversation, StorageError
from stubble.ledger.ledger import Ledger
from stubble.ledger.records import Event
from stubble.stores import store_of
from tests.loop import Loop, comparable, lines_of, refs_in
from tests.offload.children import can_fork, in_child

NOBODY = 65534


def with_an_offload(config):
    loop = Loop(config, thinks=True)
    loop.read(14_000)
    assert loop.read(100).offloaded
    return loop


def fill_the_disk(config):
    import resource

    resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))
    tempfile.tempdir = None  # A new process has yet to look for it.


def lose_the_right_to_write(config):
    for path in (config.directory.parent, config.directory, *config.directory.rglob("*")):
        path.chmod(0o555)
    if os.getuid() == 0:
        os.setuid(NOBODY)


def after_a_restart(trouble, config, request, ref):
    trouble(config)
    conversation = Conversation("loop", config)
    return Conversation("loop", config).original(ref), conversation.prepare(request).request


@can_fork
@pytest.mark.parametrize("trouble", [fill_the_disk, lose_the_right_to_write])
def test_decisions_and_outputs_are_read_after_a_restart(config, trouble):
    with tempfile.TemporaryDirectory() as reachable_by_anyone:
        loop = with_an_offload(config.replace(directory=Path(reachable_by_anyone, "store")))
        (ref,) = refs_in(loop.last_sent)
        original, request = in_child(after_a_restart, trouble, loop.config, loop.request(), ref)
    assert original == lines_of(14_000, "file0")
    assert comparable(request["messages"])[: len(loop.last_sent)] == loop.last_sent


def default_path_on_a_full_disk(temporary):
    os.environ["TMPDIR"] = str(temporary)
    fill_the_disk(None)
    return default_path()


@can_fork
def test_a_full_disk_does_not_move_the_default_directory(tmp_path):
    assert in_child(default_path_on_a_full_disk, tmp_path) == tmp_path / default_path().name


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(patience, "SECONDS_PER_REQUEST", 0.2)


@contextmanager
def locked(config, how):
    (index,) = config.directory.glob("c-*/index/*.db")
    with closing(sqlite3.connect(index, isolation_level=None)) as holder:
        holder.execute(f"BEGIN {how}")
        yield


@pytest.mark.usefixtures("impatient")
@pytest.mark.parametrize("is_restarted", [False, True])
@pytest.mark.parametrize("how", ["IMMEDIATE", "EXCLUSIVE"])
def test_a_locked_index_is_waited_for_once(config, monkeypatch, how, is_restarted):
    loop, sleeps, sleep = with_an_offload(config), [], time.sleep
    if is_restarted:
        loop.restart()
    # A lock that keeps out readers too leaves a new process with no decisions.
    keeps_decisions = how == "IMMEDIATE" or not is_restarted
    if not keeps_decisions:
        loop.rewrite_history(loop.history)
    monkeypatch.setattr(time, "sleep", lambda seconds: (sleeps.append(seconds), sleep(seconds)))
    with locked(config, how):
        reports = [loop.read(14_000) for _ in range(2)]
    assert sum(sleeps) <= patience.SECONDS_PER_REQUEST + 2 * index._LOCK_POLL_SECONDS
    assert all("locked" in report.warnings[0] for report in reports)
    assert bool(refs_in(loop.seen[0])) == keeps_decisions
    loop.rewrite_history(loop.history)
    assert loop.read(100).offloaded


@pytest.mark.usefixtures("impatient")
def test_a_worker_that_cannot_write_still_learns_what_others_decided(config):
    loop = with_an_offload(config)
    ledger = Ledger(store_of(config, "loop"))
    ledger.sync()
    own = Event(at=0, kind="provider", reason="not stored yet")
    ledger.add([own])
    loop.read(14_000)
    loop.read(100)
    with locked(config, "IMMEDIATE"), patience.limited_waiting(), pytest.raises(StorageError):
        ledger.sync()
    assert ledger.events == [*loop.conversation.log(), own]
    ledger.sync()
    assert ledger.events == loop.conversation.log()


@contextmanager
def far_away(url, seconds):
    """A way to the Redis server on which each command takes this long. Gives its URL, and a list of the commands."""
    commands = []

    def relay(source, target, is_command):
        with suppress(OSError):
            while data := source.recv(2**20):
                if is_command:
                    commands.append(data)
                    time.sleep(seconds)
                target.sendall(data)

    def accept():
        with suppress(OSError):
            while True:
                sockets.extend([listener.accept()[0], socket.create_connection(("127.0.0.1", urlsplit(url).port))])
                client, server = sockets[-2:]
                for ends in ((client, server, True), (server, client, False)):
                    threading.Thread(target=relay, args=ends, daemon=True).start()

    listener = socket.create_server(("127.0.0.1", 0))
    sockets = [listener]
    threading.Thread(target=accept, daemon=True).start()
    try:
        yield f"redis://127.0.0.1:{listener.getsockname()[1]}/0", commands
    finally:
        for each in sockets:
            with each, suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)


@pytest.mark.usefixtures("impatient")
def test_a_redis_that_answers_slowly_is_given_up_on(config, redis_url):
    loop = Loop(config)
    loop.read(14_000)
    with far_away(redis_url, 0.1) as (url, commands):
        conversation = Conversation(uuid.uuid4().hex, config.replace(redis_url=url))
        report = conversation.prepare(loop.request()).report
    assert "timed out" in report.warnings[0]
    assert not report.offloaded
    assert len(commands) < 10  # With its greetings. A whole request takes over 30.


def test_a_long_ledger_is_read_from_redis_in_a_few_round_trips(config, redis_url):
    conversation_id, events = uuid.uuid4().hex, [Event(at=n, kind="provider", reason="test") for n in range(250)]
    writer = Ledger(store_of(config.replace(redis_url=redis_url), conversation_id))
    writer.add(events)
    writer.sync()
    with far_away(redis_url, 0) as (url, commands):
        reader = Ledger(store_of(config.replace(redis_url=url), conversation_id))
        reader.sync()
    assert reader.events == events
    assert len(commands) < 25
