"""After an erasure no byte of a conversation is stored, whatever its workers do next."""

import json
import os
import pty
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest

from offload import MemoryBackend, StorageError
from stubble import Conversation, StubbleError
from stubble.integrations.intercept.links import Links
from stubble.stores import all_folders, backend_of, directory_of
from tests.cli.command import STUBBLE
from tests.cli.test_store_commands import age, offload, stubble  # noqa: F401
from tests.erasing import holding, store  # noqa: F401
from tests.loop import Loop, lines_of, refs_in
from tests.proxy.wire import MESSAGE, messages_request
from tests.stubble.store_samples import STORES

# ruff: noqa: F811

ANN, BOB = "ann@example.com", "bob@example.com"
ANNS_OUTPUT, BOBS_OUTPUT = lines_of(12_000, "salary"), lines_of(12_000, "weather")
HELLO = messages_request(0)


def request_with(output, conversation):
    request = messages_request()
    request["messages"][-1]["content"][0]["content"] = output
    return request | {"tools": [*request["tools"], conversation.retrieval_tool()]}


def at_work(conversation_id, config, output=ANNS_OUTPUT, **options):
    """A worker that has offloaded the output, and is waiting for the response."""
    worker = Conversation(conversation_id, config, **options)
    (ref,) = worker.prepare(request_with(output, worker)).report.offloaded
    return worker, ref


def test_nothing_is_left_of_a_long_conversation_and_all_of_its_neighbour(store, stubble):
    loop = Loop(store.replace(budget=12_000, record=True), has_tool=bool(store.redis_url))
    loop.conversation = Conversation(ANN, loop.config, clock=loop.clock)
    loop.read(9000, "salary")
    loop.read_until_edit()
    _, ref = at_work(BOB, store, BOBS_OUTPUT)
    links = Links(store, time.time)
    for number in range(40):
        links.add(f"msg_{number}", BOB if number % 2 else ANN)
    links.pin(ANN)
    links.add("msg_reused", ANN)
    links.add("msg_reused", BOB)
    pages = [Path(stubble("view", name, "--no-open").strip()) for name in (ANN, BOB)]
    assert holding(store, "salary")

    assert loop.conversation.erase()
    assert holding(store, ANN, "salary", "file1 line") == []
    assert [page.exists() for page in pages] == [False, True]
    assert Conversation(BOB, store).original(ref) == BOBS_OUTPUT
    for each in (links, Links(store, time.time)):
        assert (each.conversation_id("msg_0") == ANN, each.conversation_id("msg_1")) == (False, BOB)
    assert not loop.conversation.erase()


@pytest.mark.parametrize(
    "next_step",
    [
        pytest.param(lambda worker, ref: worker.observe(MESSAGE), id="the response"),
        pytest.param(
            lambda worker, ref: worker.observe_error("prompt is too long: 9 tokens > 8 maximum"), id="an error"
        ),
        pytest.param(lambda worker, ref: worker.retrieve(ref), id="a read-back"),
        pytest.param(lambda worker, ref: worker.read_output_content({"ref": ref}), id="a read-back as content"),
        pytest.param(lambda worker, ref: worker.retrieve(search="words"), id="a search"),
        pytest.param(lambda worker, ref: (worker.log(), worker.savings()), id="the log"),
        pytest.param(lambda worker, ref: Links(worker.config, time.time).add("msg_1", worker.id), id="a link"),
    ],
)
def test_another_worker_neither_writes_it_back_nor_gives_it_out(store, next_step):
    worker, ref = at_work(ANN, store)
    assert "salary line" in worker.retrieve(search="words")
    Conversation(ANN, store).erase()
    assert "salary" not in str(next_step(worker, ref))
    assert holding(store, ANN, "salary") == []


def test_the_id_can_be_used_again_and_erased_again(store):
    worker, _ = at_work(ANN, store)
    worker.register_stub("Bash", lambda result: {"mine": "yes"})
    for _ in range(2):
        Conversation(ANN, store).erase()
        prepared = worker.prepare(request_with(BOBS_OUTPUT, worker))
        worker.observe(MESSAGE)
        assert ("mine" in str(prepared.request), prepared.report.warnings) == (True, ())
        assert holding(store, "salary") == []
        later = Conversation(ANN, store)
        assert (later.original(*prepared.report.offloaded), later.savings().on.calls) == (BOBS_OUTPUT, 1)


