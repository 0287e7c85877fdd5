"""Killed writers and many workers, on one directory."""

import itertools
import os
import random
import signal
import time
from concurrent.futures import ThreadPoolExecutor

from offload import Output, OutputEvicted
from tests.offload.children import can_fork, forked_pool
from tests.offload.stores import folder_store, sizes_on_disk

pytestmark = can_fork

CAPS = {"max_bytes": 600_000, "max_files": 4}


def output(name):
    return Output(f"{name}\n".ljust(random.Random(name).randrange(100, 250_000), "x"), f"Bash: '{name}'")


def reads_back(store, name):
    """False if it was evicted. Any other outcome fails the test."""
    try:
        read = store.get(output(name).ref)
    except OutputEvicted as evicted:
        message = str(evicted)
    else:
        assert read == output(name)
        return True
    assert f"was evicted from the store. It came from Bash: '{name}'" in message
    return False


def assert_caps_hold(store):
    sizes = sizes_on_disk(store)
    assert sum(sizes.values()) <= CAPS["max_bytes"]
    # A half-written pack has no name yet, and packs are outside the file cap.
    assert sum(not name.startswith(("pack-", ".partial")) for name in sizes) <= CAPS["max_files"]


def write_until_killed(store, run, pipe):
    os.write(pipe, b"\n")
    for step in itertools.count():
        name = f"{run}-{step // 2}"
        if (run + step) % 5:
            store.put(output(name))
        else:
            store.put_pack([output(name)])
        os.write(pipe, f"{name}\n".encode())


def kill_a_writer(store, run, after_seconds):
    """The names whose references the writer had handed out."""
    reading, writing = os.pipe()
    child = os.fork()
    if not child:
        try:
            write_until_killed(store, run, writing)
        finally:
            os._exit(1)
    os.close(writing)
    with os.fdopen(reading) as pipe:
        pipe.readline()
        time.sleep(after_seconds)
        os.kill(child, signal.SIGKILL)
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL
        return pipe.read().split()


def test_a_writer_killed_200_times_loses_no_reference_and_keeps_the_caps(directory):
    started = time.monotonic()
    folder_store(directory, "pace", **CAPS).put(output("pace"))
    # Scaled to this machine, so that kills fall all through the opening of a store and its first writes.
    longest_life = min(0.05, 3 * (time.monotonic() - started))
    chance = random.Random(1)
    for run in range(200):
        conversation = f"conversation {run // 10}"
        handed_out = kill_a_writer(folder_store(directory, conversation, **CAPS), run, chance.uniform(0, longest_life))
        store = folder_store(directory, conversation, **CAPS)
        if store.backend.exists():
            assert_caps_hold(store)
        for name in set(handed_out):
            reads_back(store, name)
        if run % 10 == 9:
            store.put(output(f"after {run}"))
            assert reads_back(store, f"after {run}")
            assert ".partial" not in sizes_on_disk(store)
            assert_caps_hold(store)


def conversation_of(worker):
    return f"shared {worker % 3}" if worker % 4 else f"own {worker}"


def names_of(worker):
    return [f"worker {worker} step {step}" for step in range(6)]


def work_in_threads(directory, process):
    def work(worker):
        store = folder_store(directory, conversation_of(worker), **CAPS)
        for name in names_of(worker):
            store.put(output(name))
            reads_back(store, name)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(process * 4, process * 4 + 4)))


def test_8_processes_and_32_threads_keep_the_caps_and_mix_nothing_up(directory):
    with forked_pool(8) as pool:
        list(pool.map(work_in_threads, [directory] * 8, range(8)))
    for conversation in {conversation_of(worker) for worker in range(32)}:
        store = folder_store(directory, conversation, **CAPS)
        names = [name for worker in range(32) if conversation_of(worker) == conversation for name in names_of(worker)]
        assert {f"{output(name).ref}.txt" for name in names if reads_back(store, name)} == set(sizes_on_disk(store))
        assert_caps_hold(store)


def test_32_threads_can_share_one_store_object(directory):
    store = folder_store(directory)
    names = [f"thread {number}" for number in range(32)]
    with ThreadPoolExecutor(32) as pool:
        list(pool.map(store.put, map(output, names)))
    assert all(reads_back(store, name) for name in names)
