"""What happens to a folder behind the store's back."""

import contextlib
import os
import pickle
import random
import shutil
import sqlite3
from pathlib import Path

import diskcache
import pytest

from offload import Directory, Output, OutputEvicted, StorageError, UnknownReference
from tests.offload.children import can_fork, in_child
from tests.offload.stores import folder_store, sizes_on_disk

FIRST, SECOND = Output("first\n" * 50, "Bash: 'one'"), Output("second\n" * 50, "Bash: 'two'")
NOBODY = 65534


def index_of(store):
    return store.backend.folder / "index" / "cache.db"


def change_index(store, statement, *values):
    with contextlib.closing(sqlite3.connect(index_of(store))) as database, database:
        database.execute(statement, values)


def epoch_of(store):
    return store.transact(lambda shelf, epoch: epoch)


def put_with_little_room(directory, room, outputs):
    import resource

    resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))
    folder_store(directory).put_pack(outputs)


def put_without_privileges(directory):
    if os.getuid() == 0:
        os.setuid(NOBODY)
    folder_store(directory).put(SECOND)


@can_fork
@pytest.mark.parametrize(
    ("room", "outputs"),
    [(0, [SECOND]), (100_000, [Output("x" * 200_000)]), (100_000, [Output(str(number)) for number in range(1000)])],
    ids=["no room at all", "no room for the file", "no room for the index"],
)
def test_a_full_disk_is_a_storage_error_that_costs_nothing_already_stored(directory, room, outputs):
    store = folder_store(directory)
    store.put(FIRST)
    epoch = epoch_of(store)
    with pytest.raises(StorageError):
        in_child(put_with_little_room, directory, room, outputs)
    store.put(SECOND)
    assert (store.get(FIRST.ref), epoch_of(store)) == (FIRST, epoch)
    assert set(sizes_on_disk(store)) == {f"{FIRST.ref}.txt", f"{SECOND.ref}.txt"}


@can_fork
def test_an_unwritable_folder_is_a_storage_error(directory):
    directory.path.mkdir(mode=0o500)
    with pytest.raises(StorageError, match="Permission denied"):
        in_child(put_without_privileges, directory)


def test_a_file_in_place_of_the_directory_is_a_storage_error(tmp_path):
    (tmp_path / "file").write_text("")
    with pytest.raises(StorageError, match="Cannot use the store"):
        folder_store(Directory(tmp_path / "file")).put(FIRST)


def test_a_failed_sweep_does_not_fail_the_write(directory):
    (directory.path / ".written").mkdir(parents=True)
    store = folder_store(directory)
    assert store.get(store.put(FIRST).ref) == FIRST


@pytest.mark.parametrize("restarted", [False, True])
@pytest.mark.parametrize(
    "damage",
    [
        lambda store: index_of(store).write_bytes(b"not a database" * 100),
        lambda store: index_of(store).write_bytes(b""),
        lambda store: os.truncate(index_of(store), 5000),
        lambda store: shutil.rmtree(index_of(store).parent),
        lambda store: change_index(store, "DROP TABLE Cache"),
        lambda store: change_index(store, "ALTER TABLE Cache RENAME COLUMN mode TO garbled"),
        lambda store: change_index(store, "UPDATE Cache SET value = x'00ff'"),
    ],
    ids=["garbage", "emptied", "cut short", "removed", "table lost", "column lost", "rows garbled"],
)
def test_a_corrupt_index_is_rebuilt_from_the_files(directory, damage, restarted):
    store = folder_store(directory)
    store.put(FIRST)
    store.put_pack([SECOND])
    epoch = epoch_of(store)
    damage(store)
    store = folder_store(directory) if restarted else store
    assert store.get(FIRST.ref).text == FIRST.text
    assert store.get(SECOND.ref) == SECOND
    assert epoch_of(store) != epoch


def test_random_damage_to_the_index_never_gives_wrong_content_or_stops_writes(directory):
    store = folder_store(directory)
    store.put(FIRST)
    sound = index_of(store).read_bytes()
    in_use = [at for at, byte in enumerate(sound) if byte]
    chance = random.Random(7)
    for _ in range(100):
        damaged = bytearray(sound)
        for at in chance.sample(in_use, 3):
            damaged[at] = chance.randrange(256)
        index_of(store).write_bytes(damaged)
        store = folder_store(directory)
        with contextlib.suppress(OutputEvicted, UnknownReference):
            assert store.get(FIRST.ref).text == FIRST.text
        assert store.get(store.put(FIRST).ref).text == FIRST.text


@pytest.mark.parametrize(
    "damage",
    [Path.unlink, lambda path: path.write_text("other"), lambda path: path.write_text(FIRST.text.upper())],
    ids=["deleted", "cut short", "same size"],
)
def test_a_changed_file_counts_as_evicted_until_it_is_stored_again(directory, damage):
    store = folder_store(directory)
    damage(Path(store.put(FIRST).path))
    with pytest.raises(OutputEvicted, match=r"evicted.*Bash: 'one'"):
        store.get(FIRST.ref)
    store.put(FIRST)
    assert store.get(FIRST.ref) == FIRST


def test_the_ends_of_an_output_never_pass_for_the_whole_after_the_index_is_lost(directory):
    store = folder_store(directory, max_bytes=1000)
    ref = store.put(Output("x" * 5000)).ref
    index_of(store).unlink()
    with pytest.raises(UnknownReference):
        store.get(ref)


def test_a_wiped_directory_is_made_again(directory):
    store = folder_store(directory)
    (stored,) = store.put_pack([FIRST])
    epoch = epoch_of(store)
    shutil.rmtree(directory.path)
    with pytest.raises(UnknownReference):
        store.get(FIRST.ref)
    assert store.put_pack([FIRST]) == [stored]
    assert store.get(FIRST.ref) == FIRST
    assert epoch_of(store) != epoch


def test_a_pickled_row_is_never_unpickled(directory, tmp_path):
    witness = tmp_path / "unpickled"

    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(witness),)

    store = folder_store(directory)
    store.put(FIRST)
    change_index(
        store, "UPDATE Cache SET mode = ?, value = ?", diskcache.core.MODE_PICKLE, pickle.dumps(MakesAFolder())
    )
    assert store.get(FIRST.ref).text == FIRST.text
    assert not witness.exists()


def test_a_row_cannot_have_another_file_deleted(directory, tmp_path):
    bystander = tmp_path / "bystander"
    bystander.write_text("mine")
    store = folder_store(directory)
    store.put(FIRST)
    change_index(store, "UPDATE Cache SET filename = ?", str(bystander))
    store.put(SECOND)
    assert bystander.read_text() == "mine"