def test_a_tool_hook_offloads_the_first_result_after_an_erasure(store):
    worker, _ = at_work(ANN, store)
    Conversation(ANN, store).erase()
    (ref,) = refs_in(worker.on_tool_result("Bash", {"command": "forecast"}, BOBS_OUTPUT))
    assert worker.original(ref) == BOBS_OUTPUT
    assert holding(store, "salary") == []


def test_a_call_that_is_under_way_stores_nothing_more(store):
    def summarize(instructions, transcript):
        loop.conversation.erase()
        return "It was about a salary."

    loop = Loop(store, summarizer=summarize)
    for number in range(8):
        loop.read(3000, f"salary{number}")
    prepared = loop.conversation.compact(loop.request())
    loop.conversation.observe(MESSAGE, prepared)
    assert holding(store, "salary") == []
    assert not backend_of(store, "loop").exists()


BUSY_WORKER = """
import json, sys
from stubble import Config, Conversation
worker = Conversation("ann", Config(directory=sys.argv[1], retrieval="tool"))
request = json.load(sys.stdin)
(ref,) = worker.prepare(request).report.offloaded
print(flush=True)
while "salary" in worker.retrieve(ref):
    worker.observe({"usage": {"input_tokens": 900, "output_tokens": 1}})
worker.prepare(request | {"messages": request["messages"][:1]})
"""


def test_a_busy_worker_in_another_process_does_not_write_it_back(store):
    command = [sys.executable, "-c", BUSY_WORKER, store.directory]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        try:
            with process.stdin:
                json.dump(request_with(ANNS_OUTPUT, Conversation("ann", store)), process.stdin)
            process.stdout.readline()
            assert Conversation("ann", store).erase()
            assert process.wait(60) == 0
        finally:
            process.kill()
    assert holding(store, "salary") == []


def test_a_worker_that_outlasts_the_tombstone_forgets_too(config, stubble, monkeypatch):
    worker, _ = at_work(ANN, config)
    stubble("clean", ANN)
    later = time.time() + 31 * 24 * 3600
    monkeypatch.setattr(time, "time", lambda: later)
    stubble("clean")
    assert list((config.directory / ".erased").iterdir()) == []
    worker.prepare(HELLO)
    assert holding(config, "salary") == []


def test_forks_go_with_their_parent_and_not_the_parent_with_a_fork(store):
    at_work(ANN, store)
    forks = []
    for name, parent in (("child", ANN), ("grandchild", "child"), ("sibling", ANN)):
        forks.append(Conversation(name, store, parent=parent))
        forks[-1].prepare(request_with(ANNS_OUTPUT, forks[-1]))
    Conversation("sibling", store).erase()
    assert [backend_of(store, name).exists() for name in (ANN, "child", "sibling")] == [True, True, False]

    Conversation(ANN, store).erase()
    for fork in forks:
        fork.prepare(HELLO)
    assert holding(store, ANN, "salary") == []


def test_what_a_fork_stored_for_a_fresh_start_goes_with_its_parent(store):
    parent, _ = at_work(ANN, store, BOBS_OUTPUT)
    Conversation("fork", store, parent=ANN).fresh_start(request_with(ANNS_OUTPUT, parent))
    assert holding(store, "salary")
    parent.erase()
    assert holding(store, "salary") == []


def test_a_folder_in_a_project_goes_too(config):
    at_work(ANN, config, backend=backend_of(config, ANN, "/shop"))
    assert Conversation(ANN, config).erase()
    assert holding(config, ANN, "salary") == []


def test_a_backend_of_the_callers_own_is_all_that_goes(config):
    backend = MemoryBackend()
    at_work(ANN, config)
    worker, ref = at_work(ANN, config, backend=backend)
    assert Conversation(ANN, config, backend=backend).erase()
    assert ("salary" in worker.retrieve(ref), backend.exists()) == (False, False)
    assert Conversation(ANN, config).original(ref) == ANNS_OUTPUT


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_what_a_release_stored_is_erased(config, version):
    shutil.copytree(STORES / version / "anthropic" / "store", config.directory)
    assert Conversation("loop", config).erase()
    assert all_folders(config) == []


def test_a_damaged_neighbour_is_named_and_locked_links_are_an_error(config, caplog, monkeypatch):
    monkeypatch.setattr("offload.backends.folder.LOCK_TIMEOUT_SECONDS", 0.01)
    Links(config, time.time).add("msg_1", ANN)
    ((_, links),) = all_folders(config)
    for name in (ANN, BOB):
        at_work(name, config, name * 9000)
    (directory_of(config).folder_of(BOB) / "index" / "cache.db").write_bytes(b"garbage" * 1000)
    with closing(sqlite3.connect(links / "index" / "cache.db")) as index:
        index.execute("BEGIN IMMEDIATE")
        with pytest.raises(StorageError, match="locked"):
            Conversation(ANN, config).erase()
    Conversation(ANN, config).erase()
    assert holding(config, ANN) == []
    assert f"{directory_of(config).folder_of(BOB).name} could not be searched" in caplog.text


def test_erasing_does_not_put_off_the_expiry_of_others(config, stubble):
    offload(config, BOB)
    Links(config, time.time).add("msg_1", BOB)
    Conversation("nobody", config).erase()
    age(config.directory, days=8)
    Conversation(ANN, config).erase()
    stubble("clean")
    assert all_folders(config) == []


def test_clean_takes_the_start_of_an_id_only_when_asked_to(store, stubble):
    for name in ("user-1", "user-12", "user-12/b", "0123456789abcdef/user-1"):
        offload(store, name)
    Links(store, time.time).add("msg_1", "user-12/expired")
    assert stubble("clean", "user-1") == "Removed 1 conversation.\n"
    with pytest.raises(StubbleError, match=r"nothing was removed.*--prefix:\n  '0123456789abcdef/user-1'\n  'user-12'"):
        stubble("clean", "user-1")
    assert stubble("clean", "--prefix", "user-12") == "Removed 2 conversations.\n"
    assert holding(store, "user-12") == []
    assert stubble("clean", "--prefix", "user-12") == "Removed 0 conversations.\n"
    stubble("view", "--no-open")
    Links(store, time.time).add("msg_2", "0123456789abcdef/user-1")
    assert stubble("clean", "--all") == "Removed 1 conversation.\n"
    assert holding(store, "user-1", "log line") == []


def test_the_start_of_a_uuid_is_enough_for_clean(config, stubble):
    offload(config, "3f9a1c07-b2e4-4c1d-9e55-0a6b7c8d9e0f")
    with pytest.raises(StubbleError, match="nothing was removed"):
        stubble("clean", "3f9a")
    assert stubble("clean", "3f9a1c07") == "Removed 1 conversation.\n"


@pytest.mark.parametrize(("answer", "stays"), [(b"y\n", False), (b"\n", True)])
def test_a_person_at_a_terminal_is_asked(config, answer, stays):
    offload(config, "user-12")
    keyboard, terminal = pty.openpty()
    os.write(keyboard, answer)
    command = [STUBBLE, "clean", "user-1", "--directory", config.directory]
    done = subprocess.run(command, stdin=terminal, capture_output=True, timeout=60)
    os.close(keyboard)
    os.close(terminal)
    assert b"Remove 'user-12'?" in done.stderr
    assert (backend_of(config, "user-12").exists(), done.returncode) == (stays, int(stays))


def test_the_page_of_a_conversation_that_expired_goes_with_the_next_clean(config, stubble, monkeypatch, tmp_path):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    for name in (ANN, BOB):
        offload(config, name)
    pages = [Path(stubble("view", name, "--no-open").strip()) for name in (ANN, BOB)]
    age(directory_of(config).folder_of(ANN), days=8)
    stubble("clean")
    assert [page.exists() for page in pages] == [False, True]
